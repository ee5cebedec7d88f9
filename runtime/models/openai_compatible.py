"""Any server that speaks OpenAI's chat completions: Ollama, llama-server, OpenRouter and others."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
from google.genai import types

from runtime.history import History
from runtime.models import base
from runtime.models.chat_format import from_chat, to_chat
from runtime.models.connection import Connection
from runtime.models.http_errors import HttpError, message_in
from runtime.models.token_counts import TokenCounts

TIMEOUT = 600  # seconds; a local model on a laptop is slow
NEW_LENGTH_SETTING = "max_completion_tokens"  # OpenAI's newer models refuse max_tokens, and ask for this


@dataclass
class OpenAICompatible:
    name: str
    base_url: str
    key: str = field(default="", repr=False)
    timeout: float = TIMEOUT
    extra_body: dict[str, Any] = field(default_factory=dict)  # a server's own options; None removes one
    extra_headers: dict[str, str] = field(default_factory=dict, repr=False)
    length_setting: str = "max_tokens"

    def __post_init__(self) -> None:
        self.connection = Connection(self.base_url, self.timeout)
        self.token_counts = TokenCounts()
        # The SDK warns when `response.text` leaves out a part, such as the model's reasoning.
        logging.getLogger("google_genai").setLevel(logging.ERROR)

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        try:
            body = self._post(chat := to_chat(model, contents, config))
            self._raise_error_in(body)
            self.connection.has_replied = True
            self.token_counts.check(chat, int((body.get("usage") or {}).get("prompt_tokens") or 0))
            return from_chat(model, body)
        except httpx2.HTTPError as error:
            raise self.connection.failure(error) from None
        except (ValueError, TypeError, LookupError, AttributeError):
            problem = f"{self.base_url} sent a reply that cannot be read."
            if advice := self._address_advice():
                raise base.ModelError(f"{problem} {advice}") from None
            raise base.TransientError(problem) from None

    def _post(self, chat: dict[str, Any]) -> Any:
        payload = {**chat, "max_tokens": None, self.length_setting: chat["max_tokens"], **self.extra_body}
        data = json.dumps({name: value for name, value in payload.items() if value is not None}).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "agent-smith"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        address = urlsplit(self.base_url)
        path = address.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        url = address._replace(path=path).geturl()
        response = self.connection.client.post(url, content=data, headers=headers | self.extra_headers)
        if response.is_success:
            return response.json()
        if (
            payload["max_tokens"]
            and NEW_LENGTH_SETTING in response.text
            and NEW_LENGTH_SETTING not in payload
        ):
            self.length_setting = NEW_LENGTH_SETTING
            return self._post(chat)
        body = response.text
        with suppress(ValueError):
            body = json.loads(body)
        raise self._error(HttpError(response.status_code, body, response.headers.get("Retry-After")))

    def _raise_error_in(self, body: dict[str, Any]) -> None:
        """Some servers report a failure with the status 200, even beside half a reply."""
        if error := body.get("error") or (body.get("choices") or [{}])[0].get("error"):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            usual = 404 if "Unexpected endpoint" in str(error) else 500
            raise self._error(
                HttpError(int(code) if re.fullmatch(r"[45]\d\d", code) else usual, {"error": error})
            )

    def _error(self, failure: HttpError) -> base.ModelError:
        advice = "" if failure.code in (400, 422) else self._address_advice()
        if failure.code in (400, 422) and re.search(r"\w_\w|parameter", message_in(failure.body)):
            advice = "If the server asks for a setting, AGENT_EXTRA_BODY can add it (see docs/models.md)."
        return failure.error(self.name, "AGENT_API_KEY", [self.key, *self.extra_headers.values()], advice)

    def _address_advice(self) -> str:
        """A missing /v1 is the most common mistake in an address."""
        address = urlsplit(self.base_url)
        if self.connection.has_replied or address.query or re.search(r"/v\d", address.path):
            return ""
        return f"Most addresses end in /v1. Try --base-url {self.base_url.rstrip('/')}/v1"
