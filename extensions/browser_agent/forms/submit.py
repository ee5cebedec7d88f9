"""Sends one row, at most once, and finds out what became of it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from playwright.async_api import Dialog, Error, JSHandle, Locator, Request, Response, TimeoutError

from extensions.browser_agent.browser.chromium import Session, error_page_shown, plain
from extensions.browser_agent.browser.selects import places_of
from extensions.browser_agent.forms.rows import Row, Value
from extensions.browser_agent.forms.schema import FormField, FormSchema
from runtime.outcome import AgentError

SUBMITTED, FAILED, UNKNOWN = "submitted", "failed", "unknown"
POLL = 0.02  # seconds
GRACE = 2  # seconds that an indicator still gets after a script's request has gone wrong

# Some pages submit as soon as a field changes. The page knows that at once; our events come too late.
WATCH_PAGE = """() => {
    const watch = {hasLeft: false};
    for (const event of ['submit', 'beforeunload']) addEventListener(event, () => watch.hasLeft = true, true);
    return watch;
}"""
LAST_LOOK = """async (watch, button) => {
    await new Promise(setTimeout);  // a submission that is planned starts now
    const form = button.matches('form') ? button : button.form;
    const invalid = [...document.querySelectorAll('input:invalid, select:invalid, textarea:invalid')]
        .find(field => form && field.form === form && !form.noValidate && !button.formNoValidate);
    return [watch.hasLeft, invalid ? invalid.name || invalid.id || 'a field' : ''];
}"""


@dataclass(frozen=True)
class Verdict:
    status: str
    detail: str = ""


NO_ANSWER = Verdict(UNKNOWN, "no answer came, or it led to a host that is not allowed")


class Submitter:
    """Lives on the browser's event loop."""

    def __init__(self, session: Session, schema: FormSchema, indicator: str | None, seconds: float) -> None:
        self.session, self.page = session, session.first_page
        self.schema, self.indicator, self.seconds = schema, indicator, seconds
        self.may_have_sent = False  # of the current row
        self._is_watching = False
        self._trouble: Verdict | None = None  # with the requests since the form was loaded
        self._trouble_is_final = False  # it befell the page itself, not a script's request
        self._pages_requested = 0

    async def watch(self) -> None:
        self.page.set_default_timeout(self.seconds * 1000)
        self.page.on("dialog", _accept)
        self.page.on("request", self._requested)
        self.page.on("response", self._answered)
        self.page.on("requestfailed", self._dropped)

    def _is_page(self, request: Request) -> bool:
        return request.is_navigation_request() and request.frame is self.page.main_frame

    def _requested(self, request: Request) -> None:
        if self._is_watching and self._is_page(request):
            self._pages_requested += 1
            self.may_have_sent = True

    def _answered(self, response: Response) -> None:
        request = response.request
        if response.status >= 400:
            # An error after a redirect, or the server's own, says nothing of whether the row was stored.
            is_refusal = response.status < 500 and self._is_page(request) and not request.redirected_from
            is_refusal = is_refusal and self._pages_requested == 1 and request.method != "GET"
            status = FAILED if is_refusal else UNKNOWN
            self._note(request, Verdict(status, f"the site answered HTTP {response.status}"))

    def _dropped(self, request: Request) -> None:
        if request.failure != "net::ERR_ABORTED":  # which is how a page leaves its old requests behind
            self._note(request, NO_ANSWER)

    def _note(self, request: Request, trouble: Verdict) -> None:
        if self._is_page(request):
            self._trouble, self._trouble_is_final = trouble, True
        elif request.method != "GET" and self.session.proxy.hosts.allow_url(request.url):
            self._trouble = self._trouble or trouble

    async def fill(self, row: Row) -> Verdict | None:
        """Load the form afresh and fill it in. A Verdict means that the row must not be sent."""
        self.may_have_sent = self._is_watching = self.session.proxy.forbid_resending = False
        self._pages_requested, doing, problem = 0, "loading the form", ""
        try:
            await self._load()
            watch = await self.page.evaluate_handle(WATCH_PAGE)
            self._is_watching = self.session.proxy.forbid_resending = True
            for field in self.schema.in_filling_order():
                if field.name in row.values and not self.may_have_sent:
                    doing = f"filling in {field.name}"
                    await self._set(field, row.values[field.name])
            doing = "checking the form and its submit button"
            if not self.may_have_sent:
                await self._check_before_sending(watch)
        except AgentError as error:
            problem = str(error).rstrip(".")
        except TimeoutError:
            problem = f"It timed out {doing}. Learn the form again if it has changed"
        except Error as error:
            problem = f"{plain(error)}, {doing}"
        if self.may_have_sent:
            return Verdict(UNKNOWN, "the page submitted or left the form by itself while it was filled in")
        return Verdict(FAILED, f"not sent. {problem}") if problem else None

    async def _load(self) -> None:
        if self._trouble is NO_ANSWER and self._trouble_is_final:  # the last row's
            await error_page_shown(self.page)
            self._trouble = None
        if "#" in self.schema.url:  # to go to a fragment of the same page would keep the last row's values
            await self.page.goto("about:blank")
        if (status := await self.session.go(self.page, self.schema.url)) >= 400:
            raise AgentError(f"The form's page answered HTTP {status}")
        await self.page.wait_for_load_state()  # its scripts may take over the submit button

    async def _set(self, field: FormField, value: Value) -> None:
        element = self.page.locator(field.selector)
        if isinstance(value, str):
            await element.fill(value)
        elif isinstance(value, bool):
            await _tick(element, value)
        elif not field.is_ticked:
            await self._choose(element, value, by_label=field.is_open_ended)
        else:
            for option in field.options or []:
                if field.multiple or option.value in value:
                    await _tick(self.page.locator(option.selector or ""), option.value in value)

    async def _choose(self, element: Locator, wanted: list[str], by_label: bool) -> None:
        deadline = time.monotonic() + self.seconds  # its options may still be on their way
        while -1 in (places := await places_of(element, wanted, by_label=by_label) or [-1]):
            if time.monotonic() > deadline:
                raise TimeoutError("no such option")
            await asyncio.sleep(POLL)
        await element.select_option(index=places)

    async def _check_before_sending(self, watch: JSHandle) -> None:
        # A handle, unlike a selector, cannot end up on the button of a page that came later.
        selector = self.schema.submit_selector or self.schema.form_selector or ""
        self._button = await self.page.locator(selector).element_handle()
        has_left, invalid = await watch.evaluate(LAST_LOOK, self._button)
        self.may_have_sent |= has_left
        if invalid:
            raise AgentError(f"The page does not accept {invalid}")
        await self._button.wait_for_element_state("enabled" if self.schema.submit_selector else "visible")
        if self.indicator and await self._shows_success():
            raise AgentError("successIndicator is on the page before the row is sent, so it proves nothing")

    async def _shows_success(self) -> bool:
        return await self.page.locator(self.indicator or "").filter(visible=True).count() > 0

    async def send(self) -> Verdict:
        """Whatever happens, nothing here is tried again."""
        before = self.page.url
        self._trouble, self._trouble_is_final = None, False
        try:
            if self.schema.submit_selector:
                await self._button.click()
            else:
                await self._button.evaluate("form => form.requestSubmit()")
        except Error as error:
            return Verdict(UNKNOWN, f"submitting did not finish: {plain(error)}")

        deadline = time.monotonic() + self.seconds
        while not self._trouble_is_final and time.monotonic() < deadline and not self.page.is_closed():
            with suppress(Error):  # the page is between two documents
                if await self._has_succeeded(before):
                    return Verdict(SUBMITTED)
            if self._trouble:
                deadline = min(deadline, time.monotonic() + GRACE)
            await asyncio.sleep(POLL)
        sign = "successIndicator did not appear" if self.indicator else "the address did not change"
        advice = "" if self.indicator else ". A form that submits in place needs a successIndicator"
        return self._trouble or Verdict(UNKNOWN, f"sent, but {sign}{advice}")

    async def _has_succeeded(self, before: str) -> bool:
        if self.indicator:
            return await self._shows_success() and not self._trouble_is_final
        url = self.page.url.removesuffix("#")
        return url != before and url.startswith("http") and not self._trouble


async def _tick(element: Locator, state: bool) -> None:
    if await element.is_checked() != state:
        await element.dispatch_event("click")  # a styled checkbox is often hidden behind its label
        if await element.is_checked() != state:
            raise AgentError("A checkbox or radio button would not change")


async def _accept(dialog: Dialog) -> None:
    with suppress(Error):
        await dialog.accept()
