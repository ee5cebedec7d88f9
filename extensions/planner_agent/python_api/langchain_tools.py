"""Exports the built-in tools for a LangChain agent. They keep their path guard, sandbox and undo."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.genai import types

import config
from extensions.common.extras import require_extra
from extensions.planner_agent.python_api.base import make_console
from extensions.planner_agent.python_api.direct_calls import DirectCalls
from extensions.planner_agent.session import TaskOptions
from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.tools.catalog import EXPORTED, choose_tools
from runtime.arguments import json_schema
from runtime.places import working_folder

if TYPE_CHECKING:
    from langchain_core.tools import StructuredTool


def create_langchain_tools(
    cwd: str | Path = ".",
    tool_ids: Iterable[str] | None = None,
    *,
    timeout: float = config.TIMEOUT,
    allow_network: bool = False,
    sandbox: bool = True,
) -> "list[StructuredTool]":
    require_extra("planner-langchain", "langchain_core")
    from langchain_core.tools import StructuredTool

    folder = working_folder(cwd)
    setup = replace(make_setup(folder), timeout=timeout, network=allow_network, confined=sandbox)
    console, tools = make_console(setup), choose_tools(tool_ids, folder, allow_network)
    direct = DirectCalls(setup, TaskOptions(tools, ask=console.ask if console.can_ask else None))

    def function_for(name: str) -> Callable[..., str]:
        def function(**args: Any) -> str:  # LangChain does not check the arguments, but call_function does
            result = direct.run_turn([types.FunctionCall(name=name, args=args)])
            return result.error or result.output

        return function

    return [
        StructuredTool(
            name=tool.name,
            description=tool.declaration.description or "",
            args_schema=json_schema(tool.declaration),
            func=function_for(tool.name),
            metadata={EXPORTED: str(folder)},
        )
        for tool in tools
    ]
