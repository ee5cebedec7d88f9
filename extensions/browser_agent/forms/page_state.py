"""What a page shows at one moment. A row's status is read from the states before and after it was sent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import Page

from extensions.browser_agent.forms.schema import FormField

READ = Path(__file__).with_suffix(".js").read_text("utf-8")
NUMBER = re.compile(r"\d+")
SIGN_IN_PATH = re.compile(r"/((wp-)?log|sign)[-_]?(in|on)(\.\w+)?(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class PageState:
    url: str
    document: float  # differs each time that a page is loaded
    is_loading: bool
    has_sign_in_form: bool  # an ordinary one
    has_password: bool
    values: dict[str, str]  # of the wanted form's fields that are on the page, by name
    lines: list[str]  # all the visible text
    successes: list[str]  # the lines that the site styles as a success
    errors: list[str]  # the lines that it styles as an error
    invalid: list[str]  # each field that has aria-invalid, with the words that describe it
    forms: dict[str, bool]  # the other forms, by their fields' names: does one wait for a value?

    def is_at(self, url: str) -> bool:
        """The query does not count."""
        here, there = urlsplit(self.url), urlsplit(url)
        return (here.hostname, here.path.rstrip("/")) == (there.hostname, there.path.rstrip("/"))

    def is_sign_in_page(self, wanted_url: str) -> bool:
        """True if the site shows a sign-in page, ordinary or not, in place of the wanted one."""
        if self.is_at(wanted_url):
            return self.has_sign_in_form and not self.values
        shares_few_fields = len(self.values) <= 1  # both forms may ask for an e-mail address
        return bool(SIGN_IN_PATH.search(urlsplit(self.url).path)) or (self.has_password and shares_few_fields)

    def since(self, other: "PageState") -> "PageState":
        """What this page has, and the other does not. A number that changes, as in a clock, is not news."""

        def new(lines: list[str], old: list[str]) -> list[str]:
            known = {NUMBER.sub("0", line) for line in old}
            return [line for line in dict.fromkeys(lines) if NUMBER.sub("0", line) not in known]

        return replace(
            self,
            lines=new(self.lines, other.lines),
            successes=new(self.successes, other.successes),
            errors=new(self.errors, other.errors),
            invalid=new(self.invalid, other.invalid),
            forms={names: asks for names, asks in self.forms.items() if names not in other.forms},
        )


async def read_page(page: Page, fields: Sequence[FormField] = (), old_lines: Sequence[str] = ()) -> PageState:
    selectors = {field.name: field.selector for field in fields}
    return PageState(**await page.evaluate(READ, [selectors, old_lines]))
