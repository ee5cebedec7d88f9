"""Turns the servers' tools into tools of the loop, with names and schemas that a model accepts."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import mcp_types
from google.genai import types

import config
from extensions.planner_agent.servers.changing_tools import McpTool, SaveImage
from extensions.planner_agent.servers.connection import Connection
from extensions.planner_agent.servers.results import ResultText
from extensions.planner_agent.tools.base import cut_to_limit
from extensions.planner_agent.tools.catalog import LEGAL_NAME, known_tools
from functions.errors import ToolError
from runtime.settings import hide

MAX_RESULT_CHARS = 3 * config.MAX_CHARS  # more than a page, because a server may offer no way to read on


class ServerTools:
    """The tools of some servers. A server may change its list, but a tool's name never changes."""

    def __init__(self, connections: Sequence[Connection]) -> None:
        self.connections = connections
        self.names: dict[tuple[Connection, str], str] = {}
        self.at_start = self.current()

    def current(self, save_image: SaveImage | None = None) -> list[McpTool]:
        """A tool keeps its name if that is legal and no other tool has it. If not, it is server__tool."""
        offered = [(connection, tool) for connection in self.connections for tool in connection.list_tools()]
        new = [
            (connection, tool.name)
            for connection, tool in offered
            if (connection, tool.name) not in self.names
        ]
        claims = Counter([*known_tools(), *self.names.values(), *(name for _, name in new)])
        for connection, name in new:
            if claims[name] == 1 and LEGAL_NAME.fullmatch(name):
                self.names[connection, name] = name
            else:
                taken = {*claims, *self.names.values()}
                self.names[connection, name] = _free_name(f"{connection.server.name[:20]}__{name}", taken)
        return [self._tool(connection, tool, save_image) for connection, tool in offered]

    def _tool(self, connection: Connection, tool: mcp_types.Tool, save_image: SaveImage | None) -> McpTool:
        declaration = types.FunctionDeclaration(
            name=self.names[connection, tool.name],
            description=tool.description or tool.name,
            parameters_json_schema=tool.input_schema,
        )
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        return McpTool(declaration, partial(_call, connection, tool.name, save_image), read_only, source=self)


def _free_name(wanted: str, taken: set[str]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[\d-])", "_", wanted)[:58]
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def _call(connection: Connection, tool: str, save_image: SaveImage | None, /, **args: Any) -> str:
    result = connection.call(tool, args)
    text = hide(ResultText(save_image).of(result), connection.secrets) or "The tool returned nothing."
    text = cut_to_limit(text, "Ask for less.", MAX_RESULT_CHARS)
    if result.is_error:
        raise ToolError(text)
    return text
