"""One page of a collection: its rows, and what it says about the next page.

APIs have no standard for this, so we look for the usual names. `plain` removes their differences in
spelling: next_cursor, nextCursor and X-Next-Cursor all become "nextcursor".
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from extensions.api_agent.network.client import Response
from extensions.api_agent.sql.shapes import USUAL_LISTS, at

NEXT = re.compile(
    r"(odata)?next(page|records)?(url|uri|link|href|cursor|token|after|key|marker|offset)?|"
    r"continuation(token)?|continue"
)
# A field with such a name is not followed, because we cannot know how. It only causes a warning.
MAY_BE_TOKEN = re.compile(r"(?!prev|start).*(token|cursor|continu|marker|scroll|resume|next|evaluated).*")
NEXT_OR_CURRENT = ("endcursor", "cursor", "after", "bookmark")  # some APIs use these for the current page
HAS_MORE = ("hasmore", "hasnext", "hasnextpage", "more", "istruncated")
IS_LAST = ("islast", "islastpage", "last")
TOTAL = re.compile(
    r"(wp|hydra|records)?total(count|records|results|items|elements|size|rows|entries|hits)?|"
    r"(odata|items?|rows?|records?|results?)?count|numbermatched|numfound"
)


@lru_cache(1000)
def plain(name: str) -> str:
    """A field of a GraphQL argument, such as pagination/limit, is known by its own name."""
    return re.sub(r"^x-|.*/|[^a-z]", "", name.lower())


class Page:
    def __init__(self, response: Response, rows_path: list[str] | None) -> None:
        self.response = response
        self._rows_path = rows_path  # None means that we must find the rows

    @cached_property
    def data(self) -> Any:
        with suppress(ValueError, RecursionError):
            if self.response.is_json or self._rows_path is not None:
                return json.loads(self.response.body)
        return None

    @property
    def is_record(self) -> bool:
        return isinstance(self.data, dict) and "id" in self.data

    @property
    def is_empty(self) -> bool:
        """Some APIs send null, or nothing at all, in place of an empty list."""
        has_place_for_rows = isinstance(self.data, dict) and self.rows_path and self.rows_path[0] in self.data
        return bool(has_place_for_rows) or self.response.body.strip() in (b"", b"null", b"{}")

    @cached_property
    def rows_path(self) -> list[str] | None:
        """The path to the list with a usual name, or else to the longest list."""
        if isinstance(self.data, list):
            return []
        if self._rows_path and not isinstance(at(self.data, self._rows_path), dict):
            return self._rows_path
        lists = {path: value for path, value in _leaves(self.data) if isinstance(value, list)}
        paths = [path for path in lists if path[-1] in USUAL_LISTS]
        if not paths and not self.is_record:
            paths = [path for path in lists if plain(path[-1]) not in ("errors", "links")]
        return list(max(paths, key=lambda path: len(lists[path]))) if paths else None

    @cached_property
    def rows(self) -> list[Any] | None:
        """None if the response is not a collection."""
        found = None if self.rows_path is None else at(self.data, self.rows_path)
        return found if isinstance(found, list) else None

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The headers and the values around the rows, by their plain names."""
        fields: dict[str, Any] = {plain(name): value for name, value in self.response.headers.items()}
        with suppress(KeyError, ValueError):  # X-Pagination holds JSON
            fields |= {plain(path[-1]): value for path, value in _leaves(json.loads(fields["pagination"]))}
        for (*parents, name), value in _leaves(self.data):
            if isinstance(value, list):
                links = value if plain(name) == "links" else []  # [{"rel": "next", "href": "..."}]
                fields.update(("nextlink", at(one, ["href"])) for one in links if at(one, ["rel"]) == "next")
            elif parents and parents[-1] == "next":  # {"next": {"href": "..."}}
                fields[f"next{plain(name)}"] = value
            else:
                is_total = parents[-1:] == ["total"] and name == "value"  # as Elasticsearch writes it
                fields.setdefault("total" if is_total else plain(name), value)
        return fields

    @property
    def filled_names(self) -> list[str]:
        """The plain names of all that has a value beside the rows. A token may be a list or an object."""
        paths = [path for path, value in _leaves(self.data) if value and list(path) != self.rows_path]
        return [*(name for name in self.fields if self.fields[name]), *map(plain, chain(*paths))]

    @cached_property
    def _next_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.fields.items() if NEXT.fullmatch(name)}

    @cached_property
    def has_more(self) -> bool | None:
        """None if the page does not say."""
        if self.response.next_link or self.fields.get("remainingitemcount"):
            return True
        for name in (*HAS_MORE, *IS_LAST):
            if isinstance(flag := self.fields.get(name), int if name in HAS_MORE else bool):
                return bool(flag) == (name in HAS_MORE)
        return any(self._next_fields.values()) if self._next_fields else None

    @property
    def next_link(self) -> str | None:
        if self.response.next_link:
            return self.response.next_link
        for name, value in self._next_fields.items():
            is_address = isinstance(value, str) and value.startswith(("http://", "https://", "/", "?"))
            if is_address and not name.endswith(("cursor", "token")):
                return str(value)
        return None

    @property
    def next_cursor(self) -> str | int | None:
        values = [*self._next_fields.values(), *map(self.fields.get, NEXT_OR_CURRENT)]
        return next((value for value in values if value and type(value) in (str, int)), None)

    @cached_property
    def keys(self) -> list[str]:
        """What tells each row from the others: its id, or else all of it."""
        records = [row.get("node", row) if isinstance(row, dict) else row for row in self.rows or []]
        return [f"id {row['id']}" if isinstance(row, dict) and "id" in row else repr(row) for row in records]

    @cached_property
    def total(self) -> int:
        """How many rows the API says that the collection has, if that is more than this page has, or 0."""
        if self.is_record or self.rows is None:
            return 0  # the total of a record, such as an order, is not a number of rows
        totals = [str(value) for name, value in self.fields.items() if TOTAL.fullmatch(name)]
        totals.append(str(self.fields.get("contentrange")).rpartition("/")[2])  # 0-24/319
        total = max((int(total) for total in totals if total.isdecimal()), default=0)
        return total if total > len(self.rows) else 0


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value in nested objects, with its path. A list counts as one value."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _leaves(child, (*path, name))
    elif path:
        yield path, value
