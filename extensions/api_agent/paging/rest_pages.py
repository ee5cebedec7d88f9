"""Builds the request for another page of a REST call."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from httpx2 import URL, InvalidURL

from extensions.api_agent.apis.rest_api import RestApi
from extensions.api_agent.network.addresses import path_of, same_origin
from extensions.api_agent.network.client import Call, Response
from extensions.api_agent.paging.page import Page
from functions.errors import ToolError


class RestPages:
    def __init__(self, api: RestApi, request: dict[str, Any]) -> None:
        self.api = api
        self.first = api.prepare(**request)
        self.name = path_of(self.first.url)
        self.is_read_only = self.first.method == "GET"
        self.warnings: list[str] = []

        operation = api.operation_of(request)
        self.declared = [name for place, name in operation.parameters if place == "query"]
        self.limits = operation.limits
        is_json = self.first.headers.get("content-type", "").endswith("json")
        self._body = request["body"] if is_json and isinstance(request.get("body"), dict) else None
        self.given: dict[str, Any] = (self._body or {}) | dict(self.first.url.params)

    def send(self, call: Call, rows_path: list[str] | None) -> Page:
        return Page(self.api.send(call), rows_path)

    def call_with(self, name: str, value: Any) -> Call:
        """The first call, with one parameter changed. A search by POST has its parameters in the body."""
        url = self.first.url
        if self._body is not None and name not in (*self.declared, *url.params):
            return replace(self.first, body=json.dumps(self._body | {name: value}).encode())
        # The other pairs are kept as they are, because encoding them again could change their style.
        pairs = [p for p in url.query.decode().split("&") if p and unquote(p.partition("=")[0]) != name]
        pairs.append(f"{quote(name, safe='[]$')}={quote(str(value), safe='')}")
        return replace(self.first, url=url.copy_with(query="&".join(pairs).encode()))

    def call_to(self, link: str, response: Response) -> Call:
        try:  # join() could take a full address too, but it is slow
            url = URL(link) if link.startswith(("http://", "https://")) else response.url.join(link)
        except (InvalidURL, ValueError):
            raise ToolError("Its link to the next page is not a valid address.") from None
        if not same_origin(url, response.url) and path_of(url) == path_of(response.url):
            url = response.url.copy_with(query=url.query)  # a server behind a proxy may not know its address
        return replace(self.first, url=url)
