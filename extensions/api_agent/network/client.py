"""Sends requests to the API. Every request goes through this file, so the checks here cover them all."""

import html
import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from httpx2 import URL

from extensions.api_agent.network.addresses import without_query
from extensions.api_agent.network.credentials import Credentials
from extensions.api_agent.network.target import Target, require_allowed
from extensions.api_agent.options import Options
from functions.errors import ToolError
from runtime import VERSION
from runtime.models.connection import is_loopback
from runtime.outcome import AgentError

MAX_REDIRECTS = 5
LONGEST_MESSAGE = 2000
DEBUG = re.compile(r"stack|trace|exception|debug", re.IGNORECASE)
USEFUL_HEADERS = re.compile(
    r"^link$|location|total|count$|pag(e|in)|next|cursor|continu|marker|scroll|has-more|content-range|"
    r"etag|last-modified|retry-after|ratelimit-remaining|deprecation|sunset|^warning$"
)
DEFAULT_HEADERS = {
    "accept": "application/json, */*;q=0.5",
    "accept-encoding": "gzip",
    "user-agent": f"agent-smith-api/{VERSION}",
}


@dataclass(frozen=True)
class Call:
    method: str
    url: URL
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None


@dataclass(frozen=True)
class Response:
    """Any part of it may hold a credential."""

    status: int
    url: URL = field(repr=False)  # after any redirects
    body: bytes = field(repr=False)  # in UTF-8
    headers: dict[str, str] = field(repr=False)  # only the USEFUL_HEADERS
    is_json: bool
    next_link: str = field(repr=False)  # from the Link header


class HttpError(ToolError):
    def __init__(self, status: int, message: str, retry_after: str) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Connections:
    """All callers share these connections, so they must keep no cookies."""

    def __init__(self) -> None:
        jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        try:
            certificates = httpx2.create_ssl_context()  # those of SSL_CERT_FILE, or else the system's
        except OSError as error:
            raise AgentError(f"Cannot read the certificates ({error}). Check SSL_CERT_FILE.") from None
        self._direct = httpx2.Client(cookies=jar, verify=certificates, trust_env=False)
        self._proxied = httpx2.Client(cookies=jar, verify=certificates)
        self._is_loopback = lru_cache(is_loopback)

    def open(self, request: httpx2.Request) -> httpx2.Response:
        client = self._direct if self._is_loopback(f"//{request.url.netloc.decode()}") else self._proxied
        return client.send(request, stream=True)

    def close(self) -> None:
        self._direct.close()
        self._proxied.close()


@dataclass
class Client:
    """Sends one caller's requests to one API."""

    target: Target
    options: Options
    connections: Connections
    cancel: threading.Event

    @cached_property
    def credentials(self) -> Credentials:
        return Credentials(self.target)

    def send(self, call: Call, check: Callable[[Call], None]) -> Response:
        """`check` can refuse the call or a redirect before it is sent. A status other than 2xx raises."""
        check(call)
        for _ in range(MAX_REDIRECTS + 1):
            require_allowed(call.url, self.options)
            reply, body = self._exchange(call)
            if reply.is_success:
                return self._response(reply, call.url, body)
            if not reply.next_request:
                raise self._failure(reply, body)
            method, url = reply.next_request.method, reply.next_request.url
            call = replace(call, url=url) if method == call.method else Call(method, url)
            try:
                check(call)
                require_allowed(url, self.options)
            except ToolError as error:
                raise ToolError(f"A redirect was not followed. {error}") from None
        raise ToolError(f"The API redirected more than {MAX_REDIRECTS} times.")

    def _response(self, reply: httpx2.Response, url: URL, body: bytes) -> Response:
        headers = {name: value for name, value in reply.headers.items() if USEFUL_HEADERS.search(name)}
        if "location" in headers:  # a relative address would be mistaken for a path under the base URL
            with suppress(httpx2.InvalidURL, ValueError):
                headers["location"] = str(url.join(headers["location"]))
        links = [link["url"] for rel, link in reply.links.items() if "next" in str(rel).lower().split()]
        is_json = self.target.kind == "graphql" or _is_json(reply.headers.get("content-type", ""), body)
        return Response(reply.status_code, url, body, headers, is_json, links[0] if links else "")

    def _exchange(self, call: Call) -> tuple[httpx2.Response, bytes]:
        seconds, most = self.options.http_timeout, self.options.max_response_mb
        headers = DEFAULT_HEADERS | call.headers | self.target.headers_for(call.url)
        if call.headers.get("content-type", "application/json") != "application/json":
            headers["content-type"] = call.headers["content-type"]  # the caller's would mislabel this body
        limits = {"timeout": httpx2.Timeout(seconds).as_dict()}
        request = httpx2.Request(call.method, call.url, headers=headers, content=call.body, extensions=limits)
        deadline, body = time.monotonic() + seconds, bytearray()
        self.wait(0)
        try:
            with closing(self.connections.open(request)) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if len(body) > most * 1_000_000:
                        raise ToolError(f"The response is over {most} MB. Ask for a smaller page.")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("too slow")
                    self.wait(0)
        except httpx2.TimeoutException:
            problem = f"{without_query(call.url)} did not answer within {seconds:g} s."
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            problem = f"The request to {without_query(call.url)} failed ({error}). Check the address."
        else:
            return reply, _as_utf8(bytes(body), reply.encoding or "utf-8")
        raise ToolError(problem)

    def wait(self, seconds: float) -> None:
        if self.cancel.wait(seconds):
            raise ToolError("Cancelled.")

    def _failure(self, reply: httpx2.Response, body: bytes) -> HttpError:
        problem = f"The API answered {reply.status_code} {reply.reason_phrase}".strip()
        if wait := reply.headers.get("retry-after", ""):
            problem += f" (Retry-After: {wait})"
        detail = useful_part(body)
        return HttpError(reply.status_code, f"{problem}: {detail}" if detail else f"{problem}.", wait)

    def shown(self, text: str) -> str:
        """An error, a warning or a header, as the model and the caller get it."""
        return clip(self.credentials.hide(text), LONGEST_MESSAGE)


def _is_json(content_type: str, body: bytes) -> bool:
    """We trust the content type. We look at the body only if the type says nothing."""
    if content_type and not content_type.startswith("application/octet-stream"):
        return "json" in content_type.lower()
    with suppress(ValueError, RecursionError):
        return bool(json.JSONDecoder().raw_decode(body.decode().lstrip()))
    return False


def _as_utf8(body: bytes, encoding: str) -> bytes:
    return body if body.isascii() else body.decode(encoding, "replace").removeprefix("\ufeff").encode()


def useful_part(body: bytes) -> str:
    """Return the readable part of an error: JSON without stack traces, or a web page without tags."""

    def without_debug_fields(fields: dict[str, object]) -> dict[str, object]:
        return {key: fields[key] for key in fields if len(str(fields[key])) < 200 or not DEBUG.search(key)}

    try:
        value = json.loads(body, object_hook=without_debug_fields)
        if isinstance(value, dict):  # long fields go last, so that the message survives the cut
            value = dict(sorted(value.items(), key=lambda item: len(str(item[1])) > LONGEST_MESSAGE // 2))
        return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    except (ValueError, RecursionError):
        page = body[:200_000].decode(errors="replace")
        page = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>", " ", page)
        return " ".join(html.unescape(page).split())


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
