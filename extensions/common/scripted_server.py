"""Serves a scripted model over HTTP on 127.0.0.1, so that a real SDK can talk to it. It imports no SDK.

It uses Gemini's format, and refuses what Gemini refuses. At /chat/completions, it uses OpenAI's format.
"""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from extensions.common.gemini_json import as_chat, broken_rules, signatures_in
from runtime.models.script import Json, Step, http_error, with_usage


@dataclass
class Exchange:
    path: str
    headers: dict[str, str]  # by lower-case name
    request: Json
    broken: dict[str, str]  # the rules that the request broke, tolerated or not: name -> what was wrong
    response: Step | None = None


class ScriptedServer(ThreadingTCPServer):  # HTTPServer would look up its own name, which is slow offline
    """Each item of the script is a Step, or a function that makes one from the request's JSON."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, script: Iterable[Step | Callable[[Json], Step]], tolerate: Iterable[str] = ()) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.port: int = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.script, self.tolerated = iter(script), set(tolerate)
        self.exchanges: list[Exchange] = []
        self.refusals: list[str] = []
        self.signatures: dict[str, set[bytes]] = {}
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def requests(self) -> list[Json]:
        return [exchange.request for exchange in self.exchanges]

    def answer(self, path: str, headers: dict[str, str], data: bytes) -> Step:
        request, is_chat = json.loads(data), "/chat/completions" in path
        with self.lock:
            exchange = Exchange(
                path, headers, request, {} if is_chat else broken_rules(request, self.signatures)
            )
            self.exchanges.append(exchange)
            faults = [fault for rule, fault in exchange.broken.items() if rule not in self.tolerated]
            item = None if faults else next(self.script, None)
        if item is None:
            self.refusals.append(faults[0] if faults else "The scripted model has no more replies.")
            item = http_error(400, self.refusals[-1])
        step = item if isinstance(item, Step) else item(request)
        if isinstance(step.body, dict) and isinstance(step.body.get("candidates"), list):
            body = with_usage(step.body, len(data))
            for call, signature in signatures_in(body):
                self.signatures.setdefault(call, set()).add(signature)
            step = Step(as_chat(body) if is_chat else body, step.status, step.headers)
        exchange.response = step
        return step


class Handler(BaseHTTPRequestHandler):
    server: ScriptedServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # otherwise each reply waits 40 ms

    def handle(self) -> None:
        with suppress(ConnectionError):  # a client that was stopped mid-request
            super().handle()

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        data = self.rfile.read(length)
        step = self.server.answer(self.path, headers, data) if data and len(data) == length else Step(None)
        if step.body is None:
            self.close_connection = True
            return
        body = step.body if isinstance(step.body, bytes) else json.dumps(step.body).encode()
        self.send_response(step.status)
        for name, value in {"Content-Type": "application/json", **step.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Print nothing. Each request is recorded in the server's `exchanges`."""
