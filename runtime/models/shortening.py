"""Makes a shorter copy of a long history, for one request. The history and the saved run stay whole."""

from dataclasses import dataclass, field
from typing import Any

from google.genai import types

from runtime.history import History, call_key, calls_in, result_text, results_in

KEPT = 200  # characters of a shortened text
NOTICE = "\n[...This old result was shortened to save room. Read again before you rely on it.]"
TOO_LONG = "\n[...This result was shortened to save room. Ask for a smaller part, such as a range of lines.]"
LEFT_OUT = "\n[...This old call was shortened to save room.]"


@dataclass
class Shortened:
    """No turn or part is ever dropped, so each call keeps its result. Prompts are never shortened."""

    history: History
    size: int = 0  # in characters
    hidden: set[str] = field(default_factory=set)  # the keys of the calls that the model cannot see whole


def shorten(history: History, budget: int | None, newest_limit: int | None = None) -> Shortened:
    """Cut results, the oldest first, until the history fits. The newest are cut only to `newest_limit`."""
    view = [turn.model_copy(update={"parts": list(turn.parts or [])}) for turn in history]
    newest = max((at for at, turn in enumerate(view) if turn.role == "model"), default=0)
    size = sum(_size(part) for turn in view for part in turn.parts or [])

    old_results = [turn for turn in view[:newest] if turn.role != "model"]
    old_calls = [turn for turn in view[:newest] if turn.role == "model"]
    for parts in (turn.parts or [] for turn in (*old_results, *old_calls)):
        for at, part in enumerate(parts):
            if budget is not None and size > budget:
                parts[at] = _cut(part, KEPT, NOTICE)
                size -= _size(part) - _size(parts[at])
    for parts in (turn.parts or [] for turn in view[newest + 1 :] if newest_limit):
        for at, part in enumerate(parts):
            parts[at] = _cut(part, newest_limit or KEPT, TOO_LONG)
            size -= _size(part) - _size(parts[at])
    return Shortened(view, size, _hidden_calls(history, view))


def longest_new_result(history: History) -> int:
    newest = max((at for at, turn in enumerate(history) if turn.role == "model"), default=0)
    return max(
        (len(result_text(result)) for turn in history[newest:] for result in results_in(turn)), default=0
    )


def _size(part: types.Part) -> int:
    if part.function_response:
        return len(result_text(part.function_response))
    return len(str(part.function_call.args)) if part.function_call else len(part.text or "")


def _cut(part: types.Part, length: int, notice: str) -> types.Part:
    """A result, or a call with long arguments such as a whole file. Any other part is returned as it is."""

    def cut(value: Any, notice: str) -> Any:
        is_long = isinstance(value, str) and len(value) > length + len(notice)
        return value[:length] + notice if is_long else value

    if (result := part.function_response) and _size(part) > length + len(notice):
        return _with_text(result, cut(result_text(result), notice))
    if call := part.function_call:
        args = {name: cut(value, LEFT_OUT) for name, value in (call.args or {}).items()}
        if args != (call.args or {}):
            return part.model_copy(update={"function_call": call.model_copy(update={"args": args})})
    return part


def _with_text(result: types.FunctionResponse, text: str) -> types.Part:
    key = next(iter(result.response or {}), "result")
    return types.Part(function_response=result.model_copy(update={"response": {key: text}}))


def _hidden_calls(history: History, view: History) -> set[str]:
    """If the same call was made twice, only the later one counts."""
    is_whole: dict[str, bool] = {}
    for at, turn in enumerate(history[:-1]):
        made = zip(calls_in(turn), results_in(history[at + 1]), strict=False)
        shown = zip(calls_in(view[at]), results_in(view[at + 1]), strict=False)
        for (call, result), (shown_call, shown_result) in zip(made, shown, strict=True):
            is_whole[call_key(call)] = shown_call is call and shown_result is result
    return {key for key, whole in is_whole.items() if not whole}
