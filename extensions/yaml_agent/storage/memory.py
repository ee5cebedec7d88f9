"""One SQLite file that holds the latest turns of each conversation, and the notes that agents share."""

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
from extensions.yaml_agent.spec.agent_file import MemoryWindow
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
NEWEST_TURNS = "FROM turns WHERE agent = ? AND conversation = ? ORDER BY id DESC LIMIT ?"
NO_LIMIT = -1  # for SQLite's LIMIT
BEST_NOTES = 3
SUMMARY_TURNS, SUMMARY_WIDTH = 50, 200  # a summary has this many turns, and this many characters of each text


def normalized(text: str) -> str:
    """Return text for comparing. It has one letter case, and one encoding for each accented letter."""
    return unicodedata.normalize("NFC", text.casefold())


class Memory:
    def __init__(self, home: Path | None) -> None:
        """Without a `home`, nothing is saved on disk, and the memory ends with the process."""
        self.path = home / "memory.db" if home else None
        self._in_use = Lock()  # all threads share one connection

    @cached_property
    def _database(self) -> sqlite3.Connection:
        if self.path:
            make_private_folder(self.path.parent)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        database = sqlite3.connect(self.path or ":memory:", timeout=30, check_same_thread=False)
        weakref.finalize(self, database.close)
        if self._version_of(database) == 0:
            with suppress(sqlite3.OperationalError):  # another process is setting it; both modes work
                database.execute("PRAGMA journal_mode = WAL")
            database.executescript(TABLES)
        database.execute("PRAGMA synchronous = NORMAL")  # otherwise each answer would wait for the disk
        return database

    def _version_of(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise AgentError(f"{self.path} was saved by a newer Agent Smith. Upgrade to open it.")
        return version

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Open one transaction."""
        try:
            with self._in_use, self._database as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            advice = "Check the disk, or move the file away to start a new one."
            raise AgentError(f"The memory in {self.path} cannot be used ({error}). {advice}") from None

    def recall(self, agent: str, conversation: str, window: MemoryWindow) -> History:
        with self._open() as database:
            query = f"SELECT input, output {NEWEST_TURNS}"
            turns = database.execute(query, (agent, conversation, _turns_kept(window))).fetchall()[::-1]
        older, recent = turns[: -window.max_turns], turns[-window.max_turns :]  # with 0, all are recent
        history: History = []
        for question, answer in recent:
            summary = "" if history else _summary_of(older)
            history.append(user_turn(summary + question))
            history.append(types.Content(role="model", parts=[types.Part(text=answer)]))
        return history

    def remember(
        self, agent: str, conversation: str, window: MemoryWindow, question: str, answer: str
    ) -> None:
        with self._open() as database:
            database.execute(
                "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)", (agent, conversation, question, answer)
            )
            if window.max_turns:
                delete_older = f"DELETE FROM turns WHERE id IN (SELECT id {NEWEST_TURNS} OFFSET ?)"
                database.execute(delete_older, (agent, conversation, NO_LIMIT, _turns_kept(window)))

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
        phrase = normalized(query).strip()
        words = set(re.findall(r"[^\W_]+", phrase))

        def score(note: tuple[str, str]) -> tuple[bool, int]:
            text = normalized(" ".join(note))
            return phrase in text, sum(word in text for word in words)

        with self._open() as database:
            notes = database.execute("SELECT key, value FROM notes ORDER BY id DESC")
            return [note for note in heapq.nlargest(BEST_NOTES, notes, key=score) if any(score(note))]


def _turns_kept(window: MemoryWindow) -> int:
    if not window.max_turns:
        return NO_LIMIT
    return window.max_turns + (SUMMARY_TURNS if window.policy == "summarize" else 0)


def _summary_of(turns: list[tuple[str, str]]) -> str:
    """Shorten each turn to one line. No model is asked, so the summary is free and invents nothing."""

    def shortened(text: str) -> str:
        text = " ".join(text.split())
        return text if len(text) <= SUMMARY_WIDTH else f"{text[:SUMMARY_WIDTH]}..."

    lines = "".join(f"- User: {shortened(asked)} | You: {shortened(answer)}\n" for asked, answer in turns)
    return f"Summary of our earlier conversation:\n{lines}\n" if turns else ""
