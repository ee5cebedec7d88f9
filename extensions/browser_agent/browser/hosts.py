"""Lists of hosts, as in a task's allowedHosts and a credential's hosts."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit, urlunsplit

import idna

WEB_PORTS = {"http": 80, "https": 443}
PATTERN = re.compile(r"(?P<wild>\*\.)?(?P<host>\*|\[[\da-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")


def canonical(host: str) -> str:
    """One spelling for each host, the one that Chromium uses."""
    host = host.strip("[]").removesuffix(".").lower()
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host if host.isascii() else idna.encode(host, uts46=True).decode()


def address_of(url: str) -> tuple[str, int] | None:
    """The host and port of a web address, or None for anything else, such as file: or data:."""
    try:
        parts = urlsplit(url.strip().replace("\\", "/"))  # browsers read a backslash as a slash
        if parts.scheme in WEB_PORTS and parts.hostname:
            return canonical(parts.hostname), parts.port or WEB_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def without_query(url: str) -> str:
    """The address for a log. The query is left out, since a form may have put typed text there."""
    if address_of(url) is None:
        return "(not a web address)"
    parts = urlsplit(url.strip())
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


@dataclass(frozen=True)
class Rule:
    host: str  # "*" is every host
    below: bool = False  # the names under the host, and not the host itself
    port: int | None = None

    @classmethod
    def parse(cls, pattern: str) -> "Rule":
        match = PATTERN.fullmatch(pattern.strip())
        if not match or (match["port"] and not 0 < int(match["port"]) < 65536):
            raise ValueError(f'"{pattern}" is not a host. Write example.com, *.example.com, host:8080 or *')
        return cls(canonical(match["host"]), bool(match["wild"]), int(match["port"] or 0) or None)

    def covers(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        return host.endswith(f".{self.host}") if self.below else self.host in ("*", host)


class Hosts:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self.rules = [Rule.parse(pattern) for pattern in self.patterns]

    @property
    def names(self) -> list[str]:
        return [rule.host for rule in self.rules if rule.host != "*"]

    def allow(self, host: str, port: int) -> bool:
        return any(rule.covers(canonical(host), port) for rule in self.rules)

    def allow_url(self, url: str) -> bool:
        address = address_of(url)
        return address is not None and self.allow(*address)

    def objection_to(self, url: str) -> str | None:
        """Why this address will not be opened. It is an early message, and the proxy enforces the list."""
        address = address_of(url)
        if address is None:
            return "only whole addresses that start with http:// or https:// can be opened"
        if not self.allow(*address):
            return f"{address[0]}:{address[1]} is not in allowedHosts ({', '.join(self.patterns)})"
        return None
