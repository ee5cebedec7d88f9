"""A server may add or remove tools during a run. This agent offers the current ones in each turn.

The MCP SDK is slow to import, so this file does not import it, and a run without servers starts faster.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from runtime.agent import Agent
from runtime.tools import Tool
from runtime.turn import Turn

SaveImage = Callable[[bytes], str | None]  # it returns a path for analyze_image, if it could save the image


class ToolSource(Protocol):
    at_start: list["McpTool"]

    def current(self, save_image: SaveImage | None) -> list["McpTool"]: ...


@dataclass(frozen=True)
class McpTool(Tool):
    source: ToolSource = field(kw_only=True, repr=False)


@dataclass(frozen=True)
class McpAgent(Agent):
    save_image: SaveImage | None = None

    def start_turn(self, number: int) -> Turn:
        return replace(super().start_turn(number), tools=self.current_tools())

    def current_tools(self) -> list[Tool]:
        """If the user picked only some of the servers' tools, we do not add new ones to their choice."""
        chosen = {tool.name for tool in self.tools}
        tools = {tool.name: tool for tool in self.tools if not isinstance(tool, McpTool)}
        for source in dict.fromkeys(tool.source for tool in self.tools if isinstance(tool, McpTool)):
            picked = {tool.name for tool in self.tools if isinstance(tool, McpTool) and tool.source is source}
            has_all = len(picked) == len(source.at_start)
            for tool in source.current(self.save_image):
                if tool.name in picked or (has_all and tool.name not in chosen):
                    tools[tool.name] = tool
        return list(tools.values())
