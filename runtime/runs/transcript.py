"""Reads a saved run, and rebuilds a conversation's history from its events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
CUT_OFF = "Error: this call was interrupted, and may have run in part. Look before you repeat it."
E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    events: list[Event]

    def of_type(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def start(self) -> Started:
        """The latest start, because a resume may have changed the model."""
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


def missing_results(saved: Iterable[Event]) -> list[events.Returned]:
    """Results for the calls that a stopped run left open. Gemini needs them, and we run no call twice."""
    waiting: dict[str, list[events.Returned]] = {}
    for event in saved:
        answers = waiting.setdefault(event.conversation, [])
        if isinstance(event, events.Replied):
            answers[:] = [
                events.Returned(call.name or "", NOT_RUN.text, refused=True, conversation=event.conversation)
                for call in calls_in(event.content)
            ]
        elif isinstance(event, events.Calling) and answers:
            answers[0] = replace(answers[0], text=CUT_OFF, refused=False, failed=True)
        elif isinstance(event, events.Returned):
            del answers[:1]
    return [answer for answers in waiting.values() for answer in answers]


def rebuild_history(saved: Sequence[Event], conversation: str = events.MAIN) -> History:
    """The history as the loop had it, with every call answered."""
    history: History = []
    calls: list[types.FunctionCall] = []
    results: list[Result] = []
    for event in (*saved, *missing_results(saved)):
        match event:
            case _ if event.conversation != conversation:
                continue
            case events.Prompted(content) | events.Replied(content):
                history.append(content)
                calls, results = calls_in(content), []
            case events.Returned(_, text, refused):
                results.append(Result(text, refused))
                if len(results) == len(calls):
                    history.append(results_turn(calls, results))
    return history
