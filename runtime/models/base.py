"""What a model is, and the errors that it may raise."""

from typing import Protocol

from google.genai import types

from runtime.history import History
from runtime.outcome import StopError


class Model(Protocol):
    """Anything that has a name and the SDK's `generate_content` method."""

    @property
    def name(self) -> str: ...

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse: ...


def system_prompt_in(config: types.GenerateContentConfig) -> str:
    return str(config.system_instruction or "")


def declarations_of(config: types.GenerateContentConfig) -> list[types.FunctionDeclaration]:
    tools = [tool for tool in config.tools or [] if isinstance(tool, types.Tool)]
    return [declaration for tool in tools for declaration in tool.function_declarations or []]


class ModelError(StopError):
    """No usable reply came. Asking again would not help, unless this is a TransientError."""


class TransientError(ModelError):
    """A temporary error, such as an overloaded server, a timeout or a dropped connection."""

    tries, first_wait = 5, 1.0
    status = "error"  # of the run, if every try fails
    advice = "Try again in a while, or pick another model with --model."

    def __init__(self, problem: str, wait: float | None = None) -> None:
        super().__init__(problem)
        self.wait = wait  # in seconds, if the server named one


class RateLimitError(TransientError):
    first_wait = 4.0  # doubling from here, the waits add up to a minute


class OverloadedError(TransientError):
    tries = 10  # the waits add up to three minutes, because high demand lasts a while


class UnreachableError(TransientError):
    advice = "Check the address and your connection, and that the server is running."


class UnusableReplyError(TransientError):
    """The reply was empty or malformed. It is kept out of the history."""

    tries, first_wait = 3, 0.0
    advice = "Word the prompt differently, or pick another model with --model."

    def __init__(self, problem: str, reply: str = "", feedback: str = "") -> None:
        """When we ask again, the model is shown its `reply` and the `feedback` on its malformed call."""
        super().__init__(problem)
        self.reply, self.status = reply, "bad_call" if feedback else "error"
        # The same request would get the same reply, so the model is always told something.
        self.feedback = feedback or f"Error: {problem} Reply again, with a valid call or with your answer."


class ContextFullError(ModelError):
    """The history is too long for the model. A shorter one may work."""


class BadRequestError(ModelError):
    """The server refuses something in this request, and we do not know what."""


class HistoryRefusedError(ModelError):
    """The server refuses the ids or signatures of earlier calls, as after a change of model or key."""
