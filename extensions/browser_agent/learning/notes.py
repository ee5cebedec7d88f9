"""Skills and memories are both Notes: one JSON file each, at a path that is its name."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from extensions.browser_agent.json_model import Json, JsonModel, Version
from extensions.browser_agent.safety.audit import timestamp
from functions.text import write_atomically
from runtime.outcome import AgentError
from runtime.runs.files import make_private_folder

NAME = re.compile(r"\w[\w.-]{0,199}(/\w[\w.-]{0,199}){0,7}")
SLUG_CHARS = 50

log = logging.getLogger(__name__)


class Note(JsonModel):
    version: Version = 1
    name: str
    summary: str
    content: str  # Markdown
    see_also: list[str] = Field(default_factory=list)
    resources: Json = Field(default_factory=dict)  # by file name, such as schema.json
    created_at: str = Field(default_factory=timestamp)
    updated_at: str = Field(default_factory=timestamp)


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:SLUG_CHARS].strip("-")


def site_name(host: str) -> str:
    """A host as it stands in a skill's name: bsky.app is bsky-app."""
    return re.sub(r"[^a-z0-9_]+", "-", host.lower()).strip("-")


def save_json(path: Path, value: JsonModel) -> None:
    """Writes the file in one step, so that another worker never reads half of it."""
    make_private_folder(path.parent)
    write_atomically(path, (json.dumps(value.as_json(), indent=2) + "\n").encode())


@dataclass(frozen=True)
class NoteStore:
    folder: Path

    def path(self, name: str) -> Path:
        if not NAME.fullmatch(name):
            problem = f'"{name}" is not a valid name. Names look like sites/example-com/login.'
            raise AgentError(problem, status="invalid_input")
        return self.folder / f"{name}.json"

    def names(self) -> list[str]:
        paths = (path.relative_to(self.folder).with_suffix("") for path in self.folder.rglob("*.json"))
        return sorted(filter(NAME.fullmatch, map(Path.as_posix, paths)))

    def get(self, name: str) -> Note | None:
        try:
            text = self.path(name).read_text("utf-8-sig", "replace")
        except FileNotFoundError:
            return None
        note = Note.read(text, f"The file of {name} cannot be read", "unreadable")
        return note.model_copy(update={"name": name})  # someone may have moved the file

    def readable(self, names: list[str]) -> Iterator[Note]:
        """One bad file must not hide the others."""
        for name in names:
            try:
                if note := self.get(name):
                    yield note
            except (AgentError, OSError) as error:
                log.warning("%s", error)

    def revised(self, note: Note) -> Note:
        """The note as it would be saved. It keeps the old note's creation time and attachments."""
        old = self.get(note.name)
        if old is None:
            return note
        resources = old.resources | note.resources
        return note.model_copy(update={"created_at": old.created_at, "resources": resources})

    def save(self, note: Note) -> None:
        self.put(note.name, self.revised(note))

    def put(self, name: str, note: Note | None) -> None:
        """Stores exactly this note. None deletes it."""
        if note:
            save_json(self.path(name), note)
        else:
            self.path(name).unlink(missing_ok=True)
