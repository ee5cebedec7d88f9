"""The file operations of saved runs that differ between Windows, Linux and macOS."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from functions.text import digest

if sys.platform == "win32":
    import msvcrt

    LOCK_BYTES = 2**30

    @contextmanager
    def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
        """Windows locks only bytes of a file, and shares no lock. So a sharer takes one byte, not all."""
        name = digest(os.fsencode(os.path.normcase(os.path.realpath(folder))))
        (place := Path(tempfile.gettempdir(), "agent-smith-locks")).mkdir(exist_ok=True)
        with open(place / name, "ab", buffering=0) as file:
            file.seek(secrets.randbelow(LOCK_BYTES) if shared else 0)
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1 if shared else LOCK_BYTES)
            except PermissionError:
                raise BlockingIOError from None
            yield

else:
    import fcntl

    @contextmanager
    def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
        """Raise BlockingIOError if another process has the lock. It is freed when that process ends."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                raise
            except OSError:
                pass  # some network file systems cannot lock a folder
            yield
        finally:
            os.close(descriptor)
