"""The scripted server, as the course uses it: with Gemini's rate limits, and each request's time."""

import time
from collections.abc import Callable, Iterable

from extensions.common.gemini_json import parts_of
from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import Json, Step

Script = Iterable[Step | Callable[[Json], Step]]


class TimedServer(ScriptedServer):
    def __init__(self, script: Script, tolerate: Iterable[str] = ()) -> None:
        super().__init__(script, tolerate)
        self.times: list[float] = []

    def answer(self, path: str, headers: dict[str, str], data: bytes) -> Step:
        self.times.append(time.perf_counter())
        return super().answer(path, headers, data)


def rate_limit(seconds: float, period: str = "Minute") -> Step:
    quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [quota]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
    ]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return Step({"error": {**error, "status": "RESOURCE_EXHAUSTED"}}, 429)


def costing(step: Step, prompt_tokens: int, response_tokens: int) -> Step:
    assert isinstance(step.body, dict)
    usage = {"promptTokenCount": prompt_tokens, "candidatesTokenCount": response_tokens}
    return Step({**step.body, "usageMetadata": {**usage, "totalTokenCount": sum(usage.values())}})


def said_in(turns: Iterable[Json]) -> str:
    return "\n".join(text for turn in turns for text in parts_of(turn, "text"))


def system_prompt_in(request: Json) -> str:
    return said_in([request.get("systemInstruction") or {}])


def schema_of(declaration: Json) -> Json:
    """The SDK has two ways to declare parameters."""
    names = ("parameters", "parametersJsonSchema", "parameters_json_schema")
    return next((declaration[name] for name in names if declaration.get(name)), {})


def type_of(schema: Json) -> str:
    return str(schema.get("type", "")).upper()
