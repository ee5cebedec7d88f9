"""Writes a parameter's value in the way that the OpenAPI document asks for."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
RESERVED = ":/?@!$'()*,"  # & = # + and ; are not here, because they would end the value or change it


@dataclass(frozen=True)
class Parameter:
    """A parameter, or a field of a form."""

    name: str
    place: str  # path, query, header, cookie or formData
    style: str = "form"  # "" if the document gives a content type instead
    explode: bool = True
    allow_reserved: bool = False
    content_type: str = ""
    is_file: bool = False

    def write(self, value: Any) -> str:
        """Return the encoded text: a piece of a path, one or more name=value pairs, or a header's value."""
        name = quote(self.name, safe="[]$")
        if self.style == "deepObject":
            return "&".join(self._with_brackets(name, value))
        if not self.style:
            value = as_content(value, self.content_type)

        if isinstance(value, dict):
            link = "=" if self.explode else SEPARATORS.get(self.style, ",")
            present = {key: item for key, item in value.items() if item is not None}
            items = [f"{self._encode(key)}{link}{self._encode(item)}" for key, item in present.items()]
        else:
            items = [self._encode(item) for item in (value if isinstance(value, list) else [value])]
        pieces = items if self.explode else [SEPARATORS.get(self.style, ",").join(items)]
        # The keys of an exploded object replace the parameter's name.
        named = pieces if self.explode and isinstance(value, dict) else [f"{name}={p}" for p in pieces]

        if self.style == "matrix":
            return "".join(f";{pair.removesuffix('=')}" for pair in named)
        if self.style == "label":
            return "".join(f".{piece}" for piece in pieces)
        if self.place in ("path", "header"):
            return ",".join(pieces)
        return ("; " if self.place == "cookie" else "&").join(named)

    def _with_brackets(self, name: str, value: Any) -> list[str]:
        """OpenAPI defines only a[b]=1. Lists follow the common practice: a[]=1 and a[0][b]=1."""
        if isinstance(value, dict):
            children = [(self._encode(key), item) for key, item in value.items()]
        elif isinstance(value, list):
            is_nested = any(isinstance(item, dict | list) for item in value)
            children = [(str(index) if is_nested else "", item) for index, item in enumerate(value)]
        else:
            return [] if value is None else [f"{name}={self._encode(value)}"]
        return [pair for key, item in children for pair in self._with_brackets(f"{name}[{key}]", item)]

    def _encode(self, value: Any) -> str:
        if self.place == "header":
            return as_text(value)
        keeps_reserved = self.allow_reserved and self.place in ("query", "formData")
        return quote(as_text(value), safe=RESERVED if keeps_reserved else "")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def as_content(value: Any, content_type: str) -> str:
    """A string that starts like a JSON object or list was already encoded by the model."""
    if isinstance(value, str) and ("json" not in content_type or value.startswith(("{", "["))):
        return value
    return json.dumps(value, separators=(",", ":"))
