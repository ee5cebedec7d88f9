"""The saved copies of a run's files, and how a file or a whole repository is rebuilt from them."""

import json
import os
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from functions.text import digest, write_atomically
from runtime.runs.files import link_or_copy, private
from runtime.runs.snapshots.repository import staged_files

DAMAGED = "its saved copy is damaged"


class Entry(NamedTuple):
    """What a snapshot found at one path. `content` depends on `kind`:

    file, secret   the digest of its bytes; a secret is a .env file
    link           its target
    folder         nothing, because each path inside has its own entry
    repository     a whole .git folder: the digest of a listing of the entries inside
    index, object  inside a repository: the digest of the staged files, or the size and the name's digest
    skipped        a file that we do not copy, such as a large one: its size and its time
    packages       a folder that we do not copy, such as .venv: the sizes and the times of its files
    """

    kind: str
    mode: int = 0
    content: str = ""

    @property
    def is_skipped(self) -> bool:
        return self.kind in ("skipped", "packages")

    @property
    def has_copy(self) -> bool:
        return self.kind in ("file", "secret", "repository", "index", "object")

    @property
    def copy_name(self) -> str:
        return self.content if self.kind == "file" else f"{self.content}.{self.kind}"


Tree = dict[str, Entry]  # by relative path


def content_of(kind: str, data: bytes) -> str:
    return digest(staged_files(data) if kind == "index" else data)


def as_tree(saved: dict[str, list[object]]) -> Tree:
    return {name: Entry._make(fields) for name, fields in saved.items()}


class Copies:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def names(self) -> set[str]:
        return set(os.listdir(self.folder)) if self.folder.is_dir() else set()

    def lacks(self, entry: Entry) -> bool:
        return entry.has_copy and entry.copy_name not in self.names

    def save(self, entry: Entry, data: bytes) -> None:
        if self.lacks(entry):
            copy = f"{self.folder}/{entry.copy_name}"
            with open(f"{copy}.part", "wb", opener=private) as draft:
                draft.write(data)
            os.replace(f"{copy}.part", copy)
            self.names.add(entry.copy_name)

    def link(self, entry: Entry, path: str) -> None:
        """A hard link takes no time and no space. It is as good as a copy for a file that never changes."""
        if (name := entry.copy_name) not in self.names:
            link_or_copy(path, f"{self.folder}/{name}")
            self.names.add(name)

    def read(self, entry: Entry) -> bytes:
        data = (self.folder / entry.copy_name).read_bytes()
        if content_of(entry.kind, data) != entry.content:
            raise OSError(DAMAGED)
        return data

    def listing(self, repository: Entry) -> Tree:
        return as_tree(json.loads(self.read(repository)))

    def rebuild(self, entry: Entry, path: Path) -> None:
        """Create at `path` what the entry describes. A folder is left empty, and open to its owner alone."""
        if entry.kind == "link":
            path.symlink_to(entry.content)
        elif entry.kind == "folder":
            path.mkdir(mode=0o700, exist_ok=True)
        elif entry.kind == "repository":
            self._rebuild_repository(entry, path)
        elif entry.kind == "object":
            link_or_copy(self.folder / entry.copy_name, path)
            status = path.stat()
            if not entry.content.startswith(f"{status.st_size}-"):
                raise OSError(DAMAGED)
            if stat.S_IMODE(status.st_mode) != entry.mode:
                path.chmod(entry.mode)
        else:
            write_atomically(path, self.read(entry), entry.mode)

    def _rebuild_repository(self, repository: Entry, path: Path) -> None:
        entries = [("", Entry("folder", repository.mode)), *sorted(self.listing(repository).items())]
        for name, entry in entries:
            self.rebuild(entry, path / name)
        for name, entry in reversed(entries):
            if entry.kind == "folder":
                (path / name).chmod(entry.mode)

    def remove_all_but(self, used: Iterable[Entry], suffix: str = "") -> None:
        """With a suffix, only the copies whose names end with it are removed."""
        kept = set()
        for entry in used:
            inside = self.listing(entry).values() if entry.kind == "repository" and not suffix else []
            kept |= {part.copy_name for part in (entry, *inside)}
        for name in set(os.listdir(self.folder)) - kept:
            if name.endswith(suffix):
                self.names.discard(name)
                os.unlink(f"{self.folder}/{name}")
