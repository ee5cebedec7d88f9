"""A step is one use of a tool: a call to the API, or one SQL statement."""

from dataclasses import dataclass, field, fields
from typing import Any

from extensions.api_agent.paging.parameters import Paging
from extensions.api_agent.sql.tables import RESULT, Layout, table_name
from extensions.common.declarations import Json

SQL, POLL = "sql_query", "poll_until_done"
TABLE_ARGUMENTS = ("table", "rows", "append")
POLL_ARGUMENTS = ("done_field", "done_value", "delay")
PAGING_ARGUMENTS = tuple(option.name for option in fields(Paging))


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: Json  # without the PAGING_ARGUMENTS
    layout: Layout = field(default_factory=Layout)
    paging: Paging = field(default_factory=Paging)

    @property
    def request(self) -> Json:
        """The arguments that say what to send. The others say what to do with the response."""
        return {k: v for k, v in self.arguments.items() if k not in TABLE_ARGUMENTS + POLL_ARGUMENTS}

    @property
    def table(self) -> str:
        return RESULT if self.tool == SQL else table_name(self.arguments["table"])


def without_paging(arguments: Json) -> Json:
    return {name: value for name, value in arguments.items() if name not in PAGING_ARGUMENTS}


def whole_numbers(value: Any) -> Any:
    """Return the value with 7.0 written as 7, at any depth."""
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if is_whole else value
