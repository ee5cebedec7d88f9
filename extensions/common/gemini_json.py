"""Reads the JSON that the scripted server receives, and finds what the real Gemini server would refuse."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from runtime.models.script import Json


def parts_of(turn: Json, kind: str) -> list[Any]:
    return [part[kind] for part in turn.get("parts") or [] if kind in part]


def results_in(request: Json) -> list[str]:
    """The text of every function result in a request of either format, oldest first."""
    if "messages" in request:
        return [message["content"] for message in request["messages"] if message["role"] == "tool"]
    results = [result for turn in request["contents"] for result in parts_of(turn, "functionResponse")]
    return ["\n".join(map(str, (result.get("response") or {}).values())) for result in results]


def declarations_in(request: Json) -> list[Json]:
    return [found for tool in request.get("tools") or [] for found in tool.get("functionDeclarations") or []]


def signatures_in(response: Json) -> Iterator[tuple[str, bytes]]:
    for candidate in response["candidates"]:
        yield from _signed_calls(candidate.get("content") or {})


def _signed_calls(turn: Json) -> Iterator[tuple[str, bytes]]:
    for part in turn.get("parts") or []:
        if "functionCall" in part:
            # The SDK sends a signature back in base64's URL-safe alphabet. This reads both.
            signature = base64.b64decode(part.get("thoughtSignature", "").replace("-", "+").replace("_", "/"))
            yield json.dumps(part["functionCall"], sort_keys=True), signature


def broken_rules(request: Json, signatures: dict[str, set[bytes]]) -> dict[str, str]:
    """The rules that a request breaks, by name: role, parts, results, ids, signature, ending, schema."""
    broken: dict[str, str] = {}
    turns = request.get("contents") or []
    calls: list[Json] = []
    for turn in turns:
        if turn.get("role", "user") not in ("user", "model"):
            broken["role"] = f"Role '{turn['role']}' is not supported. Use 'user' or 'model'."
        if not turn.get("parts") or not all(turn["parts"]):
            broken["parts"] = "Every turn needs a part, and no part may be empty."
        results = parts_of(turn, "functionResponse")
        if [result.get("name") for result in results] != [call.get("name") for call in calls]:
            broken["results"] = "Each function call needs one response, in order, all in the next turn."
        elif [result.get("id") for result in results] != [call.get("id") for call in calls]:
            broken["ids"] = "Each function response must echo the id of its call."
        if any(signature not in signatures.get(call, {signature}) for call, signature in _signed_calls(turn)):
            broken["signature"] = "A function call is missing its thought signature."
        calls = parts_of(turn, "functionCall")
    if not turns or turns[-1].get("role") == "model":
        broken["ending"] = "A request must end with a user turn."
    if any(_lacks_items(declaration.get("parameters") or {}) for declaration in declarations_in(request)):
        broken["schema"] = "An array parameter must declare its items."
    return broken


def _lacks_items(schema: Json) -> bool:
    if str(schema.get("type")).upper() == "ARRAY":
        return not schema.get("items") or _lacks_items(schema["items"])
    return any(map(_lacks_items, (schema.get("properties") or {}).values()))


def as_chat(response: Json) -> Json:
    """A scripted Gemini response, as an OpenAI-compatible server would have sent it."""
    candidate, usage = response["candidates"][0], response["usageMetadata"]
    text = "".join(parts_of(candidate["content"], "text"))
    message: Json = {"role": "assistant", "content": text}
    reason = "stop"
    if calls := parts_of(candidate["content"], "functionCall"):
        message |= {"content": text or None, "tool_calls": list(map(_as_tool_call, calls))}
        reason = "tool_calls"
    if candidate["finishReason"] == "MAX_TOKENS":
        reason = "length"
    tokens = {"prompt_tokens": usage["promptTokenCount"], "completion_tokens": usage["candidatesTokenCount"]}
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {**tokens, "total_tokens": sum(tokens.values())},
    }


def _as_tool_call(call: Json) -> Json:
    function = {"name": call["name"], "arguments": json.dumps(call["args"])}
    return {"id": call["id"], "type": "function", "function": function}
