"""The saved copies of a run's files, and how a file or a whole repository is rebuilt from them."""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from functions.text import digest, write_atomically
from runtime.runs.files import link_or_copy, private, remove
from runtime.runs.snapshots.repository import staged_files
from runtime.runs.system import clone
from sandbox.folders import make_link

DAMAGED = "its saved copy is damaged"


class Entry(NamedTuple):
    """What a snapshot found at one path. `content` depends on `kind`:

    file           the digest of its bytes
    secret, large  the same, for a file whose text is never shown
    link           its target
    folder         nothing, because each path inside has its own entry
    repository     a whole .git folder: the digest of a listing of the entries inside
    index, object  inside a repository: the digest of the staged files, or the size and the name's digest
    skipped        a file that we do not copy, such as one that we cannot read: its size and its time
    packages       a folder that we do not copy, such as .venv: the sizes and the times of its files
    """

    kind: str
    mode: int = 0
    content: str = ""

    @property
    def is_skipped(self) -> bool:
        return self.kind in ("skipped", "packages")

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "secret", "large", "skipped")

    @property
    def size(self) -> int:
        """It is known only for what is skipped."""
        return int(self.content.partition(":")[0] or 0) if self.is_skipped else -1

    @property
    def has_copy(self) -> bool:
        return self.kind in ("file", "secret", "large", "repository", "index", "object")

    @property
    def copy_name(self) -> str:
        return self.content if self.kind == "file" else f"{self.content}.{self.kind}"


Tree = dict[str, Entry]  # by relative path


def content_of(kind: str, data: bytes) -> str:
    return digest(staged_files(data) if kind == "index" else data)


def digest_of_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_tree(saved: dict[str, list[object]]) -> Tree:
    return {name: Entry._make(fields) for name, fields in saved.items()}


class Copies:
    """Each copy is a file in `folder`, or a part of a pack there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pack: BinaryIO | None = None  # the one that is being written
        self._in_pack: dict[str, tuple[str, int, int]] = {}

    @cached_property
    def names(self) -> set[str]:
        return set(os.listdir(self.folder)) if self.folder.is_dir() else set()

    @cached_property
    def packed(self) -> dict[str, tuple[str, int, int]]:
        """For each copy in a pack: the pack's name, where the copy starts, and its size."""
        tables = (json.loads(path.read_bytes()) for path in self.folder.glob("*.json"))
        return {name: place for table in tables for name, place in table.items()}

    @contextmanager
    def packing(self) -> Iterator[None]:
        """Save the copies in one file. To create a file for each, and to remove it later, is much slower."""
        path = self.folder / f"{secrets.token_hex(4)}.pack"
        try:
            with open(path, "wb", opener=private) as self._pack:
                yield
            write_atomically(path.with_suffix(".json"), json.dumps(self._in_pack).encode(), mode=0o600)
            self.packed.update(self._in_pack)
        finally:
            self._pack, self._in_pack = None, {}

    def lacks(self, entry: Entry) -> bool:
        name = entry.copy_name
        return entry.has_copy and not (name in self.packed or name in self._in_pack or name in self.names)

    def save(self, entry: Entry, data: bytes) -> None:
        if not self.lacks(entry):
            return
        if self._pack and entry.kind != "secret":  # we must be able to remove a secret by itself
            self._in_pack[entry.copy_name] = (os.path.basename(self._pack.name), self._pack.tell(), len(data))
            self._pack.write(data)
        else:
            self._save_alone(entry, data)

    def _save_alone(self, entry: Entry, data: bytes) -> None:
        write_atomically(self.folder / entry.copy_name, data, mode=0o600)
        self.names.add(entry.copy_name)

    def save_large(self, kind: str, mode: int, path: str) -> Entry:
        """The digest is that of the copy, because a running program may change the file as we read it."""
        draft = self.folder / f"{secrets.token_hex(4)}.{kind}"
        try:
            clone(path, draft)
            entry = Entry(kind, mode, digest_of_file(draft))
            draft.replace(self.folder / entry.copy_name)
        finally:
            remove(draft)
        self.names.add(entry.copy_name)
        return entry

    def link(self, entry: Entry, path: str) -> None:
        """A hard link takes no time and no space. It is as good as a copy for a file that never changes."""
        if (name := entry.copy_name) not in self.names:
            link_or_copy(path, f"{self.folder}/{name}")
            self.names.add(name)

    def read(self, entry: Entry) -> bytes:
        name = entry.copy_name
        holder, start, size = (name, 0, -1) if name in self.names else self.packed.get(name, (name, 0, -1))
        with open(self.folder / holder, "rb") as file:
            file.seek(start)
            data = file.read(size)
        if content_of(entry.kind, data) != entry.content:
            raise OSError(DAMAGED)
        return data

    def listing(self, repository: Entry) -> Tree:
        return as_tree(json.loads(self.read(repository)))

    def rebuild(self, entry: Entry, path: Path) -> None:
        """Create at `path` what the entry describes. A folder is left empty, and open to its owner alone."""
        if entry.kind == "link":
            make_link(entry.content, path)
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
        elif entry.is_file and entry.copy_name in self.names:  # it may be too large for the memory
            clone(self.folder / entry.copy_name, path)
            if digest_of_file(path) != entry.content:
                path.unlink()
                raise OSError(DAMAGED)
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

    def remove_all_but(self, used: Iterable[Entry], suffixes: tuple[str, ...] = ("",)) -> None:
        """Only the copies whose names end with one of the suffixes are removed. By default, all packs go."""
        kept = set(used)
        if "" in suffixes:
            for entry in [entry for entry in kept if entry.kind == "repository" and not self.lacks(entry)]:
                kept.update(self.listing(entry).values())
            for entry in kept:
                if entry.copy_name in self.packed and entry.copy_name not in self.names:
                    self._save_alone(entry, self.read(entry))
            self.packed.clear()
        unused = set(os.listdir(self.folder)) - {entry.copy_name for entry in kept}
        for name in sorted(unused):  # so a pack's table goes before the pack
            if name.endswith(suffixes):
                self.names.discard(name)
                remove(self.folder / name)
