"""A task's open tabs, and what pages do by themselves: dialogs, pop-ups, downloads, crashes."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress

from playwright.async_api import Dialog, Error, Frame, Locator, Page, Request

from extensions.browser_agent.browser.chromium import ERROR_PAGE, Session
from extensions.browser_agent.browsing.snapshots import HEADING, Snapshot, take_snapshot
from functions.errors import ToolError

MOST_TABS, MAX_NOTICES, NOTICE_CHARS = 10, 10, 500
QUIET_SECONDS, SETTLE_SECONDS, ANSWER_SECONDS = 0.1, 3, 20
STILL_WAITING = "\nThe site has not answered yet, so the page cannot be read. Call snapshot to wait longer."
READABLE = ("http:", "https:", "blob:", "about:blank")
STALE = "that ref is stale, or was never in a snapshot. Use one from the snapshot below."


class Tabs:
    """Its async methods run on the browser's event loop."""

    def __init__(self, session: Session, scrub: Callable[[str], str]) -> None:
        self.session, self.scrub = session, scrub
        self.page = session.first_page
        self.notices: list[str] = []  # for the model, with its next result
        self.dialog_answer: str | None = None  # None dismisses a dialog; any text accepts it
        self.navigations = 0
        self.document = 0  # counts what the current tab has shown
        self.snapshot = Snapshot([], {})
        self.has_crashed = False
        self._loading: set[Request] = set()
        self._unanswered_pages: dict[Request, Page] = {}  # requests for a tab's next page

    @property
    def is_waiting_for_page(self) -> bool:
        return self.page in self._unanswered_pages.values()

    async def watch(self) -> None:
        context = self.session.context
        context.on("page", self._opened)
        context.on("dialog", self._answer)
        context.on("request", self._requested)
        context.on("requestfinished", lambda request: self._loading.discard(request))
        context.on("requestfailed", lambda request: self._loading.discard(request))
        context.on("requestfailed", self._no_longer_waiting)
        context.on("response", lambda response: self._no_longer_waiting(response.request))
        self._watch_page(self.page)

    def _watch_page(self, page: Page) -> None:
        def requested(request: Request) -> None:
            if request.is_navigation_request() and request.frame is page.main_frame:
                self._unanswered_pages[request] = page

        page.on("request", requested)
        page.on("framenavigated", self._navigated)
        page.on("domcontentloaded", self._loaded)
        page.on("crash", self._crashed)
        page.on("download", lambda _: self._add_notice("A download was refused: this agent saves no files."))
        page.on("filechooser", lambda _: self._add_notice("The page asked for a file. We upload none."))

    def _add_notice(self, notice: str) -> None:
        if len(self.notices) < MAX_NOTICES:
            self.notices.append(notice)

    async def _opened(self, page: Page) -> None:
        if len(self.session.context.pages) > MOST_TABS:
            self._add_notice(f"A new tab was closed, since {MOST_TABS} are open.")
            with suppress(Error):
                await page.close()
            return
        self._watch_page(page)
        self._add_notice("A new tab opened.")
        self.navigations += 1
        self.switch_to(page)

    def _requested(self, request: Request) -> None:
        if request.resource_type in ("document", "script", "xhr", "fetch"):
            self._loading.add(request)

    def _no_longer_waiting(self, request: Request) -> None:
        self._unanswered_pages.pop(request, None)

    def _navigated(self, frame: Frame) -> None:
        self.navigations += frame.parent_frame is None

    def _loaded(self, page: Page) -> None:
        self.document += page is self.page

    def _crashed(self, page: Page) -> None:
        self.has_crashed |= page is self.page

    async def _answer(self, dialog: Dialog) -> None:
        accept = dialog.type in ("alert", "beforeunload") or self.dialog_answer is not None
        outcome = "accepted" if accept else "dismissed. To accept it, click again with accept_dialog"
        message = json.dumps(self.scrub(dialog.message)[:NOTICE_CHARS], ensure_ascii=False)
        self._add_notice(f"A dialog ({dialog.type}) said {message}, and was {outcome}.")
        with suppress(Error):
            await (dialog.accept(self.dialog_answer or dialog.default_value) if accept else dialog.dismiss())

    def switch_to(self, page: Page) -> None:
        if page is not self.page:
            self.page = page
            self.document += 1

    async def find(self, ref: str) -> Locator:
        target = self.snapshot.targets.get(ref)
        if target and ref == f"d{self.document}{target.ref}":
            element = self.page.locator(f"aria-ref={target.ref}")
            with suppress(Error):  # its frame has gone
                if await element.count():
                    return element
        raise ToolError(STALE)

    async def settle(self) -> None:
        """Let what an action started finish, but do not wait for a page that never goes quiet."""
        deadline = time.monotonic() + SETTLE_SECONDS
        was_quiet = False
        while time.monotonic() < deadline and not (was_quiet and not self._loading):
            was_quiet = not self._loading
            await asyncio.sleep(QUIET_SECONDS)
        self._loading.clear()
        with suppress(Error):
            await self.page.wait_for_load_state("domcontentloaded", timeout=SETTLE_SECONDS * 1000)

    async def look(self, part: int = 1, containing: str = "") -> str:
        """The notices since the last look, then the current tab."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while self.is_waiting_for_page and not self.page.is_closed():  # Chromium would not answer meanwhile
            if time.monotonic() > deadline:
                return STILL_WAITING
            await asyncio.sleep(QUIET_SECONDS)
        await self._leave_dead_tab()
        try:
            body = await self._read(part, containing)
        except Error:  # it navigated or closed while we read
            await self.settle()
            await self._leave_dead_tab()
            body = await self._read(part, containing)
        notices, self.notices = self.notices, []
        pages = self.session.context.pages
        if len(pages) > 1:
            for number, page in enumerate(pages, 1):
                current = " (current)" if page is self.page else ""
                notices.append(f"Tab {number}{current}: {self.scrub(page.url)[:NOTICE_CHARS]}")
        return "".join(f"\n{line}" for line in notices) + HEADING + body

    async def _read(self, part: int, containing: str) -> str:
        self.snapshot = Snapshot([], {})
        if self.page.url.startswith(ERROR_PAGE):
            return "(The page did not load. Navigate to another.)"
        if not self.page.url.startswith(READABLE):
            return "(This is not a web page, so it cannot be read. Navigate to another.)"
        title = await self.page.title()
        self.snapshot = await take_snapshot(self.page, f"d{self.document}", self.scrub)
        url, title = (self.scrub(text)[:NOTICE_CHARS] for text in (self.page.url, title))
        return f"URL: {url}\nTitle: {title}\n{self.snapshot.show(part, containing)}"

    async def _leave_dead_tab(self) -> None:
        context = self.session.context
        if self.page.url.startswith(ERROR_PAGE) and len(context.pages) > 1 and await self.page.opener():
            await self.page.close()
        if self.page.is_closed():
            self._add_notice("The tab has closed.")
            self.switch_to(context.pages[-1] if context.pages else await context.new_page())
