"""What saved runs are made of: private folders, append-only JSON Lines, and locks."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from runtime.outcome import AgentError


def make_private_folder(path: Path) -> None:
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)


def private(path: str, flags: int) -> int:
    """An opener for files that only their owner can read."""
    return os.open(path, flags, 0o600)


def append_line(path: Path, line: str) -> None:
    with open(path, "a+b", opener=private) as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":  # a kill cut the last line
            whole, _, last = path.read_bytes().rpartition(b"\n")
            try:
                json.loads(last)
                file.write(b"\n")
            except ValueError:
                file.truncate(len(whole) + bool(whole))
        file.write(f"{line}\n".encode())


def read_lines(path: Path) -> Iterator[Any]:
    """Each line's value. A last line that was cut short is left out; any other bad one is a ValueError."""
    with path.open(encoding="utf-8-sig") as file:
        for line in filter(str.strip, file):
            try:
                yield json.loads(line)
            except ValueError:
                if line.endswith("\n"):
                    raise


@contextmanager
def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Raises BlockingIOError if it is held. The system frees it however the holder ends."""
    import fcntl  # absent on Windows, where importing us must still work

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


def is_locked(folder: Path) -> bool:
    try:
        with lock(folder, shared=True):
            return False
    except BlockingIOError:
        return True


@contextmanager
def lock_for_changes(folder: Path) -> Iterator[None]:
    """One changing run at a time, or each would take the other's changes for its own."""
    with ExitStack() as locks:
        try:
            locks.enter_context(lock(folder))
            for parent in folder.parents:  # a run in a parent folder changes this one too
                with suppress(PermissionError):
                    locks.enter_context(lock(parent, shared=True))
        except BlockingIOError:
            problem = f"Another run is changing {folder}. Wait until it ends, then try again."
            raise AgentError(problem, status="busy") from None
        yield
