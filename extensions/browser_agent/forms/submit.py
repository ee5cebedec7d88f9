"""Fills in one row, sends it at most once, and waits for its verdict."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from playwright.async_api import Dialog, Error, JSHandle
from playwright.async_api import TimeoutError as PageTimeoutError

from extensions.browser_agent.browser.chromium import error_page_shown, plain
from extensions.browser_agent.browser.controls import press
from extensions.browser_agent.forms import verdicts
from extensions.browser_agent.forms.fill import fill_field, read_back
from extensions.browser_agent.forms.page_state import PageState, read_page
from extensions.browser_agent.forms.rows import Row
from extensions.browser_agent.forms.schema import FormSchema
from extensions.browser_agent.forms.sign_in import FormPage, SignInError
from extensions.browser_agent.forms.verdicts import FAILED, NO_ANSWER_YET, SUBMITTED, UNKNOWN, Verdict
from functions.errors import ToolError
from runtime.outcome import AgentError

POLL = 0.02  # seconds

# Some pages submit as soon as a field changes. The page knows that at once; our events come too late.
WATCH_PAGE = """() => {
    const watch = {hasLeft: false};
    for (const event of ['submit', 'beforeunload']) addEventListener(event, () => watch.hasLeft = true, true);
    return watch;
}"""
SUBMIT_FORM = "form => form.requestSubmit()"
LAST_CHECK = """async (watch, button) => {
    document.activeElement?.blur();  // a field may change its value when it is left
    await new Promise(setTimeout);  // a submission that is planned starts now
    const form = button.matches('form') ? button : button.form;
    const invalid = [...document.querySelectorAll('input:invalid, select:invalid, textarea:invalid')]
        .find(field => form && field.form === form && !form.noValidate && !button.formNoValidate);
    const name = invalid?.name || invalid?.id || 'a field';
    return [watch.hasLeft, invalid && `${name}: ${invalid.validationMessage}`];
}"""


@dataclass
class Submitter:
    """Its async methods run on the browser's event loop."""

    form: FormPage
    schema: FormSchema
    indicator: str | None
    seconds: float
    accepted_questions: list[str]

    def __post_init__(self) -> None:
        self.page, self.traffic, self.proxy = self.form.page, self.form.traffic, self.form.session.proxy
        self._reloaded: PageState | None = None  # the last page that was loaded a second time
        self._one_time: set[str] = set()  # the messages of success that were then gone
        self.button_selector = self.schema.submit_selector or self.schema.form_selector or ""

    async def watch(self) -> None:
        await self.traffic.watch()
        self.page.set_default_timeout(self.seconds * 1000)
        self.page.on("dialog", self._answer)

    async def _answer(self, dialog: Dialog) -> None:
        words = " ".join(dialog.message.split())
        is_wanted = any(text.casefold() in words.casefold() for text in self.accepted_questions)
        accept = dialog.type == "beforeunload" or (dialog.type == "confirm" and is_wanted)
        if not accept:
            advice = " (This was declined. acceptConfirm can accept it.)" if dialog.type == "confirm" else ""
            self.traffic.dialogs.append(words + advice)
        with suppress(Error):
            await (dialog.accept() if accept else dialog.dismiss())

    @property
    def page_sent_by_itself(self) -> bool:
        """True if the page has asked for another page since we began to fill it in."""
        return self.proxy.forbid_resending and bool(self.traffic.pages)

    async def fill(self, row: Row) -> Verdict | None:
        """Load the form afresh and fill it in. A Verdict means that the row must not be sent."""
        self.proxy.forbid_resending = False
        try:
            self._before = await self.form.open(self.button_selector, self.seconds, self.schema.fields)
        except SignInError:
            raise
        except (AgentError, Error) as error:
            return _not_sent(plain(error) if isinstance(error, Error) else str(error))
        if self._before.is_sign_in_page(self.schema.url):
            raise self.form.sign_in_required(self._before)

        self.traffic.start()
        self.proxy.forbid_resending = True
        doing, problem, has_left = "reading the page", "", False
        try:
            watch = await self.page.evaluate_handle(WATCH_PAGE)
            for field in self.schema.in_filling_order():
                if field.name in row.values and not self.page_sent_by_itself:
                    doing = f"filling in {field.name}"
                    await fill_field(self.page, field, row.values[field.name], self.seconds)
            doing = "checking the form and its button"
            has_left = self.page_sent_by_itself or await self._check_before_sending(watch, row)
        except ToolError as error:
            problem = f"While {doing}: {error}"
        except PageTimeoutError:
            problem = f"While {doing}: it was missing, hidden or disabled. Has the form changed?"
        except Error as error:
            problem = f"While {doing}: {plain(error)}"
        if has_left or self.page_sent_by_itself:
            return Verdict(UNKNOWN, "the page submitted or left the form by itself while it was filled in")
        return _not_sent(" ".join([problem, *self.traffic.dialogs])) if problem else None

    async def _check_before_sending(self, watch: JSHandle, row: Row) -> bool:
        """Returns True if the page has submitted the form by itself."""
        # A handle, unlike a selector, cannot end up on the button of a page that came later.
        self._button = await self.page.locator(self.button_selector).element_handle()
        has_left, invalid = await watch.evaluate(LAST_CHECK, self._button)
        if has_left:
            return True
        filled = [field for field in self.schema.fields if field.name in row.values]
        await asyncio.gather(*(read_back(self.page, field, row.values[field.name]) for field in filled))
        if invalid:
            raise ToolError(f"the page does not accept {invalid}")
        if self.schema.submit_selector:
            await self._button.wait_for_element_state("enabled")
        if await self._shows_indicator():
            raise ToolError("successIndicator is on the page before the row is sent, so it proves nothing")
        return False

    async def _shows_indicator(self) -> bool:
        return bool(self.indicator and await self.page.locator(self.indicator).filter(visible=True).count())

    async def send(self, row: Row) -> Verdict:
        """Whatever happens, nothing here is tried again."""
        self.traffic.start(row.texts)
        with suppress(Error):  # the traffic shows whether the click went through
            await (press(self._button) if self.schema.submit_selector else self._button.evaluate(SUBMIT_FORM))
        self._verdict = NO_ANSWER_YET
        try:
            await asyncio.wait_for(self._wait_for_verdict(), self.seconds)
        except TimeoutError:
            if self.traffic.has_sent and self._verdict.status == FAILED and self.traffic.is_waiting:
                return NO_ANSWER_YET  # the request left after our last look at the page
            if not self.traffic.has_sent and self._verdict.status == UNKNOWN:
                return _not_sent("The button was pressed, but the page sent nothing")
        if self._verdict.status == FAILED and "The site says" not in self._verdict.detail:
            return replace(self._verdict, detail=self._verdict.detail + await self._refusal_to_script())
        return self._verdict

    async def _wait_for_verdict(self) -> None:
        since = time.monotonic()
        while not self.page.is_closed():
            with suppress(Error):  # the page is between two documents
                if verdict := await self._look():
                    if verdict != self._verdict:
                        self._verdict, since = verdict, time.monotonic()
                    if time.monotonic() - since >= verdict.wait:
                        return
            await asyncio.sleep(POLL)

    async def _look(self) -> Verdict | None:
        traffic = self.traffic
        if traffic.is_waiting_for_page:
            return NO_ANSWER_YET
        if traffic.page_went_wrong and not traffic.pages[-1].response:
            self._verdict = Verdict(UNKNOWN, "no answer came, or it led to a host that is not allowed")
            if not traffic.has_sent:
                self._verdict = _not_sent("No connection could be made to the form's address")
            await error_page_shown(self.page)
            return self._verdict
        seen = len(traffic.pages), traffic.is_waiting  # if this changes while we look, we must look again
        is_shown = await self._shows_indicator() if self.indicator else None
        after = await read_page(self.page, self.schema.fields, self._before.lines)
        if after.is_loading or (len(traffic.pages), traffic.is_waiting) != seen:
            return None
        return verdicts.judge(self._before, after, traffic, is_shown) or await self._judge_redirect(after)

    async def _judge_redirect(self, after: PageState) -> Verdict:
        """Most rows end on the same page, so we need not load it again for each of them."""
        before, traffic = self._before, self.traffic
        if after.values and after.is_at(before.url) and not after.since(before).lines:
            await asyncio.sleep(verdicts.SCRIPT_SECONDS / 4)  # a script may still draw a refusal
            after = await read_page(self.page, self.schema.fields, before.lines)
        if self._reloaded and self._reloaded.url == after.url:
            unproven = [line for line in after.successes if traffic.without_row(line) not in self._one_time]
            again = replace(self._reloaded, successes=unproven)
            if verdicts.judge_redirect(before, after, again, traffic).status == SUBMITTED:
                return Verdict(SUBMITTED)
        self._verdict = Verdict(UNKNOWN, "sent, but the page that came next could not be loaded again")
        with suppress(Error):
            await self.page.reload()
            self._reloaded = await read_page(self.page, self.schema.fields)
            self._one_time = set(map(traffic.without_row, after.since(self._reloaded).successes))
            return verdicts.judge_redirect(before, after, self._reloaded, traffic)
        return self._verdict

    async def _refusal_to_script(self) -> str:
        """A page may keep the reason to itself, but the server's answer to its script has it."""
        for sent in self.traffic.sent:
            if sent.response and sent.status >= 400 and not sent.request.is_navigation_request():
                with suppress(Error, TimeoutError):
                    if body := await asyncio.wait_for(sent.response.text(), 1):
                        return f". The site says: {' '.join(body.split())[: verdicts.QUOTED_CHARS]}"
        return ""


def _not_sent(problem: str) -> Verdict:
    return Verdict(FAILED, f"not sent. {problem.rstrip('.')}")
