"""Fetches the pages of one call, and finds out whether they reach the end of the collection."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property

from extensions.api_agent.network.client import Call, HttpError, useful_part
from extensions.api_agent.paging.graphql_pages import GraphPages
from extensions.api_agent.paging.page import MAY_BE_TOKEN, Page, plain
from extensions.api_agent.paging.parameters import AFTER, CURSOR, OFFSET, PAGE, SIZE, Paging, find
from extensions.api_agent.paging.rest_pages import RestPages
from extensions.api_agent.sql.shapes import at
from functions.errors import ToolError

RETRIES, LONGEST_WAIT = 3, 60  # for one page, and in seconds
CHANGED = "The collection may have changed while it was fetched, so rows may be missing or counted twice."
EQUAL_ROWS = f"Equal rows came on two pages. {CHANGED}"


@dataclass(frozen=True)
class NextPage:
    call: Call
    is_guess: bool = False  # the API did not say that this page exists


@dataclass
class Numbering:
    """Asks for pages by their number or offset. Such APIs often do not say which page is the last."""

    parameter: str
    start: object  # the first call's value, or None. Pages may count from 0, so we then assume 0.
    is_offset: bool
    requests: int = 0

    def advance(self, row_count: int) -> int:
        """Return the parameter's next value. `row_count` is the number of rows so far."""
        if not (start := str(self.start or 0)).isdecimal():
            raise ToolError(f'"{self.parameter}" is not a number, so it may be a cursor.')
        self.requests += 1
        return int(start) + (row_count if self.is_offset else self.requests)


