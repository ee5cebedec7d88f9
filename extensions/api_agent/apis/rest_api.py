"""Turns a call's arguments into a request to a REST API, and checks that the request is allowed."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx2
from httpx2 import URL

from extensions.api_agent.apis.openapi import Operation, RestSchema
from extensions.api_agent.apis.parameter_styles import Parameter, as_text
from extensions.api_agent.apis.request_bodies import choose_type, encode_body, takes_json_value
from extensions.api_agent.network import addresses
from extensions.api_agent.network.addresses import parse_url, path_under, same_origin, without_query
from extensions.api_agent.network.client import Call, Client, Response
from extensions.api_agent.network.target import METHODS, TRANSPORT_HEADERS, matches, require_allowed
from extensions.api_agent.sql.shapes import at
from extensions.common.declarations import Json
from functions.errors import ToolError

# With one of these parameters, some frameworks treat a GET as a DELETE.
METHOD_OVERRIDE = re.compile(r"_method|(x-)?(http-)?method-override|x-http-method", re.IGNORECASE)

# OpenAPI describes these two with `content`, so an operation does not list them as parameters.
ALWAYS_ALLOWED_HEADERS = {name: Parameter(name, "header", "simple") for name in ("accept", "content-type")}


@dataclass(frozen=True)
class RestApi:
    client: Client
    schema: RestSchema
    base: URL

    def prepare(
        self,
        path: str,
        method: str = "GET",
        path_params: Json | None = None,
        query_params: Json | None = None,
        header_params: Json | None = None,
        body: Any = None,
    ) -> Call:
        method = method.upper()
        if method not in METHODS:
            raise ToolError(f"The method must be one of {', '.join(METHODS)}.")
        path, _, written_query = self.relative(path).partition("?")
        operation = self.schema.find(method, path)
        path = addresses.normalise(_fill(path, path_params or {}, operation))
        query = [quote(written_query, safe="%&=+,:/@[]$"), _query(query_params or {}, operation)]
        url = without_query(self.base).rstrip("/") + f"{path}?{'&'.join(filter(None, query))}".rstrip("?")
        headers, data = _headers(header_params or {}, operation), None
        if isinstance(body, dict):
            _refuse_method_override(body)
        if body is not None:
            content_type = choose_type(operation, body, headers.get("content-type", ""))
            headers["content-type"], data = encode_body(operation, body, content_type)
        return Call(method, parse_url(url, "The path, with its query,"), headers, data)

    def relative(self, path: str) -> str:
        """A path may be a full address, as in a Location header. Return its part below the base URL."""
        root = without_query(self.base).rstrip("/")
        if re.match(r"\w+://|//", path) and not path.startswith(f"{root}/"):
            raise ToolError(f"Calls must stay under {without_query(self.base)}. Give a path, such as /items.")
        return path.removeprefix(root)

    def operation_of(self, request: Json) -> Operation:
        path = self.relative(request["path"]).partition("?")[0]
        return self.schema.find(request.get("method", "GET").upper(), path)

    def takes_json_body(self, request: Json) -> bool:
        operation = self.operation_of(request)
        requested = _headers(request.get("header_params") or {}, operation).get("content-type", "")
        return takes_json_value(choose_type(operation, request["body"], requested))

    def send(self, call: Call) -> Response:
        return self.client.send(call, self._check)

    def _check(self, call: Call) -> None:
        path = path_under(call.url, self.base)
        if path is None:
            raise ToolError(f"Calls must stay under {self.base}. Refused: {without_query(call.url)}.")
        _refuse_method_override([*call.url.params, *call.headers])
        self.client.target.check_method(call.method, addresses.normalise(path))

    def poll(self, done_field: str, done_value: Any, delay: float | None = None, **request: Any) -> Response:
        options, call = self.client.options, self.prepare(**request)
        path, globs = path_under(call.url, self.base) or "", self.client.target.poll_paths
        if not matches(path, globs):
            raise ToolError(f"{path} cannot be polled. X-Poll-Paths allows: {', '.join(globs) or 'none'}.")
        for count in range(1, options.max_polls + 1):
            response = self.send(self.prepare(**request))
            state = None  # many APIs add the field only once the work is done
            with suppress(ValueError):
                state = at(json.loads(response.body), done_field.split("."))
            if state is not None and as_text(state).lower() == as_text(done_value).lower():
                return response
            if count < options.max_polls:
                self.client.wait(options.poll_delay if delay is None else min(max(delay, 0), 60))
                request["body"] = _with_next_poll_count(request.get("body"))
        raise ToolError(
            f"{done_field} was still {as_text(state)} after {options.max_polls} polls, "
            f"not {as_text(done_value)}. The last response was: {response.body.decode()}"
        )


def base_url(client: Client, schema: RestSchema, document_url: URL) -> URL:
    target = client.target
    if target.base_url:
        return target.base_url
    servers = []
    for server in schema.servers:
        with suppress(ToolError, httpx2.InvalidURL, ValueError):
            servers.append(parse_url(str(document_url.join(server)), "A server").copy_with(query=None))
    if not servers:
        raise ToolError("The OpenAPI document names no usable server. Give the API's address in X-Base-URL.")
    base = next((server for server in servers if same_origin(server, target.url)), servers[0])
    if client.credentials.are_given and not same_origin(base, target.url):
        raise ToolError(
            f"The OpenAPI document names another host, {without_query(base)}. "
            "A document may not choose where your credentials go. Give the API's address in X-Base-URL."
        )
    require_allowed(base, client.options)
    return base


def _refuse_method_override(names: Iterable[str]) -> None:
    if any(map(METHOD_OVERRIDE.fullmatch, names)):
        raise ToolError("A parameter that overrides the method is refused. Give the method itself.")


def _fill(path: str, values: Json, operation: Operation) -> str:
    names = re.findall(r"\{([^{}/]+)\}", path)
    if set(names) != {name for name, value in values.items() if value is not None}:
        raise ToolError(f"path_params must give exactly the names in the path: {', '.join(names) or 'none'}.")
    for name in names:
        parameter = operation.parameters.get(("path", name), Parameter(name, "path", "simple", False))
        text = parameter.write(values[name])
        if text in ("", ".", ".."):  # it would change which path this is
            raise ToolError(f'The path parameter {name} cannot be "{text}".')
        path = path.replace(f"{{{name}}}", text)
    return path


def _query(values: Json, operation: Operation) -> str:
    written = (
        operation.parameters.get(("query", name), Parameter(name, "query")).write(value)
        for name, value in sorted(values.items())
        if value is not None
    )
    return "&".join(filter(None, written))


def _headers(values: Json, operation: Operation) -> dict[str, str]:
    declared = {
        p.name.lower(): p
        for p in operation.parameters.values()
        if p.place in ("header", "cookie") and p.name.lower() not in TRANSPORT_HEADERS
    }
    headers: dict[str, str] = {}
    for name, value in values.items():
        if not (parameter := (ALWAYS_ALLOWED_HEADERS | declared).get(name.lower())):
            raise ToolError(f"This operation has no header {name}. It has: {', '.join(declared) or 'none'}.")
        text = parameter.write(value)
        if not re.fullmatch(r"[ -~]*", text):
            raise ToolError(f"The header {name} can hold only printable ASCII.")
        if parameter.place == "cookie":
            name, text = "cookie", "; ".join(filter(None, [headers.get("cookie"), text]))
        headers[name.lower()] = text.strip()
    return headers


def _with_next_poll_count(body: Any) -> Any:
    match body:
        case {"polling": {"count": int(count)}}:
            return body | {"polling": body["polling"] | {"count": count + 1}}
    return body
