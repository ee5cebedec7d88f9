"""Masks credentials that an API repeats in its responses, which it often does in error messages.

A mask is put on what the model, the caller or a file gets. Tables, links and cursors keep the real values.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from extensions.api_agent.network.target import Target
from runtime.settings import MASK, SHORTEST_SECRET, hide

HARMLESS_HEADER = re.compile(r"accept.*|content-type|user-agent|prefer|cache-control|.*version")
SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|session|sig|credential", re.IGNORECASE)
SHORTEST_WORD = 4


class Credentials:
    """A long secret is hidden wherever it appears. A short one may be an ordinary word, such as "admin",
    so it is hidden only in what the API sends back, and only as a whole word."""

    def __init__(self, target: Target) -> None:
        keys = {form for secret in _secrets(target) for form in _spellings(secret)}
        # Another header may hold a key too. It may also hold a name that the question has to mention.
        others = {value for name, value in target.headers.items() if not HARMLESS_HEADER.fullmatch(name)}
        self.are_given = bool(others)
        self.keys = tuple(sorted(keys, key=len, reverse=True))
        self.long = tuple(sorted(keys.union(*map(_spellings, others)), key=len, reverse=True))
        short = [key for key in self.keys if SHORTEST_WORD <= len(key) < SHORTEST_SECRET]
        self._words = [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in short]

    def hide(self, value: Any) -> Any:
        """Return a text or a JSON value with masks on. Call this before a text is cut."""
        if isinstance(value, dict):
            return {hide(key, self.long): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if not isinstance(value, str):
            return MASK if hide(str(value), self.long) == MASK else value
        value = hide(value, self.long)
        for word in self._words:
            value = word.sub(MASK, value)
        return value


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, quote(secret, safe=""), in_json, in_json.replace("/", "\\/")}


def _secrets(target: Target) -> Iterator[str]:
    yield from (value for name, value in target.url.params.multi_items() if SECRET_NAME.search(name))
    for name, value in target.headers.items():
        if not SECRET_NAME.search(name):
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
