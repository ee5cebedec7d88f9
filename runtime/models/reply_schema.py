"""A request whose reply must be one call or one answer, as JSON. The server's grammar enforces that.

The wording is tuned on a small model. After a change, measure it again with benchmarks/tasks.py.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.genai import types

from runtime.arguments import json_schema
from runtime.history import History, calls_in, result_text, results_in, text_in, user_turn
from runtime.models.base import declarations_of, system_prompt_in
from runtime.models.text_calls import calls_as_text

Json = dict[str, Any]
HOW_TO_REPLY = 'Reply with one call, or at the end with {"answer": "..."}.'
LONGEST_REMINDER = 400  # characters of the task
EXAMPLES = Path(__file__).with_name("examples.json")  # a small model follows examples better than rules
AFTER_EXAMPLES = "Those were examples, and their files do not exist. The real work starts here."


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
    return [*_examples(declarations), *_with_reminders(history)], config.model_copy(update=changes)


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


def _examples(declarations: list[types.FunctionDeclaration]) -> History:
    """The worked examples whose calls this request allows."""
    takes = {each.name: json_schema(each).get("properties", {}).keys() for each in declarations}
    turns: History = []
    for example in json.loads(EXAMPLES.read_bytes()):
        task, steps = example["task"], example["steps"]
        if all(step["arguments"].keys() <= takes.get(step["name"], set()) for step in steps):
            turns.append(user_turn(_first(task)))
            for step in steps:
                result = step.pop("result")
                turns += [_reply(step), user_turn(_after([result], task))]
            turns.append(_reply({"answer": example["answer"]}))
    return turns and [*turns, user_turn(AFTER_EXAMPLES)]


def _with_reminders(history: History) -> Iterator[types.Content]:
    task = ""
    for turn, as_text in zip(history, calls_as_text(history), strict=True):
        images = [part for part in turn.parts or [] if part.inline_data]
        if results := results_in(turn):
            text = _after(list(map(result_text, results)), task)
        elif turn.role == "user":
            text, task = text_in(turn) if task else _first(text_in(turn)), text_in(turn)
        else:
            yield as_text if calls_in(turn) else _reply({"answer": text_in(turn)})
            continue
        yield types.Content(role="user", parts=[types.Part(text=text), *images])


def _first(task: str) -> str:
    return f"Task: {task}\n\nBegin with a call."


def _after(results: list[str], task: str) -> str:
    """As JSON, quotes and line ends look as they must in a reply, so the model copies them exactly.

    The task is repeated, because a small model forgets it after a long result.
    """
    lines = [json.dumps({"result": result}, ensure_ascii=False) for result in results]
    return "\n\n".join([*lines, f"Task: {task[:LONGEST_REMINDER]}"])


def _reply(value: Json) -> types.Content:
    return types.Content(role="model", parts=[types.Part(text=json.dumps(value, ensure_ascii=False))])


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
        match json.loads(text.strip().removeprefix("```json").strip("`"), strict=False):
            case {"answer": str(answer)}:
                return types.Part(text=answer)
            case {"name": str(name), "arguments": dict(args)}:
                return types.Part(function_call=types.FunctionCall(name=name, args=args))
    return None
