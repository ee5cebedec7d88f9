"""AlfredoTool: a tool together with instructions about it for the planner, the verifier and so on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from extensions.planner_agent.templates import check_node
from extensions.planner_agent.tools.catalog import as_tool, tool_with_id
from runtime.places import working_folder

Instructions = Mapping[str, str] | None  # the keys are planner, agent, verifier and replan


class AlfredoTool:
    def __init__(
        self, langchain_tool: Any, system_instructions: Instructions = None, metadata: Any = None
    ) -> None:
        self.tool = as_tool(langchain_tool)  # anything that `tools=` takes
        self.name, self.description = self.tool.name, self.tool.declaration.description
        self.system_instructions = dict(system_instructions or {})
        self.metadata = metadata or {}
        for node in self.system_instructions:
            check_node(node)

    @classmethod
    def from_alfredo(
        cls,
        tool_id: str,
        cwd: str | Path | None = None,
        system_instructions: Instructions = None,
        metadata: Any = None,
    ) -> "AlfredoTool":
        tool = replace(tool_with_id(tool_id), folder=working_folder(cwd) if cwd else None)
        return cls(tool, system_instructions, metadata)

    @classmethod
    def from_mcp(
        cls, mcp_tool: Any, system_instructions: Instructions = None, metadata: Any = None
    ) -> "AlfredoTool":
        return cls(mcp_tool, system_instructions, metadata)

    @classmethod
    def from_langchain(
        cls, langchain_tool: Any, system_instructions: Instructions = None, metadata: Any = None
    ) -> "AlfredoTool":
        return cls(langchain_tool, system_instructions, metadata)
