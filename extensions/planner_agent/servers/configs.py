"""Reads the servers' settings from an `mcpServers` file, as other clients write it, or from a dictionary."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from runtime.outcome import UsageError
from runtime.settings import Settings

TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie", re.IGNORECASE)


@dataclass(frozen=True)
class ServerConfig:
    name: str
    transport: str  # stdio, http or sse
    words: tuple[str, ...] = field(default=(), repr=False)  # the command and its arguments
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    included: tuple[str, ...] | None = None  # if set, only these tools are used
    excluded: tuple[str, ...] = ()

    def allows(self, tool: str) -> bool:
        return tool not in self.excluded and (self.included is None or tool in self.included)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values to hide. We do not hide all of them, because results need values such as paths."""
        address = urlsplit(self.url)
        named = [*self.env.items(), *self.headers.items(), *parse_qsl(address.query)]
        named += [word.partition("=")[::2] for word in self.words]
        named += [pair for pair in zip(self.words, self.words[1:], strict=False) if pair[0].startswith("--")]
        values = [value for name, value in named if SECRET_NAME.search(name)] + [address.password or ""]
        return tuple(value.split()[-1] for value in values if value.strip())  # without "Bearer"


def read_file(path: str | Path) -> list[ServerConfig]:
    try:
        data = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read the MCP file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"The MCP file {path} is not valid JSON: {error}.") from None
    return parse(data, f"the MCP file {path}")


def parse(data: Any, source: str = "the MCP settings") -> list[ServerConfig]:
    servers = data.get("mcpServers", data.get("servers", data)) if isinstance(data, Mapping) else None
    if not isinstance(servers, Mapping):
        raise UsageError(
            f'In {source}, there must be an object such as {{"mcpServers": {{"name": {{...}}}}}}.'
        )
    settings, configs = Settings.load(), []
    for name, entry in servers.items():
        try:
            if not isinstance(entry, Mapping):
                raise ValueError('must be an object with a "command" or a "url"')
            if not entry.get("disabled"):
                configs.append(_with_tool_choice(_server(str(name), entry, settings), entry))
        except ValueError as error:
            raise UsageError(f'In {source}, the server "{name}" {error}.') from None
    return configs


def _with_tool_choice(server: ServerConfig, entry: Mapping[str, Any]) -> ServerConfig:
    def names(key: str) -> tuple[str, ...]:
        if not isinstance(given := entry.get(key) or [], list | tuple):
            raise ValueError(f'needs a list of tool names in "{key}"')
        return tuple(map(str, given))

    excluded = names("excludeTools") + names("disabledTools")  # other clients use one or the other
    return replace(server, included=names("includeTools") or None, excluded=excluded)


def _server(name: str, entry: Mapping[str, Any], settings: Settings) -> ServerConfig:
    """No error message quotes a value, because any value may be a key."""

    def fill(variable: re.Match[str]) -> str:
        if (value := settings.get(variable[1]) or variable[2]) is None:
            raise ValueError(f"uses the variable {variable[1]}, which is not set")
        return value

    def text(value: Any, key: str) -> str:
        if not isinstance(value, str | int | float | os.PathLike) or "\0" in str(value):
            raise ValueError(f'needs text in "{key}"')
        return VARIABLE.sub(fill, json.dumps(value) if isinstance(value, bool) else str(value))

    def texts(key: str) -> dict[str, str]:
        if not isinstance(given := entry.get(key) or {}, Mapping):
            raise ValueError(f'needs an object in "{key}"')
        return {str(name): text(value, key) for name, value in given.items()}

    url = text(entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl") or "", "url").strip()
    if not (url or entry.get("command")):
        raise ValueError('needs a "command" or a "url"')
    implied = "stdio" if not url else "sse" if re.search(r"/sse/?(\?|$)", url) else "http"
    named = str(entry.get("transport") or entry.get("type") or implied)
    if (transport := TRANSPORTS.get(re.sub(r"[-_]", "", named.lower()))) is None:
        raise ValueError(f'has the transport "{named}". Use stdio, streamable_http or sse')

    if transport == "stdio":
        if not entry.get("command") or not isinstance(args := entry.get("args") or [], list | tuple):
            raise ValueError('needs a "command", with any arguments as a list in "args"')
        words = (text(entry["command"], "command"), *(text(word, "args") for word in args))
        cwd = text(entry.get("cwd") or "", "cwd") or None
        return ServerConfig(name, transport, words, texts("env"), cwd)
    if not re.fullmatch(r"https?://[^\s/]\S*", url) or not urlsplit(url).hostname:
        raise ValueError('needs a "url" that starts with http:// or https://')
    headers = {header: value.strip() for header, value in texts("headers").items()}
    for header, value in headers.items():
        if not re.fullmatch(r"[\w-]+", header, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
            raise ValueError(f"has a line break or a character that cannot be sent in the header {header!r}")
    return ServerConfig(name, transport, url=url, headers=headers)
