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
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from functions.actions import Write
from functions.text import digest, write_atomically
from runtime.outcome import AgentError
from runtime.runs.files import append_line, make_private_folder, read_lines, remove_drafts
from runtime.runs.snapshots.copies import Entry, as_tree
from runtime.runs.snapshots.snapshot import Snapshots
from runtime.runs.snapshots.step import KILLED, MIXED, Change, Step

VERSION = 2


class Journal:
    def __init__(self, run_folder: Path, folder: Path) -> None:
        self.run_folder, self.folder = run_folder, folder
        self.path = run_folder / "changes.jsonl"
        self.pending, self.ended = run_folder / "pending.json", run_folder / "ended.json"
        self.snapshots = Snapshots(folder, run_folder / "copies")
        self.copies = self.snapshots.copies
        self._running: Step | None = None  # the step that this process has begun

    def begin_step(self, write: Write | None) -> None:
        """Do stage 1: for one file before a write, otherwise for the whole folder."""
        make_private_folder(self.copies.folder)
        self.finish_step()
        names = None
        if write:
            touched = [write.path, *(parent for parent in write.path.parents if not parent.exists())]
            names = [str(path.relative_to(self.folder)) for path in touched]
        before = self.snapshots.take(names, keep=True)
        os.utime(self.copies.folder)  # we read the files' own clock, which is a little behind time.time()
        began = self.copies.folder.stat().st_mtime_ns
        expected = digest(write.data) if write else None
        step = Step(VERSION, names, before, expected, secrets.token_hex(8), began, self.snapshots.inodes)
        self._running = step
        write_atomically(self.pending, json.dumps(vars(step)).encode(), mode=0o600)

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
        if any(name.endswith(".secret") for name in self.copies.names):
            self.copies.remove_all_but(self._originals(), suffix=".secret")
        return changes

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
        """A script may copy or rename a .env, so we know a secret by its content and not by its name."""
        if not changes:
            return []
        entries = [*step.before.values(), *(change.after for change in changes if change.after)]
        hidden = {entry.content for entry in entries if entry.kind == "secret"}
        earlier = (change for change in chain(*self._recorded()) if change.secret)
        hidden |= {entry.content for change in earlier for entry in change.entries}
        hidden -= {"", digest(b"")}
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

    def mark_undone(self) -> None:
        self._append(undone=True)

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

    def _recorded(self) -> list[list[Change]]:
        """The changes in order, in rounds. Each undo ends a round, and a resumed run may add to the next."""
        rounds: list[list[Change]] = [[]]
        for record in self._read(self.path):
            if record.get("undone"):
                rounds.append([])
            for saved in record.get("changes", []):
                entries = {side: saved[side] and Entry(*saved[side]) for side in ("before", "after")}
                rounds[-1].append(Change(**saved | entries))
        return rounds

    def _rounds(self) -> list[list[Change]]:
        """The recorded changes, and those of a step that is still open."""
        rounds = self._recorded()
        if self.pending.exists() or self.ended.exists():
            changes = self._recover(self._saved_step())
            self._copy_new_versions(changes)
            rounds[-1] += changes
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

    def _originals(self) -> list[Entry]:
        return [change.before for change in chain(*self._recorded()) if change.before]

    def close(self) -> None:
        """A script's snapshot copies the whole project, but only what changed is needed afterwards."""
        with suppress(OSError, AgentError):  # then all the copies stay, and a later command tries again
            self.finish_step()
            shown = [entry for change in chain(*self._recorded()) if (entry := change.shown_after)]
            self.copies.remove_all_but([*self._originals(), *shown])
