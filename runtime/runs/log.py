"""Saves each event of a run to its transcript, and passes it on to listeners such as the console."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runtime.events import Emit, Event, Notice, to_json
from runtime.masking import Secrets
from runtime.runs.files import append_line
from runtime.runs.transcript import TRANSCRIPT
from runtime.settings import hide

OUTSIDE_TEXT = ("prompt", "text", "diff", "output", "problem")  # the fields of events that may hold a secret


@dataclass
class EventLog:
    directory: Path  # this run's own folder among the saved runs
    events: list[Event]
    listeners: Sequence[Emit]
    secrets: Secrets = field(repr=False)
    problem: str = ""  # why saving failed, if it did

    def emit(self, event: Event) -> None:
        texts = {name: getattr(event, name) for name in OUTSIDE_TEXT if hasattr(event, name)}
        event = replace(event, **{name: self.secrets.hide(text) for name, text in texts.items()})
        self.events.append(event)
        self.save(event)
        for listener in self.listeners:
            listener(event)

    def save(self, event: Event) -> None:
        if not self.problem:
            try:
                append_line(self.directory / TRANSCRIPT, hide(to_json(event), self.secrets.keys))
            except OSError as error:
                self.stop_saving(error)

    def stop_saving(self, error: OSError) -> None:
        self.problem = f"The run cannot be saved in {self.directory.parent} ({error.strerror or error})"
        self.emit(Notice(f"{self.problem}. From here on, it can read but will change no file."))
