"""Errors that the model can fix. They go back to it as text, and the run continues."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from functions.report import report
from sandbox import SandboxError

P = ParamSpec("P")


class ToolError(Exception):
    """Its message uses relative paths, and says how to fix the call."""


def explain(error: Exception) -> str:
    if isinstance(error, ToolError | SandboxError):
        return f"Error: {error}"
    if isinstance(error, OSError) and error.strerror:
        return f"Error: {error.strerror}"  # without the absolute path, which a small model would copy
    if isinstance(error, UnicodeEncodeError):
        return "Error: the text holds a character that UTF-8 cannot store. Leave it out."
    return f"Error: {type(error).__name__}: {error}"


def errors_as_text(function: Callable[P, str]) -> Callable[P, str]:
    """A decorator. When the function raises an exception, it returns "Error: ..." instead."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            return report(explain(error), failed=True)

    return wrapper
