"""What the model can do in a page. Every action's result ends with a fresh snapshot."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.genai import types
from playwright.async_api import ElementHandle, Error, Locator, TimeoutError
from pydantic_core import from_json

from extensions.browser_agent.browser.chromium import plain
from extensions.browser_agent.browser.controls import option_indexes, type_secret, type_text
from extensions.browser_agent.browser.drop_downs import DROP_DOWN, OPTION_SECONDS, choose
from extensions.browser_agent.browser.hosts import without_query
from extensions.browser_agent.browsing.tabs import Tabs
from extensions.browser_agent.jobs import Work
from extensions.browser_agent.json_model import Json
from extensions.browser_agent.safety import prohibited
from extensions.browser_agent.safety.credentials import PLACEHOLDER, Credential
from extensions.common.background import CancelledError
from extensions.common.declarations import argument, declare
from functions.errors import ToolError
from runtime.outcome import CANCELLED, AgentError, Outcome
from runtime.tools import Result, Tool

LONGEST_WAIT = 30  # seconds
CRASHED = Outcome("browser_crashed", problem="The browser crashed. The next task gets a new one.")

SLOW_ANSWER = "That was done, and the site is slow to answer. Do not do it again."
TIMED_OUT = "Error: that timed out. The element may be hidden, disabled, or covered by a banner or dialog."

REF = argument("string", "The element's ref in the latest snapshot, such as d1e5.")
SNAPSHOT = declare(
    "snapshot",
    "Read the page. Every other action returns a snapshot too. Only the latest snapshot's refs are valid.",
    part=argument("integer", "Which part of a long page, from 1."),
    containing=argument("string", "Show only the lines, or whole table rows, that contain this text."),
    tab=argument("integer", "Switch to this tab first."),
)
NAVIGATE = declare("navigate", "Open an address.", "url", url=argument("string", "A whole http(s) address."))
CLICK = declare(
    "click",
    "Click an element. This also ticks a checkbox or radio button.",
    ref=REF,
    text=argument("string", "In place of ref: the exact text of an element that has no ref."),
    accept_dialog=argument("boolean", "Accept a confirm or prompt dialog that the click opens."),
    dialog_text=argument("string", "What to answer a prompt dialog."),
)
TYPE = declare(
    "type",
    "Replace a field's content. Dates are YYYY-MM-DD, and times HH:MM.",
    "ref text",
    ref=REF,
    text=argument("string", "The text, or a credential's placeholder."),
    submit=argument("boolean", "Press Enter afterwards."),
)
SELECT = declare(
    "select",
    "Choose in a drop-down or list.",
    "ref options",
    ref=REF,
    options=argument("array", "The labels to choose: one, unless the list takes several."),
)
WAIT_FOR = declare(
    "wait_for",
    "Wait until some text appears. Without text, just wait.",
    text=argument("string", "The text to wait for."),
    gone=argument("boolean", "Wait for it to disappear instead."),
    seconds=argument("number", f"How long at most, up to {LONGEST_WAIT}."),
)
DONE = declare(
    "done",
    "End the task as a success.",
    "summary",
    summary=argument("string", "What was done or found."),
    result=argument("string", "The data that the task asked for, as JSON text. Write ids as strings."),
)
FAIL = declare(
    "fail",
    "End the task as a failure.",
    "reason",
    reason=argument("string", "Why."),
    prohibited=argument("boolean", "True if the task is of a kind that you must refuse."),
)


@dataclass
class PageTools:
    work: Work
    tabs: Tabs
    credential: Credential | None = None
    result: Any = None  # what `done` carried

    def all(self) -> list[Tool]:
        actions: list[tuple[types.FunctionDeclaration, Callable[..., Awaitable[str]]]] = [
            (SNAPSHOT, self.snapshot),
            (NAVIGATE, self.navigate),
            (CLICK, self.click),
            (TYPE, self.type),
            (SELECT, self.select),
            (WAIT_FOR, self.wait_for),
        ]
        tools = [Tool(declaration, partial(self.perform, action)) for declaration, action in actions]
        return [*tools, Tool(DONE, self.done, read_only=True), Tool(FAIL, self.fail, read_only=True)]

    def perform(self, action: Callable[..., Awaitable[str]], /, **args: Any) -> Result:
        """Run an action on the browser's event loop, and turn whatever happens into a Result."""
        tabs = self.tabs
        before = (tabs.page.url, tabs.snapshot.lines)
        try:
            text = tabs.session.call(self._act_and_look, action, args)
        except CancelledError:
            return Result("Error: the task was stopped.", stop=CANCELLED)
        except AgentError as error:
            return Result(f"Error: {error}", stop=error.outcome)
        except Error as error:
            crashed = tabs.session.has_crashed or tabs.has_crashed
            return Result(f"Error: {plain(error)}.", stop=CRASHED if crashed else None)
        return Result(text, changed=before != (tabs.page.url, tabs.snapshot.lines))

    async def _act_and_look(self, action: Callable[..., Awaitable[str]], args: Json) -> str:
        try:
            said = await action(**args)
        except ToolError as error:
            said = f"Error: {error}"
        except TimeoutError as error:
            was_done = "click action done" in error.message or self.tabs.is_waiting_for_page
            said = SLOW_ANSWER if was_done else TIMED_OUT
        except Error as error:
            said = f"Error: {plain(error)}."
        if action != self.snapshot:
            await self.tabs.settle()
        self.tabs.dialog_answer = None
        if blocked := self.work.blocked_hosts(self.tabs.session, self.tabs.scrub):
            said += f"\n{blocked}"
        return said + await self.tabs.look(args.get("part", 1), args.get("containing", ""))

    async def snapshot(self, part: int = 1, containing: str = "", tab: int | None = None) -> str:
        pages = self.tabs.session.context.pages
        if tab is not None:
            if not 1 <= tab <= len(pages):
                raise ToolError(f"tab must be from 1 to {len(pages)}.")
            self.tabs.switch_to(pages[tab - 1])
        return "Read the page."

    async def navigate(self, url: str) -> str:
        if self.credential and PLACEHOLDER.search(url):
            raise ToolError("a placeholder is filled in only by type. Click the link instead.")
        try:
            status = await self.tabs.session.go(self.tabs.page, url)
        except AgentError as error:
            raise ToolError(str(error)) from None
        return "Opened the page." if status < 400 else f"Opened the page, with HTTP status {status}."

    async def click(
        self, ref: str = "", text: str = "", accept_dialog: bool = False, dialog_text: str = ""
    ) -> str:
        element = await (self._with_text(text) if text and not ref else self.tabs.find(ref))
        self.tabs.dialog_answer = dialog_text if accept_dialog or dialog_text else None
        await element.click()
        return "Clicked."

    async def _with_text(self, text: str) -> Locator:
        matches = self.tabs.page.get_by_text(text, exact=True).filter(visible=True)
        if (count := await matches.count()) != 1:
            raise ToolError(f"{count} elements have exactly that text. Use a ref, or other text.")
        return matches

    async def type(self, ref: str, text: str, submit: bool = False) -> str:
        field = await (await self.tabs.find(ref)).element_handle()
        credential = self.credential if PLACEHOLDER.search(text) else None  # it may go into a login form
        may_be_password = not credential and await field.get_attribute("role") != "combobox"
        marks = await field.get_attribute("autocomplete") or ""
        prohibited.check_field(marks, may_be_password=may_be_password)
        await (self._type_secret(field, text, credential) if credential else type_text(field, text))
        if submit:
            await field.press("Enter")
        return f"Typed {len(text)} characters."

    async def _type_secret(self, field: ElementHandle, text: str, credential: Credential) -> None:
        frame = await field.owner_frame()
        url = frame.url if frame else ""  # as the browser reports it: a page's script could lie
        await type_secret(field, credential.fill(text, url))
        self.work.audit.record("credential_typed", url=self.tabs.scrub(without_query(url)))

    async def select(self, ref: str, options: list[str]) -> str:
        element = await self.tabs.find(ref)
        indexes = await option_indexes(element, options, by_label=True)
        if indexes is None:
            if not await (widget := element.locator(DROP_DOWN).first).count():
                raise ToolError("that is not a drop-down. Click it, and then click the option.")
            indexes = [0 if await choose(widget, label, OPTION_SECONDS) else -1 for label in options]
        elif -1 not in indexes:
            await element.select_option(index=indexes)
        if -1 in indexes:
            raise ToolError(f'it has no option "{options[indexes.index(-1)]}". Use a label from the page.')
        return "Selected."

    async def wait_for(self, text: str = "", gone: bool = False, seconds: float | None = None) -> str:
        seconds = min(max((10 if text else 1) if seconds is None else seconds, 0), LONGEST_WAIT)
        deadline = time.monotonic() + seconds
        while not (text and await self._shows(text) != gone):
            if time.monotonic() >= deadline:
                return f"Error: that did not happen in {seconds:g} seconds." if text else "Waited."
            await asyncio.sleep(0.1)
        return "It has gone." if gone else "It is there."

    async def _shows(self, text: str) -> bool:
        counts = [frame.get_by_text(text).filter(visible=True).count() for frame in self.tabs.page.frames]
        found = await asyncio.gather(*counts, return_exceptions=True)  # a frame may go while we ask
        return any(isinstance(count, int) and count > 0 for count in found)

    def done(self, summary: str, result: str = "") -> Result:
        try:
            self.result = from_json(self.tabs.scrub(result), allow_inf_nan=False) if result.strip() else None
        except ValueError:
            raise ToolError("result must be valid JSON. Plain words belong in summary.") from None
        return Result("The task has ended.", stop=Outcome("answered", answer=summary))

    def fail(self, reason: str, prohibited: bool = False) -> Result:
        outcome = Outcome("prohibited" if prohibited else "failed", problem=reason)
        return Result("The task has ended.", stop=outcome)
