"""Checks of the declarations that a learner's program sends to the model."""

import ast
import json

from course.running.conversation import Conversation
from course.running.scripted_model import schema_of, type_of
from course.running.source import nearly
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
        if not line and (yours := nearly(name, set(names) - set(wanted))):
            hint = f"You have declared {yours}. The lesson's name for it is {name}."
        run.expect(name in names, f"a declaration of {name}", got, at=line, hint=hint)
    run.expect(len(names) == len(set(names)), "one declaration of each function", got, at="call_function.py")


def expect_declared(run: Conversation, name: str, required: Json, optional: Json, file: str = "") -> None:
    """`required` and `optional` give each parameter's type."""
    file = file or f"functions/{name}.py"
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
        yours = nearly(key, properties)
        hint = f"You have declared {yours}. The name in your function is {key}." if yours else ""
        run.expect(type_of(parameter) == kind, expected, sent, at=file, hint=hint)
        has_strings = kind != "ARRAY" or type_of(parameter.get("items") or {}) == "STRING"
        run.expect(has_strings, f"the items of {key} to have the type STRING", sent, at=file)
    is_required = sorted(schema.get("required") or []) == sorted(required)
    run.expect(is_required, f"{name} to require {' and '.join(required) or 'nothing'}", sent, at=file)
    run.expect(declaration.get("description"), f"a description of {name}", sent, at=file)


def expect_no_misspelt_key(run: Conversation, *wanted: str) -> None:
    """In the dictionary that maps names to functions, each function's key must be the declared name."""
    for file, node in run.source.nodes():
        if isinstance(node, ast.Dict):
            keys = {str(key.value): key.lineno for key in node.keys if isinstance(key, ast.Constant)}
            for name in wanted if "get_file_content" in keys or "write_file" in keys else ():
                if yours := nearly(name, keys):
                    hint = f"The model calls {name}, so that must be the key."
                    run.fail(f'the key "{name}"', f'the key "{yours}"', (str(file), keys[yours]), hint)
