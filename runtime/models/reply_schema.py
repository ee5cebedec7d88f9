"""A request whose reply must be one call or one answer, as JSON. The server's grammar enforces that.

The wording is tuned on a small model. After a change, measure it again with benchmarks/tasks.py.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from google.genai import types

from runtime.arguments import json_schema
from runtime.history import History, calls_in, result_text, results_in, text_in
from runtime.models.base import declarations_of, system_prompt_in
from runtime.models.text_calls import calls_as_text

Json = dict[str, Any]
HOW_TO_REPLY = 'Reply with one call, or at the end with {"answer": "..."}.'
AFTER_PROMPT = "You have seen nothing yet, so do not guess. Look first, with a call."
AFTER_RESULT = """\
The task: {task}
If the task is a question, and the text above has the answer, reply {{"answer": "..."}} in a whole sentence.
If the text above does not show it, do not guess: read more, with a call.
If the task asks for a change, make the smallest one, with a call. Answer only after it has succeeded."""
LONGEST_REMINDER = 400  # characters of the task


def with_schema(
    history: History, config: types.GenerateContentConfig
) -> tuple[History, types.GenerateContentConfig]:
    declarations = declarations_of(config)
    choices = [
        _object(name={"const": each.name}, arguments=form)
        for each in declarations
        for form in _forms(json_schema(each))
    ]
    schema: Json = {"anyOf": [*choices, _object(answer={"type": "string"})]}
    for each in declarations:  # a "$ref" starts from the top of the whole schema
        if definitions := json_schema(each).get("$defs"):
            schema["$defs"] = schema.get("$defs", {}) | definitions
    changes = {
        "system_instruction": "\n\n".join(
            [system_prompt_in(config), *map(_describe, declarations), HOW_TO_REPLY]
        ),
        "tools": None,
        "response_json_schema": schema,
        "temperature": config.temperature or 0,
    }
    return list(_with_reminders(history)), config.model_copy(update=changes)


def _forms(parameters: Json) -> Iterator[Json]:
    """A grammar puts the required arguments first. Another form keeps the order of the declaration."""
    names, required = list(parameters.get("properties", {})), parameters.get("required", [])
    leading = names[: max((at + 1 for at, name in enumerate(names) if name in required), default=0)]
    if len(leading) > len(required):
        yield parameters | {"required": leading}
    yield parameters


def _describe(declaration: types.FunctionDeclaration) -> str:
    """A small model fills in every argument that it is shown, so we show it the shortest calls."""
    parameters = json_schema(declaration)
    names = list(parameters.get("properties", {}))
    shortest = [form["required"] for form in _forms(parameters) if form.get("required")]
    lines = [str(declaration.description)]
    for needed in shortest or [[name] for name in names[:2]] or [[]]:
        lines.append(json.dumps({"name": declaration.name, "arguments": dict.fromkeys(needed, "...")}))
    return "\n".join(lines)


def _with_reminders(history: History) -> Iterator[types.Content]:
    """After a long result, a small model has forgotten what it was asked."""
    task = ""
    for turn, as_text in zip(history, calls_as_text(history), strict=True):
        parts = as_text.parts or []
        if results := results_in(turn):
            # As JSON, quotes and line ends look as they must in a reply. The model then copies them exactly.
            lines = [json.dumps({"result": result_text(each)}, ensure_ascii=False) for each in results]
            reminder = AFTER_RESULT.format(task=task[:LONGEST_REMINDER])
            parts = [types.Part(text="\n\n".join([*lines, reminder])), *parts[1:]]
        elif turn.role == "user":
            parts = parts if task else [*parts, types.Part(text=f"\n\n{AFTER_PROMPT}")]
            task = text_in(turn)
        elif not calls_in(turn):
            parts = [types.Part(text=json.dumps({"answer": text_in(turn)}, ensure_ascii=False))]
        yield types.Content(role=turn.role, parts=parts)


def _object(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def read_choice(text: str) -> types.Part | None:
    """The call or the answer. None means that the server did not enforce the schema."""
    with suppress(ValueError, RecursionError):
        match json.loads(text, strict=False):
            case {"answer": str(answer)}:
                return types.Part(text=answer)
            case {"name": str(name), "arguments": dict(args)}:
                return types.Part(function_call=types.FunctionCall(name=name, args=args))
    return None
