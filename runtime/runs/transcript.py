"""Reads a saved run, and rebuilds a conversation's history from its events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from google.genai import types
from pydantic import TypeAdapter  # it comes with the SDK, whose types the events hold

from runtime import events
from runtime.events import Event, Started
from runtime.history import History, calls_in, results_turn
from runtime.outcome import AgentError
from runtime.runs.files import read_lines
from runtime.tools import NOT_RUN, Result

TRANSCRIPT = "transcript.jsonl"
EVENT_TYPES = {kind.type: kind for kind in Event.__subclasses__()}
CUT_OFF = Result("Error: this call was interrupted, and may have run in part. Look before you repeat it.")
E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    events: list[Event]

    def of_type(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def start(self) -> Started:
        """The latest, since a resume may have changed the model."""
        return self.of_type(Started)[-1]

    @property
    def unsent_prompt(self) -> str:
        """The prompt of a run that was stopped before its first step."""
        marks = [event for event in self.events if isinstance(event, Started | events.Prompted)]
        return marks[-1].prompt if isinstance(marks[-1], Started) else ""


def load(path: Path) -> SavedRun:
    return SavedRun(path, list(read_events(path)))


def read_events(path: Path) -> Iterator[Event]:
    """The first event is always a Started. An AgentError says what is wrong with any other file."""
    count = 0
    try:
        for record in read_lines(path):
            if count == 0 and (record["type"], record["format"]) != ("start", events.FORMAT):
                break
            if record["type"] == "start" and record["version"] > events.FORMAT_VERSION:
                raise AgentError(f"{path} was saved by a newer Agent Smith. Upgrade to open it.")
            if record["type"] in EVENT_TYPES:
                yield _reader(record["type"]).validate_python(record)
            count += 1
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}. See --list-runs.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        if count:
            raise AgentError(
                f"{path} is damaged at event {count + 1}. Cut it there to open the rest."
            ) from None
    if count == 0:
        raise AgentError(f"{path} is not a saved run of Agent Smith (UTF-8 JSON Lines). See --list-runs.")


@cache
def _reader(event_type: str) -> TypeAdapter[Any]:
    return TypeAdapter(EVENT_TYPES[event_type])


def rebuild_history(saved: Iterable[Event], conversation: str = events.MAIN) -> History:
    """The history as the loop had it. Calls that a kill left open are answered, so none runs twice."""
    history: History = []
    calls: list[types.FunctionCall] = []
    results: list[Result] = []
    running = False

    def answer_calls() -> None:
        if calls:
            answers = results + [CUT_OFF] * running + [NOT_RUN] * len(calls)
            history.append(results_turn(calls, answers[: len(calls)]))

    for event in (event for event in saved if event.conversation == conversation):
        match event:
            case events.Prompted(content) | events.Replied(content):
                answer_calls()
                history.append(content)
                calls, results, running = calls_in(content), [], False
            case events.Calling():
                running = True
            case events.Returned(_, text, refused):
                results.append(Result(text, refused))
                running = False
    answer_calls()
    return history
