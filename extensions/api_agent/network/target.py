"""The target is the API that a caller wants to use. It is read from the headers of each MCP request."""

import hashlib
import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from httpx2 import URL

from extensions.api_agent.network.addresses import parse_url, path_under, same_origin, without_query
from extensions.api_agent.options import Options
from functions.errors import ToolError

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
METHODS = (*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE")
GENERIC_LABELS = {"api", "qa", "dev", "internal", "www", "com", "co", "org", "net", "io"}
TRANSPORT_HEADERS = {"host", "content-length", "transfer-encoding", "connection"}
LONGEST_PREFIX = 32


@dataclass(frozen=True)
class Target:
    url: URL = field(repr=False)  # the OpenAPI document, or the GraphQL endpoint
    kind: str  # "rest" or "graphql"
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # by lower-case name
    name: str = ""
    unsafe_paths: Sequence[str] = ()
    poll_paths: Sequence[str] = ()
    base_url: URL | None = None

    @property
    def owner(self) -> str:
        """A hash of the API and the credentials. Only callers with the same hash share recipes."""
        identity = [self.kind, str(self.url), str(self.base_url), sorted(self.headers.items())]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]

    @property
    def prefix(self) -> str:
        words = slug(self.name) or "_".join(_distinctive_words((self.base_url or self.url).host)) or "api"
        # Models refuse a tool whose name starts with a digit.
        return (f"api_{words}" if words[0].isdigit() else words)[:LONGEST_PREFIX].rstrip("_")

    def headers_for(self, url: URL) -> dict[str, str]:
        """The caller's headers are sent to one origin only, and only the caller can choose it."""
        return self.headers if same_origin(url, self.base_url or self.url) else {}

    def check_method(self, method: str, path: str) -> None:
        globs = [*self.unsafe_paths, *(self.poll_paths if method == "POST" else ())]
        if method not in SAFE_METHODS and not matches(path, globs):
            raise ToolError(
                f"{method} {path} was refused: the API is read-only here. To allow it, the caller must "
                "give a glob for this path in X-Allow-Unsafe-Paths."
            )


def matches(path: str, globs: Sequence[str]) -> bool:
    """Servers differ on whether %2F is a slash, so the path must match either way."""
    spellings = (unquote(path), unquote(path.replace("%2F", "%252F")))
    return any(all(fnmatchcase(spelling, glob) for spelling in spellings) for glob in globs)


def slug(text: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", text.lower()))


def _distinctive_words(host: str) -> list[str]:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        without_tld = host.rstrip(".").rsplit(".", 1)[0]
        return [word for word in slug(without_tld).split("_") if word and word not in GENERIC_LABELS]
    return []


def require_allowed(url: URL, options: Options) -> None:
    allowed = options.allowed_targets
    if allowed and not any(path_under(url, URL(address)) for address in allowed):
        raise ToolError(f"{without_query(url)} is not in this server's API_AGENT_ALLOWED_TARGETS.")


def read_target(sent: Mapping[str, str], options: Options) -> Target:
    """An error names the header that is wrong. It never quotes X-Target-Headers, which holds keys."""
    given = {name.lower(): value.strip() for name, value in sent.items() if value.strip()}
    if "x-target-url" not in given:
        raise ToolError("X-Target-URL is missing. Give the OpenAPI document's URL, or the GraphQL endpoint.")
    kind = given.get("x-api-type", "").lower()
    if kind not in ("rest", "graphql"):
        raise ToolError(f"X-API-Type is {'wrong' if kind else 'missing'}. It must be rest or graphql.")
    base_url = parse_url(given["x-base-url"], "X-Base-URL") if "x-base-url" in given else None
    if base_url and (base_url.query or kind == "graphql"):
        raise ToolError("X-Base-URL is for a REST API, and takes no query. Shorten it, or leave it out.")
    target = Target(
        parse_url(given["x-target-url"], "X-Target-URL"),
        kind,
        _target_headers(given.get("x-target-headers", "{}")),
        given.get("x-api-name", ""),
        _globs(given, "X-Allow-Unsafe-Paths"),
        _globs(given, "X-Poll-Paths"),
        base_url,
    )
    own_key = re.compile(rf"(?<![\w-]){re.escape(options.key)}(?![\w-])")
    for name, sent_on in (("X-Target-Headers", target.headers), ("X-Target-URL", target.url.params)):
        if options.key and any(map(own_key.search, sent_on.values())):
            raise ToolError(f"{name} holds this server's own key. Give it the API's key instead.")
    for url in filter(None, (target.url, base_url)):
        require_allowed(url, options)
    return target


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _target_headers(text: str) -> dict[str, str]:
    headers = _parsed(text)
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        raise ToolError('X-Target-Headers must be a JSON object of strings: {"Authorization": "Bearer KEY"}.')
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
            raise ToolError("X-Target-Headers has a name or value with a character that no header can hold.")
        if name.lower() in TRANSPORT_HEADERS:
            raise ToolError(f"X-Target-Headers cannot set {name}. Leave it out.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _globs(given: Mapping[str, str], name: str) -> list[str]:
    globs = _parsed(given.get(name.lower(), "[]"))
    if not isinstance(globs, list) or not all(isinstance(glob, str) and glob for glob in globs):
        raise ToolError(f'{name} must be a JSON array of globs, such as ["/search", "/jobs/*"].')
    return [glob if glob[0] in "/*" else f"/{glob}" for glob in globs]
