"""One turn of the loop, the calls that the model makes in it, and what a guard is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event

from google.genai import types

from functions.actions import Action
from runtime import events
from runtime.arguments import WrongCallError
from runtime.outcome import CANCELLED, Outcome
from runtime.tools import Result, Tool


class Guard:
    """A rule that applies to every call. A guard overrides the methods that it needs."""

    def before(self, call: "Call", action: Action | None) -> None:
        """Called when a valid call is about to act. Raise a Refusal to prevent that.

        `action` is what the function announced. It is None for a function that announces nothing.
        """

    def after(self, call: "Call", result: Result) -> Result:
        """Called for every call, even a wrong or a refused one. Return the result for the model."""
        return result

    def forget(self, calls: set[str]) -> None:
        """Called when a request is shortened, with the keys of the calls that the model cannot see whole."""


class Call:
    """One call from the model, as the guards see it."""

    def __init__(self, as_sent: types.FunctionCall, turn: "Turn") -> None:
        self.as_sent, self.turn = as_sent, turn
        self.name, self.args = as_sent.name or "", as_sent.args or {}
        self.tool: Tool | None = None  # it stays None if the name or the arguments are wrong
        self.action: Action | None = None

    @property
    def may_change(self) -> bool:
        return self.tool is not None and not self.tool.read_only

    def ask_guards(self, action: Action | None) -> None:
        self.action = action
        for guard in self.turn.guards:
            guard.before(self, action)


@dataclass
class Turn:
    tools: Sequence[Tool]
    guards: Sequence[Guard] = ()
    number: int = 0
    emit: events.Emit = events.ignore
    cancel: Event = field(default_factory=Event)
    ending: Outcome | None = None  # a guard or a result sets it, to end the loop after this turn
    results: list[Result] = field(default_factory=list)  # one for each call so far

    @property
    def stop(self) -> Outcome | None:
        return CANCELLED if self.cancel.is_set() else self.ending

    @property
    def declarations(self) -> types.ToolListUnion | None:
        """The tools' declarations, in the form that a request takes them."""
        declarations = [tool.declaration for tool in self.tools]
        return [types.Tool(function_declarations=declarations)] if declarations else None

    def find_tool(self, name: str) -> Tool:
        tools = {tool.name: tool for tool in self.tools}
        if name in tools:
            return tools[name]
        advice = f"Use one of: {', '.join(tools)}." if tools else "There are none now: answer in words."
        raise WrongCallError(f"Unknown function: {name}. {advice}")

    def report_start(self, call: Call) -> None:
        self.emit(events.Calling(call.as_sent))

    def report_result(self, call: Call, result: Result) -> None:
        self.results.append(result)
        self.ending = self.ending or result.stop
        facts = (result.refused, result.failed, result.summary, result.exit_code)
        self.emit(events.Returned(call.name, result.text, *facts))
