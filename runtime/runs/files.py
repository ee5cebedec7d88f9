"""File operations for saved runs: private folders, JSON Lines files, temporary files and locks."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from runtime.outcome import AgentError
from runtime.runs.system import allow_removal, clone
from runtime.runs.system import lock as lock
from sandbox.folders import is_real_folder


def make_private_folder(path: Path) -> None:
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)


def private(path: str, flags: int) -> int:
    """An opener for files that only their owner can read."""
    return os.open(path, flags, 0o600)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    if os.name != "nt":  # there, we could not remove our name without changing the mode of the user's
        with suppress(OSError):  # for example, the two are on different file systems
            return os.link(source, target)
    remove(draft := Path(f"{target}.part"))
    clone(source, draft)
    shutil.copystat(source, draft)
    return os.replace(draft, target)


def remove(path: Path) -> None:
    """Remove a file, a link or a whole folder, if it is there."""
    with suppress(FileNotFoundError):
        allow_removal(path)
        (shutil.rmtree if is_real_folder(path) else os.unlink)(path)


def put_in_place(draft: Path, path: Path) -> None:
    """As far as we are allowed, the file keeps its owner and group."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        old, mode = path.stat(), draft.stat().st_mode
        allow_removal(path)
        shutil.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(mode)
    draft.replace(path)


def draft_beside(path: Path) -> Path:
    """A temporary name, like those that `write_atomically` uses."""
    return path.with_name(f".agent-smith-{secrets.token_hex(4)}.tmp")


def remove_drafts(folder: Path) -> None:
    """A kill can leave our temporary files in the user's folder."""
    for draft in folder.glob(".agent-smith-????????.tmp"):
        remove(draft)


def append_line(path: Path, line: str) -> None:
    with open(path, "a+b", opener=private) as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):  # a kill cut the last line
            whole, _, last = path.read_bytes().rpartition(b"\n")
            try:
                json.loads(last)
                file.write(b"\n")
            except ValueError:
                file.truncate(len(whole) + bool(whole))
        file.write(f"{line}\n".encode())


def read_lines(path: Path) -> Iterator[Any]:
    """Yield each line's value. We skip a last line that was cut short. Other bad lines raise ValueError."""
    with path.open(encoding="utf-8-sig") as file:
        for line in filter(str.strip, file):
            try:
                yield json.loads(line)
            except ValueError:
                if line.endswith("\n"):
                    raise


def is_locked(folder: Path) -> bool:
    try:
        with lock(folder, shared=True):
            return False
    except BlockingIOError:
        return True


@contextmanager
def lock_for_changes(folder: Path) -> Iterator[None]:
    """Only one run may change a folder at a time. Otherwise each would record the other's changes."""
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
