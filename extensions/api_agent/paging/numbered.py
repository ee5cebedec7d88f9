"""Asks for pages by their number or offset. Such APIs often do not say which page is the last."""

from typing import Any

from functions.errors import ToolError


class Numbering:
    def __init__(self, parameter: str, start: Any, is_offset: bool) -> None:
        """`start` is the first call's page number or offset, or None if it gave none."""
        if start is not None and not str(start).isdecimal():
            raise ToolError(f'"{parameter}" is not a number, so it may be a cursor.')
        self.parameter, self._is_offset = parameter, is_offset
        self._start, self._requests = int(start or 0), 0
        self._start_is_assumed = start is None and not is_offset

    def advance(self, row_count: int) -> int:
        """Return the parameter's next value. `row_count` is the number of rows so far."""
        self._requests += 1
        return self._start + (row_count if self._is_offset else self._requests)

    @property
    def may_be_at_first_page(self) -> bool:
        """APIs count pages from 0 or from 1. We assume 0, so that no page is skipped."""
        return self._start_is_assumed and self._requests == 1
