"""A model that follows a script, in this process. It tests our code, and says nothing of a real model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from google.genai import types

from runtime.history import History, result_text, results_in
from runtime.models.base import ModelError, declarations_of, system_prompt_in
from runtime.models.http_errors import HttpError
from runtime.models.script import Step, with_usage

NAME = "scripted"


@dataclass(frozen=True)
class ScriptedRequest:
    """What a scripted model was sent, for a step that depends on it."""

    system_prompt: str
    history: History
    declarations: list[types.FunctionDeclaration]


class ScriptedModel:
    """Each item of the script is a Step, or a function that makes one from the request."""

    name = NAME

    def __init__(self, script: Iterable[Step | Callable[[ScriptedRequest], Step]]) -> None:
        self.script = iter(script)

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        request = ScriptedRequest(system_prompt_in(config), list(contents), declarations_of(config))
        step = self.next_step(request)
        if step.status != 200 or not isinstance(step.body, dict):
            raise HttpError(step.status, step.body).error(NAME, "its key")
        sent = (part.model_dump(exclude_none=True) for part in (*request.history, *request.declarations))
        body = with_usage(step.body, len(request.system_prompt) + len(str(list(sent))))
        return types.GenerateContentResponse.model_validate(body)

    def next_step(self, request: ScriptedRequest) -> Step:
        item = next(self.script, None)
        if item is None:
            raise ModelError("The scripted model has no more replies.")
        return item if isinstance(item, Step) else item(request)


def results_so_far(request: ScriptedRequest) -> list[str]:
    """The text of each function result, oldest first, for a step that depends on them."""
    return [result_text(result) for turn in request.history for result in results_in(turn)]


def last_result(request: ScriptedRequest) -> str:
    return results_so_far(request)[-1]
