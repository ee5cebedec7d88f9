"""Function calling for a model that has none: it writes <tool><argument>value</argument></tool> as text.

The history holds real calls, as with any model. Only this wrapper sees the tags.
"""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from google.genai import types

from runtime.arguments import INVALID_JSON, json_schema
from runtime.history import History, calls_in, text_in
from runtime.models.base import Model, declarations_of, system_prompt_in

HOW_TO_CALL = """\
# Calling a tool
Write the tool's name as a tag, with one tag inside it for each argument, and then stop:
<tool_name>
<argument_name>value</argument_name>
</tool_name>
Write text as it is, with nothing escaped. Write numbers, true, false, lists and objects as JSON.
The result comes in the next message. A reply without a call is your final answer."""
MALFORMED = "Error: the call's tags do not pair up, so nothing was run. Close each argument, then the tool."
THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
OPENING = re.compile(r"\s*<([^\s<>/]+)>")


@dataclass(frozen=True)
class Tagged:
    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        declarations = declarations_of(config)
        manual = [HOW_TO_CALL, *map(_describe, declarations)] if declarations else []
        system_prompt = "\n\n".join([system_prompt_in(config), *manual])
        config = config.model_copy(update={"system_instruction": system_prompt, "tools": None})
        response = self.model.generate_content(model=model, contents=_as_text(contents), config=config)
        prose, calls = parse_calls(response.text or "", declarations)
        if calls and response.candidates:
            parts = [types.Part(text=prose)] if prose else []
            parts += [types.Part(function_call=call) for call in calls]
            response.candidates[0].content = types.Content(role="model", parts=parts)
        return response


def parse_calls(
    text: str, declarations: Sequence[types.FunctionDeclaration]
) -> tuple[str, list[types.FunctionCall]]:
    """What is said before the first call, and the calls. A malformed one gets arguments that never run."""
    schemas = {declaration.name: json_schema(declaration) for declaration in declarations}
    text = THOUGHTS.sub("", text)
    prose, calls, position = text, list[types.FunctionCall](), 0
    # A tag that no other tag follows is a tool's name in a sentence.
    for tag in re.finditer(r"<([^\s<>/]+)>(?=\s*<)", text):
        if tag[1] not in schemas or tag.start() < position:
            continue
        prose = prose if calls else text[: tag.start()]
        args, position = _read_arguments(text, tag.end(), tag[1], schemas[tag[1]].get("properties") or {})
        calls.append(types.FunctionCall(id=f"call_{secrets.token_hex(4)}", name=tag[1], args=args))
    return prose.strip(), calls


def _read_arguments(text: str, start: int, tool: str, schemas: dict[str, Any]) -> tuple[dict[str, Any], int]:
    args: dict[str, Any] = {}
    position = start
    while not (end := re.compile(rf"\s*</{re.escape(tool)}>").match(text, position)):
        opening = OPENING.match(text, position)
        closing = opening and _closing(text, opening, tool, schemas.keys() - args.keys())
        if not (opening and closing):
            return {INVALID_JSON: text[start:]}, len(text)
        name = opening[1]
        args[name] = _value(name, text[opening.end() : closing.start()], schemas.get(name))
        position = closing.end()
    return args, end.end()


def _closing(text: str, opening: re.Match[str], tool: str, to_come: set[str]) -> re.Match[str] | None:
    """A value may hold tags, even its own. It ends where another argument, or the tool's end, follows."""
    own = re.escape(f"</{opening[1]}>")
    followers = "|".join(re.escape(f"<{name}>") for name in (f"/{tool}", *to_come - {opening[1]}))
    ends = re.compile(rf"{own}(?=\s*(?:{followers}))").search(text, opening.end())
    return ends or re.compile(own).search(text, opening.end())


def _value(name: str, text: str, schema: Any) -> Any:
    # A file's last line end is part of it.
    text = text.removeprefix("\n") if name == "content" else text.strip("\n")
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any("string" in option.get("type", "") for option in options if isinstance(option, dict)):
        with suppress(ValueError):  # left as text, it gets the usual complaint about its type
            return json.loads(text.lower() if text.strip() in ("True", "False") else text)
    return text


def _describe(declaration: types.FunctionDeclaration) -> str:
    schema = json.dumps(json_schema(declaration), ensure_ascii=False)
    return f"## {declaration.name}\n{declaration.description or ''}\nArguments: {schema}"


def _as_text(history: History) -> History:
    """Neighbours with one role are joined, since many local models' templates insist on taking turns."""
    turns: list[tuple[str | None, str]] = []
    calls: list[types.FunctionCall] = []
    for turn in history:
        pieces = [text_in(turn), *map(_tags, calls_in(turn)), *_results(turn, calls)]
        if turns and turns[-1][0] == turn.role:
            pieces.insert(0, turns.pop()[1])
        turns.append((turn.role, "\n\n".join(filter(None, pieces))))
        calls = calls_in(turn)
    return [types.Content(role=role, parts=[types.Part(text=text)]) for role, text in turns]


def _tags(call: types.FunctionCall) -> str:
    args = call.args or {}
    if INVALID_JSON in args:
        return f"<{call.name}>{args[INVALID_JSON]}"
    values = {name: value if isinstance(value, str) else json.dumps(value) for name, value in args.items()}
    lines = [f"<{name}>{value}</{name}>" for name, value in values.items()]
    return "\n".join([f"<{call.name}>", *lines, f"</{call.name}>"])


def _results(turn: types.Content, calls: Sequence[types.FunctionCall]) -> Iterator[str]:
    results = [part.function_response for part in turn.parts or [] if part.function_response]
    for call, result in zip(calls, results, strict=False):
        text = "\n".join(map(str, (result.response or {}).values()))
        yield f"Result of {result.name}:\n{MALFORMED if INVALID_JSON in (call.args or {}) else text}"
