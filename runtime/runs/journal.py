"""The record of what a run changed in its folder. --diff and --undo work from it.

A step goes through four stages. Each leaves enough on the disk for a later command to do the rest:

1. We copy what the step may change, and list it in pending.json.
2. The step acts.
3. We rename pending.json to ended.json. That works even on a full disk, and it records the time.
4. We take a second snapshot, append the differences to changes.jsonl, and remove ended.json.
"""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from functions.actions import Write
from functions.secret_files import has_secret_name
from functions.text import digest, write_atomically
from runtime.events import ignore
from runtime.outcome import AgentError
from runtime.runs.files import append_line, make_private_folder, read_lines, remove_drafts
from runtime.runs.snapshots.copies import Entry, Tree, as_tree
from runtime.runs.snapshots.snapshot import Snapshots
from runtime.runs.snapshots.step import KILLED, Change, Step, combined

VERSION = 3
EMPTY = {"", digest(b"")}  # a content that says nothing about where a file came from


@dataclass
class Records:
    """What changes.jsonl says."""

    by_prompt: list[list[Change]] = field(default_factory=lambda: [[]])  # the changes that still stand
    by_undo: list[list[Change]] = field(default_factory=list)  # the changes that each undo took back
    just_undone: set[str] = field(default_factory=set)  # the paths that were put back since the last prompt

    def changes(self, last_prompt: bool = False) -> list[Change]:
        return list(chain(*self.by_prompt[-1 if last_prompt else 0 :]))

    def all_changes(self) -> list[Change]:
        return list(chain(*self.by_prompt, *self.by_undo))


