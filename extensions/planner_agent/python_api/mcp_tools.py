"""Loads MCP servers' tools for an Agent, or exports them as a module."""

import asyncio
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mcp_types import Tool as ServerTool

import config
from extensions.planner_agent.servers import configs
from extensions.planner_agent.servers.as_tools import ServerTools
from extensions.planner_agent.servers.codegen import Module
from extensions.planner_agent.servers.connection import Servers
from extensions.planner_agent.tools.base import AnyTool, ToolDefinition
from extensions.planner_agent.tools.catalog import choose_tools
from functions.text import save
from runtime.places import working_folder

Configs = Mapping[str, Any] | str | Path  # the servers by name, or the path of an mcpServers file


class LoadedTools(list[AnyTool]):
    """A list of tools. Their servers run until `close`, the end of a `with`, or the end of the program."""

    def __init__(self, servers: Servers) -> None:
        super().__init__(ServerTools(servers.connections).at_start)
        for notice in servers.notices:
            warnings.warn(notice, stacklevel=3)
        self._servers = servers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._servers.close()


def load_mcp_tools_sync(server_configs: Configs, *, timeout: float = config.TIMEOUT) -> LoadedTools:
    """Connect to the servers, which run outside the sandbox. `timeout` is for each call."""
    is_file = isinstance(server_configs, str | Path)
    servers = configs.read_file(str(server_configs)) if is_file else configs.parse(server_configs)
    return LoadedTools(Servers(servers, timeout))


def load_combined_tools_sync(
    cwd: str | Path = ".",
    mcp_server_configs: Configs | None = None,
    *,
    tool_ids: Iterable[str] | None = None,
    allow_network: bool = False,
    timeout: float = config.TIMEOUT,
) -> LoadedTools:
    """Return the built-in tools, or those in `tool_ids`, followed by the servers' tools."""
    folder = working_folder(cwd)
    own = choose_tools(tool_ids, folder, allow_network)
    tools = load_mcp_tools_sync(mcp_server_configs or {}, timeout=timeout)
    tools[:0] = [replace(tool, folder=folder) if isinstance(tool, ToolDefinition) else tool for tool in own]
    return tools


async def load_mcp_tools(server_configs: Configs, **options: Any) -> LoadedTools:
    """Like `load_mcp_tools_sync`, but it does not block the caller's event loop."""
    return await asyncio.to_thread(load_mcp_tools_sync, server_configs, **options)


async def load_combined_tools(
    cwd: str | Path = ".", mcp_server_configs: Configs | None = None, **options: Any
) -> LoadedTools:
    """Like `load_combined_tools_sync`, but it does not block the caller's event loop."""
    return await asyncio.to_thread(load_combined_tools_sync, cwd, mcp_server_configs, **options)


class MCPWrapperGenerator:
    """Exports one server's tools as a module. `settings` are further keys of a server, such as `command`."""

    def __init__(
        self,
        server_url: str | None = None,
        name: str = "tools",
        headers: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        entry = {"url": server_url, "headers": headers, **settings}
        (self._server,) = configs.parse({"mcpServers": {name: entry}})

    @cached_property
    def _tools(self) -> list[ServerTool]:
        with closing(Servers([self._server])) as servers:
            return servers.connections[0].list_tools()

    def fetch_tools_schema(self) -> list[dict[str, Any]]:
        """Each tool as the server lists it: name, description, inputSchema and so on."""
        return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in self._tools]

    def generate_module(self, output_path: str | Path) -> Path:
        write = Module.of(self._server, self._tools).plan_write(Path(output_path))
        save(write.path, write.data)
        return write.path

    def get_module_info(self) -> dict[str, Any]:
        module = Module.of(self._server, self._tools)
        functions = [
            {"name": function.name, "signature": function.signature, "description": function.description}
            for function in module.functions
        ]
        return {
            "module_name": module.name,
            "functions": functions,
            "environment": [*module.variables.values()],
        }
