"""Keeps one connection open to each MCP server. The SDK is async, and this makes it usable from our loop."""

import asyncio
import atexit
import logging
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import CallToolResult, ToolListChangedNotification
from mcp_types import Tool as ServerTool

import config
from extensions.common.background import Background, CancelledError
from extensions.planner_agent.servers.configs import ServerConfig
from extensions.planner_agent.tools.schemas import simplify
from functions.errors import ToolError
from runtime.models.connection import is_loopback
from runtime.outcome import AgentError
from runtime.settings import hide

START_TIMEOUT = 60  # seconds; npx may have to download the server first
PROBE_TIMEOUT, STOP_TIMEOUT = 2, 6
NOTIFICATION_DELAY = 0.05  # seconds; "my tools changed" may arrive just after the result of the call
MAX_PAGES = 1000
MAX_MESSAGE_BYTES = 50_000_000


@dataclass(frozen=True)
class Session:
    """It lasts until the server stops. The futures pass signals between its task and the caller's thread."""

    task: Future[None]
    ready: Future[Client]
    stop: Future[None]


class Connection:
    """If the server dies or hangs, that call gets an error, and the next call starts the server again."""

    def __init__(self, server: ServerConfig, background: Background, timeout: float) -> None:
        self.server, self.background, self.timeout = server, background, timeout
        self.secrets = server.secrets
        self.unknown_names: set[str] = set()  # the user's settings name these tools, but the server does not
        self._tools: list[ServerTool] = []
        self._tools_changed = threading.Event()
        self._last_call_ended = 0.0
        self._session: Session | None = None
        self._closed = False
        self._lock = threading.RLock()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (the server's stderr)

    def list_tools(self) -> list[ServerTool]:
        """The tools that the user allows. If the server has said that they changed, we ask for them again."""
        if self._tools_changed.wait(self._last_call_ended + NOTIFICATION_DELAY - time.monotonic()):
            self._tools_changed.clear()
            with suppress(Exception):  # we keep the old list, and the next call will report the problem
                self.background.call(self._load_tools, self.client(), timeout=self.timeout)
        return self._tools

    async def _load_tools(self, client: Client) -> None:
        tools = await _all_tools(client)
        self.unknown_names = {*self.server.excluded, *(self.server.included or ())} - {t.name for t in tools}
        self._tools = [
            tool.model_copy(update={"input_schema": simplify(tool.input_schema)})
            for tool in tools
            if self.server.allows(tool.name)
        ]

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._tools_changed.set()

    def call(self, tool: str, args: dict[str, Any], cancel: threading.Event | None = None) -> CallToolResult:
        if not self.server.allows(tool):
            raise ToolError(f'the user has left out the tool "{tool}"')
        try:
            try:
                return self._send(tool, args, cancel)
            except SessionNotFoundError:  # the server did not run it, so it is safe to send again
                self.disconnect()
                return self._send(tool, args, cancel)
        except (ToolError, CancelledError):
            raise
        except TimeoutError:
            problem, is_lost = f"gave no answer within {self.timeout:g} seconds", not self._responds()
        except Exception as error:
            is_lost = isinstance(error, ConnectionClosedError)
            problem = f"{'closed the connection' if is_lost else 'failed'} ({self._reason(error)})"
        if is_lost:
            self.disconnect()
        next_step = " The next call starts it again." * is_lost
        raise ToolError(f'the MCP server "{self.server.name}" {problem}. The call may have run.{next_step}')

    def _send(self, tool: str, args: dict[str, Any], cancel: threading.Event | None) -> CallToolResult:
        result = self.background.call(
            self.client().call_tool, tool, args, timeout=self.timeout, cancel=cancel
        )
        self._last_call_ended = time.monotonic()
        return result

    def _responds(self) -> bool:
        """We stop a server only if it answers nothing at all, because stopping it loses its state."""
        with suppress(Exception):
            self.background.call(
                partial(self.client().list_tools, cache_mode="bypass"), timeout=PROBE_TIMEOUT
            )
            return True
        return False

    def start(self) -> Session:
        with self._lock:
            if self._closed:
                raise ToolError(f'the connection to the MCP server "{self.server.name}" has been closed')
            if self._session is None or (self._session.task.done() and not self._session.ready.exception()):
                ready, stop = Future[Client](), Future[None]()
                self._session = Session(self.background.start(self._keep_open, ready, stop), ready, stop)
            return self._session

    def client(self) -> Client:
        session = self.start()
        try:
            return session.ready.result(START_TIMEOUT)
        except Exception as error:
            self.disconnect()
            self._log.seek(0)
            log = hide(self._log.read(), self.secrets).strip()[-500:]
            problem = f'the MCP server "{self.server.name}" could not be reached ({self._reason(error)})'
            raise ToolError(f"{problem}. Its log says:\n{log}" if log else f"{problem}.") from None

    async def _keep_open(self, ready: Future[Client], stop: Future[None]) -> None:
        """The task that opens an SDK client must also close it, so this task waits for `stop`."""
        try:
            # To validate a result, the SDK may send a second request. If that failed, it would look as if
            # the call itself had failed, so we switch validation off.
            client = Client(self._transport(), validate_tool_results=False, message_handler=self._on_message)
            async with client, AsyncExitStack() as subscriptions:
                # Since protocol version 2026-07-28, a server reports changes only to a client that asks.
                with suppress(Exception):
                    async with asyncio.timeout(PROBE_TIMEOUT):
                        await subscriptions.enter_async_context(client.listen(tools_list_changed=True))
                await self._load_tools(client)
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
        if isinstance(error, httpx2.HTTPStatusError):  # its text has the full address, which may hold a key
            return f"HTTP {error.response.status_code}"
        if isinstance(error, TimeoutError):
            return "timed out"
        return hide(str(error) or type(error).__name__, self.secrets)[:500]

    def disconnect(self) -> None:
        with self._lock:
            session, self._session = self._session, None
        if session:
            if session.ready.done() and not session.task.done():
                session.stop.set_result(None)
                wait([session.task], STOP_TIMEOUT)
            session.task.cancel()  # the SDK still ends the server's process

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
    """Connects to all the servers at once. `close` stops them, and so does the end of the program."""

    def __init__(self, servers: Sequence[ServerConfig], timeout: float = config.TIMEOUT) -> None:
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs errors that we report ourselves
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

    @property
    def notices(self) -> list[str]:
        return [
            f'The MCP settings name a tool "{name}", but the server "{connection.server.name}" has none.'
            for connection in self.connections
            for name in sorted(connection.unknown_names)
        ]

    def close(self) -> None:
        atexit.unregister(self.close)
        try:
            for connection in self.connections:
                connection.close()
        finally:
            self.background.close()
