"""Calls that are written as text, for a server that does not pass calls between its model and us."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from google.genai import types

from runtime.history import History, calls_in, result_text, results_in, text_in

# What chat templates put in front of a call.
MARKER = re.compile(
    r"<tool_(calls?|use)>|<function(_calls?>|=)|<invoke name=|\[TOOL_(CALLS|REQUEST)\]|<\|python_tag\|>"
    r"|<[|\uff5c](tool.calls?|DSML)"
)
WRAPPING = re.compile(rf"(?:\s+|```\w*|</?\w+>|{MARKER.pattern})*")


def may_hold_a_call(text: str, names: Iterable[str]) -> bool:
    """This only decides whether we ask the model what it meant, so a wrong yes does no harm."""
    return bool(MARKER.search(text)) or any(
        re.search(rf"""(?<!\w){re.escape(name)}(["'>(\[]|:?\s*\{{)""", text) for name in names
    )


def read_bare_calls(text: str) -> list[types.FunctionCall]:
    """The calls of a reply that holds nothing else but tags or a code fence. Prose holds none."""
    values: list[Any] = []
    position = _past_wrapping(text, 0)
    while position < len(text):
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        position = _past_wrapping(text, position)
    with suppress(TypeError, KeyError, ValueError):
        return list(map(_as_call, values))
    return []


def _past_wrapping(text: str, position: int) -> int:
    wrapping = WRAPPING.match(text, position)
    return wrapping.end() if wrapping else position


def _as_call(value: Any) -> types.FunctionCall:
    if "description" in value:
        raise ValueError("this is a declaration")
    args = value["arguments"] if "arguments" in value else value["parameters"]
    return types.FunctionCall(name=value["name"], args=json.loads(args) if isinstance(args, str) else args)


def as_json(call: types.FunctionCall) -> str:
    return json.dumps({"name": call.name, "arguments": call.args or {}}, ensure_ascii=False)


def calls_as_text(history: History, write: Callable[[types.FunctionCall], str] = as_json) -> History:
    """The history with each call and each result as text. Such a server hides real calls from its model."""
    return [
        _text_turn("model", [text_in(turn), *map(write, calls_in(turn))])
        if turn.role == "model"
        else _results_as_text(turn)
        for turn in history
    ]


def retell_calls(history: History) -> History:
    """The history with no call, id or signature in it: a user turn tells of each call and its result.

    A server may refuse the calls of another model or key. Every server accepts this.
    """
    view: History = []
    for turn in history:
        if calls := calls_in(turn):
            told = [f"[You called {call.name} with {json.dumps(call.args or {})}.]" for call in calls]
            said = [f"[You said: {text_in(turn)}]"] if text_in(turn).strip() else []
            view.append(_text_turn("user", [*said, *told]))
        else:
            view += calls_as_text([turn])
    return view


def _results_as_text(turn: types.Content) -> types.Content:
    results = [f"Result of {result.name}:\n{result_text(result)}" for result in results_in(turn)]
    images = [part for part in turn.parts or [] if part.inline_data]
    return _text_turn("user", results, images) if results else turn


def _text_turn(role: str, pieces: list[str], images: Iterable[types.Part] = ()) -> types.Content:
    return types.Content(role=role, parts=[types.Part(text="\n\n".join(filter(None, pieces))), *images])
