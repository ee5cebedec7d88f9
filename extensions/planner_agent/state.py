"""The state of a task. It is saved as an event after each phase, so that --resume can continue from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from runtime.events import Custom, Event
from runtime.outcome import AgentError
from runtime.runs.run import Run

VERSION = 1  # of the data in each event that this extension saves
STATE = "planner.state"


@dataclass(frozen=True)
class State:
    task: str
    phase: Literal["plan", "act", "verify", "replan", "done"]
    message: str = ""  # what the acting model is told next
    plan: str = ""
    plan_iteration: int = 0
    answer: str = ""
    feedback: str = ""
    verdicts: int = 0
    is_verified: bool = False


def save(run: Run, name: str, data: dict[str, Any]) -> None:
    run.emit(Custom(name, {"version": VERSION, **data}))


def latest(events: Sequence[Event], name: str) -> dict[str, Any]:
    """Return the data that was last saved under this name, or an empty dictionary."""
    data = next((e.data for e in reversed(events) if isinstance(e, Custom) and e.name == name), {})
    if data and data.get("version") != VERSION:
        raise AgentError("That run was saved by a newer Agent Smith. Upgrade to resume it.")
    return data


def save_state(run: Run, state: State) -> None:
    save(run, STATE, asdict(state))


def saved_state(events: Sequence[Event]) -> State | None:
    data = latest(events, STATE)
    try:
        return TypeAdapter(State).validate_python(data) if data else None
    except ValidationError:
        raise AgentError("That run's saved phase is damaged. Start the task again.") from None


def since_state(events: Sequence[Event]) -> Sequence[Event]:
    """Return the events of the current phase."""
    marks = [at for at, event in enumerate(events) if isinstance(event, Custom) and event.name == STATE]
    return events[marks[-1] + 1 :] if marks else events
