"""One SQLite file that holds the latest turns of each conversation, notes, and unanswered messages."""

import heapq
import re
import sqlite3
import unicodedata
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from google.genai import types

import config
from extensions.yaml_agent.spec.agent_file import MemoryWindow
from functions.errors import ToolError
from runtime.history import History, user_turn
from runtime.outcome import AgentError
from runtime.runs.files import make_private_folder

OWNER = "cli"  # the person at the command line
MIGRATIONS = [  # each takes the file to its next version
    """
    CREATE TABLE turns (id INTEGER PRIMARY KEY, agent, conversation, input, output);
    CREATE INDEX by_conversation ON turns (agent, conversation, id);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, key UNIQUE, value)
    """,
    # Version 1 does not say whose a note is. So only the owner gets those notes, through any agent.
    f"""
    ALTER TABLE notes RENAME TO old_notes;
    CREATE TABLE notes (id INTEGER PRIMARY KEY, agent, person, key, value, UNIQUE (person, agent, key));
    INSERT INTO notes SELECT id, '', '{OWNER}', key, value FROM old_notes;
    DROP TABLE old_notes;
    CREATE TABLE unanswered (bot, address, UNIQUE (bot, address))
    """,
]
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
        if self._version_of(database) < len(MIGRATIONS):
            with suppress(sqlite3.OperationalError):  # another process is setting it; both modes work
                database.execute("PRAGMA journal_mode = WAL")
            with database:
                database.execute("BEGIN IMMEDIATE")  # from here on, no other process can migrate it
                for statement in ";".join(MIGRATIONS[self._version_of(database) :]).split(";"):
                    database.execute(statement)
                database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        database.execute("PRAGMA synchronous = NORMAL")  # otherwise each answer would wait for the disk
        return database

    def _version_of(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise AgentError(f"{self.path} was saved by a newer Agent Smith. Upgrade to open it.")
        return version

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._in_use, self._database as database:
                return database.execute(statement, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            advice = "Check the disk, or move the file away to start a new one."
            raise AgentError(f"The memory in {self.path} cannot be used ({error}). {advice}") from None

    def recall(self, agent: str, conversation: str, window: MemoryWindow) -> History:
        query = f"SELECT input, output {NEWEST_TURNS}"
        turns = self._execute(query, agent, conversation, _turns_kept(window))[::-1]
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
        self._execute("INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)", agent, conversation, question, answer)
        if window.max_turns:
            delete_older = f"DELETE FROM turns WHERE id IN (SELECT id {NEWEST_TURNS} OFFSET ?)"
            self._execute(delete_older, agent, conversation, NO_LIMIT, _turns_kept(window))

    def forget(self, agent: str, conversation: str) -> None:
        self._execute("DELETE FROM turns WHERE agent = ? AND conversation = ?", agent, conversation)

    def add_unanswered(self, bot: int, address: str) -> None:
        self._execute("REPLACE INTO unanswered VALUES (?, ?)", bot, address)

    def remove_unanswered(self, bot: int, address: str) -> None:
        self._execute("DELETE FROM unanswered WHERE bot = ? AND address = ?", bot, address)

    def unanswered(self, bot: int) -> list[str]:
        return [address for (address,) in self._execute("SELECT address FROM unanswered WHERE bot = ?", bot)]

    def save(self, agent: str, person: str, key: str, value: str) -> None:
        if not (key.strip() and value.strip()):
            raise ToolError("a note needs both a key and a value")
        if len(key + value) > config.MAX_CHARS:
            raise ToolError(f"a note may be {config.MAX_CHARS} characters at most. Split it.")
        self._execute("REPLACE INTO notes VALUES (NULL, ?, ?, ?, ?)", agent, person, key.strip(), value)

    def search(self, agent: str, person: str, query: str) -> list[tuple[str, str]]:
        """Notes that hold the whole query come first, then those with most of its words, then the newest."""
        phrase = normalized(query).strip()
        words = set(re.findall(r"[^\W_]+", phrase))

        def score(note: tuple[str, str]) -> tuple[bool, int]:
            text = normalized(" ".join(note))
            return phrase in text, sum(word in text for word in words)

        newest_of_each_key = "SELECT key, value, max(id) FROM notes WHERE person = ? AND agent IN (?, '')"
        rows = self._execute(f"{newest_of_each_key} GROUP BY key ORDER BY max(id) DESC", person, agent)
        best = heapq.nlargest(BEST_NOTES, [(key, value) for key, value, _ in rows], key=score)
        return [note for note in best if any(score(note))]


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
