"""What all our servers share: the checks on each request, listening, and stopping."""

import argparse
import asyncio
import hmac
import socket
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from extensions.common.workers import Workers
from runtime.models.connection import is_loopback
from runtime.outcome import AgentError, UsageError

MAX_REQUEST_BYTES = 10_000_000


def add_server_options(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs a key (%(default)s)")
    parser.add_argument("--port", type=int, default=port, help="0 picks a free one (%(default)s)")


def is_local(host: str) -> bool:
    return is_loopback(f"http://{_in_url(host)}")


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


@dataclass
class Gate:
    """ASGI middleware: /health, the Host and Origin checks, the key, and the size limit."""

    app: ASGIApp
    host: str = "127.0.0.1"
    keys: Collection[str] = ()  # any one of them lets a request in; with none, no key is asked for
    key_header: str = "Authorization"  # where it takes the form "Bearer KEY"
    open_paths: Collection[str] = ()  # need no key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if response := self._early_response(scope):
            return await response(scope, receive, send)
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > MAX_REQUEST_BYTES:
                return await _error(413, f"A request may be {MAX_REQUEST_BYTES:,} bytes at most.")(
                    scope, receive, send
                )
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        has_replied = False

        async def watched_send(message: Message) -> None:
            nonlocal has_replied
            has_replied = True
            await send(message)

        try:
            return await self.app(scope, replay, watched_send)
        except asyncio.CancelledError:  # the server is stopping, and uvicorn would print a traceback
            return None if has_replied else await _error(503, "The server is stopping.")(scope, receive, send)

    def _early_response(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            # A web page can make a browser call this machine, under its own origin or a rebound name.
            if is_local(self.host) and not is_loopback(f"http://{host}"):
                return _error(403, "The Host header must name this machine, such as 127.0.0.1.")
            if origin is not None and urlsplit(origin).netloc != host:
                return _error(403, "Requests from other sites' pages are refused (Origin).")
        except ValueError:
            return _error(400, "The Host or Origin header is malformed.")
        if scope["path"] == "/health":
            return JSONResponse({"status": "ok"})
        if self.keys and scope["path"] not in self.open_paths and not self._has_key(headers):
            return _error(401, f"Send this server's key in the {self.key_header} header.")
        return None

    def _has_key(self, headers: Headers) -> bool:
        sent = headers.get(self.key_header, "")
        if self.key_header == "Authorization":
            scheme, _, sent = sent.partition(" ")
            sent = sent if scheme.lower() == "bearer" else ""
        return any(key and hmac.compare_digest(sent.encode("latin-1"), key.encode()) for key in self.keys)


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise AgentError(f"Cannot listen on {host}:{port} ({error}). Change --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{_in_url(host)}:{port}"


class Server(uvicorn.Server):
    """`run([listener])` serves until a signal comes or, from another thread, `should_exit` is set."""

    def __init__(self, gate: Gate, workers: Workers) -> None:
        super().__init__(uvicorn.Config(gate, log_level="warning", ws="none", timeout_graceful_shutdown=1))
        self.workers = workers

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.workers.close()
        await super().shutdown(sockets)
        self.workers.close(wait_seconds=1)


def require_key_beyond_loopback(host: str, keys: Collection[str], setting: str) -> None:
    if not is_local(host) and not any(keys):
        raise UsageError(f"Serving on {host} needs a key. Set {setting}, or leave out --host.")


def serve(gate: Gate, listener: socket.socket, workers: Workers) -> None:
    """Serve until Ctrl-C or SIGTERM. Both count as a normal end."""
    print(f"Listening on {url_of(listener)}", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt):  # uvicorn passes the signal on once it has stopped
        Server(gate, workers).run([listener])


@contextmanager
def serving(gate: Gate, listener: socket.socket, workers: Workers) -> Iterator[str]:
    """The same server in a thread, for a demo. It yields its address."""
    server = Server(gate, workers)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url_of(listener)
    finally:
        server.should_exit = True
        thread.join()
