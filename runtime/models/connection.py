"""The HTTP connection to a model's server: its proxy, its certificates, its time limits and its failures."""

import ipaddress
import socket
import urllib.request
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2  # it comes with the SDK

from runtime.models.base import ModelError, TransientError, UnreachableError

CONNECT_TIMEOUT = 15  # seconds; a firewall may drop our packets in silence


class Connection:
    def __init__(self, address: str, timeout: float) -> None:
        self.address, self.timeout = address, timeout
        self.has_replied = False
        try:
            # The certificates are those of SSL_CERT_FILE, or else the system's, where a campus puts its own.
            transport = httpx2.HTTPTransport(proxy=_proxy_for(address), limits=httpx2.Limits())
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            advice = "Check SSL_CERT_FILE, and proxy settings such as HTTPS_PROXY and ALL_PROXY."
            raise ModelError(f"Cannot set up a connection ({type(error).__name__}). {advice}") from None
        # It follows no redirect, because that would send the key to whichever host the redirect names.
        self.client = httpx2.Client(transport=transport, event_hooks={"request": [self._set_time_limits]})

    def _set_time_limits(self, request: httpx2.Request) -> None:
        """The SDK can only set one limit for both connecting and waiting."""
        limits = httpx2.Timeout(self.timeout, connect=min(self.timeout, CONNECT_TIMEOUT))
        request.extensions = {**request.extensions, "timeout": limits.as_dict(), "trace": _share_the_time}

    def failure(self, error: httpx2.HTTPError) -> ModelError:
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            problem = f"Cannot reach {self.address} ({error})."
            if self.has_replied:
                return UnreachableError(problem)
            return ModelError(f"{problem} {UnreachableError.advice}")  # the address is probably wrong
        if isinstance(error, httpx2.TimeoutException):
            return TransientError(f"{self.address} timed out after {self.timeout:g} s.")
        return TransientError(f"The connection to {self.address} was dropped.")


def _share_the_time(step: str, arguments: dict[str, Any]) -> None:
    """Google's host has many addresses. They are tried one by one, and each would get the whole limit."""
    if step == "connection.connect_tcp.started":
        with suppress(OSError, UnicodeError):  # the attempt to connect will report it
            found = socket.getaddrinfo(arguments["host"], arguments["port"], type=socket.SOCK_STREAM)
            arguments["timeout"] /= len(found)


def _proxy_for(address: str) -> str | None:
    """Only the proxy for this address matters. GNOME also sets a SOCKS one, which we could not use."""
    parts, proxies = urlsplit(address), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(address) or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
