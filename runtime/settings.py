"""Settings from the environment and the agent's own .env files, and the keys among them."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dotenv import dotenv_values

from runtime.outcome import AgentError, UsageError
from sandbox.own_files import INSTALLED, ROOT, env_files

KEY_NAMES = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "AGENT_API_KEY")
PLACEHOLDER = "your_api_key_here"
MASK = "[hidden key]"
SHORTEST_SECRET = 12  # a shorter key is a dummy such as "x". To hide it would spoil ordinary text


@dataclass(frozen=True)
class Settings:
    """We copy nothing into os.environ, because child processes would inherit it."""

    sources: dict[str, dict[str, str]] = field(repr=False)  # by their origin, in order of priority

    @classmethod
    def load(cls) -> "Settings":
        sources = {"the environment": dict(os.environ)}
        for file in filter(os.path.isfile, env_files()):
            try:
                values = dotenv_values(file, interpolate=False)
            except UnicodeDecodeError:
                raise AgentError(f"{file} is not UTF-8. Save it again with the encoding UTF-8.") from None
            sources[str(file)] = {name.upper(): value for name, value in values.items() if value}
        return cls(sources)

    def source_of(self, name: str) -> str | None:
        return next((source for source, values in self.sources.items() if values.get(name, "").strip()), None)

    def get(self, name: str, default: str = "") -> str:
        source = self.source_of(name)
        return self.sources[source][name].strip() if source else default

    @property
    def secrets(self) -> tuple[str, ...]:
        keys = (values.get(name, "").strip() for values in self.sources.values() for name in KEY_NAMES)
        in_headers: list[str] = []
        with suppress(UsageError):  # that is reported when we connect
            values = self.extra_headers().values()
            in_headers = [*values, *(value.rpartition(" ")[2] for value in values)]  # as in "Bearer KEY"
        return tuple(key for key in dict.fromkeys([*keys, *in_headers]) if key and key != PLACEHOLDER)

    def json_object(self, name: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(value := json.loads(self.get(name, "{}")), dict):
                return value
        example = f"""{name}='{{"name": "value"}}'"""
        raise UsageError(f"{name} in {self.source_of(name)} is not a JSON object. Write it as {example}")

    def extra_headers(self) -> dict[str, str]:
        headers = self.json_object("AGENT_EXTRA_HEADERS")
        for name, value in headers.items():
            is_one_line = isinstance(value, str) and re.fullmatch(r"[ -~]*", value)
            if not (is_one_line and re.fullmatch(r"[\w-]+", name, re.ASCII)):
                raise UsageError(
                    "AGENT_EXTRA_HEADERS holds a header that cannot be sent. "
                    "Each name must be one word, and each value one line of ASCII text in quotes."
                )
        return headers

    def key(self, name: str) -> str:
        """Return the key, or "" if it is not set. Raise an error if it was pasted wrongly."""
        key, where = self.get(name), f"{name} in {self.source_of(name)}"
        if key == PLACEHOLDER:
            raise AgentError(f"{where} is still the placeholder from .env.example. Paste your key over it.")
        for pattern, fault in [
            (r"\s", "a space or a line break"),
            (r"[^!-~]", "a curly quote, or an invisible or non-ASCII character"),
            (r"""["'`<>]""", "a quote or a bracket"),
            (r"(?i)^=|_KEY=", "a name or an = sign"),
        ]:
            if re.search(pattern, key):
                raise AgentError(f"{where} has {fault} in it. Paste the key again, with nothing around it.")
        return key

    def gemini_key_name(self) -> str:
        name = next((name for name in KEY_NAMES[:2] if self.get(name)), None)
        if name is None:
            raise AgentError(
                f"GEMINI_API_KEY is not set. {_where_the_key_goes()}\n"
                "Keys are free at https://aistudio.google.com/apikey. To go without one, try --demo."
            )
        return name


def _where_the_key_goes() -> str:
    for file in env_files():
        if os.path.isfile(file):
            return f"{file} has no line of the form GEMINI_API_KEY=your-key: add one."
        for misnamed in (file.with_name(name) for name in (".env.txt", "env.txt", "env")):
            if os.path.isfile(misnamed):
                return f"Found {misnamed}, but the file must be named .env: rename it."
    if INSTALLED:
        return f"Put the line GEMINI_API_KEY=your-key in {env_files()[-1]}."
    return f"Copy .env.example to .env in {ROOT}, and paste your key into the copy."


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return text
