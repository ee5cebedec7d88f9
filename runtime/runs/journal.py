"""The record of what a run changed in its folder, from which --diff and --undo work."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from functions.actions import Write
from functions.text import digest, write_atomically
from runtime.diffs import unified_diff
from runtime.outcome import AgentError
from runtime.runs.files import append_line, make_private_folder, read_lines
from runtime.runs.snapshot import Entry, Snapshots, Tree

VERSION = 1
# Reasons to doubt that a change is the run's alone, or that taking it back would lose nothing.
KILLED, MIXED, MOVED_IN = "killed", "mixed", "moved_in"


@dataclass(frozen=True)
class Change:
    path: str
    before: Entry | None
    after: Entry | None
    by_script: bool = False
    doubt: str = ""

    @property
    def is_folder(self) -> bool:
        return all(entry.kind == "folder" for entry in (self.before, self.after) if entry)

    def then(self, later: "Change") -> "Change":
        """The two as one change."""
        if self.before == self.after and not self.doubt:
            return later
        if (self.before, self.after) == (later.before, later.after):
            return self  # made again after the user took it back, or recorded twice around a kill
        doubt = self.doubt or later.doubt or (MIXED if self.after != later.before else "")
        return Change(self.path, self.before, later.after, self.by_script or later.by_script, doubt)


class Journal:
    def __init__(self, run_folder: Path, folder: Path) -> None:
        self.folder = folder
        self.path = run_folder / "changes.jsonl"
        self.pending = run_folder / "pending.json"  # exists while a step is under way, or after a kill
        self.snapshots = Snapshots(folder, run_folder / "copies")

    @contextmanager
    def watch(self, write: Write | None = None) -> Iterator[list[Change]]:
        """Record what happens inside the block: to one file for a write, otherwise to the whole folder."""
        make_private_folder(self.snapshots.copies)
        self.settle()
        names = None
        if write:
            touched = [write.path, *(parent for parent in write.path.parents if not parent.exists())]
            names = [str(path.relative_to(self.folder)) for path in touched]
        before = self.snapshots.take(names)
        step = {
            "version": VERSION,
            "names": names,
            "before": before,
            "expected": write and digest(write.data),
        }
        write_atomically(self.pending, json.dumps(step).encode(), mode=0o600)
        changes: list[Change] = []
        began = self.pending.stat().st_mtime_ns  # files' own clock, which runs a little behind time.time()
        try:
            yield changes
        finally:
            changes += _compare(before, self.snapshots.take(names), by_script=write is None)
            if write is None:
                contents = {entry.content for entry in before.values()} if changes else set()
                changes[:] = [self._doubt_if_moved_in(change, contents, began) for change in changes]
            self._record(changes)

    def _doubt_if_moved_in(self, change: Change, contents: set[str], began: int) -> Change:
        """A file that is new to us, yet older than the script, came from where snapshots do not look."""
        is_new = change.after and change.after.kind == "file" and change.after.content not in contents
        with suppress(FileNotFoundError):
            written = os.lstat(self.folder / change.path).st_mtime_ns if is_new else began
            rounding = 0 if written % 1_000_000_000 else 2_000_000_000  # some disks keep whole seconds only
            if written + rounding < began:
                return replace(change, doubt=MOVED_IN)
        return change

    def settle(self) -> None:
        """Close the step that a kill left open."""
        if self.pending.exists():
            self._record(self._unsettled())

    def _unsettled(self) -> list[Change]:
        if not self.pending.exists():
            return []
        (step,) = self._read(self.pending)
        before = {name: Entry(*entry) for name, entry in step["before"].items()}
        changes = _compare(before, self.snapshots.take(step["names"]), by_script=step["names"] is None)

        def is_ours(change: Change) -> bool:  # of a write we know what was to come; of a script, nothing
            is_expected = change.after and change.after.content == step["expected"]
            return not change.by_script and (change.is_folder or bool(is_expected))

        return [change if is_ours(change) else replace(change, doubt=KILLED) for change in changes]

    def _record(self, changes: list[Change]) -> None:
        if changes:
            append_line(self.path, json.dumps({"version": VERSION, "changes": list(map(vars, changes))}))
        self.pending.unlink()

    def mark_undone(self) -> None:
        append_line(self.path, json.dumps({"version": VERSION, "undone": True}))

    def _read(self, path: Path) -> list[dict[str, Any]]:
        try:
            records = list(read_lines(path)) if path.exists() else []
            if any(record["version"] > VERSION for record in records):
                raise AgentError(f"{path} was saved by a newer Agent Smith. Upgrade to open it.")
        except (ValueError, TypeError, KeyError):
            raise AgentError(f"{path} is damaged. The run's copies are in {self.snapshots.copies}.") from None
        return records

    def _rounds(self) -> list[list[Change]]:
        """The changes in order. Each undo ends a round; a resumed run may add to the next."""
        rounds: list[list[Change]] = [[]]
        for record in self._read(self.path):
            if record.get("undone"):
                rounds.append([])
            for saved in record.get("changes", []):
                entries = {side: saved[side] and Entry(*saved[side]) for side in ("before", "after")}
                rounds[-1].append(Change(**saved | entries))
        rounds[-1] += self._unsettled()
        return rounds

    @property
    def is_undone(self) -> bool:
        rounds = self._rounds()
        return len(rounds) > 1 and not rounds[-1]

    def changes(self, *, even_if_undone: bool = False) -> list[Change]:
        """One change for each path, from how the run found it to how the run left it."""
        net: dict[str, Change] = {}
        for change in self._rounds()[-2 if even_if_undone and self.is_undone else -1]:
            net[change.path] = net[change.path].then(change) if change.path in net else change
        return [
            change
            for _, change in sorted(net.items())
            if change.before != change.after or change.doubt == MIXED
        ]

    def diffs(self, changes: Iterable[Change]) -> Iterator[str]:
        for change in changes:
            before, after = change.before, change.after
            old, new = (self.snapshots.read(e) if e and e.kind == "file" else None for e in (before, after))
            kinds, modes = ({getattr(e, name) for e in (before, after) if e} for name in ("kind", "mode"))
            if kinds != {"file"} or len(modes) > 1:  # more happened than a diff can show
                yield f"{change.path}: {_summary(before)} -> {_summary(after)}\n"
            if old != new and "skipped" not in kinds:
                yield unified_diff(change.path, old, new)

    def drop_unused_copies(self) -> None:
        """A script's snapshot copies the whole project, but only what changed is needed afterwards."""
        if self.snapshots.copies.exists() and not self.pending.exists():
            changes = [change for changes in self._rounds() for change in changes]
            used = {entry.content for change in changes for entry in (change.before, change.after) if entry}
            for name in set(os.listdir(self.snapshots.copies)) - used:
                (self.snapshots.copies / name).unlink()
            self.snapshots.known.clear()


def _compare(before: Tree, after: Tree, by_script: bool) -> list[Change]:
    paths = {path for path, _ in before.items() ^ after.items()}
    return [Change(path, before.get(path), after.get(path), by_script) for path in sorted(paths)]


def _summary(entry: Entry | None) -> str:
    if entry is None:
        return "absent"
    if entry.kind == "link":
        return f"link to {entry.content}"
    return "not copied" if entry.kind == "skipped" else f"{entry.kind} with mode {entry.mode:o}"
