"""One turn of the loop. It reports each of the model's calls, and lets the guards check it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

from google.genai import types

from functions.actions import Action
from functions.errors import ErrorText, explain
from runtime import events
from runtime.outcome import Outcome
from runtime.slips import refuse_slips
from runtime.tools import NOT_RUN, RefusedError, Result, Tool


class Guard:
    """A rule that applies to every call. A guard overrides the methods that it needs."""

    def before(self, call: "Call", action: Action | None) -> None:
        """Called when a valid call is about to act. Raise RefusedError to prevent that.

        `action` is what the function announced. It is None for a function that announces nothing.
        """

    def after(self, call: "Call", result: Result) -> Result:
        """Called for every call, even a wrong or a refused one. Return the result for the model."""
        return result

    def forget(self, calls: set[str]) -> None:
        """Called when a request is shortened, with the keys of the calls that the model cannot see whole."""


@dataclass
class Call:
    """One call from the model, from its arrival to its result."""

    name: str
    args: dict[str, Any]
    turn: "Turn"
    as_sent: types.FunctionCall
    tool: Tool | None = None  # it stays None if the name or the arguments are wrong
    action: Action | None = None
    result: Result = NOT_RUN
    cleanup: ExitStack = field(default_factory=ExitStack)  # closed when the call ends, even by Ctrl-C
    refusal: Result | None = None

    @property
    def may_change(self) -> bool:
        return self.tool is not None and not self.tool.read_only

    def with_guards(self, tool: Tool, args: dict[str, Any]) -> Callable[..., str | Result]:
        """Return the tool's function. The guards hear of the call before the function acts."""
        if self.refusal:
            raise RefusedError("the run has stopped")
        self.tool, self.args = tool, args
        if tool.announces:
            return partial(tool.function, announce=self._ask_guards)
        self._ask_guards(None)
        return tool.function

    def _ask_guards(self, action: Action | None) -> None:
        self.action = action
        try:
            refuse_slips(self.args, action)
            for guard in self.turn.guards:
                guard.before(self, action)
        except RefusedError as error:
            self.refusal = error.result  # we keep it, because the function may turn the error into text
            raise

    def set_result(self, value: str | Result) -> None:
        self.result = (
            value if isinstance(value, Result) else Result(str(value), failed=isinstance(value, ErrorText))
        )


@dataclass
class Turn:
    tools: Sequence[Tool]
    guards: Sequence[Guard] = ()
    number: int = 0
    emit: events.Emit = events.ignore
    cancel: Event = field(default_factory=Event)
    stop: Outcome | None = None  # set by a call that ends the loop
    results: list[Result] = field(default_factory=list)  # one for each call so far

    @property
    def tool_declarations(self) -> types.ToolListUnion | None:
        """The tools' declarations, in the form that a request takes them."""
        declarations = [tool.declaration for tool in self.tools]
        return [types.Tool(function_declarations=declarations)] if declarations else None

    @contextmanager
    def handle(self, function_call: types.FunctionCall) -> Iterator[Call]:
        """Surround one call. Every call gets a result, even after a stop, because Gemini requires that."""
        call = Call(function_call.name or "", function_call.args or {}, self, function_call)
        is_skipped = self.stop is not None or self.cancel.is_set()
        if is_skipped:
            call.refusal = NOT_RUN
        else:
            self.emit(events.Calling(function_call))
        with call.cleanup:
            try:
                yield call
            except RefusedError as error:
                call.result = error.result
            except Exception as error:
                call.result = Result(explain(error), failed=True)
            call.result = call.refusal or call.result
            for guard in [] if is_skipped else reversed(self.guards):
                call.result = guard.after(call, call.result)
        self.results.append(call.result)
        self.stop = self.stop or call.result.stop
        self.emit(events.Returned(call.name, call.result.text, call.result.refused, call.result.failed))
