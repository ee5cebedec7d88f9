"""A Tool, a Call of one, and the Result that goes back to the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from google.genai import types

from runtime.arguments import check_arguments
from runtime.outcome import Outcome
from runtime.workspace.errors import ToolError, explain
from runtime.workspace.process import Command
from runtime.workspace.text import Page
from runtime.workspace.writing import Write

Preview = Page | Write | Command


@dataclass(frozen=True)
class Result:
    text: str
    refused: bool = False  # the call was not run
    changed: bool = False  # the tool changed its world: a file, a page, a table
    stop: Outcome | None = None  # ends the loop


NOT_RUN = Result("Error: this call was not run, because the run stopped before it.", refused=True)


@dataclass(frozen=True)
class Tool:
    declaration: types.FunctionDeclaration
    function: Callable[..., str | Result]
    read_only: bool = False  # changes nothing, so it needs no snapshot and no --confirm
    # Takes the same arguments, changes nothing, and tells the guards what the call would read, write or run.
    preview: Callable[..., Preview] | None = None

    @property
    def name(self) -> str:
        return self.declaration.name or ""

    def bound_to(self, folder: Path) -> "Tool":
        """This tool, with `folder` given as its function's first argument."""
        preview = partial(self.preview, folder) if self.preview else None
        return replace(self, function=partial(self.function, folder), preview=preview)


@dataclass(frozen=True)
class Call:
    """A call as the guards see it. A wrong one has no tool, and carries its answer in `mistake`."""

    name: str
    args: dict[str, Any]
    turn: int
    tool: Tool | None = None
    preview: Preview | None = None
    mistake: Result = NOT_RUN

    @property
    def may_change(self) -> bool:
        return self.tool is not None and not self.tool.read_only

    def run(self) -> Result:
        if self.tool is None:
            return self.mistake
        try:
            result = self.tool.function(**self.args)
        except Exception as error:  # a fault in one tool is news for the model, not the end of the run
            return Result(explain(error))
        return result if isinstance(result, Result) else Result(str(result))


Proceed = Callable[[Call], Result]
Guard = Callable[[Call, Proceed], Result]


def check_call(function_call: types.FunctionCall, tools: Sequence[Tool], turn: int) -> Call:
    call = Call(function_call.name or "", function_call.args or {}, turn)
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        names = ", ".join(tool.name for tool in tools)
        advice = f"Use one of: {names}." if tools else "There are no functions now: answer in words."
        return replace(call, mistake=Result(f"Error: Unknown function: {call.name}. {advice}", refused=True))
    try:
        args = check_arguments(tool.declaration, call.args)
    except ToolError as error:
        return replace(call, mistake=Result(explain(error), refused=True))
    try:
        return Call(call.name, args, turn, tool, tool.preview(**args) if tool.preview else None)
    except Exception as error:  # the function would fail in the same way
        return replace(call, mistake=Result(explain(error)))
