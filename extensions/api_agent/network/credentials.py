"""Hides credentials that an API repeats in its responses, which it often does in error messages."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from extensions.api_agent.network.target import Target
from runtime.settings import SHORTEST_SECRET, hide

HARMLESS_HEADER = re.compile(r"accept.*|content-type|user-agent|prefer|cache-control|.*version")
SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|session|sig|credential", re.IGNORECASE)
SHORTEST_WORD = 4
HIDDEN = "[hidden key]"


def has_credentials(target: Target) -> bool:
    return not all(HARMLESS_HEADER.fullmatch(name) for name in target.headers)


class Credentials:
    """A long secret is hidden wherever it appears. A short one may be an ordinary word, such as "admin",
    so it is hidden only in what the API sends back, and only as a whole word."""

    def __init__(self, target: Target) -> None:
        found = {form for secret in _secrets(target) for form in (secret, quote(secret, safe=""))}
        ordered = sorted((secret for secret in found if len(secret) >= SHORTEST_WORD), key=len, reverse=True)
        self.long = tuple(secret for secret in ordered if len(secret) >= SHORTEST_SECRET)
        self._words = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in ordered[len(self.long) :]]
        # JSON may escape any punctuation, so we search for a secret's longest run of letters and digits.
        self._fragments = {max(re.split(r"[^A-Za-z0-9]", secret), key=len).encode() for secret in ordered}

    def hide_in_text(self, text: str) -> str:
        text = hide(text, self.long)
        for word in self._words:
            text = word.sub(HIDDEN, text)
        return text

    def hide_in_body(self, body: bytes) -> bytes:
        if not any(fragment in body for fragment in self._fragments):
            return body  # this is the usual case, and it needs no parsing
        try:
            return json.dumps(self._hide_in_value(json.loads(body))).encode()
        except (ValueError, RecursionError):
            return self.hide_in_text(body.decode(errors="replace")).encode()

    def _hide_in_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {hide(key, self.long): self._hide_in_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._hide_in_value(item) for item in value]
        if isinstance(value, str):
            return self.hide_in_text(value)
        return HIDDEN if str(value) in self.long else value


def _secrets(target: Target) -> Iterator[str]:
    yield from (value for name, value in target.url.params.multi_items() if SECRET_NAME.search(name))
    for name, value in target.headers.items():
        if not SECRET_NAME.search(name):
            if len(value) >= SHORTEST_SECRET and not HARMLESS_HEADER.fullmatch(name):
                yield value
            continue
        scheme, _, token = value.rpartition(" ")
        yield from (value, token)
        if name == "cookie":
            yield from (pair.partition("=")[2].strip('" ') for pair in value.split(";"))
        if scheme.strip().lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                yield f"{user}:{password}"
                # Some APIs take their key as the user's name.
                yield from (password, user) if len(password) < SHORTEST_WORD else (password,)
