"""The start of every generated module. It is copied as text, so it imports nothing of ours."""

import atexit
import json
import os
import shlex
import socket
import threading
from contextlib import ExitStack, suppress
from typing import Any

NOT_GIVEN: Any = object()  # the default of an argument for which None has a meaning of its own


class McpError(RuntimeError):
    """The tool failed, or its server could not be reached."""


class _Server:
    """In a run of the agent, calls go through its socket. Elsewhere we connect with the MCP SDK."""

    def __init__(self, name: str, transport: str, address: str, variables: dict[str, str]) -> None:
        self.name, self.transport, self.address = name, transport, address
        self.variables = variables  # each header or setting, and the environment variable that holds it
        self.held, self.lock = ExitStack(), threading.Lock()
        self.client: Any = None
        atexit.register(self.close)

    def call(self, tool: str, nullable: dict[str, Any], others: dict[str, Any]) -> Any:
        args = {name: value for name, value in nullable.items() if value is not NOT_GIVEN}
        args |= {name: value for name, value in others.items() if value is not None}
        result = self.ask_agent(tool, args) or self.ask_server(tool, args)
        blocks, structured = result.get("content", []), result.get("structuredContent")
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        if result.get("isError"):
            raise McpError(f"{tool}: {' '.join(texts)}")
        if structured is None:  # we never parse a text, because 1.10 would be written back as 1.1
            return texts[0] if len(blocks) == len(texts) == 1 else blocks
        if isinstance(structured, dict) and len(structured) == 1:
            ((key, value),) = structured.items()
            if key == "result" or [value] == texts:  # the object only wraps a plain value
                return value
        return structured

    def ask_agent(self, tool: str, args: dict[str, Any]) -> Any:
        if not (path := os.environ.get("AGENT_SMITH_MCP_SOCKET")):
            return None
        with socket.socket(socket.AF_UNIX) as agent:
            agent.connect(path)
            agent.sendall(json.dumps({"module": self.name, "tool": tool, "args": args}).encode() + b"\n")
            with agent.makefile("rb") as reply:
                return json.loads(reply.readline())

    def ask_server(self, tool: str, args: dict[str, Any], *, may_retry: bool = True) -> Any:
        try:
            from mcp.shared.exceptions import SessionNotFoundError
        except ImportError:
            raise McpError('Outside the agent, this module needs: pip install "mcp>=2.4.1,<3"') from None
        try:
            with self.lock:
                self.client = self.client or self.connect()
            result = self.portal.call(self.client.call_tool, tool, args)
        except Exception as error:
            self.close()
            if may_retry and isinstance(error, SessionNotFoundError):  # it expired, and nothing was run
                return self.ask_server(tool, args, may_retry=False)
            raise McpError(f"{tool}: {error}") from error
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def connect(self) -> Any:
        import httpx2
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        where = f"{self.name}_{'command' if self.transport == 'stdio' else 'url'}".upper()
        address = os.environ.get(where) or self.address
        missing = [name for name in self.variables.values() if name not in os.environ]
        if missing or not address:
            raise McpError(f"set {', '.join(missing if address else [where, *missing])} in the environment")
        values = {key: os.environ[name] for key, name in self.variables.items()}

        self.portal = self.held.enter_context(start_blocking_portal())
        server: Any
        if self.transport == "stdio":
            command, *args = shlex.split(address)
            server = StdioServerParameters(command=command, args=args, env=values)
        elif self.transport == "sse":
            server = sse_client(address, values, max_sse_event_size=None)
        else:
            http = httpx2.AsyncClient(headers=values, timeout=300)
            self.held.enter_context(self.portal.wrap_async_context_manager(http))
            server = streamable_http_client(address, http_client=http, max_sse_event_size=None)
        # Validation makes a second request. If the session expired then, we would run the call twice.
        client = Client(server, read_timeout_seconds=300, validate_tool_results=False)
        return self.held.enter_context(self.portal.wrap_async_context_manager(client))

    def close(self) -> None:
        self.client = None
        with suppress(Exception):  # we have already reported the error that broke the connection
            self.held.close()
