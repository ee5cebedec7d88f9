"""An agent that plans, acts, verifies and replans, with more tools and any MCP server: docs/planner.md.

We import each name when it is first used, so that we can explain a missing extra or a clash of names.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from .python_api.agent import *  # noqa: F403
    from .python_api.alfredo_tool import *  # noqa: F403
    from .python_api.exploration_agent import *  # noqa: F403
    from .python_api.langchain_tools import *  # noqa: F403
    from .python_api.mcp_tools import *  # noqa: F403
    from .python_api.openai_agent import *  # noqa: F403
    from .python_api.reflexion import *  # noqa: F403
    from .tools.custom.specs import *  # noqa: F403

_NAMES_IN = {
    "python_api.agent": "Agent run_agentic_task",
    "python_api.alfredo_tool": "AlfredoTool",
    "python_api.exploration_agent": "ExplorationAgent",
    "python_api.langchain_tools": "create_langchain_tools",
    "python_api.mcp_tools": "MCPWrapperGenerator load_combined_tools load_combined_tools_sync "
    "load_mcp_tools load_mcp_tools_sync",
    "python_api.openai_agent": "OpenAIAgent",
    "python_api.reflexion": "ReflexionAgent",
    "tools.custom.specs": "BaseToolHandler ModelFamily ToolParameter ToolResult ToolSpec registry",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}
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
