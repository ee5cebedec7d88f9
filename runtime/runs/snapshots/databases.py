"""SQLite keeps a database in up to four files. If they come from different moments, it is corrupt."""

import re
from contextlib import suppress
from pathlib import Path


def related_names(name: str) -> list[str]:
    """The names of all four files, if this is one of them. The main file comes first."""
    main = re.sub("-(wal|shm|journal)$", "", name)
    return [main, f"{main}-wal", f"{main}-shm", f"{main}-journal"]


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False
