"""Detects a call that uses an id or a cursor from an earlier response.

A recipe would keep that value forever. Asked about another customer, it would fetch the first one's orders.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from extensions.api_agent.apis.rest_api import RestApi
from extensions.api_agent.apis.schema_cache import Api

ID_NAME = re.compile(r"(?:\b|_|uu)(?i:ids?)$|Ids?$|IDs?$|(?i:cursor|after|token)")
GRAPHQL_ARGUMENT = re.compile(r'(\w+)\s*:\s*\[?\s*"?([^\s",()\[\]{}$]+)')


def copied_ids(request: dict[str, Any], api: Api, earlier: list[bytes]) -> set[str]:
    """Return the request's ids and cursors that appear as values in the earlier responses."""

    def was_read(value: str) -> bool:
        whole_value = re.compile(rb'%b(?<![\w.-]%b)(?![\w.-]|"\s*:)' % ((re.escape(value.encode()),) * 2))
        return any(whole_value.search(page) for page in earlier)

    return {value for value in _ids_in(request, api) if value and was_read(value)}


def _ids_in(request: dict[str, Any], api: Api) -> Iterator[str]:
    named = [*_leaves("", request), *GRAPHQL_ARGUMENT.findall(request.get("query", ""))]
    if isinstance(api, RestApi):
        path, _, query = api.relative(request["path"]).partition("?")
        named += parse_qsl(query)
        yield from (value for _, value in _leaves("", request.get("path_params")))
        template = api.operation_of(request).path
        for expected, given in zip(template.strip("/").split("/"), path.strip("/").split("/"), strict=True):
            if "{" in expected or given.isdecimal():
                yield given
    yield from (value for name, value in named if ID_NAME.search(name))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif value is not None:
        yield name, str(value)
