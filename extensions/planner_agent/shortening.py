"""Long tasks fit: a model wrapper that sends a shortened view of the history, and leaves the history be."""

from dataclasses import dataclass

from google.genai import types

from runtime.history import History
from runtime.models.base import Model

BUDGET = 200_000  # characters of history, or about 50,000 tokens
KEPT = 200  # characters of a shortened result
NOTICE = "\n[...This old result was shortened to save room. Read again before you rely on it.]"


@dataclass(frozen=True)
class Shortening:
    model: Model
    budget: int = BUDGET

    @property
    def name(self) -> str:
        return self.model.name

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        return self.model.generate_content(
            model=model, contents=shorten(contents, self.budget), config=config
        )


def shorten(history: History, budget: int) -> History:
    """Cut results, the oldest first, until it fits. No turn or part is dropped, so calls stay paired."""
    excess = sum(_size(part) for turn in history for part in turn.parts or []) - budget
    last_reply = max((at for at, turn in enumerate(history) if turn.role == "model"), default=0)
    view = list(history)
    for at, turn in enumerate(history[:last_reply]):  # the model has yet to see what follows that
        if excess <= 0:
            break
        parts = []
        for part in turn.parts or []:
            parts.append(_shortened(part) if excess > 0 else part)
            excess -= _size(part) - _size(parts[-1])
        view[at] = types.Content(role=turn.role, parts=parts)
    return view


def _size(part: types.Part) -> int:
    if part.function_response:
        return sum(len(str(value)) for value in (part.function_response.response or {}).values())
    return len(str(part.function_call.args)) if part.function_call else len(part.text or "")


def _shortened(part: types.Part) -> types.Part:
    result = part.function_response
    if not result or _size(part) <= KEPT + len(NOTICE):
        return part
    response = {key: str(value)[:KEPT] + NOTICE for key, value in (result.response or {}).items()}
    return types.Part(function_response=result.model_copy(update={"response": response}))
