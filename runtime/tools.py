"""A Tool is a function together with its declaration. A Result is what one call of it gives the model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from google.genai import types

from functions.report import Report
from runtime.outcome import Outcome


@dataclass(frozen=True)
class Result:
    text: str
    refused: bool = False  # the call was not run
    changed: bool = False  # the call changed something, such as a file, a web page or a table
    stop: Outcome | None = None  # if set, the loop ends with this outcome
    failed: bool = False  # the call was run, and ended in an error
    summary: str = ""  # a few words for a person, such as "3 matches"
    exit_code: int = 0  # of the command that the call ran


NOT_RUN = Result("Error: this call was not run, because the run stopped before it.", refused=True)


def as_result(value: str | Result) -> Result:
    """A function may return a Result, a Report, or a plain string."""
    if isinstance(value, Report):
        return Result(str(value), failed=value.failed, summary=value.summary, exit_code=value.exit_code)
    return value if isinstance(value, Result) else Result(str(value))


@dataclass(frozen=True)
class Tool:
    declaration: types.FunctionDeclaration
    function: Callable[..., str | Result]
    read_only: bool = False  # it changes nothing, so it needs no snapshot and no --confirm

    @property
    def name(self) -> str:
        return self.declaration.name or ""

    @cached_property
    def announces(self) -> bool:
        """Whether the function tells the guards what it does. See functions/actions.py."""
        return "announce" in _keyword_only_parameters(self.function)


def bind(function: Callable[..., str | Result], first: object, **options: Any) -> Callable[..., str | Result]:
    """Fill in a function's first argument, and each option that it has as a keyword-only parameter."""
    wanted = _keyword_only_parameters(function)
    return partial(function, first, **{name: options[name] for name in wanted & options.keys()})


def _keyword_only_parameters(function: Callable[..., object]) -> set[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return set()
    return {parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY}
