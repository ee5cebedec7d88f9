"""How things end: the Outcome of a loop, and the failures that end a command."""

from dataclasses import dataclass

from sandbox import SandboxError

EXIT_CODES = {"answered": 0, "usage": 2, "interrupted": 130}  # every other status is 1


@dataclass(frozen=True)
class Outcome:
    status: str  # "answered", or the reason why there is no answer
    answer: str = ""
    problem: str = ""  # for a person: what happened, and what to do next

    @property
    def answered(self) -> bool:
        return self.status == "answered"


CANCELLED = Outcome("cancelled", problem="Cancelled.")
INTERRUPTED = Outcome("interrupted", problem="Interrupted.")


class AgentError(Exception):
    """A failure that a person can fix. It is shown as its message, never as a traceback."""

    def __init__(self, problem: str, *, status: str = "error", answer: str = "") -> None:
        super().__init__(problem)
        self.outcome = Outcome(status, answer, problem)


class StopError(AgentError):
    """Ends the loop early. `run_agent` catches it, and returns its outcome."""

    @classmethod
    def of(cls, outcome: Outcome) -> "StopError":
        return cls(outcome.problem, status=outcome.status, answer=outcome.answer)


class UsageError(AgentError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem, status="usage")


def outcome_of(error: BaseException | None) -> Outcome | None:
    """Explain an exception to a person. Return None for a bug in our code, so that its traceback shows."""
    if isinstance(error, AgentError):
        return error.outcome
    if isinstance(error, SandboxError):
        return Outcome("error", problem=f"Stopped, because {error}")
    if isinstance(error, OSError):
        return Outcome("error", problem=f"The system refused an operation: {error}")
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else None
