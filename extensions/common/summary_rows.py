"""Finds the rows of a table that are not records: rows of totals, and a row of units under the header."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Row = list[str]

DASHES = {"-", "--", "\u2013", "\u2014"}  # people type one to leave a cell empty
AMOUNT = re.compile(r"[-+(]?[$€£¥]?\s?-?\d[\d.,'\s]*[$€£¥%)]?")
STARTS_WITH_DIGIT = re.compile(r"[-+(<>$€£¥.\s]*\d")  # a number, a date or a time
TOTAL_WORD = (
    r"(grand |sub-? ?)?totals?|sum|average|mean|"
    r"(gesamt|zwischen)?summe|gesamt|totaa?le?|somme|suma|итого|合计|合計"
)
IS_TOTAL = re.compile(rf"({TOTAL_WORD})\s*(\(.*\))?\s*:?", re.IGNORECASE)
MENTIONS_TOTAL = re.compile(rf"\b({TOTAL_WORD})\b", re.IGNORECASE)  # such as "North Total"
UNIT = re.compile(
    r"\(.+\)|\[.+\]|[$€£¥%#]|°.*|usd|eur|gbp|jpy|pcs|lbs?|oz|ft|mi|min|hr?s?|(hour|day|year)s|"
    r"[kmcµng]?(g|m|s|l|v|w|wh|hz|pa|b)[23²³]?(/\w+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SummaryRow:
    index: int
    kind: str  # "totals" or "units"
    is_certain: bool  # if not, the row could also be a record


def find_summary_rows(rows: Sequence[Row]) -> list[SummaryRow]:
    return [*_units(rows), *_totals(rows)] if len(rows) > 1 else []


def _filled(row: Row) -> dict[int, str]:
    return {column: cell for column, cell in enumerate(row) if cell and cell not in DASHES}


def _units(rows: Sequence[Row]) -> Iterator[SummaryRow]:
    """A row of units is the first row. It has words above columns of numbers, and nothing else."""

    def is_above_numbers(column: int) -> bool:
        values = [row[column] for row in rows[1:] if row[column]]
        return sum(bool(STARTS_WITH_DIGIT.match(value)) for value in values) > len(values) / 2

    cells = _filled(rows[0])
    if cells.get(0, "").lower().rstrip("s:") == "unit":
        del cells[0]  # the row's own label
    if any(map(STARTS_WITH_DIGIT.match, cells.values())) or not all(map(is_above_numbers, cells)):
        return
    if any(map(is_above_numbers, range(len(rows[0])))):
        yield SummaryRow(0, "units", is_certain=not cells or any(map(UNIT.fullmatch, cells.values())))


def _totals(rows: Sequence[Row]) -> Iterator[SummaryRow]:
    """A label alone proves nothing, because a company can be called Total. So we look for a second sign."""
    labels = [next(filter(IS_TOTAL.fullmatch, row), "") or next(filter(None, row)) for row in rows]
    suspects = {index for index, label in enumerate(labels) if MENTIONS_TOTAL.search(label)} | {len(rows) - 1}
    records = [row for index, row in enumerate(rows) if index not in suspects]
    usually_filled = {
        column
        for column in range(len(rows[0]))
        if sum(bool(row[column]) for row in records) > len(records) / 2
    }
    group_start = 0
    for index in sorted(suspects):
        cells, is_last = _filled(rows[index]), index == len(rows) - 1
        amounts = {column: cell for column, cell in cells.items() if AMOUNT.fullmatch(cell)}
        words = len(cells) - len(amounts)
        has_gaps = not usually_filled <= cells.keys()
        # A subtotal adds up the rows since the previous one. The last row may add up all the records.
        adds_up = _adds_up(amounts, rows[group_start:index]) or (is_last and _adds_up(amounts, records))
        group_start = index + 1

        if IS_TOTAL.fullmatch(labels[index]):
            is_certain = words == 1 and (adds_up or has_gaps)
            is_possible = words == 1 or is_last or adds_up
        elif MENTIONS_TOTAL.search(labels[index]):
            is_certain = words == 1 and adds_up
            is_possible = words == 1 and has_gaps
        else:  # the last row, which has no label or one that we do not know
            is_certain = words == 0 and has_gaps and adds_up and 0 not in cells
            all_add_up = all(_adds_up({column: amounts[column]}, records) for column in amounts)
            is_possible = words == 1 and len(amounts) > 1 and (all_add_up or (has_gaps and adds_up))
        if is_certain or is_possible:
            yield SummaryRow(index, "totals", is_certain)


def _adds_up(amounts: dict[int, str], rows: Sequence[Row]) -> bool:
    """Whether one of the amounts is the sum of two or more numbers in its column."""
    for column, amount in amounts.items():
        for decimal_mark in ".,":
            parts = [_number(row[column], decimal_mark) for row in rows if AMOUNT.fullmatch(row[column])]
            is_sum = math.isclose(sum(parts), _number(amount, decimal_mark), abs_tol=0.005)
            if is_sum and sum(map(bool, parts)) > 1:
                return True
    return False


def _number(text: str, decimal_mark: str) -> float:
    try:
        size = float(re.sub(rf"[^\d{decimal_mark}]", "", text).replace(",", "."))
    except ValueError:  # the mark occurs twice, so it is not this number's decimal mark
        return math.nan
    return -size if "-" in text or "(" in text else size
