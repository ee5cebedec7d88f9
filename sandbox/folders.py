"""Walks through a folder, and knows which folders are not the user's own work."""

import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

VENDORED = {".git", ".venv", "node_modules"}
CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
JUNCTION = 0xA0000003

Item = os.DirEntry[str]


def is_vendored(folder: str | Path) -> bool:
    """Whether a folder belongs to git, to npm or to a virtual environment."""
    markers = (os.path.join(folder, marker) for marker in ("pyvenv.cfg", "conda-meta"))
    return os.path.basename(folder) in VENDORED or any(map(os.path.exists, markers))


def is_own_work(folder: Item) -> bool:
    return folder.name not in CACHES and not is_vendored(folder.path)


def is_link(status: os.stat_result) -> bool:
    """A junction on Windows is a link too, though it looks like a folder."""
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == JUNCTION


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not is_link(path.lstat())


def make_link(target: str, path: Path) -> None:
    try:
        path.symlink_to(target)
    except OSError:  # on Windows, a symbolic link needs a privilege, but a junction to a folder does not
        if sys.platform != "win32" or not (path.parent / target).is_dir():
            raise
        __import__("_winapi").CreateJunction(str(path.parent / target.removeprefix("\\\\?\\")), str(path))


def walk(top: str | Path, enter: Callable[[Item], bool] = is_own_work) -> Iterator[tuple[str, Item]]:
    """Each item under `top` with its path from there, the nearest first. No link is followed.

    A folder is always given, but its contents only if `enter` agrees.
    """
    waiting = deque([("", str(top))])
    while waiting:
        prefix, folder = waiting.popleft()
        try:
            items = sorted(os.scandir(folder), key=lambda item: item.name)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        for item in items:
            yield prefix + item.name, item
            if item.is_dir(follow_symlinks=False) and enter(item) and not _is_junction(item):
                waiting.append((f"{prefix}{item.name}/", item.path))


def _is_junction(item: Item) -> bool:
    return os.name == "nt" and is_link(item.stat(follow_symlinks=False))
