"""A short way to declare a tool."""

from typing import Any

from google.genai import types

Json = dict[str, Any]
# Without this, a server that enforces the schema lets the model write only {} for an object.
ANY_KEYS = {"additionalProperties": True}


def object_schema(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def declare(
    name: str, description: str, required: str = "", /, **arguments: Json
) -> types.FunctionDeclaration:
    """`required` has the names of the required arguments, with spaces between them."""
    schema = object_schema(arguments, required.split())
    return types.FunctionDeclaration(name=name, description=description, parameters_json_schema=schema)


def argument(kind: str, description: str) -> Json:
    """An array holds strings, and an object may have any keys."""
    contents: dict[str, Json] = {"array": {"items": {"type": "string"}}, "object": ANY_KEYS}
    return {"type": kind, "description": description, **contents.get(kind, {})}
