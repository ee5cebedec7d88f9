"""A request whose reply must be one call or one answer, as JSON. The server's grammar enforces that."""

import json
from contextlib import suppress
from typing import Any

from google.genai import types

from runtime.arguments import json_schema
from runtime.history import History
from runtime.models.base import declarations_of, system_prompt_in
from runtime.models.text_calls import calls_as_text

Json = dict[str, Any]
HOW_TO_REPLY = """\
Reply with one JSON object. To call a function: {"name": NAME, "arguments": {...}}
To give your final answer: {"answer": TEXT}"""


def with_schema(
    history: History, config: types.GenerateContentConfig
) -> tuple[History, types.GenerateContentConfig]:
    declarations = declarations_of(config)
    choices = [_object(name={"const": each.name}, arguments=json_schema(each)) for each in declarations]
    schema = {"anyOf": [*choices, _object(answer={"type": "string"})]}
    instructions = "\n\n".join([system_prompt_in(config), HOW_TO_REPLY])
    changes = {"system_instruction": instructions, "tools": None, "response_json_schema": schema}
    return calls_as_text(history), config.model_copy(update=changes)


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
