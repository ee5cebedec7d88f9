"""Says what an extension needs, in place of an ImportError: its libraries, or another system."""

import sys
from importlib.util import find_spec

from runtime.outcome import AgentError
from sandbox.own_files import INSTALLED


def require_extra(extra: str, *modules: str) -> None:
    """Call it, with top-level module names, before importing anything that needs them."""
    if sys.platform == "win32":
        raise AgentError("The extensions need Linux or macOS. On Windows, use them in WSL: wsl --install")
    if missing := [module for module in modules if find_spec(module) is None]:
        installed = f'uv tool install ".[{extra}]"    # in a clone; pip install works too'
        how = installed if INSTALLED else f"uv sync --inexact --extra {extra}"
        raise AgentError(f"This needs the {extra} extra ({missing[0]} is missing). Install it with:\n{how}")
