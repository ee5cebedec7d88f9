"""Writes a parameter's value in the way its `style` and `explode` ask."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
RESERVED = ":/?@!$'()*,"  # without those that would end the value, or change it: & = # + ;


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str  # path, query, header or cookie
    style: str = "form"  # or "json", for one that is declared with `content`
    explode: bool = True
    allow_reserved: bool = False

    def write(self, value: Any) -> str:
        """The encoded text: a piece of a path, one or more name=value pairs, or a header's value."""
        name = quote(self.name, safe="[]$")
        if self.style == "deepObject" and isinstance(value, dict):
            return "&".join(self._bracketed(name, value))
        if self.style == "json":
            value = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

        if isinstance(value, dict):
            link = "=" if self.explode else SEPARATORS.get(self.style, ",")
            items = [f"{self._encode(key)}{link}{self._encode(item)}" for key, item in value.items()]
        else:
            items = [self._encode(item) for item in (value if isinstance(value, list) else [value])]
        pieces = items if self.explode else [SEPARATORS.get(self.style, ",").join(items)]
        # An exploded object brings names of its own.
        named = pieces if self.explode and isinstance(value, dict) else [f"{name}={p}" for p in pieces]

        if self.style == "matrix":
            return "".join(f";{pair.removesuffix('=')}" for pair in named)
        if self.style == "label":
            return "".join(f".{piece}" for piece in pieces)
        if self.place in ("path", "header"):
            return ",".join(pieces)
        return ("; " if self.place == "cookie" else "&").join(named)

    def _bracketed(self, name: str, value: Any) -> list[str]:
        if isinstance(value, dict):
            nested = (self._bracketed(f"{name}[{self._encode(key)}]", item) for key, item in value.items())
            return [pair for pairs in nested for pair in pairs]
        return [f"{name}={self._encode(item)}" for item in (value if isinstance(value, list) else [value])]

    def _encode(self, value: Any) -> str:
        if self.place == "header":
            return as_text(value)
        return quote(as_text(value), safe=RESERVED if self.allow_reserved and self.place == "query" else "")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
