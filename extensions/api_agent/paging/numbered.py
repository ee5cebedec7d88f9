"""Asks for pages by their number or offset. Such APIs often do not say which page is the last."""

from typing import Any

from extensions.api_agent.paging.page import Page
from extensions.api_agent.sql.shapes import at
from functions.errors import ToolError


class Numbering:
    def __init__(self, parameter: str, start: Any, is_offset: bool) -> None:
        """`start` is the first call's page number or offset, or None if it gave none."""
        if start is not None and not str(start).isdecimal():
            raise ToolError(f'"{parameter}" is not a number, so it may be a cursor.')
        self.parameter, self._is_offset = parameter, is_offset
        self._start, self._requests = int(start or 0), 0
        self._start_is_assumed = start is None and not is_offset
        self._seen: set[str] = set()
        self._row_count = 0

    def advance(self, row_count: int) -> int:
        """Return the parameter's next value. `row_count` is the number of rows so far."""
        self._requests += 1
        self._row_count = row_count
        return self._start + (row_count if self._is_offset else self._requests)

    @property
    def may_be_at_first_page(self) -> bool:
        """APIs count pages from 0 or from 1. We assume 0, so that no page is skipped."""
        return self._start_is_assumed and self._requests == 1

    @property
    def rows_are_unique(self) -> bool:
        return len(self._seen) == self._row_count

    def is_repeat(self, page: Page, previous: Page) -> bool:
        """Past the end, some APIs give their last page again. Others ignore the parameter."""
        keys, previous_keys = _row_keys(page), _row_keys(previous)
        self._seen.update(previous_keys)
        return self._seen.issuperset(keys) if self.rows_are_unique else keys == previous_keys


def _row_keys(page: Page) -> list[str]:
    return [repr(at(row, ["id"]) or row) for row in page.rows or []]
