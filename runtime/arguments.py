"""Checks the model's arguments against a declaration: their names, and their types down to list items."""

from typing import Any

from google.genai import types

from runtime.tools import RefusedError

INVALID_JSON = "invalid_json_arguments"  # holds arguments that a server sent, and that could not be parsed
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def json_schema(declaration: types.FunctionDeclaration) -> dict[str, Any]:
    """A declaration's parameters as plain JSON Schema, whichever way they were given."""
    if declaration.parameters_json_schema:
        return dict(declaration.parameters_json_schema)
    if declaration.parameters:
        return _from_gemini_schema(declaration.parameters)
    return {"type": "object", "properties": {}}


def _from_gemini_schema(schema: types.Schema) -> dict[str, Any]:
    """Gemini's own kind of schema differs in little but its capital letters."""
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
    """The arguments to call the function with, or a RefusedError that says how to fix them."""
    schema = json_schema(declaration)
    properties, required = schema.get("properties") or {}, schema.get("required") or []
    takes_others = schema.get("additionalProperties", "properties" not in schema)
    if INVALID_JSON in given:
        raise RefusedError("the arguments were not a valid JSON object. Send the call again, as valid JSON.")

    args = {name: value for name, value in given.items() if value is not None or name in required}
    if "args" in args and "args" not in properties and "arguments" in properties.keys() - args.keys():
        args["arguments"] = args.pop("args")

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
        raise RefusedError(f"{'; '.join(problems)}. {declaration.name} takes: {usage or 'no arguments'}.")
    return args


def _conform(value: Any, schema: Any, name: str) -> Any:
    kind = schema.get("type") if isinstance(schema, dict) else None
    if not isinstance(kind, str) or kind not in PYTHON_TYPES:
        return value  # a richer schema, as MCP servers have, is for its own tool to enforce
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in PYTHON_TYPES[kind]:
        raise TypeError(f"{name} must be of type {kind}")
    if kind == "array":
        return [_conform(item, schema.get("items"), f"each item of {name}") for item in value]
    return value
