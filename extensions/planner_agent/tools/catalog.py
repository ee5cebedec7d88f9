"""Turns what a user lists in `tools=` or --tools into the tools of a run."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from extensions.planner_agent.tools import command, vision, web, workflow
from extensions.planner_agent.tools.base import AnyTool, ToolDefinition
from extensions.planner_agent.tools.custom.adapters import from_function, from_langchain
from extensions.planner_agent.tools.custom.specs import registry
from extensions.planner_agent.tools.files import definitions, discovery, editing, read_write
from runtime.outcome import UsageError
from runtime.tools import Tool

BUILTINS = {
    tool.name: tool
    for tool in (
        read_write.READ_FILE,
        read_write.WRITE_TO_FILE,
        editing.REPLACE_IN_FILE,
        command.EXECUTE_COMMAND,
        discovery.LIST_FILES,
        discovery.SEARCH_FILES,
        definitions.LIST_CODE_DEFINITION_NAMES,
        web.WEB_FETCH,
        vision.ANALYZE_IMAGE,
        workflow.WRITE_TODO_LIST,
        workflow.READ_TODO_LIST,
        workflow.ASK_FOLLOWUP_QUESTION,
        workflow.ATTEMPT_COMPLETION,
    )
}
ALIASES = {"write_file": "write_to_file"}
LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what Gemini and OpenAI both accept
EXPORTED = "agent_smith"  # a LangChain tool that we made has its folder under this key in its metadata


def known_tools() -> dict[str, ToolDefinition]:
    return BUILTINS | registry.definitions()


def choose_tools(wanted: Iterable[Any] | None, folder: Path, network: bool) -> list[AnyTool]:
    """Each item is an id, a Tool, a function or a LangChain tool. None means all the known tools."""
    if wanted is None:
        wanted = [name for name in known_tools() if network or name != "web_fetch"]
    tools = [as_tool(item) for item in ([wanted] if isinstance(wanted, str) else wanted)]
    for tool in tools:
        if not LEGAL_NAME.fullmatch(tool.name):
            raise UsageError(f'A tool cannot be called "{tool.name}". Use up to 64 letters, digits, _ and -.')
        if isinstance(tool, ToolDefinition) and tool.name == "web_fetch" and not network:
            raise UsageError(
                "web_fetch needs the network. Allow it with --allow-network (allow_network=True)."
            )
        if isinstance(tool, ToolDefinition) and tool.folder not in (None, folder):
            raise UsageError(f"{tool.name} was made for {tool.folder}, not {folder}. Give both the same cwd.")
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise UsageError(f'Two tools are called "{name}". Drop one, or load their servers in one call.')
    return tools


def as_tool(item: Any) -> AnyTool:
    if isinstance(item, ToolDefinition | Tool):
        return item
    if isinstance(item, str):
        return tool_with_id(item)
    if hasattr(item, "tool_call_schema"):
        # If we exported this tool, we use the original, so that this run records its changes for --undo.
        folder = (item.metadata or {}).get(EXPORTED)
        return replace(tool_with_id(item.name), folder=Path(folder)) if folder else from_langchain(item)
    if inspect.isroutine(item):
        return from_function(item)
    raise UsageError(f"{item!r} is not a tool. Give an id, a function, a Tool or a LangChain tool.")


def tool_with_id(name: str) -> ToolDefinition:
    known = known_tools()
    if tool := known.get(name) or known.get(ALIASES.get(name, "")):
        return tool
    raise UsageError(f'There is no tool "{name}". The ids are: {", ".join(known)}.')
