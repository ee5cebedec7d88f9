"""What a page shows at one moment. A row's status is read from the states before and after it was sent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import Page

from extensions.browser_agent.forms.schema import FormField

READ = Path(__file__).with_suffix(".js").read_text("utf-8")
SIGN_IN_PATH = re.compile(r"/((wp-)?log|sign)[-_]?(in|on)(\.\w+)?(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Message:
    field: str  # the name of the field that it is about, or "" for the whole page
    text: str
    kind: str  # "error", "warning", "success", or "" if the site does not say
    is_banner: bool  # it is styled as a notice to the visitor, and not as part of the page's content

    def __str__(self) -> str:
        return f"{self.field}: {self.text}" if self.field else self.text


@dataclass(frozen=True)
class PageState:
    url: str
    document: float  # differs each time that a page is loaded
    is_loading: bool
    has_sign_in_form: bool  # an ordinary one
    has_password: bool
    fields: list[str]  # the names of the wanted form's fields that are on the page
    lines: list[str]  # all the visible text
    messages: list[Message]

    def is_at(self, url: str) -> bool:
        """The query does not count."""
        here, there = urlsplit(self.url), urlsplit(url)
        return (here.hostname, here.path.rstrip("/")) == (there.hostname, there.path.rstrip("/"))

    def is_sign_in_page(self, wanted_url: str) -> bool:
        """True if the site shows a sign-in page, ordinary or not, in place of the wanted one."""
        if self.is_at(wanted_url):
            return self.has_sign_in_form and not self.fields
        shares_few_fields = len(self.fields) <= 1  # both forms may ask for an e-mail address
        return bool(SIGN_IN_PATH.search(urlsplit(self.url).path)) or (self.has_password and shares_few_fields)

    def messages_since(self, before: "PageState") -> list[Message]:
        return [message for message in dict.fromkeys(self.messages) if message not in before.messages]

    def lines_since(self, before: "PageState") -> list[str]:
        old = set(before.lines)
        return [line for line in self.lines if line not in old]


async def read_page(
    page: Page, fields: Sequence[FormField] = (), before: PageState | None = None
) -> PageState:
    selectors = {field.name: field.selector for field in fields}
    state = await page.evaluate(READ, [selectors, before.lines if before else []])
    return PageState(**state | {"messages": [Message(**message) for message in state["messages"]]})
