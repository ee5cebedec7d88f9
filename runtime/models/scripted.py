"""A model that follows a script, in this process. It proves our code, never a model's skill."""

from collections.abc import Callable, Iterable

from google.genai import types

from runtime.models.base import ModelError, Reply, Request
from runtime.models.errors import Refusal
from runtime.models.gemini import read_response
from runtime.models.script import Step, with_usage

NAME = "scripted"


class ScriptedModel:
    """Each item of the script is a Step, or a function that makes one from the request."""

    def __init__(self, script: Iterable[Step | Callable[[Request], Step]]) -> None:
        self.script = iter(script)

    def generate(self, request: Request) -> Reply:
        item = next(self.script, None)
        if item is None:
            raise ModelError("The scripted model has no more replies.")
        step = item if isinstance(item, Step) else item(request)
        if step.status != 200 or not isinstance(step.body, dict):
            raise Refusal(step.status, step.body).error(NAME, "its key", "")
        sent = (part.model_dump(exclude_none=True) for part in (*request.history, *request.declarations))
        body = with_usage(step.body, len(request.system_prompt) + len(str(list(sent))))
        return read_response(types.GenerateContentResponse.model_validate(body))


def results_so_far(request: Request) -> list[str]:
    """The text of each function result, oldest first, for a step that depends on them."""
    results = [part.function_response for turn in request.history for part in turn.parts or []]
    return ["\n".join(map(str, (result.response or {}).values())) for result in results if result]


def last_result(request: Request) -> str:
    return results_so_far(request)[-1]
