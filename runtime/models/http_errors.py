"""Sorts an HTTP error from a model's server into what to do about it, and explains it to a person."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from runtime.models import base
from runtime.models.base import ModelError
from runtime.settings import hide

# Providers use the same status code for different things, so we also look at their words.
BAD_KEY = re.compile(r"API_KEY_INVALID|pass a valid API key")
NO_CREDIT = re.compile(
    r"limit: 0\b|credits? (are|is) depleted|insufficient[_ ](quota|balance)|credit balance"
    r"|spend(ing)? (cap|limit)|usage limits?\b|billing[_ ]hard[_ ]limit|per.?month",
    re.IGNORECASE,
)
DAILY_QUOTA = re.compile(r"per.?day|daily", re.IGNORECASE)
TEMPORARY = re.compile(r"in.flight|temporar", re.IGNORECASE)
OVERLOADED = re.compile(r"high demand|overloaded|loading model|capacity", re.IGNORECASE)
CONTEXT_FULL = re.compile(
    r"context[_ ](length|size|window)|(prompt|input) (is )?too long|input token count|maximum prompt length"
    r"|reduce (the length|your message size)|request too large|exceeded model token limit"
    r"|no user query found|cannot truncate prompt|range of input length|\bn_ctx\b"
    r"|maximum model length|exceeds max length|max_new_tokens. must be",
    re.IGNORECASE,
)
GARBLED_CALL = re.compile(
    r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) tool call", re.I
)
HISTORY_REFUSED = re.compile(
    r"signature|reasoning_(content|details)|extra_content|tool.(call|use).id|thinking. block", re.IGNORECASE
)


@dataclass(frozen=True)
class HttpError:
    code: int
    body: object  # parsed JSON of any shape, or text
    retry_after: str | None = None

    def error(self, model: str, key_name: str, secrets: Sequence[str] = (), advice: str = "") -> ModelError:
        """`advice` is the next step after a request that the server simply refused."""
        code, details = self.code, _without_model_output(self.body)
        words = hide(message_in(self.body) or "no message", secrets)[:500].rstrip(".") + "."
        refused = f"The server refused the request ({code}): {words}"
        if code == 401 or BAD_KEY.search(details):
            return ModelError(f"The server did not accept the key: {words} Set {key_name} to a valid one.")
        if code == 402 and (self.retry_after or TEMPORARY.search(details)):
            return base.RateLimitError(f"The server asks us to wait (402): {words}", self._wait(details))
        if code == 402 or (code in (400, 403, 429) and NO_CREDIT.search(details)):
            problem = f"{model} is not available on this key, and waiting will not help: {words}"
            return ModelError(f"{problem} Pick another with --model.", status="quota")
        if code == 429 and DAILY_QUOTA.search(details):  # its retry delay can be a misleading few seconds
            problem = f"The daily quota of {model} is used up. Pick another with --model, or continue later."
            return ModelError(f"{problem} The server says: {words}", status="quota")
        if code == 413 or CONTEXT_FULL.search(details):
            return base.ContextFullError(refused)
        if code == 429:
            return base.RateLimitError(f"The rate limit of {model} was reached: {words}", self._wait(details))
        if GARBLED_CALL.search(details):
            feedback = f"Error: your last call could not be read. {words} Send it again, as valid JSON."
            return base.UnusableReplyError(f"The model's call was malformed: {words}", feedback=feedback)
        if code >= 500 or code in (408, 409, 498, 499):
            kind = base.OverloadedError if OVERLOADED.search(details) else base.TransientError
            return kind(f"The server failed ({code}): {words}", self._wait(details))
        if code == 404:
            problem = f"The server says (404): {words} Check the address, or change --model."
            return ModelError(f"{problem} {advice}".strip())
        if code < 400:
            return ModelError(f"The server redirects elsewhere ({code}). Check the address. {advice}".strip())
        if code in (400, 422) and HISTORY_REFUSED.search(details):
            return base.HistoryRefusedError(refused)
        return (base.BadRequestError if code in (400, 422) else ModelError)(f"{refused} {advice}".strip())

    def _wait(self, details: str) -> float | None:
        if delay := re.search(r'"retryDelay": "(\d+(\.\d+)?)s"', details):
            return float(delay[1]) + 1  # the server rounds it down
        seconds = re.fullmatch(r"\d+(\.\d+)?", self.retry_after or "")
        return float(seconds[0]) if seconds else None


def message_in(body: object) -> str:
    """The server's own message, without the JSON or HTML around it."""
    if isinstance(body, list):
        return message_in(body[0]) if body else ""
    if isinstance(body, dict):
        own = next((body[name] for name in ("error", "message", "detail", "msg") if body.get(name)), "")
        # OpenRouter says only "Provider returned error", and puts the real reason here.
        upstream = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        return ": ".join(filter(None, [message_in(own), message_in(upstream)]))
    if not isinstance(body, str):
        return ""
    with suppress(ValueError):
        return message_in(json.loads(body))
    return " ".join(re.sub(r"</?[a-zA-Z!][^>]*>", " ", body).split())


def _without_model_output(body: object) -> str:
    """The whole body as text. Groq quotes the model's garbled reply, whose words must not mislead us."""
    return re.sub(r'"failed_generation": "(?:[^"\\]|\\.)*"', "", json.dumps(body))