class Pager:
    def __init__(self, source: RestPages | GraphPages, paging: Paging, first: Page) -> None:
        self.source, self.paging = source, paging
        self._parameters = [*source.given, *source.declared]
        self._start_at(first)

    def _start_at(self, first: Page) -> None:
        self.first = self.last = first
        self.responses, self.keys = [first.response], list(first.keys)
        self._seen, self._sent = set(self.keys), {(str(self.source.first.url), self.source.first.body)}
        self._numbering: Numbering | None = None
        self._saw_the_end = False  # a page after the last one was empty
        self._change = ""  # a sign that the collection changed between two pages

    @cached_property
    def collection(self) -> str:
        """This is the same for two calls that ask for different pages of one collection."""
        filters = {k: value for k, value in self.source.given.items() if not self.paging.is_position(k)}
        return json.dumps([self.source.name, filters], sort_keys=True, default=str)

    def has_followed_to(self, page: Page) -> bool:
        return len(self.responses) > 1 and any(page.response.body == r.body for r in self.responses)

    def run(self) -> None:
        """Fetch the later pages, if the call asks for them. A failure keeps the pages before it."""
        if self.paging.all_pages:
            self.problem = self._explained(self._fetch_unchanged)

    @cached_property
    def problem(self) -> str:
        """Why pages may be missing, or "". For a single page, finding this out can cost a request."""
        return self._explained(self._look_for_more)

    def _explained(self, action: Callable[[], str]) -> str:
        try:
            return action()
        except ToolError as error:
            self.source.api.client.wait(0)  # this raises if the caller has cancelled
            return f"The next page could not be fetched. {error}"

    def _fetch_unchanged(self) -> str:
        """When rows are added or removed, the others move to another page, and come twice or never."""
        problem, keys = self._fetch_all(), self.keys
        if self._change and self.source.is_read_only:
            self._start_at(self._send(self.source.first))
            problem = self._fetch_all()
            if keys == self.keys and self._change == EQUAL_ROWS:
                return problem  # rows without an id may really be equal
        return f"{self._change} {problem}".strip()

    def _fetch_all(self) -> str:
        options, size = self.source.api.client.options, len(self.first.response.body)
        while (following := self._next_page()) and (page := self._fetch(following)):
            size += len(page.response.body)
            if len(self.responses) >= options.max_pages:
                return f"Paging stopped at the limit of {options.max_pages:,} pages (API_AGENT_MAX_PAGES)."
            if size > options.max_response_mb * 1_000_000:
                return f"Paging stopped at {options.max_response_mb} MB (API_AGENT_MAX_RESPONSE_MB)."
            if repeated := self._seen.intersection(page.keys):
                has_id = any(key.startswith("id ") for key in repeated)
                self._change = f"An id came twice. {CHANGED}" if has_id else self._change or EQUAL_ROWS
            self.last = page
            self.responses.append(page.response)
            self.keys += page.keys
            self._seen.update(page.keys)
        return self._sign_of_more()

    def _look_for_more(self) -> str:
        following = self._next_page()
        if following and following.is_guess and not self.source.is_read_only:
            return "The API may have more pages."  # we do not repeat a POST only to find out
        if following and (not following.is_guess or self._fetch(following)):
            return "The API has more pages."
        return self._sign_of_more()

    @property
    def _has_ended(self) -> bool:
        """Whether the API has shown that `last` is its last page."""
        earlier_pages_led_on = len(self.responses) > 1 and not self._numbering
        is_complete = str(self.last.fields.get("totalcount")) == str(len(self.keys))
        ended = self._saw_the_end or earlier_pages_led_on or is_complete or not self.last.rows
        return ended if self.last.has_more is None else not self.last.has_more

    def _sign_of_more(self) -> str:
        """We know no way to another page. That does not prove that there is none."""
        page, source = self.last, self.source
        if self._has_ended or page.rows is None:
            return ""
        if isinstance(source, GraphPages) and self._cursor_parameter:
            return "The field takes a cursor. Select the field that holds the next one."
        # A code that is named like a parameter which we did not send is probably meant for it.
        unsent = {plain(name) for name in {*source.declared} - {*source.given} if not self._cursor_parameter}
        for name in page.filled_names:
            value = page.fields.get(name)
            is_code = name in unsent and isinstance(value, str) and not value.isalpha()
            is_count = name == "totalpages" and str(value) != str(len(self.responses))
            if is_code or is_count or MAY_BE_TOKEN.fullmatch(name):
                return f'The response has "{name}", which may lead to another page.'
        sizes: list[object] = [len(self.first.keys)] if len(self.responses) > 1 else []
        sizes += [value for name, value in page.fields.items() if find(SIZE, [name]) and name != "count"]
        for name in filter(lambda name: find(SIZE, [name]), self._parameters):
            default, most = source.limits.get(name, (None, None))
            sizes += [source.given.get(name, default), most]
        return "The last page is full, so more may follow." if str(len(page.keys)) in map(str, sizes) else ""

    def _next_page(self) -> NextPage | None:
        """How to get the page after `last`: by a link, a cursor or a number. None means the end."""
        page, source = self.last, self.source
        if page.rows is None:
            if page.response.next_link or (page.has_more and not page.is_record):
                raise ToolError("The API has more pages, but its response holds no JSON list of rows.")
            return None
        if page.has_more is False:
            return None
        if isinstance(source, RestPages) and (link := page.next_link):
            return NextPage(source.call_to(link, page.response))
        field = self.paging.cursor_field
        cursor = at(page.data, field.split(".")) if field else page.next_cursor
        if cursor and self._cursor_parameter:
            return NextPage(source.call_with(self._cursor_parameter, cursor))

        if self._has_ended or (field and not cursor and not page.has_more):
            return None
        if numbering := self._numbering or self._start_numbering():
            self._numbering = numbering
            call = source.call_with(numbering.parameter, numbering.advance(len(self.keys)))
            return NextPage(call, is_guess=not page.has_more)
        after = find(AFTER, self._parameters)
        if page.has_more and after and page.rows and (last_id := at(page.rows[-1], ["id"])):
            return NextPage(source.call_with(after, last_id))
        if page.has_more or cursor:
            raise ToolError("The API has more pages, but the parameter that chooses one is not known.")
        return None

    @cached_property
    def _cursor_parameter(self) -> str:
        names = self._parameters
        if "last" in self.source.given and "before" in names:  # GraphQL's way to go backwards
            return "before"
        return self.paging.cursor_parameter or find(CURSOR, names) or find(AFTER, names)

    def _start_numbering(self) -> Numbering | None:
        # A response that reports its own page or offset also shows the name of the parameter.
        is_rest_object = isinstance(self.source, RestPages) and isinstance(self.first.data, dict)
        reported = self.first.data if is_rest_object else {}
        names, given = [*self._parameters, *reported], self.source.given
        page, offset = self.paging.page_parameter, self.paging.offset_parameter
        if not page and not offset:
            page, offset = find(PAGE, names), find(OFFSET, names)
        if offset and page not in given:
            return Numbering(offset, given.get(offset, reported.get(offset)), is_offset=True)
        return Numbering(page, given.get(page), is_offset=False) if page else None

    def _fetch(self, following: NextPage) -> Page | None:
        """Return None if the page turns out to lie past the end."""
        identity = (str(following.call.url), following.call.body)
        if identity in self._sent:
            if self.last.rows:
                raise ToolError("The API leads back to a page that was already fetched.")
            return None
        self._sent.add(identity)
        try:
            page = self._send(following.call)
        except HttpError as error:
            last_was_short = len(self.last.rows or []) < len(self.first.rows or [])
            is_past_end = error.status in (404, 416) or (error.status == 400 and last_was_short)
            self._saw_the_end = following.is_guess and is_past_end
            if self._saw_the_end:
                return None
            raise
        if page.total and self.first.total and page.total != self.first.total:
            self._change = f"The total went from {self.first.total:,} to {page.total:,}. {CHANGED}"
        if page.rows is None and not page.is_empty:
            raise ToolError(f"The response holds no rows: {useful_part(page.response.body)}")
        if not page.rows:
            self._saw_the_end = not page.has_more
            return page if page.has_more and page.rows is not None else None

        # Past the end, some APIs give their last page again. Others ignore the parameter.
        numbering, rows_are_unique = self._numbering, len(self._seen) == len(self.keys)
        is_repeat = self._seen.issuperset(page.keys) if rows_are_unique else page.keys == self.last.keys
        if not numbering or not is_repeat:
            return page
        if not rows_are_unique and not page.keys[0].startswith("id "):  # two pages can look the same
            raise ToolError("The API gave the same rows again, and they have no id to tell them apart.")
        if numbering.start is None and not numbering.is_offset and numbering.requests == 1:
            # The pages count from 1, so we have only fetched the first one again.
            second = self.source.call_with(numbering.parameter, numbering.advance(len(self.keys)))
            return self._fetch(NextPage(second, following.is_guess))
        if following.is_guess:
            return None
        raise ToolError("The API gave the same rows again.")

    def _send(self, call: Call) -> Page:
        """Wait for as long as the last response's Retry-After says, and try again if it was a refusal."""
        wait, retries = _seconds(self.last.response.headers.get("retry-after", "")), 0
        while True:
            if wait > LONGEST_WAIT:
                raise ToolError(f"The API asks for a wait of {wait:,.0f} s (Retry-After). Ask again later.")
            self.source.api.client.wait(wait)
            try:
                return self.source.send(call, self.first.rows_path)
            except HttpError as error:
                wait, retries = _seconds(error.retry_after), retries + 1
                if error.status not in (403, 429, 503) or not error.retry_after or retries > RETRIES:
                    raise


def _seconds(retry_after: str) -> float:
    """The header gives a number of seconds, or a date."""
    if retry_after:
        with suppress(ValueError):
            return max(0, float(retry_after))
        with suppress(ValueError):
            return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0


def missing_rows(table: str, pagers: list[Pager]) -> list[str]:
    """Return a warning for each collection in a table that these calls did not read to its end."""
    warnings = []
    for collection, latest in {pager.collection: pager for pager in pagers}.items():
        count = sum(len(pager.keys) for pager in pagers if pager.collection == collection)
        problem, total = latest.problem, latest.first.total
        if total > count:
            problem = f"{problem} The API reports a total of {total:,}.".strip()
        if problem:
            warnings.append(f"Table {table} may be incomplete: {count:,} rows were fetched. {problem}")
    return warnings
