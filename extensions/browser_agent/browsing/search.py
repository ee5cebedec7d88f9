"""Finds text in a snapshot. A match in a table comes with its whole row and the table's header."""

import re
from dataclasses import dataclass

ROLE = re.compile(r" *- '?(\w+)")


@dataclass
class Table:
    start: int  # the index of its first line
    rows: int = 0
    header: "Row | None" = None


@dataclass(frozen=True)
class Row:
    start: int
    number: int  # from 1, and the header counts
    header: "Row | None"


def search(lines: list[str], text: str, part_of_line: list[int]) -> list[str]:
    """The lines that have the text, under notes that say where on the page they are."""
    rows = _rows(lines)
    found: list[str] = []
    shown_until, shown_place, shown_header = 0, "", None
    for index, line in enumerate(lines):
        if index < shown_until or text.casefold() not in line.casefold():
            continue
        start, match, place = index, [line], f"(In part {part_of_line[index]} of the page:)"
        if row := rows.get(index):
            start, match = row.start, _with_children(lines, row.start)
            place = f"(In part {part_of_line[start]} of the page, row {row.number} of a table:)"
            if row.header and row.header != shown_header:
                found += ["(The table's header:)", *_with_children(lines, row.header.start)]
            shown_header = row.header or row
        found += match if place == shown_place else [place, *match]
        shown_until, shown_place = start + len(match), place
    return found


def _rows(lines: list[str]) -> dict[int, Row]:
    """For each line that is inside a table row, the innermost such row."""
    row_of_line: dict[int, Row] = {}
    tables: list[Table] = []  # those that the current line is inside
    rows: list[Row] = []
    for index, line in enumerate(lines):
        tables = [table for table in tables if _indent(lines[table.start]) < _indent(line)]
        rows = [row for row in rows if _indent(lines[row.start]) < _indent(line)]
        role = match[1] if (match := ROLE.match(line)) else ""
        if role in ("table", "grid", "treegrid"):
            tables.append(Table(index))
        elif role == "row" and tables:
            tables[-1].rows += 1
            rows.append(Row(index, tables[-1].rows, tables[-1].header))
        elif role == "columnheader" and rows and tables[-1].rows == 1:
            tables[-1].header = rows[-1]
        if rows:
            row_of_line[index] = rows[-1]
    return row_of_line


def _with_children(lines: list[str], start: int) -> list[str]:
    end = start + 1
    while end < len(lines) and _indent(lines[end]) > _indent(lines[start]):
        end += 1
    return lines[start:end]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
