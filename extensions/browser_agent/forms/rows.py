"""Turns rows, as callers and spreadsheets write them, into the values that a form's fields take."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from playwright.async_api import Page

from extensions.browser_agent.forms.schema import FormField, FormSchema
from extensions.browser_agent.forms.spellings import NUMBER_TYPES, read_date, read_number, styles_shown
from extensions.browser_agent.json_model import Json
from extensions.browser_agent.safety import prohibited
from runtime.outcome import AgentError

Value = str | bool | list[str]  # text, a checkbox's state, or the values of the chosen options

YES, NO = ("true", "yes", "y", "1", "x", "on", "checked"), ("false", "no", "n", "0", "off", "unchecked", "")
FORMATS = {
    "date": "a date such as 2026-12-31",
    "time": "a time such as 14:30",
    "datetime-local": "a time such as 2026-12-31T14:30",
    "month": "a month such as 2026-12",
    "week": "a week such as 2026-W52",
    "number": "a number such as 1234.5",
}
OPTIONS_NAMED = 10
SEPARATOR = r"[;,|\n]"  # between the options in one cell
SHORTENED = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)")  # how a spreadsheet saves a long number

# The browser knows its own rules best, and a pattern is a JavaScript one. This runs in a blank page.
CHECK_RULES = """([fields, rows]) => rows.map(row => Object.entries(row).flatMap(([name, value]) => {
    const input = document.createElement('input');
    for (const rule of ['type', 'pattern', 'min', 'max', 'step'])
        if (rule in fields[name]) input.setAttribute(rule, fields[name][rule]);
    input.multiple = fields[name].multiple;
    input.value = value;
    const wasReplaced = ['range', 'color'].includes(input.type) && input.value !== value.toLowerCase();
    if (input.value === '' || wasReplaced) return [[name, '']];
    if (input.validity.patternMismatch) return [[name, `it must match ${input.pattern}`]];
    if (input.validity.typeMismatch) return [[name, `it is not a valid ${input.type}`]];
    return input.validity.valid ? [] : [[name, input.validationMessage.replace(/\\.$/, '')]];
}))"""


@dataclass
class Row:
    number: int  # from 1
    values: dict[str, Value] = field(default_factory=dict)  # by field name
    problems: list[str] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        """All that is typed or chosen."""
        values = [[value] if isinstance(value, str) else value for value in self.values.values()]
        return [text for texts in values if isinstance(texts, list) for text in texts]


@dataclass(frozen=True)
class Column:
    target: FormField
    styles: set[str]  # how its cells write numbers or dates, as far as they show it


def _read_column(name: str, schema: FormSchema, given: list[Json], decimal_mark: str | None) -> Column:
    target = _field_for(name, schema)
    if decimal_mark and target.type in NUMBER_TYPES:
        return Column(target, {decimal_mark})
    texts = (row[name] for row in given if isinstance(row.get(name), str))
    return Column(target, styles_shown(target.type, texts))


def read_rows(schema: FormSchema, given: list[Json], decimal_mark: str | None = None) -> list[Row]:
    """A problem of the whole batch raises an error. A row's own problems are noted in that row."""
    names = dict.fromkeys(name for row in given for name in row)
    columns = {name: _read_column(name, schema, given, decimal_mark) for name in names}
    _refuse_fields(schema, (columns[name].target for row in given for name in row if _text(row[name])))
    rows = []
    for number, cells in enumerate(given, 1):
        row = Row(number)
        for name, cell in cells.items():
            _read_cell(row, columns[name], cell)
        for wanted in schema.fields:
            has_problem = any(problem.startswith(f"{wanted.name}: ") for problem in row.problems)
            if wanted.required and not has_problem and not row.values.get(wanted.name, wanted.prefilled):
                row.problems.append(f"{wanted.name}: it is required")
        rows.append(row)
    return rows


async def check_rules(page: Page, schema: FormSchema, rows: list[Row]) -> None:
    fields = {field.name: field.as_json() for field in schema.fields}
    texts = [{name: value for name, value in row.values.items() if isinstance(value, str)} for row in rows]
    for row, problems in zip(rows, await page.evaluate(CHECK_RULES, [fields, texts]), strict=True):
        for name, problem in problems:
            kind = fields[name]["type"]
            row.problems.append(f"{name}: {problem or 'it must be ' + FORMATS.get(kind, f'a valid {kind}')}")


