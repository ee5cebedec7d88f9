"""What the loop is given: an Agent, and its budget of turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from threading import Event

from google.genai import types

import config
from runtime.events import Emit, Notice, ignore
from runtime.models.base import Model
from runtime.tools import Guard, Tool


@dataclass
class Turns:
    """Iterating spends turns, so loops that share a Turns share one budget."""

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
    """Plain data. Vary it with `dataclasses.replace`."""

    model: Model
    system_prompt: str
    tools: Sequence[Tool] = ()
    turns: Turns = field(default_factory=Turns)
    guards: Sequence[Guard] = ()  # outermost first
    emit: Emit = ignore
    cancel: Event = field(default_factory=Event)

    @property
    def declarations(self) -> list[types.FunctionDeclaration]:
        return [tool.declaration for tool in self.tools]

    def notify(self, text: str) -> None:
        self.emit(Notice(text))
