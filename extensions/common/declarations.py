"""A short way to declare a tool."""

from typing import Any

from google.genai import types

Json = dict[str, Any]


def declare(
    name: str, description: str, required: str = "", /, **properties: Json
) -> types.FunctionDeclaration:
    """`required` has the names of the required arguments, with spaces between them."""
    schema = {"type": "object", "properties": properties, "required": required.split()}
    return types.FunctionDeclaration(name=name, description=description, parameters_json_schema=schema)


def argument(kind: str, description: str) -> Json:
    """An array is always one of strings."""
    items = {"items": {"type": "string"}} if kind == "array" else {}
    return {"type": kind, "description": description, **items}
