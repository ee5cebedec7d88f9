"""A short way to declare a tool."""

from google.genai import types

from extensions.browser_agent.json_model import Json


def declare(
    name: str, description: str, required: str = "", /, **properties: Json
) -> types.FunctionDeclaration:
    schema = {"type": "object", "properties": properties, "required": required.split()}
    return types.FunctionDeclaration(name=name, description=description, parameters_json_schema=schema)


def argument(kind: str, description: str) -> Json:
    """An array is always one of strings."""
    items = {"items": {"type": "string"}} if kind == "array" else {}
    return {"type": kind, "description": description, **items}
