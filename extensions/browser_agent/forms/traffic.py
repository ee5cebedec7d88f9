"""Follows the requests that a button causes, to know whether anything was sent and what came back."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_plus

from playwright.async_api import Error, Frame, Request, Response, WebSocket

from extensions.browser_agent.browser.chromium import Session

LEFT_BEHIND = "net::ERR_ABORTED"  # the browser gave the request up, as it does when it leaves a page


@dataclass
class Exchange:
    request: Request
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
        """Forget the earlier requests. A GET request counts as sending if its address has one of `values`."""
        self.values = list(values)
        self.sent: list[Exchange] = []  # the requests that may carry the form's data
        self.pages: list[Exchange] = []  # the requests for a new page, with one for each redirect
        self.used_socket = False

    @property
    def has_sent(self) -> bool:
        return bool(self.sent) or self.used_socket

    @property
    def is_waiting(self) -> bool:
        return any(exchange.is_waiting for exchange in [*self.sent, *self.pages])

    @property
    def is_waiting_for_page(self) -> bool:
        """True from the request for a new page until Chromium shows that page, or gives it up.

        Until then, we could read only the old page, and Chromium might ignore an order to open another.
        """
        if not self.pages:
            return False
        last = self.pages[-1]
        return last.is_waiting or not (last.is_shown or last.failure)

    @property
    def page_went_wrong(self) -> bool:
        return bool(self.pages) and self.pages[-1].went_wrong

    def _requested(self, request: Request) -> None:
        exchange = Exchange(request)
        if self._is_for_page(request):
            self.pages.append(exchange)
        if self.hosts.allow_url(request.url) and not request.redirected_from and self._may_send(request):
            self.sent.append(exchange)

    def _is_for_page(self, request: Request) -> bool:
        try:
            return request.is_navigation_request() and request.frame is self.page.main_frame
        except Error:  # it is for a new tab, which has no frame yet
            return False

    def _may_send(self, request: Request) -> bool:
        if request.method != "GET" or (request.is_navigation_request() and not self.sent):
            return True
        return not self.sent and any(value in unquote_plus(request.url) for value in self.values)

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
