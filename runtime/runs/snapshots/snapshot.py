"""A snapshot lists all that is in a folder. It can also save a copy of each file, for --undo."""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import config
from functions.secret_files import has_private_key, has_secret_name
from functions.text import digest
from runtime.events import ignore
from runtime.runs.snapshots.copies import Copies, Entry, Tree, content_of, digest_of_file
from runtime.runs.snapshots.repository import OBJECT, TEMPORARY, is_in_repository
from runtime.runs.system import CHANGE_TIME
from sandbox.folders import CACHES, is_link, is_vendored, walk

SLOW_COPY = 500_000_000  # bytes; from this size on, we tell the user what they are waiting for
UNREACHABLE = (FileNotFoundError, NotADirectoryError, PermissionError)


class Snapshots:
    def __init__(self, folder: Path, copies: Path) -> None:
        self.folder, self.copies = folder, Copies(copies)
        self.known: dict[str, tuple[tuple[int, ...], Entry]] = {}  # so an unchanged file is not read again
        self.inodes: dict[str, int] = {}  # of the files that have several hard links
        self.notify: Callable[[str], None] = ignore

    def take(self, names: list[str] | None = None, *, keep: bool = False) -> Tree:
        """Describe the whole folder, or only these paths. With `keep`, save the copies too."""
        self.inodes = {}
        if names is not None:
            return {name: entry for name in names if (entry := self.describe(name, keep=keep))}
        tree: Tree = {}
        with self.copies.packing() if keep else nullcontext():
            for name, item in walk(self.folder):
                if item.name not in CACHES and (entry := self.describe(name, keep=keep, find_packages=True)):
                    tree[name] = entry
        return tree

    def describe(self, name: str, *, keep: bool = False, find_packages: bool = False) -> Entry | None:
        path = f"{self.folder}/{name}"
        try:
            status = os.lstat(path)
        except UNREACHABLE:
            return None
        mode = stat.S_IMODE(status.st_mode)
        if is_link(status):
            return Entry("link", content=os.readlink(path))
        if not stat.S_ISDIR(status.st_mode):
            return self._describe_file(name, status, keep)
        if os.path.basename(name) == ".git" and not is_in_repository(name):
            return self._describe_repository(name, mode, keep)
        if find_packages and is_vendored(path):
            return Entry("packages", mode, _sizes_and_times(path))
        return Entry("folder", mode)

    def recognise(self, name: str, now: Entry | None, *recorded: Entry) -> Entry | None:
        """Another release, or another limit, may have recorded the very same file as another kind."""
        for entry in recorded:
            if now and now.is_file and entry.is_file and now.kind != entry.kind and now.mode == entry.mode:
                with suppress(*UNREACHABLE):
                    if entry.content in (now.content, _size_and_time(os.lstat(self.folder / name))):
                        return entry
        return now

    def _describe_file(self, name: str, status: os.stat_result, keep: bool) -> Entry:
        if status.st_nlink > 1:
            self.inodes[name] = status.st_ino
        stamp = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, changed_at(status))
        known = self.known.get(name)
        if known and known[0] == stamp and not (keep and self.copies.lacks(known[1])):
            return known[1]
        is_settled = _has_settled(status)
        entry = Entry("skipped", stat.S_IMODE(status.st_mode), _size_and_time(status))
        if stat.S_ISREG(status.st_mode):
            read = self._read_small if status.st_size <= config.MAX_FILE_BYTES else self._read_large
            try:
                entry = read(name, entry, keep)
            except UNREACHABLE as error:
                if error.filename != f"{self.folder}/{name}":  # the problem is with our copies
                    raise
        if is_settled:
            self.known[name] = (stamp, entry)
        return entry

    def _read_small(self, name: str, skipped: Entry, keep: bool) -> Entry:
        with open(f"{self.folder}/{name}", "rb") as file:
            data = file.read()
        if is_in_repository(name):
            kind = "index" if name.endswith("/index") else "file"
        else:
            kind = "secret" if has_secret_name(name) or has_private_key(data) else "file"
        entry = Entry(kind, skipped.mode, content_of(kind, data))
        if keep:
            self.copies.save(entry, data)
        return entry

    def _read_large(self, name: str, skipped: Entry, keep: bool) -> Entry:
        path, size = f"{self.folder}/{name}", skipped.size
        if name.endswith("/index") and is_in_repository(name):
            return self._read_small(name, skipped, keep)
        if size > config.MAX_UNDO_BYTES or (keep and size > shutil.disk_usage(self.copies.folder).free / 2):
            return skipped
        kind = "file" if is_in_repository(name) else "secret" if has_secret_name(name) else "large"
        if not keep:
            return Entry(kind, skipped.mode, digest_of_file(path))
        if size >= SLOW_COPY:
            self.notify(f"Saving a copy of {name} ({size / 1e9:.1f} GB) for --undo.")
        return self.copies.save_large(kind, skipped.mode, path)

    def _describe_repository(self, top: str, mode: int, keep: bool) -> Entry:
        """One entry stands for all of it, so that undo restores either the whole repository or none of it."""
        inside: Tree = {}
        for name, item in walk(f"{self.folder}/{top}", enter=bool):
            if OBJECT.search(name) and item.is_file(follow_symlinks=False):
                inside[name] = self._describe_object(name, item, keep)
            elif item.is_dir(follow_symlinks=False) and not os.access(item.path, os.R_OK | os.X_OK):
                inside[name] = Entry("skipped")  # we could not restore what is in it
            elif not name.endswith(TEMPORARY) and (entry := self.describe(f"{top}/{name}", keep=keep)):
                inside[name] = entry
        if any(entry.kind == "skipped" for entry in inside.values()):
            return Entry("packages", mode, _sizes_and_times(f"{self.folder}/{top}"))
        listing = json.dumps(inside, sort_keys=True).encode()
        repository = Entry("repository", mode, digest(listing))
        if keep:
            self.copies.save(repository, listing)
        return repository

    def _describe_object(self, name: str, item: os.DirEntry[str], keep: bool) -> Entry:
        try:
            status = item.stat()
            content = f"{status.st_size}-{digest(os.fsencode(name))}"
            entry = Entry("object", stat.S_IMODE(status.st_mode), content)
            if keep:
                self.copies.link(entry, item.path)
        except UNREACHABLE:
            return Entry("skipped")
        return entry


def changed_at(status: os.stat_result) -> int:
    return int(getattr(status, CHANGE_TIME))


def _size_and_time(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _sizes_and_times(folder: str) -> str:
    """This reads no file. It is enough to tell the user that a script changed the folder."""
    files = []
    for name, item in walk(folder, enter=bool):
        if "__pycache__/" not in name and not item.is_dir(follow_symlinks=False):
            with suppress(*UNREACHABLE):
                status = item.stat(follow_symlinks=False)
                files.append((name, status.st_size, status.st_mtime_ns))
    return f"{sum(size for _, size, _ in files)}:{digest(json.dumps(sorted(files)).encode())}"


def _has_settled(status: os.stat_result) -> bool:
    """A file that changed within this tick of the clock could change again and keep its times."""
    tick = 20_000_000 if changed_at(status) % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - changed_at(status) > tick
