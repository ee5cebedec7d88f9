"""Checks of the declarations that a learner's program sends to the model."""

import json

from course.running.conversation import Conversation
from course.running.scripted_model import schema_of, type_of
from extensions.common.gemini_json import declarations_in
from runtime.models.script import Json


def expect_names(run: Conversation, *wanted: str) -> None:
    hint = "The request has no tools. Its settings need tools=[available_functions]."
    run.expect(run.requests[0].get("tools"), "declarations in the request", "none", hint=hint)
    names = [str(declaration.get("name")) for declaration in declarations_in(run.requests[0])]
    got = f"declarations of: {', '.join(names) or 'nothing'}"
    for name in wanted:
        another_name = rf"""\bname["']?\s*[=:]\s*["'](?!{name}["'])"""
        line = run.source.only_line_with(another_name, f"functions/{name}.py")
        hint = f"This declaration has the wrong name. It must be {name}." if line else ""
        run.expect(name in names, f"a declaration of {name}", got, at=line, hint=hint)
    run.expect(len(names) == len(set(names)), "one declaration of each function", got, at="call_function.py")


def expect_declared(run: Conversation, name: str, required: Json, optional: Json) -> None:
    """`required` and `optional` give each parameter's type."""
    file = f"functions/{name}.py"
    declaration = next(found for found in declarations_in(run.requests[0]) if found.get("name") == name)
    schema, sent = schema_of(declaration), json.dumps(declaration)
    properties = schema.get("properties") or {}
    run.expect(
        type_of(schema) == "OBJECT", f"the parameters of {name} to have the type OBJECT", sent, at=file
    )
    hint = "Leave working_directory out. If the model could choose it, your guard would protect nothing."
    run.expect("working_directory" not in properties, "no working_directory", sent, hint=hint, at=file)
    for key, kind in (required | optional).items():
        parameter = properties.get(key, {})
        expected = f"{name} to declare {key}, as your function names it, with the type {kind}"
        run.expect(type_of(parameter) == kind, expected, sent, at=file)
        has_strings = kind != "ARRAY" or type_of(parameter.get("items") or {}) == "STRING"
        run.expect(has_strings, f"the items of {key} to have the type STRING", sent, at=file)
    is_required = sorted(schema.get("required") or []) == sorted(required)
    run.expect(is_required, f"{name} to require {' and '.join(required) or 'nothing'}", sent, at=file)
    run.expect(declaration.get("description"), f"a description of {name}", sent, at=file)
