"""Chooses a request body's content type from those that an operation offers, and encodes the body."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from extensions.api_agent.apis.openapi import FORM, MULTIPART, Fields, Operation
from extensions.api_agent.apis.openapi_document import JSON
from extensions.api_agent.apis.parameter_styles import Parameter, as_content
from functions.errors import ToolError
from functions.text import digest

JSON_PATCH, MERGE_PATCH = "application/json-patch+json", "application/merge-patch+json"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
BINARY = "application/octet-stream"


def choose_type(operation: Operation, body: Any, requested: str = "") -> str:
    """`requested` is the Content-Type in the call's own headers, if it has one."""
    offered = list(operation.bodies) or [JSON]
    if requested:
        if "json" in requested or any(fnmatchcase(_base(requested), _base(kind)) for kind in offered):
            return requested
        raise ToolError(f"This operation does not take {requested}. It takes: {', '.join(offered)}.")
    offered = [_without_wildcard(kind) for kind in offered]
    if isinstance(body, str):
        return min(offered, key=takes_json_value)
    # Both kinds of patch are JSON. A JSON Patch is a list of operations, and a merge patch is an object.
    is_patch_list = isinstance(body, list) and all(isinstance(item, dict) and "op" in item for item in body)
    best_first = [*([JSON_PATCH] if is_patch_list else []), JSON, MERGE_PATCH, "*json*", FORM, MULTIPART, "*"]
    # JSON Patch comes last, because the pattern *json* would match it for any body.
    usable = [kind for kind in offered if is_patch_list or _base(kind) != JSON_PATCH]
    if not usable and operation.method == "PATCH":
        raise ToolError('This operation takes a JSON Patch: [{"op": "add", "path": "/a", "value": 1}].')
    return next(kind for best in best_first for kind in usable or offered if fnmatchcase(_base(kind), best))


def takes_json_value(content_type: str) -> bool:
    """If not, a body of this type is given as text, and is sent as it is."""
    kind = _base(content_type)
    return kind in (FORM, MULTIPART) or (kind.endswith("json") and kind not in JSON_LINES)


def encode_body(operation: Operation, body: Any, content_type: str) -> tuple[str, bytes]:
    """Return the Content-Type header and the bytes to send."""
    kind = _base(content_type)
    fields = next((fields for offered, fields in operation.bodies.items() if _base(offered) == kind), {})
    if isinstance(body, dict) and kind == FORM:
        return content_type, "&".join(filter(None, _form_pairs(body, fields))).encode()
    if isinstance(body, dict) and kind == MULTIPART:
        return _multipart(body, fields)
    if isinstance(body, str) and not (takes_json_value(kind) and kind.endswith("json")):
        return content_type, body.encode()
    if kind in JSON_LINES:
        return content_type, "".join(f"{json.dumps(item)}\n" for item in _items(body)).encode()
    if kind.endswith(("json", "yaml")) or kind == "text/plain":  # JSON is valid YAML too
        return content_type, json.dumps(body).encode()
    form = "an object" if takes_json_value(kind) else "a string in that format"
    raise ToolError(f"This operation takes {kind}. Give the body as {form}.")


def _base(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _without_wildcard(content_type: str) -> str:
    if "*" not in content_type:
        return content_type
    if fnmatchcase(JSON, _base(content_type)) or "json" in content_type:
        return JSON
    return "text/plain" if content_type.startswith("text/") else BINARY


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _present(body: dict[str, Any], fields: Fields) -> Iterator[tuple[Parameter, Any]]:
    for name, value in sorted(body.items()):
        if value is not None:
            yield fields.get(name, Parameter(name, "formData", style="")), value


def _form_pairs(body: dict[str, Any], fields: Fields) -> Iterator[str]:
    """A field with no style is repeated for each item of a list, and an object in it is written as JSON."""
    for field, value in _present(body, fields):
        yield from map(field.write, [value] if field.style else _items(value))


def _multipart(body: dict[str, Any], fields: Fields) -> tuple[str, bytes]:
    parts: list[tuple[str, tuple[str | None, str, str | None]]] = []  # name, (file name, text, content type)
    for field, value in _present(body, fields):
        if field.style:
            pairs = parse_qsl(field.write(value), keep_blank_values=True)
            parts += [(name, (None, text, None)) for name, text in pairs]
            continue
        for item in _items(value):
            default = BINARY if field.is_file else JSON if isinstance(item, dict | list) else ""
            kind = _without_wildcard(field.content_type) or default
            file_name = field.name if field.is_file else None
            parts.append((field.name, (file_name, as_content(item, kind), kind or None)))
    # The boundary is a hash of the body, so equal calls give equal bytes. The check of a recipe needs that.
    content_type = f"{MULTIPART}; boundary={digest(json.dumps(body, sort_keys=True).encode())}"
    request = httpx2.Request("POST", "/", files=parts, headers={"content-type": content_type})
    return content_type, request.read()