class Journal:
    def __init__(self, run_folder: Path, folder: Path) -> None:
        self.run_folder, self.folder = run_folder, folder
        self.path = run_folder / "changes.jsonl"
        self.pending, self.ended = run_folder / "pending.json", run_folder / "ended.json"
        self.snapshots = Snapshots(folder, run_folder / "copies")
        self.copies = self.snapshots.copies
        self._running: Step | None = None  # the step that this process has begun

    def begin_step(
        self, write: Write | None, by_check: bool = False, approve: Callable[[Tree], bool | None] = ignore
    ) -> None:
        """Do stage 1: for one file before a write, otherwise for the whole folder. `approve` may raise."""
        make_private_folder(self.copies.folder)
        self.finish_step()
        names = None
        if write:
            touched = [write.path, *(parent for parent in write.path.parents if not parent.exists())]
            names = [path.relative_to(self.folder).as_posix() for path in touched]
        before = self.snapshots.take(names, keep=True)
        if approve(before):  # the user was asked, and may have changed files meanwhile
            before = self.snapshots.take(names, keep=True)
        os.utime(self.copies.folder)  # we read the files' own clock, which is a little behind time.time()
        began = self.copies.folder.stat().st_mtime_ns
        expected = digest(write.data) if write else None
        step_id, inodes = secrets.token_hex(8), self.snapshots.inodes
        self._running = Step(VERSION, names, before, expected, step_id, began, inodes, by_check)
        write_atomically(self.pending, json.dumps(vars(self._running)).encode(), mode=0o600)

    def finish_step(self) -> list[Change]:
        """Do stages 3 and 4 for the step that is open, if one is. It is safe to call this again."""
        changes = []
        if self._running and self.pending.exists():
            os.utime(self.pending)
            self.pending.rename(self.ended)
        step, self._running = self._running, None
        if self.pending.exists() or self.ended.exists():
            if step:
                changes = self._mark_secrets(step, step.find_changes(self.snapshots))
            else:
                step = self._saved_step()
                for name in step.names or []:
                    remove_drafts((self.folder / name).parent)
                changes = self._recover(step)
            if changes:
                self._append(step=step.id, changes=list(map(vars, changes)))
            self.pending.unlink(missing_ok=True)
            self.ended.unlink(missing_ok=True)
            self._copy_new_versions(changes)
        if any(name.endswith((".secret", ".large")) for name in self.copies.names):
            # The large files that are still there keep their copies, for the next script.
            present = [entry for _, entry in self.snapshots.known.values() if entry.kind == "large"]
            self.copies.remove_all_but([*self._originals(), *present], suffixes=(".secret", ".large"))
        return [change for change in changes if change.is_real]

    def _saved_step(self) -> Step:
        (saved,) = self._read(self.ended if self.ended.exists() else self.pending)
        return Step(before=as_tree(saved.pop("before")), **saved)

    def _recover(self, step: Step) -> list[Change]:
        """The changes of a step that was cut off. The user may have changed files since then."""
        if any(record.get("step") == step.id for record in self._read(self.path)):
            return []  # it was cut off just after it had recorded them
        ended = self.ended.stat().st_mtime_ns if self.ended.exists() else None
        return [
            change if step.is_cause_of(change, self.folder, ended) else replace(change, doubt=KILLED)
            for change in self._mark_secrets(step, step.find_changes(self.snapshots))
        ]

    def _mark_secrets(self, step: Step, changes: list[Change]) -> list[Change]:
        """A script may copy or rename a secret file, so we know it by its content and not by its name."""
        if not changes:
            return []
        entries = [*step.before.values(), *(change.after for change in changes if change.after)]
        hidden = {entry.content for entry in entries if entry.kind == "secret"}
        earlier = (change for change in self.records().all_changes() if change.secret)
        hidden |= {entry.content for change in earlier for entry in change.entries}
        hidden -= EMPTY
        return [
            replace(change, secret=True) if any(e.content in hidden for e in change.entries) else change
            for change in changes
        ]

    def _copy_new_versions(self, changes: list[Change]) -> None:
        """Only --diff needs these copies, so a full disk does no harm here."""
        with suppress(OSError):
            for change in changes:
                if change.shown_after:
                    self.snapshots.describe(change.path, keep=True)

    def mark_prompt(self) -> None:
        """A new prompt begins. A run that has changed nothing yet needs no mark."""
        self.finish_step()
        if self.path.exists():
            self._append(prompt=True)

    def mark_undone(self, is_finished: bool, last_prompt: bool, left: list[str]) -> None:
        self._append(undone=is_finished, last_prompt=last_prompt, left=left)

    def _append(self, **record: object) -> None:
        append_line(self.path, json.dumps({"version": VERSION, **record}))

    def _read(self, path: Path) -> list[dict[str, Any]]:
        try:
            records = list(read_lines(path)) if path.exists() else []
            if any(record["version"] > VERSION for record in records):
                raise AgentError(f"{path} was saved by a newer Agent Smith. Upgrade to open it.")
        except (ValueError, TypeError, KeyError):
            raise AgentError(f"{path} is damaged. The run's copies are in {self.copies.folder}.") from None
        return records

    def records(self) -> Records:
        records = Records()
        for line in self._read(self.path):
            if line.get("prompt"):
                records.by_prompt.append([])
                records.just_undone = set()
            elif "undone" in line:
                last_prompt, left = line.get("last_prompt", False), set(line.get("left", []))
                undone = records.changes(last_prompt)
                files = (change for change in combined(undone) if change.is_real and not change.is_folder)
                records.just_undone |= {change.path for change in files} - left
                if line["undone"]:  # otherwise it failed in part, and can be run again
                    records.by_undo.append(undone)
                    records.by_prompt[-1 if last_prompt else 0 :] = [[]]
            for saved in line.get("changes", []):
                entries = {side: saved[side] and Entry(*saved[side]) for side in ("before", "after")}
                secret = saved.get("secret") or has_secret_name(saved["path"])  # older releases knew fewer
                records.by_prompt[-1].append(Change(**saved | entries | {"secret": secret}))
        return records

    def changes(self, *, last_prompt: bool = False) -> list[Change]:
        """One change for each path, from how the run or its last prompt found it to how it was left."""
        changes = self.records().changes(last_prompt)
        if self.pending.exists() or self.ended.exists():
            self._copy_new_versions(recovered := self._recover(self._saved_step()))
            changes += recovered
        return [change for change in combined(changes) if change.is_real]

    def undone_changes(self) -> list[Change]:
        """What the latest undo took back."""
        return [change for change in combined(chain(*self.records().by_undo[-1:])) if change.is_real]

    def now(self, change: Change) -> Entry | None:
        found = self.snapshots.describe(change.path, find_packages="packages" in change.kinds)
        return self.snapshots.recognise(change.path, found, *change.entries)

    def fits_folder(self) -> bool | None:
        """Whether the folder has a file that the run wrote. It is None if the run wrote none."""
        records = self.records()
        changes = combined(records.changes() or records.all_changes())
        files = [change for change in changes if change.after and change.after.content not in EMPTY]
        return any(self.now(change) == change.after for change in files) if files else None

    def _originals(self) -> list[Entry]:
        """Of a large file, we keep only the versions that an undo can still ask for."""
        records = self.records()
        needed = {
            change.before for part in (*records.by_prompt, records.changes()) for change in combined(part)
        }
        originals = (change.before for change in records.all_changes() if change.before)
        return [entry for entry in originals if entry.kind != "large" or entry in needed]

    def close(self) -> None:
        """A script's snapshot copies the whole project, but only what changed is needed afterwards."""
        with suppress(OSError, AgentError):  # then all the copies stay, and a later command tries again
            self.finish_step()
            shown = [entry for change in self.records().all_changes() if (entry := change.shown_after)]
            self.copies.remove_all_but([*self._originals(), *shown])
