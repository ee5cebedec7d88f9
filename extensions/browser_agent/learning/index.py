"""Search over a tenant's notes. The index is only a cache: delete it, and it is rebuilt from the files."""

import logging
import math
import re
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from extensions.browser_agent.learning.embeddings import Embeddings
from extensions.browser_agent.learning.notes import NoteStore
from runtime.outcome import AgentError
from runtime.runs.files import make_private_folder

TABLES = """
CREATE TABLE IF NOT EXISTS files(id INTEGER PRIMARY KEY, key UNIQUE, stamp, model, vector);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, tokenize='porter unicode61');
"""
QUERY_WORDS = 100
EMBEDDED_AT_ONCE = 64  # for each search, so that a large library catches up without holding up a task
FUSION = 60  # the customary constant of reciprocal rank fusion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Index:
    path: Path
    stores: Mapping[str, NoteStore]
    embeddings: Embeddings | None = None

    def search(self, query: str, wanted: Callable[[str], bool]) -> list[str]:
        """Keys such as "skills/sites/example-com/login", the best first."""
        try:
            return self._search(query, wanted)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise
            self.path.unlink(missing_ok=True)  # it is damaged
            return self._search(query, wanted)

    def _search(self, query: str, wanted: Callable[[str], bool]) -> list[str]:
        make_private_folder(self.path.parent)
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(TABLES)
            self._catch_up(db)
            rankings = [_by_words(db, query)]
            if self.embeddings:
                try:
                    rankings.append(_by_meaning(db, query, self.embeddings))
                except AgentError as error:
                    log.warning("%s Searching by words alone.", error)
        return _fuse(filter(wanted, ranking) for ranking in rankings)

    def _catch_up(self, db: sqlite3.Connection) -> None:
        """Other workers and people change the files, so every search starts by comparing."""
        stamps = {}
        for kind, store in self.stores.items():
            for name in store.names():
                with suppress(FileNotFoundError):
                    stat = store.path(name).stat()
                    stamps[f"{kind}/{name}"] = f"{stat.st_mtime_ns} {stat.st_size} {stat.st_ino}"
        indexed = dict(db.execute("SELECT key, stamp FROM files"))
        with db:
            for key in {key for key, _ in stamps.items() ^ indexed.items()}:
                db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM files WHERE key = ?)", [key])
                db.execute("DELETE FROM files WHERE key = ?", [key])
                kind, _, name = key.partition("/")
                for note in self.stores[kind].readable([name] if key in stamps else []):
                    row = db.execute("INSERT INTO files(key, stamp) VALUES (?, ?)", [key, stamps[key]])
                    text = f"{note.name}\n{note.summary}\n{note.content}"
                    db.execute("INSERT INTO words(rowid, text) VALUES (?, ?)", [row.lastrowid, text])


def _by_words(db: sqlite3.Connection, query: str) -> list[str]:
    """FTS5 ranks by BM25. Each word is quoted, or "AND" and "bsky.app" would be read as its syntax."""
    words = list(dict.fromkeys(re.findall(r"\w+", query.lower())))[:QUERY_WORDS]
    match = " OR ".join(f'"{word}"' for word in words) or '""'
    select = "SELECT key FROM words JOIN files ON id = words.rowid WHERE words MATCH ? ORDER BY rank"
    return [key for (key,) in db.execute(select, [match])]


def _by_meaning(db: sqlite3.Connection, query: str, embed: Embeddings) -> list[str]:
    select = "SELECT key, stamp, text FROM files JOIN words ON id = words.rowid WHERE model IS NOT ? LIMIT ?"
    new = db.execute(select, [embed.model, EMBEDDED_AT_ONCE]).fetchall()
    wanted, *vectors = embed([query, *(text for _, _, text in new)])
    with db:
        for (key, stamp, _), vector in zip(new, vectors, strict=True):
            values = [embed.model, array("f", vector).tobytes(), key, stamp]
            db.execute("UPDATE files SET model = ?, vector = ? WHERE key = ? AND stamp = ?", values)
    stored = db.execute("SELECT key, vector FROM files WHERE model = ?", [embed.model])
    likeness = {key: _cosine(wanted, array("f", vector)) for key, vector in stored}
    return sorted((key for key in likeness if likeness[key] > 0), key=lambda key: -likeness[key])


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(a * b for a, b in zip(one, other, strict=False)) / lengths if lengths else 0


def _fuse(rankings: Iterable[Iterable[str]]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, key in enumerate(ranking):
            scores[key] += 1 / (FUSION + place)
    return sorted(scores, key=lambda key: -scores[key])
