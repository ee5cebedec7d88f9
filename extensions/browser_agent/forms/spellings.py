"""Reads numbers and dates as people write them, into the form that a browser's field takes.

One cell can be ambiguous: 2.500 is 2.5 in London and 2500 in Berlin. Then its column decides.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

Readings = dict[str, str]  # what a cell means in each style of writing that fits it

NUMBER_TYPES = ("number", "range")
POINT, COMMA = ".", ","  # a style of writing numbers is named after its decimal mark
NUMBER_STYLES = {
    POINT: re.compile(r"(?P<whole>-?(\d+|[1-9]\d{0,2}([\s,'])\d{3}(\3\d{3})*))(\.(?P<decimals>\d+))?"),
    COMMA: re.compile(r"(?P<whole>-?(\d+|[1-9]\d{0,2}([\s.'])\d{3}(\3\d{3})*))(,(?P<decimals>\d+))?"),
}
CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
DATE_STYLES = {"day first": ("%d %m %Y", *CLEAR_DATES), "month first": ("%m %d %Y", *CLEAR_DATES)}


def number_readings(text: str) -> Readings:
    readings = {}
    for style, pattern in NUMBER_STYLES.items():
        if match := pattern.fullmatch(text.strip()):
            whole = re.sub(r"[^\d-]", "", match["whole"])
            readings[style] = f"{whole}.{match['decimals']}" if match["decimals"] else whole
    return readings


def date_readings(text: str) -> Readings:
    """The separator is a part of the style, because 31.12.2026 says nothing about 03/02/2026."""
    without_time = re.sub(r"[ T]0?0:00(:00)?$", "", text.strip())
    words, separators = " ".join(re.split(r"[\s,./-]+", without_time)), re.sub(r"\d", "", without_time)
    readings = {}
    for style, spellings in DATE_STYLES.items():
        for spelling in spellings:
            with suppress(ValueError):
                readings[f"{style} {separators}"] = datetime.strptime(words, spelling).date().isoformat()
    return readings


def styles_shown(kind: str, cells: Iterable[str]) -> set[str]:
    """Return each style that is the only one to fit some cell. `kind` is the field's type."""
    if kind not in ("date", *NUMBER_TYPES):
        return set()
    all_readings = map(date_readings if kind == "date" else number_readings, set(cells))
    return {style for readings in all_readings if len(readings) == 1 for style in readings}


def read_number(text: str, shown: set[str]) -> str:
    values = _possible_values(number_readings(text), shown)
    if len(values) > 1:
        raise ValueError(f"the mark in {text} could be for decimals or thousands, so give decimalMark")
    return values.pop() if values else text.strip()  # the browser judges what we cannot read


def read_date(text: str, shown: set[str]) -> str:
    values = _possible_values(date_readings(text), shown)
    if len(values) > 1:
        raise ValueError("its day and month could be either way round, so write it as YYYY-MM-DD")
    return values.pop() if values else text


def is_same_value(typed: str, held: str) -> bool:
    """A field may write a value its own way: 1234.5 as $1,234.50, or 5550123 as 555-0123."""
    if typed.split() == held.split():
        return True
    numbers = number_readings(re.sub(r"^[^\w.,-]+|[^\w.,]+$", "", held))
    if numbers and (wanted := number_readings(typed).get(POINT)) and not re.match(r"0\d", typed):
        may_be_thousands = "." in wanted and "," in held and len(numbers) > 1  # 2.375 became 2,375
        return Decimal(wanted) in map(Decimal, numbers.values()) and not may_be_thousands
    if dates := set(date_readings(typed).values()):
        is_respelled = bool(held) and re.sub(r"\d", "0", typed) != re.sub(r"\d", "0", held)
        shown = set(date_readings(held).values())
        return is_respelled and (bool(dates & shown) if shown else _date_parts(held) <= _date_parts(typed))
    rest = iter(held)  # it may add punctuation, but drop nothing
    has_all = all(character in rest for character in "".join(typed.split()))
    return has_all and re.sub(r"\W", "", typed) == re.sub(r"\W", "", held)


def _date_parts(date: str) -> Counter[int]:
    """The same for 2026-12-31 and 31/12/26."""
    return Counter(int(number) % 100 for number in re.findall(r"0*[1-9]\d*", date))


def _possible_values(readings: Readings, shown: set[str]) -> set[str]:
    return {readings[style] for style in shown & readings.keys()} or set(readings.values())
