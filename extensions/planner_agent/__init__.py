"""An agent that plans, acts, verifies and replans, with more tools and any MCP server: docs/planner.md.

We import each name when it is first used, so that we can explain a missing extra or a clash of names.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .python_api.agent import Agent as Agent
    from .python_api.agent import run_agentic_task as run_agentic_task
    from .python_api.alfredo_tool import AlfredoTool as AlfredoTool
    from .python_api.exploration_agent import ExplorationAgent as ExplorationAgent
    from .python_api.langchain_tools import create_langchain_tools as create_langchain_tools
    from .python_api.mcp_tools import MCPWrapperGenerator as MCPWrapperGenerator
    from .python_api.mcp_tools import load_combined_tools as load_combined_tools
    from .python_api.mcp_tools import load_combined_tools_sync as load_combined_tools_sync
    from .python_api.mcp_tools import load_mcp_tools as load_mcp_tools
    from .python_api.mcp_tools import load_mcp_tools_sync as load_mcp_tools_sync
    from .python_api.openai_agent import OpenAIAgent as OpenAIAgent
    from .python_api.reflexion import ReflexionAgent as ReflexionAgent
    from .tools.custom.specs import BaseToolHandler as BaseToolHandler
    from .tools.custom.specs import ModelFamily as ModelFamily
    from .tools.custom.specs import ToolParameter as ToolParameter
    from .tools.custom.specs import ToolResult as ToolResult
    from .tools.custom.specs import ToolSpec as ToolSpec
    from .tools.custom.specs import registry as registry

_MODULE_OF = {
    "Agent": "python_api.agent",
    "run_agentic_task": "python_api.agent",
    "AlfredoTool": "python_api.alfredo_tool",
    "ExplorationAgent": "python_api.exploration_agent",
    "OpenAIAgent": "python_api.openai_agent",
    "ReflexionAgent": "python_api.reflexion",
    "create_langchain_tools": "python_api.langchain_tools",
    "MCPWrapperGenerator": "python_api.mcp_tools",
    "load_combined_tools": "python_api.mcp_tools",
    "load_combined_tools_sync": "python_api.mcp_tools",
    "load_mcp_tools": "python_api.mcp_tools",
    "load_mcp_tools_sync": "python_api.mcp_tools",
    "BaseToolHandler": "tools.custom.specs",
    "ModelFamily": "tools.custom.specs",
    "ToolParameter": "tools.custom.specs",
    "ToolResult": "tools.custom.specs",
    "ToolSpec": "tools.custom.specs",
    "registry": "tools.custom.specs",
}
__all__ = list(_MODULE_OF)

_ROOT = Path(__file__).resolve().parents[2]
_CORE_MODULES = ("main", "config", "prompts", "call_function", "functions", "runtime", "sandbox")


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _refuse_name_clashes()
    _require_libraries()
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def _refuse_name_clashes() -> None:
    """The core's modules have common names. If we imported the caller's main.py by mistake, it would run."""
    for name in _CORE_MODULES:
        if name in sys.modules:
            found = getattr(sys.modules[name], "__file__", None)
        else:
            found = spec.origin if (spec := find_spec(name)) else None
        if not found or Path(found).resolve() not in (_ROOT / f"{name}.py", _ROOT / name / "__init__.py"):
            raise ImportError(
                f"{found or name} shadows Agent Smith's own module '{name}' in {_ROOT}. "
                "Rename yours, or move it into a package of your own."
            )


def _require_libraries() -> None:
    from extensions.common.extras import require_extra

    require_extra("planner", "mcp", "html_to_markdown", "pathspec", "regex", "tree_sitter", "wcmatch")
