"""Checks the names and the types of the model's arguments against a function's declaration."""

import ast
import json
from contextlib import suppress
from typing import Any

from google.genai import types

from functions.errors import ToolError

INVALID_JSON = "invalid_json_arguments"  # holds arguments that a server sent, and that could not be parsed
COMBINERS = ("oneOf", "anyOf", "allOf", "$ref", "if", "patternProperties")
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class WrongCallError(ToolError):
    """The name or the arguments of a call are wrong, so it is not run."""


def json_schema(declaration: types.FunctionDeclaration) -> dict[str, Any]:
    """A declaration's parameters as plain JSON Schema, whichever way they were given."""
    if declaration.parameters_json_schema:
        return dict(declaration.parameters_json_schema)
    if declaration.parameters:
        return _from_gemini_schema(declaration.parameters)
    return {"type": "object", "properties": {}}


def _from_gemini_schema(schema: types.Schema) -> dict[str, Any]:
    """Gemini's own kind of schema is nearly JSON Schema, but it writes types in capital letters."""
    plain = schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    if schema.type:
        plain["type"] = schema.type.value.lower()
    if schema.items:
        plain["items"] = _from_gemini_schema(schema.items)
    if schema.any_of:
        plain["anyOf"] = list(map(_from_gemini_schema, schema.any_of))
    if schema.properties:
        plain["properties"] = {name: _from_gemini_schema(item) for name, item in schema.properties.items()}
    return plain


def check_arguments(declaration: types.FunctionDeclaration, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments to call the function with, or raise an error that says how to fix them."""
    schema = json_schema(declaration)
    properties, required = schema.get("properties") or {}, schema.get("required") or []
    # With oneOf and its like, some arguments are declared deeper in the schema. The tool checks those itself.
    is_open = "properties" not in schema or any(word in schema for word in COMBINERS)
    takes_others = schema.get("additionalProperties", is_open)
    if INVALID_JSON in given:
        raise WrongCallError("the arguments were not a valid JSON object. Send the call again, as JSON.")

    # Models often send null for an argument that they mean to leave out.
    args = {
        name: value
        for name, value in given.items()
        if value is not None or name in required or _allows_null(properties.get(name, takes_others), schema)
    }
    if "args" in args and "args" not in properties and "arguments" in properties.keys() - args.keys():
        args["arguments"] = args.pop("args")
    if _is_json_file_sent_as_object(args, properties):
        args["content"] = json.dumps(args["content"], indent=2, ensure_ascii=False) + "\n"

    problems = [f'"{name}" is missing' for name in required if name not in args]
    for name, value in args.items():
        if name not in properties and takes_others is False:
            problems.append(f'there is no argument "{name}"')
        try:
            args[name] = _conform(value, properties.get(name), f'"{name}"')
        except TypeError as error:
            problems.append(str(error))
    if problems:
        usage = ", ".join(name if name in required else f"{name} (optional)" for name in properties)
        raise WrongCallError(f"{'; '.join(problems)}. {declaration.name} takes: {usage or 'no arguments'}.")
    return args


def _is_json_file_sent_as_object(args: dict[str, Any], properties: dict[str, Any]) -> bool:
    if not isinstance(args.get("content"), dict | list) or args.get("old_content"):
        return False
    wants_text = isinstance(declared := properties.get("content"), dict) and declared.get("type") == "string"
    return wants_text and str(args.get("file_path") or args.get("path")).lower().endswith((".json", ".ipynb"))


def _allows_null(schema: Any, root: dict[str, Any], depth: int = 0) -> bool:
    if not isinstance(schema, dict) or depth > 10:  # a schema may refer to itself
        return schema is True
    options = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    if isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("$defs") or root.get("definitions") or {}
        options.append(definitions.get(reference.rpartition("/")[2]))
    if schema.get("nullable") or None in schema.get("enum", []):
        return True
    if options:
        return any(_allows_null(option, root, depth + 1) for option in options)
    return "null" in schema.get("type", "" if "enum" in schema else "null")


def _conform(value: Any, schema: Any, name: str) -> Any:
    """Return the value in its declared type, if its meaning is plain. Otherwise raise a TypeError."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if not isinstance(kind, str) or kind not in PYTHON_TYPES or (value is None and schema.get("nullable")):
        return value  # a richer schema, as MCP servers have, is checked by its own tool
    if isinstance(value, str) and kind != "string":
        value = _without_quotes(value)
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in PYTHON_TYPES[kind]:
        raise TypeError(f"{name} must be of type {kind}")
    if kind == "array":
        return [_conform(item, schema.get("items"), f"each item of {name}") for item in value]
    return value


def _without_quotes(text: str) -> Any:
    """Small models send a number or a list as a string, such as "6". They write it as JSON or as Python."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return text
