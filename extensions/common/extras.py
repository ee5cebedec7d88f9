"""Says how to install an extension's libraries, in place of an ImportError."""

from importlib.util import find_spec

from runtime.outcome import AgentError
from sandbox.own_files import INSTALLED


def require_extra(extra: str, *modules: str) -> None:
    """Call it, with top-level module names, before importing anything that needs them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        installed = f'uv tool install ".[{extra}]"    # in a clone; pip install works too'
        how = installed if INSTALLED else f"uv sync --inexact --extra {extra}"
        raise AgentError(f"This needs the {extra} extra ({missing[0]} is missing). Install it with:\n{how}")
