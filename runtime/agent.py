"""What the loop is given: an Agent, and its budget of turns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from threading import Event

from google.genai import types

import config
from runtime import events
from runtime.history import History, user_turn
from runtime.models.base import Model
from runtime.tools import Tool
from runtime.turn import Guard, Turn


@dataclass
class Turns:
    """A budget of turns. Loops that share one Turns object share one budget."""

    limit: int = config.MAX_ITERS
    within: "Turns | None" = None  # a larger budget that each turn also spends from
    used: int = 0

    @property
    def left(self) -> int:
        own = self.limit - self.used
        return min(own, self.within.left) if self.within else own

    def spend(self) -> None:
        self.used += 1
        if self.within:
            self.within.spend()

    def __iter__(self) -> Iterator[int]:
        while self.left > 0:
            self.spend()
            yield self.used


@dataclass(frozen=True)
class Agent:
    """Everything that the loop needs. To get a slightly different agent, use `dataclasses.replace`."""

    model: Model
    system_prompt: str
    tools: Sequence[Tool] = ()
    turns: Turns = field(default_factory=Turns)
    guards: Sequence[Guard] = ()
    emit: events.Emit = events.ignore
    cancel: Event = field(default_factory=Event)
    context_budget: int | None = None  # past this many characters, old results are shortened in a request
    view: Callable[[History], History] = list  # what a request shows of the history

    @property
    def declarations(self) -> list[types.FunctionDeclaration]:
        return [tool.declaration for tool in self.tools]

    def append_prompt(self, history: History, prompt: str | types.Content) -> None:
        """A resumed run has no new prompt, and then nothing is appended."""
        self.emit(events.Instructed(self.system_prompt, self.declarations))
        if prompt:
            history.append(user_turn(prompt))
            self.emit(events.Prompted(history[-1]))

    def start_turn(self, number: int) -> Turn:
        return Turn(self.tools, self.guards, number, self.emit, self.cancel)

    def notify(self, text: str) -> None:
        self.emit(events.Notice(text))
