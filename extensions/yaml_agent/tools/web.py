"""The http_get tool. It reaches only the hosts that an agent's file names, even after a redirect."""

import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from threading import Event

import httpx2

import config
from extensions.yaml_agent.spec.agent_file import HOST
from functions.errors import ToolError
from functions.report import report
from runtime.models.connection import is_loopback

USUAL_PORTS = {"http": 80, "https": 443}
MAX_REDIRECTS = 5


def is_permitted(url: httpx2.URL, hosts: Sequence[str]) -> bool:
    """A host without a port allows only ports 80 and 443, and not every service on that machine."""
    if url.scheme not in USUAL_PORTS:
        return False
    usual = USUAL_PORTS[url.scheme]
    return any(
        fnmatchcase(url.host, host["name"].strip("[]"))
        and int(host["port"] or usual) == (usual if url.port is None else url.port)
        for host in filter(None, map(HOST.fullmatch, hosts))
    )


def fetch(address: str, hosts: Sequence[str], cancel: Event, headers: Mapping[str, object]) -> str:
    if not hosts:
        raise ToolError("there is no permitted host. Tell the user to add access.hosts to agent.yaml.")
    if "host" in map(str.lower, headers):  # it could name another site on the same server
        raise ToolError("the Host header cannot be set. Leave it out.")
    deadline = time.monotonic() + config.TIMEOUT
    try:
        url = first = httpx2.URL(address)
        for _ in range(1 + MAX_REDIRECTS):
            if not is_permitted(url, hosts):
                raise ToolError(f'"{url}" is not an http(s) URL on a permitted host: {", ".join(hosts)}')
            sent = httpx2.Headers({"User-Agent": "agent-smith"})
            if (url.scheme, url.netloc) == (first.scheme, first.netloc):  # a header may hold this site's key
                sent.update({name: str(value) for name, value in headers.items()})
            with (
                httpx2.Client(timeout=config.TIMEOUT, trust_env=not is_loopback(str(url))) as client,
                client.stream("GET", url, headers=sent) as response,
            ):
                if not response.next_request:
                    text = f"HTTP {response.status_code}\n{_text_of(response, deadline, cancel)}"
                    return report(text, failed=response.is_error)
                url = response.next_request.url
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f'could not fetch "{address}" ({str(error) or type(error).__name__})') from None
    raise ToolError(f'"{address}" redirects more than {MAX_REDIRECTS} times')


def _text_of(response: httpx2.Response, deadline: float, cancel: Event) -> str:
    text = ""
    for piece in response.iter_text():
        text += piece
        if "\0" in text:
            return f"[Not text: {response.headers.get('content-type', 'of unknown type')}]"
        if len(text) > config.MAX_CHARS:
            return f"{text[: config.MAX_CHARS]}\n[...cut at {config.MAX_CHARS} characters]"
        if cancel.is_set() or time.monotonic() > deadline:
            return f"{text}\n[...cut: the rest did not come in time]"
    return text
