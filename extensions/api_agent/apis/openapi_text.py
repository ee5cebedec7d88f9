"""Describes an OpenAPI document's operations and types in short text for the model."""

import json
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from extensions.api_agent.apis.openapi_document import JSON, Document, Endpoint, as_array, as_object
from extensions.api_agent.apis.parameter_styles import as_text
from extensions.api_agent.apis.schema_summary import Entry, one_line
from extensions.api_agent.network.client import clip
from extensions.common.declarations import Json
from functions.text import encodable

NAMED_TYPE = re.compile(r"#/(?:components/schemas|definitions)/([^/]+)")
DEEPEST_TYPE = 6


def describe_operation(document: Document, endpoint: Endpoint, body_types: Collection[str]) -> Entry:
    node, name = endpoint.node, f"{endpoint.method} {endpoint.path}"
    summary = one_line(node.get("summary") or node.get("description") or node.get("operationId"))
    lines = [f"{name}  {summary}{' (deprecated)' if node.get('deprecated') else ''}".strip()]
    description = one_line(node.get("description"), 300)
    if node.get("summary") and description not in ("", summary):
        lines.append(f"  {description}")
    lines += [f"  {_parameter_line(document, parameter)}" for parameter in endpoint.parameters]
    if endpoint.content:
        lines.append(f"  body: {_type_text(document, _preferred_schema(endpoint.content))}")
    if set(body_types) - {JSON}:
        lines.append(f"  body types: {', '.join(body_types)}")
    if returned := _returned_schema(document, as_object(node.get("responses"))):
        lines.append(f"  returns: {_type_text(document, returned)}")
    first_tag = next(iter(as_array(node.get("tags"))), None)
    group = first_tag or endpoint.path.strip("/").partition("/")[0] or "/"
    return Entry(name, encodable("\n".join(lines)), str(group))


def describe_type(document: Document, name: str, node: Any) -> Entry:
    text = f"type {name} = {_type_text(document, node)}  {one_line(as_object(node).get('description'))}"
    return Entry(name, encodable(text.rstrip()))


def _returned_schema(document: Document, responses: Json) -> Any:
    status = next((status for status in sorted(responses) if status.startswith("2")), "default")
    response = document.follow(responses.get(status))
    return response.get("schema") or _preferred_schema(as_object(response.get("content")))


def _preferred_schema(content: Json) -> Any:
    """A body may come in several media types. We describe the JSON one, if there is one."""
    kinds = [JSON] if JSON in content else [kind for kind in content if "json" in kind] or list(content)
    return as_object(content[kinds[0]]).get("schema") if kinds else None


def _parameter_line(document: Document, node: Json) -> str:
    if "name" not in node:
        return f"parameter {_type_text(document, node)}"
    schema = node.get("schema") or as_object(next(iter(as_object(node.get("content")).values()), node))
    kind = _type_text(document, schema.get("schema", schema) if isinstance(schema, dict) else schema)
    label = f"{node['name']}{'' if node.get('required') else '?'}"
    place = {"formData": "body field"}.get(str(node.get("in")), node.get("in"))
    heading = "body" if place == "body" else f"{place} {label}"
    return f"{heading}: {kind}  {one_line(node.get('description'))}".rstrip()


def _type_text(document: Document, node: Any, depth: int = 0) -> str:
    """A named type is written as its name and has its own entry, so circular types cause no loop."""
    node = as_object(node)
    if isinstance(reference := node.get("$ref"), str):
        if named := NAMED_TYPE.fullmatch(reference):
            return unquote(named[1])
        if "$ref" in (found := document.follow(node)) or depth >= DEEPEST_TYPE:
            return f"{reference.rpartition('/')[2]} (reference not followed)"
        return _type_text(document, found, depth + DEEPEST_TYPE // 2)
    if depth > DEEPEST_TYPE:
        return "..."
    parts = [_own_type_text(document, node, depth + 1)]
    for keyword, link in (("allOf", " & "), ("oneOf", " | "), ("anyOf", " | ")):
        parts.append(link.join(_type_text(document, part, depth + 1) for part in as_array(node.get(keyword))))
    text = " & ".join(filter(None, parts)) or "any"
    return f"{text} = {clip(as_text(node['default']), 40)}" if "default" in node else text


def _own_type_text(document: Document, node: Json, depth: int) -> str:
    if values := as_array(node.get("enum")) or ([node["const"]] if "const" in node else []):
        return clip(" | ".join(json.dumps(value, ensure_ascii=False) for value in values), 500)
    if properties := as_object(node.get("properties")):
        required = as_array(node.get("required"))
        fields = (
            f"{name}{'' if name in required else '?'}: {_type_text(document, child, depth)}"
            for name, child in properties.items()
        )
        return f"{{{', '.join(fields)}}}"
    if "items" in node:
        return f"[{_type_text(document, node['items'], depth)}]"
    if as_object(node.get("additionalProperties")):
        return f"{{*: {_type_text(document, node['additionalProperties'], depth)}}}"
    kinds = " | ".join(map(str, as_array(node.get("type")) or [node.get("type", "")]))
    notes = [f"{key} {node[key]}" for key in ("format", "maximum") if key in node]
    return f"{kinds} ({', '.join(notes)})" if notes else kinds
