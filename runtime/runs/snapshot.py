"""Takes stock of a folder, and keeps a copy of each file so that it can be put back."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import config
from functions.paths import CACHES, is_secret, is_vendored
from functions.text import digest
from runtime.runs.files import private


class Entry(NamedTuple):
    kind: str  # "file", "link", "folder", or "skipped" for what we keep no copy of
    mode: int = 0
    content: str = ""  # a file's digest, a link's target, or a skipped file's size and time


Tree = dict[str, Entry]  # by path, relative to the folder


class Snapshots:
    def __init__(self, folder: Path, copies: Path) -> None:
        self.folder, self.copies = folder, copies
        self.known: dict[str, tuple[tuple[int, ...], Entry]] = {}  # spares reading a file that is as it was

    def take(self, names: list[str] | None = None, *, keep: bool = True) -> Tree:
        """The whole folder, or only these paths. Without `keep`, no copies are made."""
        if names is not None:
            return {name: entry for name in names if (entry := self.describe(name, keep=keep))}
        tree: Tree = {}
        waiting = [""]
        while waiting:
            parent = waiting.pop()
            children: list[str] = []
            with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
                children = os.listdir(f"{self.folder}/{parent}")
            for child in children:
                name = parent + child
                if child in CACHES or not (entry := self.describe(name, keep=keep)):
                    continue
                if entry.kind == "folder" and is_vendored(f"{self.folder}/{name}"):
                    entry = Entry("skipped", entry.mode)
                elif entry.kind == "folder":
                    waiting.append(f"{name}/")
                tree[name] = entry
        return tree

    def describe(self, name: str, *, keep: bool = False) -> Entry | None:
        path = f"{self.folder}/{name}"
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        stamp = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (known := self.known.get(name)) and known[0] == stamp:
            return known[1]
        if stat.S_ISLNK(status.st_mode):
            return Entry("link", content=os.readlink(path))
        if stat.S_ISDIR(status.st_mode):
            return Entry("folder", stat.S_IMODE(status.st_mode))
        is_settled = _has_settled(status)
        entry = self._describe_file(path, status, keep)
        if keep and is_settled:
            self.known[name] = (stamp, entry)
        return entry

    def _describe_file(self, path: str, status: os.stat_result, keep: bool) -> Entry:
        mode = stat.S_IMODE(status.st_mode)
        skipped = Entry("skipped", mode, f"{status.st_size}:{status.st_mtime_ns}")
        is_ordinary = stat.S_ISREG(status.st_mode) and status.st_size <= config.MAX_FILE_BYTES
        if not is_ordinary or is_secret(os.path.basename(path)):
            return skipped
        try:
            with open(path, "rb") as file:
                data = file.read()
        except (PermissionError, FileNotFoundError):
            return skipped
        entry = Entry("file", mode, digest(data))
        if keep and not os.path.exists(copy := f"{self.copies}/{entry.content}"):
            with open(f"{copy}.part", "wb", opener=private) as draft:
                draft.write(data)
            os.replace(f"{copy}.part", copy)
        return entry

    def read(self, entry: Entry) -> bytes:
        data = (self.copies / entry.content).read_bytes()
        if digest(data) != entry.content:
            raise OSError("its saved copy is damaged")
        return data


def _has_settled(status: os.stat_result) -> bool:
    """A file that changed within this tick of the clock could change again and keep its times."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - status.st_ctime_ns > tick
