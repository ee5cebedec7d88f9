"""One tenant's skills, memories and audit log."""

import logging
from collections.abc import Iterable
from pathlib import Path

from extensions.browser_agent.learning.embeddings import Embeddings
from extensions.browser_agent.learning.index import rank
from extensions.browser_agent.learning.notes import Note, NoteStore, site_name
from runtime.outcome import AgentError

EXAMPLE_PRIMERS = Path(__file__).parent / "primers"

log = logging.getLogger(__name__)


class Library:
    def __init__(self, folder: Path, embeddings: Embeddings | None = None) -> None:
        self.folder, self.embeddings = folder, embeddings  # the folder may be shared between machines
        self.skills, self.memories = NoteStore(folder / "skills"), NoteStore(folder / "memories")
        self.stores = {"skills": self.skills, "memories": self.memories}
        self.audit_folder = folder / "audit"

    def search(self, query: str, hosts: list[str]) -> dict[str, list[str]]:
        """The names that match in each store, the best first. Notes on other sites are left out."""
        found = {}
        for kind, store in self.stores.items():
            notes = list(store.readable([name for name in store.names() if _concerns(name, hosts)]))
            texts = [f"{note.name}\n{note.summary}\n{note.content}" for note in notes]
            ranking = rank(f"{' '.join(hosts[:1])} {query}", texts, self.embeddings) if notes else []
            found[kind] = [notes[index].name for index in ranking]
        return found

    def seed(self, folders: Iterable[Path]) -> None:
        """Each Markdown file becomes the skill that its path names, unless there is one already."""
        for folder in folders:
            for path in sorted(folder.rglob("*.md")):
                try:
                    self._seed_one(path, list(path.relative_to(folder).with_suffix("").parts))
                except (AgentError, OSError, UnicodeError) as error:
                    log.warning("The primer %s was not seeded: %s", path, error)

    def _seed_one(self, path: Path, parts: list[str]) -> None:
        if parts[0] == "sites" and len(parts) > 2:
            parts[1] = site_name(parts[1])
        name = "/".join(parts)
        if not self.skills.path(name).exists():
            text = path.read_text("utf-8-sig").strip()
            self.skills.save(Note(name=name, summary=text.partition("\n")[0].strip("# "), content=text))


def _concerns(note_name: str, hosts: list[str]) -> bool:
    top, *rest = note_name.split("/")
    if top != "sites" or not rest or not hosts:
        return True
    site = f"-{site_name(rest[0])}"
    names = [f"-{site_name(host)}" for host in hosts]
    return any(site.endswith(name) or name.endswith(site) for name in names)  # www or not
