"""How a call asks for its pages, and the usual names of the parameters that choose a page."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from extensions.api_agent.paging.page import plain

PAGE = re.compile(r"(current)?page(number|num|no|index)?")
OFFSET = re.compile(r"(page)?offset|skip|startat|startindex")
CURSOR = re.compile(
    r"(page|next|start)?cursor|(page|next|nextpage|pagination|continuation|skip)token|"
    r"next|continuation|continue|marker|bookmark"
)
AFTER = re.compile(r"(page|starting)?after")  # this is usually a cursor, but it can also be a date
SIZE = re.compile(r"(page)?(limit|size)|perpage|pagelen|max(results|items)?|count|first|last|top|take")


@dataclass(frozen=True)
class Paging:
    """The four names are needed only if the API does not use the usual ones."""

    all_pages: bool = False
    page_parameter: str = ""
    offset_parameter: str = ""
    cursor_parameter: str = ""
    cursor_field: str = ""  # a dot path into the response

    def is_position(self, name: str) -> bool:
        """Whether this parameter chooses a page."""
        if name in (self.page_parameter, self.offset_parameter, self.cursor_parameter):
            return True
        return any(find(pattern, [name]) for pattern in (PAGE, OFFSET, CURSOR, AFTER))


def find(pattern: re.Pattern[str], names: Iterable[str]) -> str:
    """Return the first name that matches, as the API spells it, or "" if none does."""
    return next((name for name in names if pattern.fullmatch(plain(name))), "")
