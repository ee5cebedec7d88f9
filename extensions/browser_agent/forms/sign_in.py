"""Opens a form's page, and signs in first whenever the site asks for it. No model takes part."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from playwright.async_api import Error
from playwright.async_api import TimeoutError as PageTimeoutError

from extensions.browser_agent.browser.chromium import Session, plain
from extensions.browser_agent.browser.controls import press, type_secret
from extensions.browser_agent.browser.hosts import without_query
from extensions.browser_agent.forms.page_state import PageState, read_page
from extensions.browser_agent.forms.schema import FormField
from extensions.browser_agent.forms.traffic import Traffic
from extensions.browser_agent.safety.audit import Audit
from extensions.browser_agent.safety.credentials import Credential, placeholder
from functions.errors import ToolError
from runtime.outcome import AgentError

SIGN_IN_SECONDS, POLL = 30, 0.05
HIDDEN_FROM_VISITORS = (401, 403, 404)  # what sites answer when they do not redirect to their sign-in page
PASSWORD = "input[type=password]:visible"


class SignInError(AgentError):
    """It ends a batch, since trying again for each row could lock the account."""


class FormPage:
    """Its async methods run on the browser's event loop."""

    def __init__(self, session: Session, url: str, credential: Credential | None, audit: Audit) -> None:
        self.session, self.page = session, session.first_page
        self.url, self.credential, self.audit = url, credential, audit
        self.traffic = Traffic(session)
        self.sign_ins = 0

    async def open(self, wait_for: str, seconds: float, fields: Sequence[FormField] = ()) -> PageState:
        """Load the page afresh. A script gets `seconds` to draw the element that `wait_for` selects."""
        self._seconds, self._fields = seconds, fields
        status, state = await self._load(self.url, wait_for)
        if self.credential and self._asks_for_sign_in(self.credential, status, state):
            if self.credential.sign_in_url and not state.has_sign_in_form:
                _, state = await self._load(self.credential.sign_in_url, PASSWORD)
            site_says = await self._sign_in(self.credential, state)
            status, state = await self._load(self.url, wait_for)
            if state.has_sign_in_form or state.is_sign_in_page(self.url):
                advice = site_says or "Check the credential, and that its account may open the form."
                raise _failed(f"The sign-in at {without_query(state.url)} did not work. {advice}")
        if status >= 400 and not state.has_sign_in_form:
            may_help = status in HIDDEN_FROM_VISITORS and not self.sign_ins
            advice = " If it needs a sign-in, give a credential that has a signInUrl." if may_help else ""
            raise AgentError(f"The form's page answered HTTP {status}.{advice}", status="page_error")
        return state

    def sign_in_required(self, state: PageState) -> SignInError:
        problem = f"The site shows a sign-in page ({without_query(state.url)}) in place of the form."
        return SignInError(f"{problem} Give credentialId (--credential).", status="sign_in_required")

    def _asks_for_sign_in(self, credential: Credential, status: int, state: PageState) -> bool:
        if state.has_sign_in_form or state.is_sign_in_page(self.url):
            return True
        is_turned_away = status in HIDDEN_FROM_VISITORS or not (state.values or state.is_at(self.url))
        return bool(credential.sign_in_url) and (is_turned_away or not self.sign_ins)

    async def _load(self, url: str, wait_for: str) -> tuple[int, PageState]:
        if "#" in url:  # to go to a fragment of the same page would keep the last row's values
            await self.page.goto("about:blank")
        status = await self.session.go(self.page, url)
        try:
            return status, await self._read_when_drawn(status, wait_for)
        except Error:  # a script has moved on to another page, such as the sign-in page
            return 200, await self._read_when_drawn(200, wait_for)

    async def _read_when_drawn(self, status: int, wait_for: str) -> PageState:
        with suppress(PageTimeoutError):  # the caller finds out what is missing, and says so
            await self.page.wait_for_load_state(timeout=self._seconds * 1000)  # scripts may take the button
            if status < 400:
                drawn = self.page.locator(wait_for).or_(self.page.locator(PASSWORD))
                await drawn.first.wait_for(state="attached", timeout=self._seconds * 1000)
        return await read_page(self.page, self._fields)

    async def _sign_in(self, credential: Credential, state: PageState) -> str:
        """Returns what the site says against the sign-in, if it says anything."""
        where = without_query(state.url)
        if not state.has_sign_in_form:
            raise _failed(f"The page at {where} has no ordinary form with a user name and a password.")
        self.sign_ins += 1
        try:
            for role in ("user", "password"):
                if field := await self.page.query_selector(f"[data-sign-in={role}]"):
                    name = credential.name_of_user() if role == "user" else credential.name_of_password()
                    await type_secret(field, credential.fill(placeholder(name), self.page.url))
            self.audit.record("credential_typed", url=where)
            self.traffic.start()
            if button := await self.page.query_selector("[data-sign-in=button]"):
                await button.wait_for_element_state("enabled")
                await press(button)
            else:
                await self.page.keyboard.press("Enter")
            return await asyncio.wait_for(self._answer(state), SIGN_IN_SECONDS)
        except ToolError as error:
            raise _failed(f"Cannot sign in at {where}: {error}") from None
        except Error as error:
            raise _failed(f"Cannot sign in at {where}: {plain(error)}.") from None
        except TimeoutError:  # the form's page will show whether it worked all the same
            return f"The site gave no answer in {SIGN_IN_SECONDS} seconds."

    async def _answer(self, before: PageState) -> str:
        while True:
            await asyncio.sleep(POLL)
            with suppress(Error):  # the page is between two documents
                after = await read_page(self.page)
                messages = after.since(before).errors
                if after.document != before.document:
                    has_answered = not (after.is_loading or self.traffic.is_waiting_for_page)
                else:  # a script signs in
                    has_changed = bool(messages) or not after.has_sign_in_form
                    has_answered = has_changed and self.traffic.has_sent and not self.traffic.is_waiting
                if has_answered:
                    return f"The site says: {' '.join(messages)}" if messages else ""


def _failed(problem: str) -> SignInError:
    return SignInError(problem, status="sign_in_failed")
