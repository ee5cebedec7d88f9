"""One step of a run is a write or a script. We find its changes by comparing two snapshots."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from runtime.runs.snapshots.copies import Entry, Tree
from runtime.runs.snapshots.databases import related_names
from runtime.runs.snapshots.snapshot import Snapshots, changed_at
from sandbox.folders import walk

# Reasons to doubt that undoing a change is safe.
KILLED = "killed"  # the run was killed, so the user may have made the change afterwards
MIXED = "mixed"  # the user changed the path between two steps
CHECKED = "checked"  # it happened during a check, which takes so long that the user goes on working
MOVED_IN = "moved_in"  # the file came from a place that snapshots do not cover

HIDING = ("skipped", "packages", "repository")  # the kinds of entry that may hide a file from us


@dataclass(frozen=True)
class Change:
    path: str
    before: Entry | None
    after: Entry | None
    by_script: bool = False
    doubt: str = ""
    secret: bool = False  # it is a secret file or a copy of one, so its text is never shown
    inode: int = 0  # before the change, if the file had several hard links

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in (self.before, self.after) if entry]

    @property
    def kinds(self) -> set[str]:
        return {entry.kind for entry in self.entries}

    @property
    def is_folder(self) -> bool:
        return self.kinds <= {"folder"}

    @property
    def is_real(self) -> bool:
        return self.before != self.after or self.doubt == MIXED

    @property
    def shown_after(self) -> Entry | None:
        """The new version, if --diff needs a copy of it."""
        is_shown = self.after and self.after.kind in ("file", "repository") and not self.secret
        return self.after if is_shown else None

    def then(self, later: "Change") -> "Change":
        """Combine this change and a later one to the same path."""
        if self.before == self.after and not self.doubt:
            return later
        if (self.before, self.after) == (later.before, later.after):
            return self
        if self.before == later.before and not self.doubt:  # the user or an undo took the first one back
            return later
        return replace(
            self,
            after=later.after,
            by_script=self.by_script or later.by_script,
            doubt=self.doubt or later.doubt or (MIXED if self.after != later.before else ""),
            secret=self.secret or later.secret,
        )


def combined(changes: Iterable[Change]) -> list[Change]:
    """One change for each path, from how the first change found it to how the last one left it."""
    net: dict[str, Change] = {}
    for change in changes:
        net[change.path] = net[change.path].then(change) if change.path in net else change
    return [net[path] for path in sorted(net)]


@dataclass(frozen=True)
class Step:
    """What we know before a step acts. It is saved, so that it is not lost in a kill."""

    version: int
    names: list[str] | None  # the paths that a write touches; None for a script, which may touch any
    before: Tree
    expected: str | None  # the digest of the bytes that a write is about to save
    id: str = ""
    began: int = 0  # in nanoseconds, by the clock that gives files their times
    inodes: dict[str, int] = field(default_factory=dict)
    by_check: bool = False

    def find_changes(self, snapshots: Snapshots) -> list[Change]:
        before, after = self.before, snapshots.take(self.names)
        if self.version == 1:  # it skipped these kinds, so we cannot tell whether they changed
            for name in before.keys() & after.keys():
                if before[name].is_skipped and after[name].kind in ("repository", "secret", "packages"):
                    after[name] = before[name]
        paths = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        for path in paths & before.keys():
            if snapshots.recognise(path, after.get(path), before[path]) == before[path]:
                after[path] = before[path]
                paths.remove(path)
        # Undo must also know how the other files of a database were, even if they have not changed.
        paths |= {name for path in paths for name in related_names(path) if name in before}
        contents = {entry.content for entry in before.values()} if paths else set()
        # An archive's files are old too. A file was moved here only if a place that we skip has changed.
        has_source = any(before[path].kind in HIDING for path in paths & before.keys())
        by_script, changes = self.names is None, []
        for path in sorted(paths):
            new = after.get(path)
            is_new_file = has_source and new and new.is_file and new.content not in contents
            doubt = MOVED_IN if by_script and is_new_file and self._is_older(snapshots.folder / path) else ""
            doubt, inode = CHECKED if self.by_check else doubt, self.inodes.get(path, 0)
            changes.append(Change(path, before.get(path), new, by_script, doubt, inode=inode))
        return changes

    def _is_older(self, path: Path) -> bool:
        """If a file is new to us but older than the script, the script has moved it here."""
        with suppress(FileNotFoundError):
            written = os.lstat(path).st_mtime_ns
            rounding = 0 if written % 1_000_000_000 else 2_000_000_000  # some disks keep whole seconds only
            return written + rounding < self.began
        return False

    def is_cause_of(self, change: Change, folder: Path, ended: int | None) -> bool:
        """After a kill or a full disk: can we be sure that this step made the change, and not the user?"""
        if ended is not None:
            return change.after is None or _last_changed(folder / change.path, change.after) <= ended
        is_expected = change.after is not None and change.after.content == self.expected
        return not change.by_script and (change.is_folder or is_expected)


def _last_changed(path: Path, entry: Entry) -> int:
    # Git changes a file by renaming a new one over it, and that changes the folder's time.
    places = [item.path for _, item in walk(path) if item.is_dir()] if entry.kind == "repository" else []
    return max(changed_at(os.lstat(place)) for place in (str(path), *places))
