"""Reads a table, as spreadsheets save it, into a header and rows of text. It needs clevercsv."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clevercsv.detect import Detector

from extensions.common.summary_rows import Row, find_summary_rows
from runtime.outcome import AgentError

SEPARATORS = ",;\t|"
SAMPLE_CHARS = 20_000  # this much text is enough to detect the separator
SAMPLE_ROWS = 50  # the header is looked for among this many rows
NUMBER = re.compile(r"[-+]?\d[\d.,]*")
CODE_FENCE = re.compile(r"(```|~~~)[`~]*\s*\w*")  # Markdown puts one above and one below a block of code
HEADER_RULE = re.compile(r":?-{3,}:?")  # Markdown puts a row of these under a table's header


class TableError(AgentError):
    """The file cannot be read as a table."""


@dataclass(frozen=True)
class Table:
    header: list[str]  # the names are distinct, and none is empty
    rows: list[Row]  # each is as long as the header, and its values have no spaces around them
    lines: list[int]  # where each row starts in the file, counted from 1
    title: list[str]  # the lines above the header
    doubts: list[str]  # what could be read another way; show these to the person
    separator: str = ""
    left_out: Sequence[str] = ()  # a sentence for each line that is not a record; show these too
    unsure_lines: Sequence[int] = ()  # these are in `rows`, but may not be records; `doubts` says why


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    """Read a CSV or TSV file. A row that holds the `expected` names, in any letter case, is the header."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))  # UTF-8, or UTF-16 as Excel's "Unicode Text"
    except OSError as error:
        raise TableError(f"Cannot read {path.name}: {error.strerror}.") from None
    except UnicodeDecodeError as error:  # the bytes do not say which other encoding it is
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(
            f"{path.name} is not text in UTF-8: line {line} has a character in another encoding. "
            'In Excel, use Save As and choose "CSV UTF-8".'
        ) from None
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
    table = find_table(numbered, expected, path.name)
    joined = [
        f"Line {line} has a quote that joins it to the lines below. If they are rows, remove the quote."
        for line, row in numbered
        if _may_be_several_rows(row, separator)
    ]
    return replace(table, separator=separator, doubts=[*joined[:1], *table.doubts])


def _may_be_several_rows(row: Row, separator: str) -> bool:
    """A stray quote takes in all text up to the next quote. A real cell with line breaks seldom has tabs."""
    if not any("\n" in cell and separator in cell for cell in row):
        return False
    widths = [line.count(separator) + 1 for line in separator.join(row).split("\n") if line]
    return separator == "\t" or len(set(widths)) == 1 or widths.count(len(row)) > 1


def find_table(numbered: Iterable[tuple[int, Row]], expected: Iterable[str] = (), name: str = "It") -> Table:
    """Find the table in some (line number, cells) pairs. They may also come from a worksheet."""
    stripped = ((line, [cell.strip() for cell in row]) for line, row in numbered)
    filled, left_out = _without_markdown([(line, row) for line, row in stripped if any(row)])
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
    width = max(map(_width, table))
    table = [row[:width] + [""] * (width - len(row)) for row in table]
    used = [column for column in range(width) if any(row[column] for row in table)]
    if len(used) < width:
        table = [[row[column] for column in used] for row in table]
    header = _column_names(table, lines[at:], doubts)
    title = [" ".join(filter(None, row)) for row in rows[:at]]
    return _without_summary_rows(Table(header, table[1:], lines[at + 1 :], title, doubts, left_out=left_out))


def _without_markdown(numbered: list[tuple[int, Row]]) -> tuple[list[tuple[int, Row]], list[str]]:
    """A table that is copied from a chat comes with Markdown. Return the other rows, and notices."""
    fences = [line for line, row in numbered if CODE_FENCE.fullmatch(row[0]) and _count(row) == 1]
    rules = [
        line for line, row in numbered[:SAMPLE_ROWS] if all(map(HEADER_RULE.fullmatch, filter(None, row)))
    ]
    markdown = {*fences, *rules}
    notices = [f"Line {line} was left out, because it is Markdown." for line in sorted(markdown)]
    kept = [(line, row) for line, row in numbered if line not in markdown]
    if len(fences) == 2:
        inside = [(line, row) for line, row in kept if fences[0] < line < fences[1]]
        if len(inside) < len(kept):
            notices.append(f"The text above line {fences[0]} and below line {fences[1]} was left out.")
        return inside, notices
    return kept, notices


def _without_summary_rows(table: Table) -> Table:
    doubts, left_out, unsure_lines = list(table.doubts), list(table.left_out), []
    removed = set()
    for found in find_summary_rows(table.rows):
        line = table.lines[found.index]
        where = f'Line {line} ("{next(filter(None, table.rows[found.index]))}")'
        if found.is_certain:
            removed.add(found.index)
            left_out.append(f"{where} was left out, because it is a row of {found.kind}.")
        else:
            unsure_lines.append(line)
            doubts.append(f"{where} may be a row of {found.kind}. It was read as data.")
    rows = [row for index, row in enumerate(table.rows) if index not in removed]
    lines = [line for index, line in enumerate(table.lines) if index not in removed]
    return replace(table, rows=rows, lines=lines, doubts=doubts, left_out=left_out, unsure_lines=unsure_lines)


def _row_naming(rows: Sequence[Row], expected: Iterable[str]) -> int | None:
    """The index of the first row that holds the most expected names. None if no row holds one."""
    wanted = {name.strip().casefold() for name in expected} - {""}
    found = [len(wanted & {cell.casefold() for cell in row}) for row in rows]
    return found.index(max(found)) if any(found) else None


def _likeliest_header(rows: Sequence[Row], lines: Sequence[int]) -> int:
    """The first row that is as wide as the table. A title, or a note under it, is narrower."""
    widths = Counter(_width(row) for row in rows if _count(row) > 1)
    if not widths:  # with one column, only an empty line shows that the first row is a title
        return int(len(rows) > 2 and lines[1] > lines[0] + 1 and lines[2] == lines[1] + 1)
    usual = max(widths, key=lambda width: (widths[width], width))
    at = next(index for index, row in enumerate(rows) if _width(row) >= usual)
    # A title may be as wide as a narrow table. Then it is followed by an empty line, the header and numbers.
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


def _width(row: Row) -> int:
    """How many cells there are up to the last that is filled."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index]), 0)
