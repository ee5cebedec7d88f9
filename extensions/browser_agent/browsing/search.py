"""Finds text in a snapshot. A match in a table comes with its whole row and the table's header."""

import re
from collections import defaultdict

ROLE = re.compile(r" *- '?(\w+)")


def search(lines: list[str], text: str, part_of_line: list[int]) -> list[str]:
    """The lines that have the text, under notes that say where on the page they are."""
    found: list[str] = []
    shown_until, shown_place, shown_header = 0, "", None
    inside: list[tuple[int, str]] = []  # the index and the role of each element that this line is inside
    rows_of: dict[int, list[int]] = defaultdict(list)  # where each table's rows start
    for index, line in enumerate(lines):
        inside = [(start, role) for start, role in inside if _indent(lines[start]) < _indent(line)]
        inside.append((index, named[1] if (named := ROLE.match(line)) else ""))
        tables = [start for start, role in inside if role in ("table", "grid", "treegrid")]
        row = max((start for start, role in inside if role == "row"), default=-1)
        rows = rows_of[tables[-1]] if tables and row > tables[-1] else []
        if row == index:
            rows.append(index)
        if index < shown_until or text.casefold() not in line.casefold():
            continue
        start, match, place = index, [line], f"(In part {part_of_line[index]} of the page:)"
        if rows:
            start, match, header = row, _with_children(lines, row), _with_children(lines, rows[0])
            place = f"(In part {part_of_line[start]} of the page, row {len(rows)} of a table:)"
            if rows[0] not in (row, shown_header) and any("- columnheader" in cell for cell in header):
                found += ["(The table's header:)", *header]
            shown_header = rows[0]
        found += match if place == shown_place else [place, *match]
        shown_until, shown_place = start + len(match), place
    return found


def _with_children(lines: list[str], start: int) -> list[str]:
    end = start + 1
    while end < len(lines) and _indent(lines[end]) > _indent(lines[start]):
        end += 1
    return lines[start:end]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
