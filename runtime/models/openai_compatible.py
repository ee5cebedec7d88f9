"""Any server that speaks OpenAI's chat completions: Ollama, llama-server, OpenRouter and others."""

import http.client
import json
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from google.genai import types

from runtime.history import History
from runtime.models import base
from runtime.models.chat_format import from_chat, to_chat
from runtime.models.http_errors import HttpError, is_loopback

TIMEOUT = 600  # seconds; a local model on a laptop is slow


class NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """Following one would hand the key to whichever host it names."""


@dataclass
class OpenAICompatible:
    name: str
    base_url: str
    key: str = field(default="", repr=False)
    timeout: float = TIMEOUT
    extra_body: dict[str, Any] = field(default_factory=dict)  # a server's own options
    has_replied: bool = False

    @cached_property
    def opener(self) -> urllib.request.OpenerDirector:
        proxies = urllib.request.ProxyHandler({} if is_loopback(self.base_url) else None)
        return urllib.request.build_opener(proxies, NoRedirects)

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        payload = {"model": model, **to_chat(contents, config), **self.extra_body}
        try:
            body = self._post(payload)
            if body.get("error"):  # some gateways report a provider's failure with a 200
                code = body["error"].get("code") if isinstance(body["error"], dict) else None
                raise self._error(HttpError(code if isinstance(code, int) else 500, body))
            self.has_replied = True
            return from_chat(body)
        except TimeoutError:
            raise base.TransientError(f"{self.base_url} timed out after {self.timeout:g} s.") from None
        except urllib.error.URLError as error:
            raise base.unreachable(self.base_url, error.reason, self.has_replied) from None
        except (OSError, http.client.HTTPException):
            raise base.TransientError(f"The connection to {self.base_url} was dropped.") from None
        except (ValueError, TypeError, LookupError, AttributeError):
            raise base.TransientError(f"{self.base_url} sent a reply that cannot be read.") from None

    def _post(self, payload: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json", "User-Agent": "agent-smith"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        url = self.base_url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        post = urllib.request.Request(url, json.dumps(payload).encode(), headers)
        try:
            with self.opener.open(post, timeout=self.timeout) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            body = error.read().decode(errors="replace")
            with suppress(ValueError):
                body = json.loads(body)
            raise self._error(HttpError(error.code, body, error.headers.get("Retry-After"))) from None

    def _error(self, refusal: HttpError) -> base.ModelError:
        return refusal.error(self.name, "AGENT_API_KEY", self.key)
