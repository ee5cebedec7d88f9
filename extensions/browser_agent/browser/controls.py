"""Fills in fields and presses buttons, also where a banner covers them or a widget stands in for them."""

import re

from playwright.async_api import ElementHandle, Locator

from functions.errors import ToolError

SECRET_MARK = "Symbol.for('agent-smith.secret')"  # set on an element when a credential is typed into it
DATE_OR_TIME = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b"  # 31.12.2026
    r"|\d\d?:\d\d\b|\d{4}-W?\d\d$"  # 14:30, 2026-12
    r"|(\d\d?\.? \w{3,9}|\w{3,9} \d\d?,) \d{4}\b"  # 31 Dec 2026, December 31, 2026
)

# React and others watch the element's own `value`, and notice a change only if it goes around that.
SET_VALUE = """(field, text) => {
    Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), 'value').set.call(field, text);
    for (const name of ['input', 'change', 'blur']) field.dispatchEvent(new Event(name, {bubbles: true}));
}"""
# Flatpickr, a common picker with a read-only field, may show a date in one format and send another.
SET_READ_ONLY_DATE = f"""(field, text) => {{
    const picker = field._flatpickr ?? field.previousElementSibling?._flatpickr;
    if (picker) picker.setDate(text, true, /^\\d{{4}}-\\d\\d-\\d\\d$/.test(text) ? 'Y-m-d' : undefined);
    else ({SET_VALUE})(field, text);
}}"""
WHY_NO_TYPING = """field => {
    if (!field.matches('input:enabled, textarea:enabled')) return '';
    if (!field.checkVisibility({visibilityProperty: true})) return '';
    if (field.readOnly) return 'read-only';
    field.focus();
    return field.matches(':focus') ? '' : 'a dialog keeps the focus';
}"""
# A date picker reads its field when a key is released, and writes to it when it is closed by a click outside.
CLOSE_PICKER = """field => {
    field.dispatchEvent(new KeyboardEvent('keyup', {bubbles: true}));
    field.blur();
    field.form?.dispatchEvent(new MouseEvent('mousedown', {bubbles: true}));
}"""
# Playwright's fill() focuses and then types, and another site's frame could take the focus in between.
# This does both at once, inside the one document whose host was checked.
TYPE_SECRET = f"""(field, text) => {{
    if (!field.matches('input:read-write, textarea:read-write')) return false;
    if (!field.checkVisibility({{visibilityProperty: true}})) return false;
    field[{SECRET_MARK}] = true;
    field.focus();
    field.select();
    if (field.matches(':focus')) return field.ownerDocument.execCommand('insertText', false, text);
    ({SET_VALUE})(field, text);
    return true;
}}"""
# Playwright takes the first option whose value or label fits, which is the wrong one if values count
# from 0 and labels from 1.
OPTION_INDEXES = """(select, [wanted, byLabel]) => select.options && wanted.map(text => {
    const fold = words => words.replace(/\\s+/g, ' ').trim().toLowerCase();
    const options = select.matches(':disabled') ? [] : [...select.options];
    const labelled = byLabel ? options.findIndex(option => fold(option.label) === fold(text)) : -1;
    return labelled >= 0 ? labelled : options.findIndex(option => option.value === text);
})"""
CLICK_IF_COVERED = """element => {
    element.scrollIntoView({block: 'center', behavior: 'instant'});
    const box = element.getBoundingClientRect();
    const onTop = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (element.contains(onTop)) return false;
    document.activeElement?.blur();  // as a real click does, so that the last field reports its change
    element.click();
    return true;
}"""


async def type_text(field: Locator | ElementHandle, text: str) -> None:
    obstacle, is_date = await field.evaluate(WHY_NO_TYPING), DATE_OR_TIME.match(text)
    if not obstacle:
        await field.fill(text)
    elif obstacle != "read-only":
        await field.evaluate(SET_VALUE, text)
    elif is_date:
        await field.evaluate(SET_READ_ONLY_DATE, text)
    elif await field.input_value() != text:
        raise ToolError("the field is read-only.")
    if is_date:
        await field.evaluate(CLOSE_PICKER)


async def type_secret(field: ElementHandle, text: str) -> None:
    if not await field.evaluate(TYPE_SECRET, text):
        raise ToolError("a credential goes only into a text field that is visible and enabled.")


async def option_indexes(select: Locator, wanted: list[str], *, by_label: bool) -> list[int] | None:
    """Each wanted option's index, or -1. It returns None if the element is not a <select>."""
    indexes: list[int] | None = await select.evaluate(OPTION_INDEXES, [wanted, by_label])
    return indexes


async def press(element: ElementHandle) -> None:
    """Click once, without waiting for the site's answer. A cookie banner on top is left unanswered."""
    if not await element.evaluate(CLICK_IF_COVERED):
        await element.click(no_wait_after=True)
