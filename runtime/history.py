"""The history is a plain list of the SDK's Content. These functions make and read its turns."""

import json
import secrets
from collections.abc import Sequence

from google.genai import types

from functions.text import digest, encodable
from runtime.tools import Result

History = list[types.Content]


def user_turn(prompt: str | types.Content) -> types.Content:
    if isinstance(prompt, str):
        return types.Content(role="user", parts=[types.Part(text=encodable(prompt))])
    return prompt


def response_part(call: types.FunctionCall, result: Result) -> types.Part:
    """The id and the name tell the model which of its calls this answers."""
    response = {"error" if result.refused else "result": encodable(result.text)}
    return types.Part(function_response=types.FunctionResponse(id=call.id, name=call.name, response=response))


def results_turn(calls: Sequence[types.FunctionCall], results: Sequence[Result]) -> types.Content:
    """All results go in one turn, in order. Its role is "user": Gemini has no "tool" role."""
    parts = [response_part(call, result) for call, result in zip(calls, results, strict=True)]
    return types.Content(role="user", parts=parts)


def calls_in(content: types.Content) -> list[types.FunctionCall]:
    return [part.function_call for part in content.parts or [] if part.function_call]


def results_in(content: types.Content) -> list[types.FunctionResponse]:
    return [part.function_response for part in content.parts or [] if part.function_response]


def result_text(result: types.FunctionResponse) -> str:
    return "\n".join(map(str, (result.response or {}).values()))


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral accepts only ids of nine letters and digits


def call_key(call: types.FunctionCall) -> str:
    """A short string that is the same for two calls with the same name and arguments."""
    return digest(json.dumps([call.name, call.args or {}], sort_keys=True, default=str).encode())[:16]


def text_in(content: types.Content) -> str:
    """What a turn says, without the model's thoughts."""
    return "".join(part.text for part in content.parts or [] if part.text and not part.thought)
