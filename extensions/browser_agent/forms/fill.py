"""Puts a row's values into the fields of a form."""

import asyncio
import re
import time

from playwright.async_api import Locator, Page

from extensions.browser_agent.browser.controls import option_indexes, type_text
from extensions.browser_agent.forms.rows import Row, Value
from extensions.browser_agent.forms.schema import FormField
from functions.errors import ToolError

POLL, SEARCH_PAUSE = 0.02, 0.3  # seconds
# Select2, Tom Select and others hide the <select>, and put their own control right after it.
SEARCH_WIDGET = "xpath=following-sibling::*[1]/descendant-or-self::*[@role='combobox']"
NUMERIC_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}")
READ_VALUES = """selectors => selectors.map(
    selector => CSS.supports(`selector(${selector})`) ? document.querySelector(selector)?.value : null)"""


async def fill_field(page: Page, field: FormField, value: Value, seconds: float) -> None:
    element = page.locator(field.selector)
    if isinstance(value, str):
        await type_text(element, value)
    elif isinstance(value, bool):
        await _tick(element, value)
    elif not field.is_ticked:
        await _choose(element, value, field.is_open_ended, seconds)
    else:
        for option in field.options or []:
            if field.multiple or option.value in value:
                await _tick(page.locator(option.selector or ""), option.value in value)


async def check_values_kept(page: Page, fields: list[FormField], row: Row) -> None:
    """A script may tidy a value. But if it empties a field or changes a date, the row would be wrong."""
    typed = [(field, text) for field in fields if isinstance(text := row.values.get(field.name), str)]
    kept = await page.evaluate(READ_VALUES, [field.selector for field, _ in typed])
    for (field, text), value in zip(typed, kept, strict=True):
        if value == "":
            raise ToolError(f"the page emptied {field.name}, so it does not accept that value.")
        if value and NUMERIC_DATE.fullmatch(text) and not _numbers_in(value) <= _numbers_in(text) | {0}:
            raise ToolError(f'the page changed {field.name} to "{value}".')


def _numbers_in(date: str) -> set[int]:
    """The same for 2026-12-31 and 31/12/26."""
    return {int(number) % 100 for number in re.findall(r"\d+", date)}


async def _tick(element: Locator, state: bool) -> None:
    if await element.is_checked() != state:
        await element.dispatch_event("click")  # a styled checkbox is often hidden behind its label
        if await element.is_checked() != state:
            raise ToolError("the checkbox or radio button would not change.")


async def _choose(select: Locator, wanted: list[str], by_label: bool, seconds: float) -> None:
    deadline = time.monotonic() + seconds  # its options may still be on their way
    searched = set()
    while -1 in (indexes := await option_indexes(select, wanted, by_label=by_label) or [-1]):
        missing = wanted[indexes.index(-1)]
        if time.monotonic() > deadline:
            raise ToolError(f'the list is disabled, or has no option "{missing}".')
        if by_label and missing not in searched and await select.locator(SEARCH_WIDGET).count():
            searched.add(missing)
            await _search(select.locator(SEARCH_WIDGET).first, missing, deadline)
        await asyncio.sleep(POLL)
    await select.select_option(index=indexes, force=True)  # force, since a widget may hide the <select>


async def _search(widget: Locator, label: str, deadline: float) -> None:
    """A widget that asks the server for its options adds one to the <select> only when it is picked."""
    page = widget.page
    await widget.click()
    await page.keyboard.type(label)
    matches = page.locator("[role=option]:visible", has_text=re.compile(rf"^\s*{re.escape(label)}\s*$", re.I))
    while time.monotonic() < deadline:
        await asyncio.sleep(SEARCH_PAUSE)
        if (count := await matches.count()) > 1:
            raise ToolError(f'several options are called "{label}".')
        if count:
            await matches.click()
            return
