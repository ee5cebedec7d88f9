"""A server's tools as the loop's own: with names that a model accepts, and results as text."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import mcp_types
from google.genai import types

import config
from extensions.planner_agent.servers.connection import Connection
from extensions.planner_agent.tools.base import capped
from extensions.planner_agent.tools.catalog import BUILTINS, LEGAL_NAME
from functions.errors import ToolError
from runtime.settings import hide
from runtime.tools import Tool

MAX_RESULT_CHARS = 3 * config.MAX_CHARS  # more than a page, since a server may offer no way to read on


def server_tools(connections: Sequence[Connection]) -> list[Tool]:
    """A tool keeps its name if that is legal and nobody else's. Otherwise it is called server__tool."""
    offered = [(connection, tool) for connection in connections for tool in connection.tools]
    claims = Counter([*BUILTINS, *(tool.name for _, tool in offered)])
    taken, tools = set(claims), []
    for connection, tool in offered:
        name = tool.name
        if claims[name] > 1 or not LEGAL_NAME.fullmatch(name):
            name = _free_name(f"{connection.server.name[:20]}__{name}", taken)
            taken.add(name)
        declaration = types.FunctionDeclaration(
            name=name, description=tool.description or tool.name, parameters_json_schema=tool.input_schema
        )
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        tools.append(Tool(declaration, partial(_call, connection, tool.name), read_only))
    return tools


def _free_name(wanted: str, taken: set[str]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[\d-])", "_", wanted)[:58]
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def _call(connection: Connection, tool: str, /, **args: Any) -> str:
    result = connection.call(tool, args)
    pieces = [_describe(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        pieces.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = hide("\n".join(pieces), connection.secrets) or "The tool returned nothing."
    text = capped(text, "Ask for less.", MAX_RESULT_CHARS)
    if result.is_error:
        raise ToolError(text)
    return text


def _describe(block: mcp_types.ContentBlock) -> str:
    """Bytes are named and not sent: as base64 they would fill the history and tell the model nothing."""
    match block:
        case mcp_types.TextContent():
            return block.text
        case mcp_types.ImageContent() | mcp_types.AudioContent():
            return f"[{block.mime_type}, about {len(block.data) * 3 // 4:,} bytes, not shown]"
        case mcp_types.ResourceLink():
            return f"[A link to the resource {block.name}: {block.uri}]"
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
            return f"[The resource {resource.uri}]\n{resource.text}"
    return f"[The resource {block.resource.uri}, {block.resource.mime_type or 'binary'}, not shown]"
