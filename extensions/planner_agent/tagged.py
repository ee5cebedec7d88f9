"""Function calling for a model that has none: it writes <tool><argument>value</argument></tool> as text.

This wrapper teaches the model the tags, and reads them. The model was told to write them, so it means them.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.genai import types

from extensions.common.model_wrapper import Request, Response, Wrapper
from runtime.arguments import json_schema
from runtime.history import new_call_id, text_in
from runtime.models.base import Model, UnusableReplyError, declarations_of, system_prompt_in
from runtime.models.responses import checked_reply
from runtime.models.text_calls import calls_as_text

HOW_TO_CALL = """\
# Calling a tool
Write the tool's name as a tag, with one tag inside it for each argument, and then stop:
<tool_name>
<argument_name>value</argument_name>
</tool_name>
Write text as it is, with nothing escaped. Write numbers, true, false, lists and objects as JSON.
The result comes in the next message. A reply without a call is your final answer."""
MALFORMED = (
    "Error: the call was not run, because its tags do not pair up. Close each argument, then the tool."
)
OPENING_TAG = re.compile(r"\s*<([^\s<>/]+)>")
THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)


@dataclass(frozen=True)
class WrittenCall:
    start: int
    end: int
    name: str
    args: dict[str, Any] | None  # None if its tags do not pair up


def with_tagged_calls(model: Model) -> Model:
    return Wrapper(model.name, partial(_send, model))


def _send(model: Model, request: Request) -> Response:
    declarations = declarations_of(request.config)
    manual = [HOW_TO_CALL, *map(_describe, declarations)] if declarations else []
    system_prompt = "\n\n".join([system_prompt_in(request.config), *manual])
    as_text = Request(calls_as_text(request.history, _tags), request.config)
    response = as_text.with_settings(system_instruction=system_prompt, tools=None).send_to(model)

    text = text_in(checked_reply(response))
    if calls := find_tagged_calls(text, declarations):
        if any(call.args is None for call in calls):
            raise UnusableReplyError("The model's call was malformed.", reply=text, feedback=MALFORMED)
        (response.candidates or [])[0].content = types.Content(role="model", parts=_as_parts(text, calls))
    return response


def find_tagged_calls(text: str, declarations: Sequence[types.FunctionDeclaration]) -> list[WrittenCall]:
    """Calls in a first <think> block are left out."""
    schemas = {str(declaration.name): json_schema(declaration) for declaration in declarations}
    starts = re.compile(rf"<({'|'.join(map(re.escape, schemas)) or '(?!)'})>(?=\s*<)")
    thoughts, calls = THOUGHTS.match(text), []
    position = thoughts.end() if thoughts else 0
    while start := starts.search(text, position):
        calls.append(_read_tags(text, start, schemas[start[1]].get("properties") or {}))
        position = calls[-1].end
    return calls


def _read_tags(text: str, start: re.Match[str], properties: dict[str, Any]) -> WrittenCall:
    tool, position, args = start[1], start.end(), dict[str, Any]()
    while not (end := re.compile(rf"\s*</{re.escape(tool)}>").match(text, position)):
        opening = OPENING_TAG.match(text, position)
        closing = opening and _closing_tag(text, opening, tool, properties.keys() - args.keys())
        if not (opening and closing):
            return WrittenCall(start.start(), len(text), tool, None)
        name, value = opening[1], text[opening.end() : closing.start()]
        # The last line end of a file is part of its content.
        value = value.removeprefix("\n") if name == "content" else value.strip("\n")
        args[name] = _typed(value, properties.get(name))
        position = closing.end()
    return WrittenCall(start.start(), end.end(), tool, args)


def _closing_tag(text: str, opening: re.Match[str], tool: str, to_come: set[str]) -> re.Match[str] | None:
    """A value may hold tags, even its own. It ends where another argument, or the tool's end, follows."""
    own = re.escape(f"</{opening[1]}>")
    followers = "|".join(re.escape(f"<{name}>") for name in (f"/{tool}", *to_come - {opening[1]}))
    ends = re.compile(rf"{own}(?=\s*(?:{followers}))").search(text, opening.end())
    return ends or re.compile(own).search(text, opening.end())


def _typed(text: str, schema: Any) -> Any:
    """Between tags, everything is text. Read it as JSON unless the parameter takes a string."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any("string" in option.get("type", "") for option in options if isinstance(option, dict)):
        with suppress(ValueError):  # if it stays text, the model is told that its type is wrong
            return json.loads(text.lower() if text.strip() in ("True", "False") else text)
    return text


def _as_parts(text: str, calls: Sequence[WrittenCall]) -> list[types.Part]:
    """The words before the first call, then the calls. Text after them can only guess at their results."""
    introduction = re.sub(r"(```\w*|<\w+>)\s*$", "", text[: calls[0].start]).strip()
    made = [types.FunctionCall(id=new_call_id(), name=call.name, args=call.args) for call in calls]
    words = [types.Part(text=introduction)] if introduction else []
    return [*words, *(types.Part(function_call=call) for call in made)]


def _describe(declaration: types.FunctionDeclaration) -> str:
    schema = json.dumps(json_schema(declaration), ensure_ascii=False)
    return f"## {declaration.name}\n{declaration.description or ''}\nArguments: {schema}"


def _tags(call: types.FunctionCall) -> str:
    args = call.args or {}
    values = {name: value if isinstance(value, str) else json.dumps(value) for name, value in args.items()}
    lines = [f"<{name}>{value}</{name}>" for name, value in values.items()]
    return "\n".join([f"<{call.name}>", *lines, f"</{call.name}>"])
