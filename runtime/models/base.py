"""A model is anything with `generate(request) -> Reply`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Protocol

from google.genai import types

from runtime.events import Tokens, ignore
from runtime.history import History, calls_in, text_in
from runtime.outcome import AgentError


@dataclass(frozen=True)
class Request:
    system_prompt: str
    history: History
    declarations: Sequence[types.FunctionDeclaration] = ()
    notify: Callable[[str], None] = ignore  # tells the person of a wait
    cancel: Event = field(default_factory=Event)  # cuts a wait short


@dataclass(frozen=True)
class Reply:
    content: types.Content
    tokens: Tokens = field(default_factory=Tokens)

    @property
    def calls(self) -> list[types.FunctionCall]:
        return calls_in(self.content)

    @property
    def text(self) -> str:
        return text_in(self.content)


class Model(Protocol):
    def generate(self, request: Request) -> Reply: ...


class ModelError(AgentError):
    """No usable reply came. Of this class itself, asking again would not help."""


class PassingError(ModelError):
    """A fault that tends to pass: an overloaded server, a timeout, a dropped connection."""

    tries, first_wait = 5, 1.0
    advice = "Try again in a while, or pick another model with --model."

    def __init__(self, problem: str, wait: float | None = None) -> None:
        super().__init__(problem)
        self.wait = wait  # in seconds, if the server named one


class RateLimitError(PassingError):
    first_wait = 4.0  # doubling from here, the waits add up to a minute


class UnreachableError(PassingError):
    advice = "Check the address and your connection, and that the server is running."


class UnusableReplyError(PassingError):
    tries, first_wait = 3, 0.0
    advice = "Word the prompt differently, or pick another model with --model."


def cut_off(reason: str, text: str) -> ModelError:
    problem = f"The reply was cut off ({reason}), so nothing in it was run. Ask for less at a time."
    return ModelError(problem, status="cut_off", answer=text)
