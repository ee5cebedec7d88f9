"""Chooses an option in a drop-down that a script draws, as Ant Design, MUI and Select2 do."""

import asyncio
import time

from playwright.async_api import Locator

from functions.errors import ToolError

PAUSE, OPTION_SECONDS = 0.05, 3  # the second is for a list that fetches its options
# The field itself, or the control that stands beside a hidden one.
DROP_DOWN = (
    "xpath=self::*[@role='combobox'][not(self::select)]"
    " | self::input[@aria-hidden='true']/preceding-sibling::*[@role='combobox']"
    " | self::select/following-sibling::*[1]/descendant-or-self::*[@role='combobox']"
)
# It returns the number of options that have the label, and clicks if there is one.
CLICK_OPTION = """async (widget, label) => {
    const pause = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const click = element => ['mousedown', 'mouseup', 'click'].forEach(
        name => element.dispatchEvent(new MouseEvent(name, {bubbles: true, cancelable: true})));
    if (widget.ariaExpanded !== 'true') widget.focus(), click(widget), await pause();

    // A long list may draw only the options in view. Then the list that ARIA names is an empty box beside it.
    const list = document.getElementById(widget.getAttribute('aria-controls'));
    const isBeside = list && !list.offsetHeight;
    const drawn = isBeside ? [...list.parentElement.querySelectorAll(':scope > :not([role]) *')] : [];
    const scroller = drawn.find(element => element.scrollHeight > element.clientHeight + 20);
    const fold = text => text?.replace(/\\s+/g, ' ').trim().toLowerCase();
    for (let screen = 0; screen < 200; screen++) {
        const options = drawn.length ? (scroller ?? drawn[0]).querySelectorAll(':not(:has(*))')
            : (list ?? document).querySelectorAll('[role=option]');
        const shown = [...options].filter(option => option.checkVisibility());
        let found = shown.filter(option => fold(option.innerText) === fold(label));
        if (!found.length) found = shown.filter(option => option.dataset.value === label);
        if (found.length === 1 && !(list?.ariaMultiSelectable === 'true' && found[0].ariaSelected === 'true'))
            click(found[0]), await pause();
        if (found.length || !scroller) return found.length;
        if (scroller.scrollTop < (screen - 1) * scroller.clientHeight - 1) break;
        scroller.scrollTop = screen * scroller.clientHeight;
        await pause();
    }
    return 0;
}"""
START_SEARCH = "document.activeElement.matches('input:read-write') && !document.activeElement.select()"


async def choose(widget: Locator, label: str, seconds: float) -> bool:
    """Returns False if no such option came in time. A field that takes free text then holds the label."""
    page, deadline, has_searched = widget.page, time.monotonic() + seconds, False
    while not (found := await widget.evaluate(CLICK_OPTION, label)) and time.monotonic() < deadline:
        if not has_searched and (has_searched := await page.evaluate(START_SEARCH)):
            await page.keyboard.type(label)
        await asyncio.sleep(PAUSE)
    if await widget.get_attribute("aria-expanded") == "true":
        await page.keyboard.press("Escape")
    await widget.blur()
    if found > 1:
        raise ToolError(f'several options are called "{label}".')
    if not found:
        await asyncio.sleep(10 * PAUSE)  # a field that takes no free text now clears what was typed
    return bool(found)
