"""What an HTTP error from a model's server means, in words for a person."""

import ipaddress
import json
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from runtime.models.base import ModelError, RateLimitError, TransientError
from runtime.settings import hide


@dataclass(frozen=True)
class HttpError:
    code: int
    body: object  # parsed JSON of any shape, or text
    retry_after: str | None = None

    @property
    def words(self) -> str:
        """The server's own message, without the JSON or HTML around it."""
        found = self.body
        while isinstance(found, dict | list) and found:
            if isinstance(found, list):
                found = found[0]
            else:
                found = found.get("error") or found.get("message") or found.get("detail")
        text = re.sub(r"</?[a-zA-Z!][^>]*>", " ", found) if isinstance(found, str) else ""
        return " ".join(text.split()) or "no message"

    def error(self, model: str, key_name: str, key: str) -> ModelError:
        # Servers nest their details differently, so we look for them in the body as a whole.
        details, words = json.dumps(self.body), hide(self.words, [key])[:500].rstrip(".") + "."
        if self.code == 401 or "API_KEY_INVALID" in details:
            return ModelError(f"The server did not accept the key. Set {key_name} to a valid one.")
        used_up = re.search(r"limit: 0\b|credits? (are|is) depleted|insufficient_quota", details)
        if self.code == 402 or (self.code == 429 and used_up):
            problem = f"{model} is not available on this key: it has no quota or credit for it."
            return ModelError(f"{problem} Pick another with --model.", status="quota")
        if self.code == 429 and "PerDay" in details:  # its retryDelay can be a misleading few seconds
            problem = f"The daily quota of {model} is used up. Pick another with --model, or continue later."
            return ModelError(problem, status="quota")
        if self.code == 429:
            return RateLimitError(f"The rate limit of {model} was reached.", self._wait(details))
        if self.code >= 500 or self.code == 408:
            return TransientError(f"The server failed ({self.code}): {words}", self._wait(details))
        if self.code == 404:
            return ModelError(f"The server says (404): {words} Check the address, or change --model.")
        if self.code < 400:
            return ModelError(f"The server redirects elsewhere ({self.code}). Check the address.")
        return ModelError(f"The server refused the request ({self.code}): {words}")

    def _wait(self, details: str) -> float | None:
        if delay := re.search(r'"retryDelay": "(\d+(\.\d+)?)s"', details):
            return float(delay[1]) + 1  # it is rounded down
        return float(self.retry_after) if self.retry_after and self.retry_after.isdecimal() else None


def is_loopback(url: str) -> bool:
    """A server on this machine is asked directly: a proxy would look for it on its own."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
