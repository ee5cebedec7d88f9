"""What outlasts a request, in one SQLite file: each conversation's window, and the shared notes."""

import heapq
import re
import sqlite3
import unicodedata
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock

from google.genai import types

import config
from functions.errors import ToolError
from runtime.history import History, user_turn
from runtime.outcome import AgentError
from runtime.runs.files import make_private_folder

VERSION = 1
TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS turns (id INTEGER PRIMARY KEY, agent, conversation, input, output);
CREATE INDEX IF NOT EXISTS by_conversation ON turns (agent, conversation, id);
CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, key UNIQUE, value);
PRAGMA user_version = {VERSION};
COMMIT;
"""
WINDOW = "FROM turns WHERE agent = ? AND conversation = ? ORDER BY id DESC LIMIT ?"
BEST_NOTES = 3


def folded(text: str) -> str:
    """For comparing: in one letter case, and with one spelling of each accent."""
    return unicodedata.normalize("NFC", text.casefold())


class Memory:
    def __init__(self, home: Path) -> None:
        self.path = home / "memory.db"
        self._in_use = Lock()  # all threads share one connection

    @cached_property
    def _database(self) -> sqlite3.Connection:
        make_private_folder(self.path.parent)
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        weakref.finalize(self, database.close)
        if self._version_of(database) == 0:
            with suppress(sqlite3.OperationalError):  # another process is at it; either mode works
                database.execute("PRAGMA journal_mode = WAL")
            database.executescript(TABLES)
        database.execute("PRAGMA synchronous = NORMAL")  # or each answer would wait for the disk
        return database

    def _version_of(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise AgentError(f"{self.path} was saved by a newer Agent Smith. Upgrade to open it.")
        return version

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        try:
            with self._in_use, self._database as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            advice = "Check the disk, or move the file away to start afresh."
            raise AgentError(f"The memory in {self.path} cannot be used ({error}). {advice}") from None

    def recall(self, agent: str, conversation: str, window: int) -> History:
        with self._open() as database:
            turns = database.execute(
                f"SELECT input, output {WINDOW}", (agent, conversation, window)
            ).fetchall()
        history: History = []
        for question, answer in reversed(turns):
            history += [user_turn(question), types.Content(role="model", parts=[types.Part(text=answer)])]
        return history

    def remember(self, agent: str, conversation: str, window: int, question: str, answer: str) -> None:
        with self._open() as database:
            database.execute(
                "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)", (agent, conversation, question, answer)
            )
            older = f"SELECT id {WINDOW} OFFSET ?"
            database.execute(f"DELETE FROM turns WHERE id IN ({older})", (agent, conversation, -1, window))

    def forget(self, agent: str, conversation: str) -> None:
        with self._open() as database:
            database.execute("DELETE FROM turns WHERE agent = ? AND conversation = ?", (agent, conversation))

    def save(self, key: str, value: str) -> None:
        if not (key.strip() and value.strip()):
            raise ToolError("a note needs both a key and a value")
        if len(key + value) > config.MAX_CHARS:
            raise ToolError(f"a note may be {config.MAX_CHARS} characters at most. Split it.")
        with self._open() as database:
            database.execute("REPLACE INTO notes VALUES (NULL, ?, ?)", (key.strip(), value))

    def search(self, query: str) -> list[tuple[str, str]]:
        """Notes that hold the whole query come first, then those with most of its words, then the newest."""
        phrase = folded(query).strip()
        words = set(re.findall(r"[^\W_]+", phrase))

        def fit(note: tuple[str, str]) -> tuple[bool, int]:
            text = folded(" ".join(note))
            return phrase in text, sum(word in text for word in words)

        with self._open() as database:
            notes = database.execute("SELECT key, value FROM notes ORDER BY id DESC")
            return [note for note in heapq.nlargest(BEST_NOTES, notes, key=fit) if any(fit(note))]
