"""The steps of a scripted model, written as Gemini would send them. It needs no SDK, so it imports fast."""

import base64
import secrets
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Step:
    body: Json | bytes | None  # None drops the connection
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def reply(*parts: Json, reason: str = "STOP") -> Step:
    return Step(
        {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": reason}]}
    )


def say(text: str) -> Step:
    return reply({"text": text})


def calls(*requests: tuple[str, Json]) -> Step:
    """Several (name, arguments) calls in one turn. As with Gemini, only the first is signed."""
    parts: list[Json] = [
        {"functionCall": {"id": f"call_{secrets.token_hex(4)}", "name": name, "args": args}}
        for name, args in requests
    ]
    parts[0]["thoughtSignature"] = base64.b64encode(secrets.token_bytes(18)).decode()
    return reply(*parts)


def call(name: str, /, **args: Any) -> Step:
    return calls((name, args))


def http_error(status: int, message: str, *details: Json) -> Step:
    return Step({"error": {"code": status, "message": message, "details": list(details)}}, status)


def with_usage(body: Json, request_size: int) -> Json:
    """A script has no tokenizer, so its counts are estimates: four characters to a token."""
    response_size = len(str(body.get("candidates")))
    usage = {"promptTokenCount": request_size // 4, "candidatesTokenCount": response_size // 4}
    return {"usageMetadata": usage, **body}
