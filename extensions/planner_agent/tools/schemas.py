"""Rewrites the JSON Schema of somebody else's tool in a form that every model's server accepts.

One schema that the server refuses makes every request fail. Gemini refuses some schemas that refer to
themselves, and an array without `items`. OpenAI and Anthropic refuse `oneOf` at the top level. The new
schema may allow more than the original does, so the tool still checks its own arguments.
"""

import json
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_DEPTH, MAX_CHARS = 10, 20_000  # we write out references until the schema would pass one of these
HOLD_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
HOLD_DATA = ("default", "const", "enum", "examples", "required")
LEFT_OUT = ("$ref", "$defs", "definitions", "$dynamicRef", "$recursiveRef", "discriminator")


def simplify(schema: Schema) -> Schema:
    best = _expand(schema, schema, (), 1)
    for depth in range(2, MAX_DEPTH + 1):
        deeper = _expand(schema, schema, (), depth)
        if deeper == best or len(json.dumps(deeper)) > MAX_CHARS:
            break
        best = deeper
    return _without_needless_required(_merge_branches(best))


def _expand(node: Any, root: Schema, inside: tuple[str, ...], depth: int) -> Any:
    """Replace each $ref with what it refers to. `inside` lists the references that led to this node."""
    if isinstance(node, list):
        return [_expand(item, root, inside, depth) for item in node]
    if not isinstance(node, dict):
        return node

    expanded: Schema = {}
    if isinstance(reference := node.get("$ref"), str):
        target = _look_up(reference, root)
        if reference in inside or len(inside) >= depth:
            expanded = {key: target[key] for key in ("type", "enum") if key in target}
            expanded["description"] = f"A nested {reference.rpartition('/')[2].strip('#') or 'argument'}."
        else:
            expanded = _expand(target, root, (*inside, reference), depth)
    for key, value in node.items():
        if key in HOLD_SCHEMAS_BY_NAME and isinstance(value, dict):
            expanded[key] = {name: _expand(item, root, inside, depth) for name, item in value.items()}
        elif key not in LEFT_OUT:
            expanded[key] = value if key in HOLD_DATA else _expand(value, root, inside, depth)
    if expanded.get("type") in ("array", ["array", "null"], ["null", "array"]):
        expanded.setdefault("items", {"description": "Any value."})
    return expanded


def _look_up(reference: str, root: Schema) -> Schema:
    """A reference that leads nowhere, or into another document, allows any value."""
    node: Any = root if reference.startswith("#") else {}
    for step in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = {str(position): item for position, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _merge_branches(schema: Schema) -> Schema:
    """Move the arguments in oneOf, anyOf and allOf up to the top, and describe the choice in words."""
    schema = dict(schema)
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = [_merge_branches(item) for item in schema.pop(keyword, []) if isinstance(item, dict)]
        if not branches:
            continue
        schema["properties"] = _all_properties([schema, *branches])
        if any(branch.get("additionalProperties", "properties" not in branch) for branch in branches):
            schema.setdefault("additionalProperties", True)
        needed = [set(branch.get("required") or []) for branch in branches]
        always = set.union(*needed) if keyword == "allOf" else set.intersection(*needed)
        schema["required"] = sorted({*(schema.get("required") or []), *always})
        if keyword != "allOf":
            sets = [", ".join(b.get("properties") or b.get("required") or ["nothing"]) for b in branches]
            choice = f"Give the arguments of one of these sets: ({') or ('.join(sets)})."
            schema["description"] = f"{schema.get('description', '')} {choice}".strip()
    return schema


def _without_needless_required(schema: Schema) -> Schema:
    """Some servers list an argument as required although it has a default, and they fill it in anyway."""
    properties = schema.get("properties") or {}
    has_default = [name for name, form in properties.items() if isinstance(form, dict) and "default" in form]
    if not schema.get("required"):
        return schema
    return schema | {"required": [name for name in schema["required"] if name not in has_default]}


def _all_properties(branches: list[Schema]) -> Schema:
    """If two branches declare the same argument in different ways, either way is allowed."""
    forms: dict[str, list[Any]] = {}
    for branch in branches:
        for name, form in (branch.get("properties") or {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
