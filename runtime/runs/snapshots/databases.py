"""SQLite keeps a database in up to four files. If they come from different moments, it is corrupt."""

import re
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from runtime.runs.snapshots.copies import Copies, Entry, digest_of_file


def related_names(name: str) -> list[str]:
    """The names of all four files, if this is one of them. The main file comes first."""
    main = re.sub("-(wal|shm|journal)$", "", name)
    return [main, f"{main}-wal", f"{main}-shm", f"{main}-journal"]


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False


def digest_after_closing(copies: Copies, main: Entry, log: Entry) -> str:
    """When its last user closes a database, SQLite moves the log into the main file. We do so in a copy."""
    import sqlite3

    with suppress(OSError, sqlite3.Error), tempfile.TemporaryDirectory(dir=copies.folder.parent) as place:
        copies.rebuild(main, Path(place, "db"))
        copies.rebuild(log, Path(place, "db-wal"))
        with closing(sqlite3.connect(Path(place, "db"))) as database:
            database.execute("pragma wal_checkpoint")
        return digest_of_file(Path(place, "db"))
    return ""
