"""A page as text for the model: with refs to act on, secrets masked, and in parts if it is huge."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from playwright.async_api import Error, Page, TimeoutError

from extensions.browser_agent.browser.controls import SECRET_MARK
from extensions.browser_agent.browsing.search import search
from functions.errors import ToolError
from functions.text import encodable
from runtime.history import History, result_text, results_in

HEADING = "\n\nSnapshot of the page:\n"
OUTDATED = "\n\n[The rest of this result is out of date, and was dropped.]"
MASK = "[hidden]"
PART_CHARS, LINE_CHARS = 20_000, 2_000
FRAME_SECONDS = 1
MOST_FIELDS_ASKED = 300  # on a page with more filled fields than this, the rest are masked without a check

# A line is `- role "name" [state] [ref=e5]: value`. If the name needs it, all before the colon is in '...'.
ELEMENT = re.compile(
    r"""(?P<indent>\ *)-\ '?(?P<label>(?P<role>\w+)(?:\ "(?:[^"\\]|\\.)*"|\ /.*?/)?)"""
    r"""(?:\ \[(?!ref=)[^\]]*\])*(?:\ \[ref=(?P<ref>\w+)\])?(?:\ \[[^\]]*\])*'?(?P<rest>:.*)?"""
)
FIELD_ROLES = ("textbox", "searchbox", "combobox", "spinbutton")
IS_SECRET = f"element => element.type === 'password' || element[{SECRET_MARK}] === true"


@dataclass(frozen=True)
class Target:
    ref: str  # Playwright's
    label: str  # such as: button "Save"


@dataclass(frozen=True)
class Snapshot:
    lines: list[str]
    targets: dict[str, Target]  # by the ref that the model sees

    def show(self, part: int = 1, containing: str = "") -> str:
        lines = self.lines
        if containing:
            _, part_of_line = _split(self.lines)
            lines = search(self.lines, containing, part_of_line)
        if not lines:
            return f'No line contains "{containing}".' if containing else "(The page is empty.)"
        parts, _ = _split(lines)
        if not 1 <= part <= len(parts):
            raise ToolError(f"part must be from 1 to {len(parts)}.")
        notice = f"[Part {part} of {len(parts)}. Call snapshot with another part, or with containing.]"
        return parts[part - 1] + notice if len(parts) > 1 else parts[0].rstrip("\n")


def _split(lines: list[str]) -> tuple[list[str], list[int]]:
    """The text in parts, and for each line the number of the part that it ends in."""
    parts, part_of_line = [""], []
    for line in lines:
        for start in range(0, len(line), LINE_CHARS):
            if len(parts[-1]) > PART_CHARS - LINE_CHARS:
                parts.append("")
            parts[-1] += line[start : start + LINE_CHARS] + "\n"
        part_of_line.append(len(parts))
    return parts, part_of_line


async def take_snapshot(page: Page, prefix: str, scrub: Callable[[str], str]) -> Snapshot:
    """Playwright numbers each document's refs from 1, so ours get a `prefix` that names the document."""
    text = await _aria_snapshot(page)
    if not text.strip():
        text = await page.evaluate("document.body?.innerText ?? ''")
    lines = await _mask_secret_fields(page, [line for line in encodable(text).split("\n") if line])
    targets = {}
    for number, line in enumerate(lines):
        if (element := ELEMENT.fullmatch(line)) and element["ref"]:
            targets[prefix + element["ref"]] = Target(element["ref"], scrub(element["label"]))
            lines[number] = line[: element.start("ref")] + prefix + line[element.start("ref") :]
    return Snapshot(list(map(scrub, lines)), targets)


async def _aria_snapshot(page: Page) -> str:
    # Playwright spends its whole timeout on a frame that never loads, such as a lazy one.
    if any(not frame.url for frame in page.frames):
        with suppress(TimeoutError):
            return await page.aria_snapshot(mode="ai", timeout=FRAME_SECONDS * 1000)
    return await page.aria_snapshot(mode="ai")


async def _mask_secret_fields(page: Page, lines: list[str]) -> list[str]:
    """Snapshots show even a password as text, and may escape it, so we check the element and not the text."""
    filled = [
        (element, at)
        for number, line in enumerate(lines)
        if (element := ELEMENT.fullmatch(line)) and element["role"] in FIELD_ROLES
        if (at := _line_of_value(lines, number, element)) is not None
    ]
    answers = await asyncio.gather(*(_is_secret(page, e["ref"]) for e, _ in filled[:MOST_FIELDS_ASKED]))
    harmless = {at for (_, at), is_secret in zip(filled, answers, strict=False) if not is_secret}
    for element, at in filled:
        if at not in harmless:
            is_inline = lines[at] == element.string
            start = element.string[: element.start("rest")] if is_inline else f"{element['indent']}  - text"
            lines[at] = f"{start}: {MASK}"
    return lines


def _line_of_value(lines: list[str], number: int, element: re.Match[str]) -> int | None:
    """A field's value is on its own line or, if it has a placeholder too, on a `text` line below."""
    if element["rest"] != ":":
        return number if element["rest"] else None
    below = range(number + 1, min(number + 4, len(lines)))
    for at in below:
        if lines[at].startswith(f"{element['indent']}  - text:"):
            return at
        if not lines[at].startswith(f"{element['indent']}  - /"):
            break
    return None


async def _is_secret(page: Page, ref: str | None) -> bool:
    """A field that cannot be checked counts as secret."""
    try:
        return not ref or bool(await page.locator(f"aria-ref={ref}").evaluate(IS_SECRET, timeout=3000))
    except Error:
        return True


def with_latest_snapshot(history: History) -> History:
    """A copy without the snapshots that the model has read, and that a newer one has replaced."""
    view = [turn.model_copy(deep=True) for turn in history]
    results = [(turn, each) for turn in view for each in results_in(turn) if HEADING in result_text(each)]
    for turn, result in results[:-1]:
        if turn is not view[-1]:
            start = result_text(result).partition(HEADING)[0]
            result.response = dict.fromkeys(result.response or {}, start + OUTDATED)
    return view
