"""A table as spreadsheets save it, read as a header and rows of text. It needs chardet and clevercsv."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import chardet
from clevercsv.detect import Detector

from runtime.outcome import AgentError

SEPARATORS = ",;\t|"
SAMPLE_CHARS = 20_000  # enough to tell the separator
SAMPLE_ROWS = 50  # the header is looked for among this many rows
NUMBER = re.compile(r"[-+]?\d[\d.,]*")

Row = list[str]


class TableError(AgentError):
    """The file cannot be read as a table."""


@dataclass(frozen=True)
class Table:
    header: list[str]  # distinct, and none empty
    rows: list[Row]  # each as long as the header; a value is stripped, and otherwise as it was typed
    lines: list[int]  # where each row starts in the file, counted from 1
    title: list[str]  # the lines above the header
    doubts: list[str]  # what could be read another way; show these to the person
    separator: str = ""


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    """Read a CSV or TSV file. A row that holds the `expected` names, in any letter case, is the header."""
    try:
        data = path.read_bytes()
        # All of it is looked at, since the first accent may come late.
        text = data.decode(chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8")
    except OSError as error:
        raise TableError(f"Cannot read {path.name}: {error.strerror}.") from None
    except (UnicodeError, LookupError):
        raise TableError(f"{path.name} is not text. Save it as CSV UTF-8.") from None
    if "\0" in text:
        raise TableError(f"{path.name} is not text. Save it as CSV UTF-8.")

    # Only the separator is detected: spreadsheets always quote with ", and never escape with \.
    dialect = Detector().detect(text[:SAMPLE_CHARS], delimiters=SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    numbered, line = [], 1
    try:
        for row in reader:
            numbered.append((line, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{path.name}, line {line}: {error}. Check the quotes in that row.") from None
    if numbered and re.fullmatch(r"sep=.", separator.join(numbered[0][1])):
        del numbered[0]  # a hint for Excel
    return replace(find_table(numbered, expected, path.name), separator=separator)


def find_table(numbered: Iterable[tuple[int, Row]], expected: Iterable[str] = (), name: str = "It") -> Table:
    """The table in some (line number, cells) pairs, which may come from a worksheet too."""
    stripped = ((line, [cell.strip() for cell in row]) for line, row in numbered)
    filled = [(line, row) for line, row in stripped if any(row)]
    if not filled:
        raise TableError(f"{name} is empty: it has no header row.")
    lines, rows = [line for line, _ in filled], [row for _, row in filled]

    doubts = []
    at = _row_naming(rows[:SAMPLE_ROWS], expected)
    if at is None:
        at = _likeliest_header(rows[:SAMPLE_ROWS], lines)
        if any(_count(row) >= _count(rows[at]) for row in rows[:at]):
            doubts.append(f"Line {lines[at]} was taken as the header, but a line above it could be one too.")
        if number := next(filter(NUMBER.fullmatch, rows[at]), None):
            doubts.append(f'Line {lines[at]} was taken as the header, but "{number}" looks like data.')

    table = rows[at:]
    width = max(map(_reach, table))
    table = [row[:width] + [""] * (width - len(row)) for row in table]
    used = [column for column in range(width) if any(row[column] for row in table)]
    if len(used) < width:
        table = [[row[column] for column in used] for row in table]
    header = _column_names(table, lines[at:], doubts)
    title = [" ".join(filter(None, row)) for row in rows[:at]]
    return Table(header, table[1:], lines[at + 1 :], title, doubts)


def _row_naming(rows: Sequence[Row], expected: Iterable[str]) -> int | None:
    """The first of the rows that hold the most expected names, if any holds one."""
    wanted = {name.strip().casefold() for name in expected} - {""}
    found = [len(wanted & {cell.casefold() for cell in row}) for row in rows]
    return found.index(max(found)) if any(found) else None


def _likeliest_header(rows: Sequence[Row], lines: Sequence[int]) -> int:
    """The first row that is as wide as the table. A title, or a note under it, is narrower."""
    reaches = Counter(_reach(row) for row in rows if _count(row) > 1)
    if not reaches:  # one column, where only a gap sets a title apart
        return int(len(rows) > 2 and lines[1] > lines[0] + 1 and lines[2] == lines[1] + 1)
    usual = max(reaches, key=lambda reach: (reaches[reach], reach))
    at = next(index for index, row in enumerate(rows) if _reach(row) >= usual)
    # A title may be as wide as a narrow table. Then a gap follows it, and numbers start a row after that.
    first_data = next((index for index, row in enumerate(rows) if _has_number(row)), 0)
    below_gap = first_data - 1
    if (
        at < below_gap <= 3
        and lines[below_gap] > lines[below_gap - 1] + 1
        and _count(rows[below_gap]) >= usual
    ):
        return below_gap
    # A header that leaves its last column unnamed is narrower too, but numbers start right under it.
    above = rows[at - 1] if at and lines[at - 1] == lines[at] - 1 else []
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in rows[at])
    is_data = numbers == _count(rows[at]) or (numbers > 0 and _count(above) > 1)
    return at - 1 if is_data and above and not _has_number(above) else at


def _column_names(table: Sequence[Row], lines: Sequence[int], doubts: list[str]) -> list[str]:
    names: list[str] = []
    for column, given in enumerate(table[0]):
        name = given or f"column_{column + 1}"
        while name in names:
            name = f"{name}_{column + 1}"
        if not given:
            line, value = next((n, row[column]) for n, row in zip(lines, table, strict=True) if row[column])
            doubts.append(f'Line {line} has "{value}" in a column with no name, here called {name}.')
        elif name != given:
            doubts.append(f'Two columns are named "{given}". The later one is here called {name}.')
        names.append(name)
    return names


def _has_number(row: Row) -> bool:
    return any(map(NUMBER.fullmatch, row))


def _count(row: Row) -> int:
    return sum(map(bool, row))


def _reach(row: Row) -> int:
    """How many cells there are up to the last that is filled."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)
