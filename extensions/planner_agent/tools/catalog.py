"""From what a user lists in `tools=` or --tools to the tools of a run."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from google.genai import types
from pydantic import PydanticUserError, TypeAdapter

from extensions.common.background import Background
from extensions.planner_agent.tools import (
    command,
    definitions,
    discovery,
    editing,
    files,
    vision,
    web,
    workflow,
)
from extensions.planner_agent.tools.base import Builtin
from runtime.outcome import UsageError
from runtime.tools import Result, Tool

BUILTINS = {
    tool.name: tool
    for tool in (
        files.READ_FILE,
        files.WRITE_TO_FILE,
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
EXPORTED = "agent_smith"  # the key in a LangChain tool's metadata that says which of ours it is

AnyTool = Builtin | Tool


def choose_tools(wanted: Iterable[Any] | None, folder: Path, network: bool) -> list[AnyTool]:
    """Each item is an id, a Tool, a function or a LangChain tool. None means all the built-in ones."""
    if wanted is None:
        wanted = [name for name in BUILTINS if network or name != "web_fetch"]
    tools = [_adopt(item) for item in ([wanted] if isinstance(wanted, str) else wanted)]
    for tool in tools:
        if not LEGAL_NAME.fullmatch(tool.name):
            raise UsageError(f'A tool cannot be called "{tool.name}". Use up to 64 letters, digits, _ and -.')
        if isinstance(tool, Builtin) and tool.name == "web_fetch" and not network:
            raise UsageError(
                "web_fetch needs the network. Allow it with --allow-network (allow_network=True)."
            )
        if isinstance(tool, Builtin) and tool.folder not in (None, folder):
            raise UsageError(f"{tool.name} was made for {tool.folder}, not {folder}. Give both the same cwd.")
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise UsageError(f'Two tools are called "{name}". Drop one, or load their servers in one call.')
    return tools


def _adopt(item: Any) -> AnyTool:
    if isinstance(item, Builtin | Tool):
        return item
    if isinstance(item, str):
        if (name := ALIASES.get(item, item)) not in BUILTINS:
            raise UsageError(f'There is no tool "{item}". The ids are: {", ".join(BUILTINS)}.')
        return BUILTINS[name]
    if hasattr(item, "tool_call_schema"):
        return _from_langchain(item)
    if inspect.isroutine(item):
        return _from_function(item)
    raise UsageError(f"{item!r} is no tool. Give an id, a function, a Tool or a LangChain tool.")


def _from_function(function: Any) -> Tool:
    """Its signature is its schema, and its docstring its description."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(function)
        schema = adapter.json_schema()
    except PydanticUserError:
        raise UsageError(f"{function.__name__} takes an argument that JSON cannot hold.") from None
    declaration = types.FunctionDeclaration(
        name=function.__name__, description=inspect.getdoc(function), parameters_json_schema=schema
    )
    return Tool(declaration, partial(_call, adapter.validate_python))  # which converts, then calls


def _from_langchain(tool: Any) -> AnyTool:
    from langchain_core.utils.function_calling import convert_to_openai_function

    if ours := (tool.metadata or {}).get(EXPORTED):  # so that its changes are this run's, to undo
        return replace(BUILTINS[tool.name], folder=Path(ours))
    schema = convert_to_openai_function(tool)["parameters"]
    declaration = types.FunctionDeclaration(
        name=tool.name, description=tool.description, parameters_json_schema=schema
    )
    return Tool(
        declaration, partial(_call, tool.ainvoke if getattr(tool, "coroutine", None) else tool.invoke)
    )


def _call(function: Callable[[dict[str, Any]], Any], /, **args: Any) -> str | Result:
    value = function(args)
    if inspect.isawaitable(value):
        awaitable = value
        with Background() as background:
            value = background.call(lambda: awaitable)
    return value if isinstance(value, str | Result) else json.dumps(value, ensure_ascii=False, default=str)
