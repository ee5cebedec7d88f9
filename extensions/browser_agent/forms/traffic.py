"""Follows the requests that a button causes, to know whether anything was sent and what came back."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_plus

from playwright.async_api import Error, Frame, Request, Response, WebSocket

from extensions.browser_agent.browser.chromium import Session

LEFT_BEHIND = "net::ERR_ABORTED"  # the browser gave the request up, as it does when it leaves a page


@dataclass
class Exchange:
    request: Request
    is_write: bool  # it is no GET
    carries_row: bool
    response: Response | None = None
    failure: str | None = None
    is_shown: bool = False  # its answer has replaced the old page

    @property
    def status(self) -> int:
        return self.response.status if self.response else 0

    @property
    def is_waiting(self) -> bool:
        return not (self.response or self.failure)

    @property
    def went_wrong(self) -> bool:
        return self.status >= 400 or self.failure not in (None, LEFT_BEHIND)


class Traffic:
    def __init__(self, session: Session) -> None:
        self.page, self.hosts = session.first_page, session.proxy.hosts
        self.start()

    async def watch(self) -> None:
        self.page.context.on("request", self._requested)
        self.page.context.on("response", self._answered)
        self.page.context.on("requestfailed", self._failed)
        self.page.on("framenavigated", self._navigated)
        self.page.on("websocket", self._watch_socket)

    def start(self, values: Iterable[str] = ()) -> None:
        """Forget the earlier requests. A request carries the row if it has one of the row's `values`."""
        self.values = list(values)
        self.dialogs: list[str] = []  # what alerts and declined questions have said
        self.sent: list[Exchange] = []  # the requests that may carry the form's data
        self.pages: list[Exchange] = []  # the requests for a new page, with one for each redirect
        self.used_socket = False

    def without_row(self, text: str) -> str:
        """A site may repeat the row, and those words prove nothing."""
        words = "|".join(map(re.escape, sorted(self.values, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)({words})(?!\w)|\d+", "", text)

    @property
    def has_sent(self) -> bool:
        return bool(self.sent) or self.used_socket

    @property
    def carriers(self) -> list[Exchange]:
        return [exchange for exchange in self.sent if exchange.carries_row]

    @property
    def about_row(self) -> list[Exchange]:
        """If the browser itself sent the form, a script's requests were probably about something else."""
        is_plain_form = self.pages and self.pages[0].carries_row and self.pages[0].is_write
        return self.pages[:1] if is_plain_form else self.carriers or self.sent

    @property
    def is_answer_shown(self) -> bool:
        """True if the page is the answer to the form's own request, with no redirect in between."""
        return len(self.pages) == 1 and self.pages[0].carries_row

    @property
    def was_redirected(self) -> bool:
        """True if the server answered the row with a redirect, to a page that is safe to load again."""
        if len(self.pages) < 2 or not self.pages[0].carries_row or self.pages[-1].is_write:
            return False
        return all(page.request.redirected_from for page in self.pages[1:])

    @property
    def is_waiting(self) -> bool:
        return any(exchange.is_waiting for exchange in [*self.sent, *self.pages])

    @property
    def is_waiting_for_page(self) -> bool:
        """True from the request for a new page until Chromium shows that page, or gives it up.

        Until then, we could read only the old page, and Chromium might ignore an order to open another.
        """
        return any(last.is_waiting or not (last.is_shown or last.failure) for last in self.pages[-1:])

    @property
    def page_went_wrong(self) -> bool:
        return bool(self.pages) and self.pages[-1].went_wrong

    def _requested(self, request: Request) -> None:
        is_for_page, is_navigation = self._is_for_page(request), request.is_navigation_request()
        carries_row = not request.redirected_from and self._has_row(request)
        exchange = Exchange(request, request.method != "GET", carries_row)
        if is_for_page:
            self.pages.append(exchange)
        # After the row has gone, a GET only shows it. Before that, it may be what sends it.
        may_send = exchange.is_write or (not self.carriers and (carries_row or is_navigation))
        if self.hosts.allow_url(request.url) and not request.redirected_from and may_send:
            self.sent.append(exchange)

    def _is_for_page(self, request: Request) -> bool:
        try:
            return request.is_navigation_request() and request.frame is self.page.main_frame
        except Error:  # it is for a new tab, which has no frame yet
            return False

    def _has_row(self, request: Request) -> bool:
        if request.method != "GET" and request.is_navigation_request():
            return True
        text = f"{request.url.split('/', 3)[-1]} {(request.post_data_buffer or b'').decode(errors='replace')}"
        values = [value for value in self.values if len(value) > 2] or self.values  # "1" is in any request
        spellings = [*values, *(json.dumps(value, ensure_ascii=False)[1:-1] for value in values)]
        return any(value in form for form in (text, unquote_plus(text)) for value in spellings)

    def _exchanges_of(self, request: Request) -> list[Exchange]:
        return [exchange for exchange in [*self.sent, *self.pages] if exchange.request is request]

    def _answered(self, response: Response) -> None:
        for exchange in self._exchanges_of(response.request):
            exchange.response = response

    def _navigated(self, frame: Frame) -> None:
        if self.pages and frame is self.page.main_frame:
            self.pages[-1].is_shown = True

    def _failed(self, request: Request) -> None:
        for exchange in self._exchanges_of(request):
            exchange.failure = request.failure
        if "ERR_SOCKS" in (request.failure or ""):  # no connection was made, so it never left this machine
            self.sent = [exchange for exchange in self.sent if exchange.request is not request]

    def _watch_socket(self, socket: WebSocket) -> None:
        socket.on("framesent", lambda _: setattr(self, "used_socket", True))
