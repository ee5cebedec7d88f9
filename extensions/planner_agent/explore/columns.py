"""Turns a table of text into typed columns. If a value can be read in two ways, a warning says so."""

import polars as pl

from extensions.common.tables import Table

MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "-"]
BOOLEANS = {"true": True, "false": False}
GAP = "[ '\u2019\u00a0\u202f]"  # these can separate thousands
UNIT = r"^[$€£¥]\s*|\s*[$€£¥%]$"
ACCOUNTING_MINUS = r"^\((.+)\)$|^(.+)-$"
NUMBERS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}(({group}|{GAP})\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"
    for mark, group in ((".", ","), (",", r"\."))
}
MARK_NAMES = {".": "point", ",": "comma"}
DAYS = [
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d %B %Y", "%d-%b-%Y", "%B %d, %Y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y",
]  # fmt: skip
CLOCKS = ["%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%I:%M %p"]
TIMES = ["", *(joint + clock for joint in " T" for clock in CLOCKS)]
VERSION_NUMBER = r"^(\d\.\d+|\d+\.\d)\.\d\d?$"  # 1.2.13, where a date would be 01.02.13


def typed(table: Table) -> tuple[pl.DataFrame, list[str]]:
    texts = pl.DataFrame(table.rows, schema=dict.fromkeys(table.header, pl.String), orient="row")
    columns = [column.replace("", None) for column in texts]
    # The point in 1.234 may be a decimal mark or not. Another column with 0.5 shows what this file uses.
    shown = {
        marks[0]
        for column in columns
        if len(marks := _decimal_marks(_without_units(_without_missing(column)))) == 1
    }
    known_mark = shown.pop() if len(shown) == 1 else None
    doubts = list(table.doubts)
    frame = pl.DataFrame([_convert(column, table, known_mark, doubts) for column in columns])
    if table.rows:
        last = list(filter(None, table.rows[-1]))
        if len(last) == 1 < len(table.header) - 1:
            doubts.append(f'Line {table.lines[-1]} ("{last[0]}") may be a note. It counts as data.')
    return frame, doubts


def _convert(column: pl.Series, table: Table, known_mark: str | None, doubts: list[str]) -> pl.Series:
    def doubt(where: pl.Series, text: str) -> None:
        row = where.arg_true()[0]
        doubts.append(f'Column "{column.name}", line {table.lines[row]}: "{column[row]}" {text}.')

    present = _without_missing(column)
    if not present.count():
        return present
    if present.drop_nulls().str.to_lowercase().is_in(list(BOOLEANS)).all():
        return present.str.to_lowercase().replace_strict(BOOLEANS, return_dtype=pl.Boolean)

    bare, is_percent = _without_units(present), present.str.contains("%")
    if marks := _decimal_marks(bare):
        if bare.str.contains(r"^0\d|^\d{19,}$").any():
            return present  # codes, such as 007
        if is_percent.any() and not is_percent.all():  # beside 50%, 0.25 may mean 25% or 0.25%
            doubt(~is_percent, "has no percent sign as others do, so the column is text")
            return column
        readings = {mark: _numbers(bare, mark) for mark in marks}
        mark = known_mark if known_mark in marks else marks[0]
        differs = readings[marks[0]] != readings[marks[-1]]
        is_usual = table.separator in (",", "") and not bare.str.contains(",").any()
        if differs.any() and not (known_mark or is_usual):
            doubt(differs, f"is ambiguous. It was read with a decimal {MARK_NAMES[mark or '.']}")
        return readings[mark or "."].alias(f"{column.name} (%)" if is_percent.any() else column.name)

    if dates := _dates(present):
        if len(dates) > 1 and (differs := dates[0] != dates[1]).any():
            doubt(differs, "is ambiguous. It was read with the day before the month")
        return dates[0]

    is_number = bare.str.contains(NUMBERS["."]) | bare.str.contains(NUMBERS[","])
    if is_number.all():
        doubt(~bare.str.contains(NUMBERS["."]), "has another decimal mark than others, so the column is text")
    elif is_number.sum() * 2 >= present.count():
        doubt(~is_number, "is no number, so the column is text")
    if present.count() < column.count():
        doubt(present.is_null() & column.is_not_null(), "may mean a missing value. It counts as text")
    return column


def _without_missing(column: pl.Series) -> pl.Series:
    return column.set(column.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _without_units(column: pl.Series) -> pl.Series:
    """Use a plain minus sign. Remove a currency or percent sign, if all values have the same one."""
    column = column.str.replace(ACCOUNTING_MINUS, "-${1}${2}").str.replace("\u2212", "-")
    column = column.str.replace(r"^-([$€£¥])", "${1}-")
    units = column.str.extract(f"({UNIT})").str.strip_chars().drop_nulls()
    return column.str.replace(UNIT, "") if units.n_unique() == 1 else column


def _decimal_marks(column: pl.Series) -> list[str]:
    """Return each decimal mark that makes every value a valid number."""
    return [mark for mark, pattern in NUMBERS.items() if column.str.contains(pattern).all()]


def _numbers(column: pl.Series, mark: str) -> pl.Series:
    plain = column.str.replace_all(rf"[^\deE+\-{mark}]", "").str.replace(",", ".")
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.count() == plain.count() else plain.cast(pl.Float64)


def _dates(column: pl.Series) -> list[pl.Series]:
    """Return the column as dates, once for each date format that fits every value."""
    first = column.drop_nulls().head(1)
    if not first.str.contains(r"\d.*[-/. ].*\d").all() or column.str.contains(VERSION_NUMBER).any():
        return []
    readings = []
    for form in (day + time for day in DAYS for time in TIMES):
        if not first.str.to_datetime(form, strict=False).count():
            continue
        dates = column.str.to_datetime(form, strict=False)
        if dates.count() == column.count() and (dates.dt.year() >= 1000).all():  # %Y takes "26" as a year
            readings.append(dates.dt.date() if (dates.dt.truncate("1d") == dates).all() else dates)
    return readings