def _key(text: str) -> str:
    return re.sub(r"[\s_*:-]+", "", text).casefold()


def _field_for(column: str, schema: FormSchema) -> FormField:
    matches = (
        [field for field in schema.fields if field.name == column]
        or [field for field in schema.fields if _key(field.name) == _key(column)]
        or [field for field in schema.fields if field.label and _key(field.label) == _key(column)]
    )
    if len(matches) != 1:
        names = ", ".join(field.name for field in matches or schema.fields)
        problem = "could mean several fields" if matches else "is not a field of this form"
        raise AgentError(f'The column "{column}" {problem}. Use one of: {names}.', status="invalid_input")
    return matches[0]


def _refuse_fields(schema: FormSchema, used: Iterable[FormField]) -> None:
    names = {field.name for field in used}
    for this in schema.fields:
        if this.name not in names and not this.required:
            continue
        prohibited.check_field(this.autocomplete or "", may_be_password=this.type == "password")
        if this.type == "file":
            raise AgentError(f'"{this.name}" is a file upload, which is not supported.', status="unsupported")
        if this.type == "password":
            problem = f'"{this.name}" is a password, and rows never carry one. To sign in, give credentialId.'
            raise AgentError(problem, status="unsupported")


def _read_cell(row: Row, column: Column, cell: object) -> None:
    target = column.target
    try:
        value = _value(column, cell)
        if value is not None and row.values.setdefault(target.name, value) != value:
            raise ValueError("two columns give it different values")
    except ValueError as error:
        row.problems.append(f"{target.name}: {error}")


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():  # A2A turns every number into a float
        return str(int(cell))
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else str(cell)


def _value(column: Column, cell: object) -> Value | None:
    """None leaves the field as the page has it."""
    target = column.target
    if isinstance(cell, dict) or (isinstance(cell, list) and not (target.multiple and target.options)):
        raise ValueError("it takes one plain value")
    if isinstance(cell, float) and abs(cell) >= 2**53:
        raise ValueError("a number this long loses digits on the way, so send it as text")
    text = _text(cell)
    if SHORTENED.fullmatch(text):
        raise ValueError(f"{text} has lost digits in a spreadsheet. Format the column as text")
    if target.type == "checkbox" and not target.multiple:
        if text.strip().lower() not in YES + NO:
            raise ValueError("it must be yes or no")
        return text.strip().lower() in YES
    if not text.strip():
        return [] if target.is_ticked and target.multiple else None
    if target.is_ticked or target.type == "select":
        return _choices(target, list(map(_text, cell)) if isinstance(cell, list) else [text])
    if target.type == "date":
        return read_date(text, column.styles)
    if target.type in NUMBER_TYPES and isinstance(cell, str):
        return read_number(text, column.styles)
    return _typed(target, text)


def _choices(target: FormField, texts: list[str]) -> list[str]:
    if target.multiple and len(texts) == 1 and not _options_called(target, texts[0]):
        texts = [text for text in re.split(SEPARATOR, texts[0]) if text.strip()]
    chosen = []
    for text in texts:
        values = _options_called(target, text)
        if len(values) != 1 and not target.is_open_ended:
            labels = [option.label or option.value for option in target.options or []]
            more = ", …" if len(labels) > OPTIONS_NAMED else ""
            problem = "it fits several options" if values else "it is not an option"
            raise ValueError(f"{problem} ({', '.join(labels[:OPTIONS_NAMED])}{more})")
        chosen.append(text.strip() if target.is_open_ended else values[0])
    return chosen


def _options_called(target: FormField, text: str) -> list[str]:
    """Labels come first, as they are what a person sees: <option value=0>1</option> is "1"."""
    options, folded = target.options or [], text.strip().casefold()
    values = [option.value for option in options if option.label.casefold() == folded]
    values = values or [option.value for option in options if option.value.casefold() == folded]
    return [text] if text in values else list(dict.fromkeys(values))


def _typed(target: FormField, text: str) -> str:
    if target.type != "textarea" and re.search(r"[\r\n]", text):
        raise ValueError("it takes one line")
    length = len(text.replace("\r\n", "\n").encode("utf-16-le", "replace")) // 2  # as browsers count
    if target.max_length is not None and length > target.max_length:
        raise ValueError(f"it takes {target.max_length} characters at most")
    if length < (target.min_length or 0):
        raise ValueError(f"it takes {target.min_length} characters at least")
    return text
