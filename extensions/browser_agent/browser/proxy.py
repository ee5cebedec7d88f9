"""Enforces the allow-list. This small SOCKS5 proxy is one browser context's only way to the network.

Playwright's own routing misses redirects and sockets, and would have to read URLs just as Chromium does.
A proxy is told the host and port of every connection, after Chromium has parsed the URL.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from contextlib import suppress
from dataclasses import dataclass

from extensions.browser_agent.browser.hosts import Hosts

# From RFC 1928. Chromium sends every host as a name, even an IP address.
NO_AUTHENTICATION = b"\x05\x00"
CONNECT_BY_NAME = b"\x05\x01\x00\x03"
CONNECTED, FORBIDDEN, UNREACHABLE = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2, 4))

TLS_ALERTS = (b"\x15\x03", b"\x17\x03\x03\x00\x13")  # how an alert record starts in TLS 1.2 and 1.3
MALFORMED_ANSWER = b"no answer came\r\n\r\n"
CHUNK = 65536
REMEMBERED_REFUSALS = 20


@dataclass
class Tunnel:
    unanswered: bool = False  # the last data came from the browser


class Proxy:
    def __init__(self, hosts: Hosts) -> None:
        self.hosts = hosts
        self.refused: list[str] = []  # "host:port", until someone takes them
        self.forbid_resending = False
        self._connections: set[asyncio.Task[None]] = set()

    async def open(self) -> str:
        """Start listening, and return the address to give to Chromium."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()

    def take_refused(self) -> list[str]:
        refused, self.refused = self.refused, []
        return refused

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, from_browser: StreamReader, to_browser: StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            host, port = await _read_request(from_browser, to_browser)
            if not self.hosts.allow(host, port):
                if f"{host}:{port}" not in self.refused and len(self.refused) < REMEMBERED_REFUSALS:
                    self.refused.append(f"{host}:{port}")
                return to_browser.write(FORBIDDEN)
            try:
                from_site, to_site = await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
            except OSError:
                return to_browser.write(UNREACHABLE)
            to_browser.write(CONNECTED)
            tunnel = Tunnel()
            sending = asyncio.create_task(_send(from_browser, to_site, tunnel))
            try:
                await self._receive(from_site, to_browser, tunnel)
            finally:
                sending.cancel()
                to_site.close()

    async def _receive(self, from_site: StreamReader, to_browser: StreamWriter, tunnel: Tunnel) -> None:
        with suppress(OSError):
            while data := await from_site.read(CHUNK):
                if self.forbid_resending and tunnel.unanswered and data.startswith(TLS_ALERTS):
                    break
                tunnel.unanswered = False
                to_browser.write(data)
                await to_browser.drain()
        if self.forbid_resending and tunnel.unanswered:
            # When a kept-alive connection closes with no answer, Chromium quietly sends the request
            # again, even a POST that the site has acted on. After a malformed answer it gives up.
            to_browser.write(MALFORMED_ANSWER)


async def _read_request(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(NO_AUTHENTICATION)
    if await reader.readexactly(4) != CONNECT_BY_NAME:
        raise ValueError("not a request that Chromium makes")
    (length,) = await reader.readexactly(1)
    host = (await reader.readexactly(length)).decode("ascii")
    return host, int.from_bytes(await reader.readexactly(2))


async def _send(from_browser: StreamReader, to_site: StreamWriter, tunnel: Tunnel) -> None:
    with suppress(OSError):
        while data := await from_browser.read(CHUNK):
            tunnel.unanswered = True
            to_site.write(data)
            await to_site.drain()
    to_site.close()
