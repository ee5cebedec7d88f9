"""Fetches the pages of one call, and finds out whether they reach the end of the collection."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from extensions.api_agent.network.client import Call, HttpError, useful_part
from extensions.api_agent.paging.graphql_pages import GraphPages
from extensions.api_agent.paging.numbered import Numbering
from extensions.api_agent.paging.page import Page
from extensions.api_agent.paging.parameters import AFTER, CURSOR, OFFSET, PAGE, Paging, find
from extensions.api_agent.paging.rest_pages import RestPages
from extensions.api_agent.sql.shapes import at
from functions.errors import ToolError


@dataclass(frozen=True)
class NextPage:
    call: Call
    is_guess: bool = False  # the API did not say that this page exists


class Pager:
    def __init__(self, source: RestPages | GraphPages, paging: Paging, first: Page) -> None:
        self.source, self.paging = source, paging
        self.first = self.last = first
        self.responses = [first.response]
        self._sent = {(str(source.first.url), source.first.body)}
        self.row_count = len(first.rows or [])
        self._parameters = [*source.given, *source.declared]
        self._numbering: Numbering | None = None

    @cached_property
    def collection(self) -> str:
        """This is the same for two calls that ask for different pages of one collection."""
        filters = {k: value for k, value in self.source.given.items() if not self.paging.is_position(k)}
        return json.dumps([self.source.name, filters], sort_keys=True)

    def has_followed_to(self, page: Page) -> bool:
        return len(self.responses) > 1 and any(page.response.body == r.body for r in self.responses)

    def run(self) -> None:
        """Fetch the later pages, if the call asks for them. A failure keeps the pages before it."""
        if self.paging.all_pages:
            self.problem = self._explained(self._fetch_all)

    @cached_property
    def problem(self) -> str:
        """Why pages may be missing, or "". For a single page, finding this out can cost a request."""
        return self._explained(self._look_for_more)

    def _explained(self, action: Callable[[], str]) -> str:
        try:
            return action()
        except ToolError as error:
            client = self.source.api.client
            client.wait(0)  # this raises if the caller has cancelled
            return client.credentials.hide_in_text(f"The next page could not be fetched. {error}")

    def _fetch_all(self) -> str:
        options, size = self.source.api.client.options, len(self.first.response.body)
        while (following := self._next_page()) and (page := self._fetch(following)):
            size += len(page.response.body)
            if len(self.responses) >= options.max_pages:
                return f"Paging stopped at the limit of {options.max_pages:,} pages (API_AGENT_MAX_PAGES)."
            if size > options.max_response_mb * 1_000_000:
                return f"Paging stopped at {options.max_response_mb} MB (API_AGENT_MAX_RESPONSE_MB)."
            self.last = page
            self.responses.append(page.response)
            self.row_count += len(page.rows or [])
        return ""

    def _look_for_more(self) -> str:
        following = self._next_page()
        if following and following.is_guess and not self.source.is_read_only:
            return "The API may have more pages."  # we do not repeat a POST only to find out
        if following and (not following.is_guess or self._fetch(following)):
            return "The API has more pages."
        return ""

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

        earlier_pages_led_on = len(self.responses) > 1 and not self._numbering
        is_complete = str(page.fields.get("totalcount")) == str(self.row_count)
        if not page.has_more and (
            earlier_pages_led_on or is_complete or not page.rows or (field and not cursor)
        ):
            return None
        if numbering := self._numbering or self._start_numbering():
            self._numbering = numbering
            call = source.call_with(numbering.parameter, numbering.advance(self.row_count))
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
            page = self.source.send(following.call, self.first.rows_path)
        except HttpError as error:
            last_was_short = len(self.last.rows or []) < len(self.first.rows or [])
            if following.is_guess and (
                error.status in (404, 416) or (error.status == 400 and last_was_short)
            ):
                return None
            raise
        if page.rows is None and not page.is_empty:
            raise ToolError(f"The response holds no rows: {useful_part(page.response.body)}")
        if not page.rows:
            return page if page.has_more and page.rows is not None else None

        numbering = self._numbering
        if not numbering or not numbering.is_repeat(page, self.last):
            return page
        if not numbering.rows_are_unique:  # then two different pages can look the same
            raise ToolError("The API gave the same rows again, and they have no id to tell them apart.")
        if numbering.may_be_at_first_page:
            second = self.source.call_with(numbering.parameter, numbering.advance(self.row_count))
            return self._fetch(NextPage(second, following.is_guess))
        if following.is_guess:
            return None
        raise ToolError("The API gave the same rows again.")


def missing_rows(table: str, pagers: list[Pager]) -> list[str]:
    """Return a warning for each collection in a table that these calls did not read to its end."""
    warnings = []
    for collection, latest in {pager.collection: pager for pager in pagers}.items():
        count = sum(pager.row_count for pager in pagers if pager.collection == collection)
        problem, total = latest.problem, latest.first.total
        if total > count and latest.last.has_more is not False:
            problem = f"{problem} The API reports a total of {total:,}.".strip()
        if problem:
            warnings.append(f"Table {table} may be incomplete: {count:,} rows were fetched. {problem}")
    return warnings
