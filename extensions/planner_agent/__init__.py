"""An agent that plans, acts, verifies and replans, with more tools and any MCP server: docs/planner.md.

Each name is imported when it is first used, so that a missing extra or a clash of names can be explained.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from extensions.planner_agent.agent import Agent as Agent
    from extensions.planner_agent.agent import run_agentic_task as run_agentic_task
    from extensions.planner_agent.explore.agent import ExplorationAgent as ExplorationAgent
    from extensions.planner_agent.langchain_tools import create_langchain_tools as create_langchain_tools
    from extensions.planner_agent.servers.api import MCPWrapperGenerator as MCPWrapperGenerator
    from extensions.planner_agent.servers.api import load_combined_tools as load_combined_tools
    from extensions.planner_agent.servers.api import load_combined_tools_sync as load_combined_tools_sync
    from extensions.planner_agent.servers.api import load_mcp_tools as load_mcp_tools
    from extensions.planner_agent.servers.api import load_mcp_tools_sync as load_mcp_tools_sync

_HOMES = {
    "Agent": "agent",
    "run_agentic_task": "agent",
    "ExplorationAgent": "explore.agent",
    "create_langchain_tools": "langchain_tools",
    "MCPWrapperGenerator": "servers.api",
    "load_combined_tools": "servers.api",
    "load_combined_tools_sync": "servers.api",
    "load_mcp_tools": "servers.api",
    "load_mcp_tools_sync": "servers.api",
}
__all__ = list(_HOMES)

_ROOT = Path(__file__).resolve().parents[2]
_CORE_MODULES = ("main", "config", "prompts", "call_function", "functions", "runtime", "sandbox")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _refuse_shadows()
    _require_libraries()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def _refuse_shadows() -> None:
    """The core's modules have everyday names. Importing a caller's main.py for ours would run it."""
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
