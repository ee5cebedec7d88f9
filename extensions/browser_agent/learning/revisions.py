"""What each pass of a dream replaced, kept so that the pass can be undone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from extensions.browser_agent.json_model import JsonModel, Version
from extensions.browser_agent.learning.library import Library
from extensions.browser_agent.learning.notes import Note, save_json
from runtime.outcome import AgentError
from runtime.runs.files import lock, make_private_folder


class Change(JsonModel):
    kind: str = Field(validation_alias="shelf", serialization_alias="shelf", pattern="^(skills|memories)$")
    name: str
    before: Note | None = None
    after: Note | None = None

    def __str__(self) -> str:
        verb = "deleted" if self.after is None else "rewrote" if self.before else "added"
        return f"{verb} {self.name}"


class Revision(JsonModel):
    version: Version = 1
    id: str = Field(pattern=r"^[\w-]+$")  # the dream's id, then the pass's number and name
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    changes: list[Change]
    undone: bool = False

    def __str__(self) -> str:
        return f"{self.id}{' (taken back)' if self.undone else ''}: {', '.join(map(str, self.changes))}"


def dreams_folder(library: Library) -> Path:
    folder = library.folder / "dreams"
    make_private_folder(folder)
    return folder


@contextmanager
def exclusive(library: Library) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(lock(dreams_folder(library)))
        except BlockingIOError:
            raise AgentError("This tenant is dreaming already. Wait until it ends.", status="busy") from None
        yield


def apply(library: Library, revision: Revision) -> None:
    if revision.changes:
        save_json(dreams_folder(library) / f"{revision.id}.json", revision)  # first, in case we are killed
    for change in revision.changes:
        library.stores[change.kind].put(change.name, change.after)


def revisions(library: Library) -> list[Revision]:
    """The oldest first."""
    paths = dreams_folder(library).glob("*.json")
    found = [Revision.read(path.read_bytes(), f"{path} cannot be read", "unreadable") for path in paths]
    return sorted(found, key=lambda revision: revision.time)


def undo(library: Library, wanted: str = "") -> Iterator[str]:
    """Undoes one pass, or every pass of one dream. With no id, it undoes the latest pass."""
    with exclusive(library):
        in_effect = [revision for revision in reversed(revisions(library)) if not revision.undone]
        chosen = [r for r in in_effect if f"{r.id}-".startswith(f"{wanted}-")] if wanted else in_effect[:1]
        if not chosen:
            raise AgentError(f"There is no {'such ' if wanted else ''}pass to take back. See dream --list.")
        for revision in chosen:
            _take_back(library, revision)
            yield f"Took back {revision}"


def _take_back(library: Library, revision: Revision) -> None:
    for change in revision.changes:
        if library.stores[change.kind].get(change.name) not in (change.after, change.before):
            raise AgentError(
                f"{revision.id} was not taken back, since {change.name} has changed again. Take back the "
                f"later pass first, or copy what you need from {dreams_folder(library) / revision.id}.json."
            )
    for change in revision.changes:
        library.stores[change.kind].put(change.name, change.before)
    save_json(dreams_folder(library) / f"{revision.id}.json", revision.model_copy(update={"undone": True}))
