"""One kept connection to each MCP server, through the official SDK, for synchronous callers."""

import asyncio
import atexit
import logging
import tempfile
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import CallToolResult
from mcp_types import Tool as ServerTool

import config
from extensions.common.background import Background, CancelledError
from extensions.planner_agent.servers.configs import ServerConfig
from functions.errors import ToolError
from runtime.models.http_errors import is_loopback
from runtime.outcome import AgentError
from runtime.settings import hide

START_TIMEOUT = 60  # seconds; npx may have to download the server first
PROBE_TIMEOUT, STOP_TIMEOUT = 2, 6
MAX_PAGES = 1000
MAX_MESSAGE_BYTES = 50_000_000


@dataclass(frozen=True)
class Link:
    """One life of a connection. The futures carry news between its task and the caller's thread."""

    task: Future[None]
    ready: Future[Client]
    stop: Future[None]


class Connection:
    """A server that died or hung gives that call an error, and is started afresh for the next."""

    def __init__(self, server: ServerConfig, background: Background, timeout: float) -> None:
        self.server, self.background, self.timeout = server, background, timeout
        self.secrets = server.secrets
        self.tools: list[ServerTool] = []
        self._link: Link | None = None
        self._closed = False
        self._lock = threading.RLock()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (the server's stderr)

    def call(self, tool: str, args: dict[str, Any], cancel: threading.Event | None = None) -> CallToolResult:
        try:
            try:
                return self._send(tool, args, cancel)
            except SessionNotFoundError:  # the server did not run it, so it is safe to send again
                self.disconnect()
                return self._send(tool, args, cancel)
        except (ToolError, CancelledError):
            raise
        except TimeoutError:
            fault, is_lost = f"gave no answer within {self.timeout:g} seconds", not self._responds()
        except Exception as error:
            is_lost = isinstance(error, ConnectionClosedError)
            fault = f"{'closed the connection' if is_lost else 'failed'} ({self._reason(error)})"
        if is_lost:
            self.disconnect()
        next_step = " The next call starts it afresh." * is_lost
        raise ToolError(f'the MCP server "{self.server.name}" {fault}. The call may have run.{next_step}')

    def _send(self, tool: str, args: dict[str, Any], cancel: threading.Event | None) -> CallToolResult:
        return self.background.call(self.client().call_tool, tool, args, timeout=self.timeout, cancel=cancel)

    def _responds(self) -> bool:
        """One slow call is no reason to stop a server, and lose what it holds."""
        with suppress(Exception):
            self.background.call(
                partial(self.client().list_tools, cache_mode="bypass"), timeout=PROBE_TIMEOUT
            )
            return True
        return False

    def start(self) -> Link:
        with self._lock:
            if self._closed:
                raise ToolError(f'the connection to the MCP server "{self.server.name}" has been closed')
            if self._link is None or (self._link.task.done() and not self._link.ready.exception()):
                ready, stop = Future[Client](), Future[None]()
                self._link = Link(self.background.start(self._hold, ready, stop), ready, stop)
            return self._link

    def client(self) -> Client:
        link = self.start()
        try:
            return link.ready.result(START_TIMEOUT)
        except Exception as error:
            self.disconnect()
            self._log.seek(0)
            said = hide(self._log.read(), self.secrets).strip()[-500:]
            problem = f'the MCP server "{self.server.name}" could not be reached ({self._reason(error)})'
            raise ToolError(f"{problem}. It said:\n{said}" if said else f"{problem}.") from None

    async def _hold(self, ready: Future[Client], stop: Future[None]) -> None:
        """The SDK's contexts must be left by the task that entered them, so this one holds them."""
        try:
            # Validating may make a second request, whose failure would pass for that of a call that ran.
            async with Client(self._transport(), validate_tool_results=False) as client:
                self.tools = await _all_tools(client)
                ready.set_result(client)
                await asyncio.wrap_future(stop)
        except Exception as error:
            if not ready.done():
                ready.set_exception(error)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server = self.server
        if server.transport == "stdio":
            command, *args = server.words
            start = StdioServerParameters(command=command, args=args, env=dict(server.env), cwd=server.cwd)
            async with stdio_client(start, self._log) as streams:
                yield streams
            return
        http = httpx2.AsyncClient(headers=server.headers, timeout=None, trust_env=not is_loopback(server.url))
        if server.transport == "sse":
            async with sse_client(
                server.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
        else:
            async with (
                http,
                streamable_http_client(
                    server.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES
                ) as streams,
            ):
                yield streams

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, httpx2.HTTPStatusError):  # its own text quotes the address, query and all
            return f"HTTP {error.response.status_code}"
        if isinstance(error, TimeoutError):
            return "timed out"
        return hide(str(error) or type(error).__name__, self.secrets)[:500]

    def disconnect(self) -> None:
        with self._lock:
            link, self._link = self._link, None
        if link:
            if link.ready.done() and not link.task.done():
                link.stop.set_result(None)
                wait([link.task], STOP_TIMEOUT)
            link.task.cancel()  # the SDK ends the server's process even so

    def close(self) -> None:
        self._closed = True
        self.disconnect()
        self._log.close()


async def _all_tools(client: Client) -> list[ServerTool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, ServerTool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return list(tools.values())
    raise ToolError(f"its list of tools does not end after {MAX_PAGES} pages")


class Servers:
    """Connects to all of them at once. They are stopped by `close`, or else when Python exits."""

    def __init__(self, servers: Sequence[ServerConfig], timeout: float = config.TIMEOUT) -> None:
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs tracebacks of what we report ourselves
        self.background = Background()
        self.connections = [Connection(server, self.background, timeout) for server in servers]
        atexit.register(self.close)
        try:
            for connection in self.connections:
                connection.start()
            for connection in self.connections:
                connection.client()
        except BaseException as error:
            self.close()
            if isinstance(error, ToolError):
                raise AgentError(
                    f"Cannot start: {error}\nCheck its command, or its url and headers."
                ) from None
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        try:
            for connection in self.connections:
                connection.close()
        finally:
            self.background.close()
