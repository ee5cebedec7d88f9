"""Puts a row's values into the fields of a form, and reads them back."""

import asyncio
import re
import time

from playwright.async_api import Locator, Page

from extensions.browser_agent.browser.controls import option_indexes, type_text
from extensions.browser_agent.browser.drop_downs import DROP_DOWN, OPTION_SECONDS, choose
from extensions.browser_agent.forms.rows import SEPARATOR, Value
from extensions.browser_agent.forms.schema import FormField
from extensions.browser_agent.forms.spellings import is_same_value
from functions.errors import ToolError

POLL = 0.02  # seconds
# Each way to name what a field holds. A drop-down shows its choice as text, in itself or beside its input.
READ_BACK = """([field]) => {
    if (field?.options) return ['label', 'value'].map(key => [...field.selectedOptions].map(one => one[key]));
    if (!field || /checkbox|radio/.test(field.type)) return [field?.checked];
    if (!field.matches('[role=combobox], [aria-hidden=true]')) return [field.value ?? field.innerText];
    const linesIn = box => {
        const hidden = [...box.querySelectorAll('[aria-hidden=true]')].map(part => part.innerText?.trim());
        return box.innerText.split('\\n').filter(line => line.trim() && !hidden.includes(line.trim()));
    };
    let box = field;
    while (!linesIn(box).length && box.parentElement.querySelectorAll('input, label').length === 1)
        box = box.parentElement;
    return [linesIn(box), field.value];
}"""


async def fill_field(page: Page, field: FormField, value: Value, seconds: float) -> None:
    element = page.locator(field.selector)
    widget = element.locator(DROP_DOWN).first
    if isinstance(value, str) and await widget.count():
        await _choose_in_widget(widget, value, min(seconds, OPTION_SECONDS))
    elif isinstance(value, str):
        await type_text(element, value)
    elif isinstance(value, bool):
        await _tick(element, value)
    elif not field.is_ticked:
        await _select(element, value, field.is_open_ended, seconds)
    else:
        for selector, state in _ticks(field, value).items():
            await _tick(page.locator(selector), state)


async def read_back(page: Page, field: FormField, value: Value) -> None:
    """A script may clamp a number, keep a default, or undo one field when another one changes."""
    wanted = _ticks(field, value) if field.is_ticked and isinstance(value, list) else {field.selector: value}
    for selector, expected in wanted.items():
        held = await page.locator(selector).evaluate_all(READ_BACK)
        by_value = field.type == "select" and not field.is_open_ended
        if not any(_is_same(expected, one) for one in (held[1:] if by_value else held)):
            words = ", ".join(held[0]) if isinstance(held[0], list) else held[0]
            shown = f'"{words}"' if isinstance(words, str) else "another choice"
            raise ToolError(f"the page holds {shown} in {field.name}, and not the cell's value.")


def _is_same(wanted: Value, held: object) -> bool:
    if isinstance(held, list) and not isinstance(wanted, bool):
        return _labels(held) == _labels([wanted] if isinstance(wanted, str) else wanted)
    return is_same_value(wanted, str(held or "")) if isinstance(wanted, str) else wanted == held


def _labels(texts: list[str]) -> set[str]:
    return {" ".join(part.split()).casefold() for text in texts for part in re.split(SEPARATOR, text)} - {""}


def _ticks(field: FormField, chosen: list[str]) -> dict[str, bool]:
    options = [option for option in field.options or [] if field.multiple or option.value in chosen]
    return {option.selector or "": option.value in chosen for option in options}


async def _tick(element: Locator, state: bool) -> None:
    if await element.is_checked() != state:
        await element.evaluate("box => box.click()")  # a styled one is often hidden behind its label


async def _choose_in_widget(widget: Locator, cell: str, seconds: float) -> None:
    """Only an open list shows whether it takes several options. So we try, and `read_back` judges."""
    labels = [label.strip() for label in re.split(SEPARATOR, cell) if label.strip()]
    if len(labels) > 1 and all([await choose(widget, label, 0) for label in labels]):
        return
    await choose(widget, cell, seconds)


async def _select(select: Locator, wanted: list[str], by_label: bool, seconds: float) -> None:
    deadline = time.monotonic() + seconds  # its options may still be on their way
    while -1 in (indexes := await option_indexes(select, wanted, by_label=by_label) or [-1]):
        missing = wanted[indexes.index(-1)]
        if time.monotonic() > deadline:
            raise ToolError(f'the list is disabled, or has no option "{missing}".')
        # A widget that asks the server for its options adds one to the <select> only when it is chosen.
        if by_label and await (widget := select.locator(DROP_DOWN).first).count():
            await choose(widget, missing, deadline - time.monotonic())
        await asyncio.sleep(POLL)
    await select.select_option(index=indexes, force=True)  # force, since a widget may hide the <select>
