"""Takes a run's changes back. If that could lose anything, we leave the path as it is, and say why.

Every part is safe to repeat. So an undo that fails, or is interrupted, can simply be run again.
"""

import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from runtime.runs import files
from runtime.runs.journal import Journal
from runtime.runs.snapshots.copies import Entry
from runtime.runs.snapshots.databases import digest_after_closing, is_database, related_names
from runtime.runs.snapshots.repository import TEMPORARY
from runtime.runs.snapshots.step import CHECKED, KILLED, MIXED, MOVED_IN, Change, combined
from runtime.runs.system import clone, is_in_use
from sandbox.folders import CACHES, is_link, make_link
from sandbox.interrupts import delay_interrupts

ONLY_COPY = "it may be the only copy of a file that snapshots skip"
CHANGED = "it has changed since the run"
DOUBTS = {
    KILLED: "it changed while, or after, the run was killed, so the change may be yours",
    MIXED: "you changed it between two steps of the run",
    CHECKED: "it changed while the check ran, so the change may be yours",
    MOVED_IN: ONLY_COPY,
}


class LeaveError(Exception):
    """Says why a path stays as it is."""


class Undo:
    """All that we replace or remove is first copied to `kept/replaced`."""

    def __init__(self, journal: Journal, kept: Path) -> None:
        self.journal, self.folder, self.copies = journal, journal.folder, journal.copies
        self.kept = kept
        self.kept_secrets = journal.run_folder / "undone" / kept.name  # these are removed with the run
        self.done: dict[str, str] = {}  # path -> "removed" or "restored"
        self.left: dict[str, str] = {}  # path -> why
        self.databases: dict[str, list[Change]] = {}  # path -> all the files of its database
        self.has_failed = False  # then it does not count as done
        self.is_finished = False

    def perform(self, last_prompt: bool = False) -> None:
        self.journal.finish_step()
        recorded = self._with_closed_databases(combined(self.journal.records().changes(last_prompt)))
        changes = [change for change in recorded if change.is_real]
        files.make_private_folder(self.kept)
        one_in_each_folder = {Path(change.path).parent: change for change in changes}.values()
        self._each(one_in_each_folder, self._remove_drafts)
        self._move_back_skipped(changes)
        self._leave_the_doubtful(changes)
        self._each(changes, self._open_folder)
        self._find_databases(recorded)
        self._each(recorded, self._require_whole_database)
        self._each(reversed(changes), self._remove)  # a folder's contents sort after the folder
        self._each(changes, self._restore)
        self._each(reversed(changes), self._close_folder)
        for change in recorded:
            self._keep_original(change)
        self.journal.mark_undone(not self.has_failed, last_prompt, sorted(self.left))
        self.is_finished = not self.has_failed

    def _each(self, changes: Iterable[Change], step: Callable[[Change], None]) -> None:
        for change in changes:
            if change.path not in self.left:
                try:
                    step(change)
                except LeaveError as error:
                    self.left[change.path] = str(error)
                except OSError as error:
                    self.left[change.path] = f"it could not be put back ({error.strerror or error})"
                    self.has_failed = True
                if change.path in self.left:
                    self.done.pop(change.path, None)

    def _place(self, change: Change) -> Path:
        for parent in Path(change.path).parents[:-1]:
            with suppress(FileNotFoundError, NotADirectoryError):
                if is_link((self.folder / parent).lstat()):
                    raise LeaveError("a folder on its way is now a link")
        return self.folder / change.path

    def _now(self, change: Change) -> Entry | None:
        try:
            self._place(change)
        except (LeaveError, OSError):
            return None
        return self.journal.now(change)

    def _require_untouched(self, change: Change) -> None:
        """The path must be as the run left it, or as an earlier attempt to undo left it."""
        now = self._now(change)
        is_opened = now and now.kind == "folder" and now.mode & 0o777 == 0o700 and "folder" in change.kinds
        is_half_replaced = now is None and (change.kinds == {"repository"} or _must_be_removed(change))
        if now != change.after and not is_opened and not is_half_replaced:
            raise LeaveError(CHANGED)

    def _remove_drafts(self, change: Change) -> None:
        with suppress(LeaveError, PermissionError):
            files.remove_drafts(self._place(change).parent)

    def _move_back_skipped(self, changes: list[Change]) -> None:
        """We have no copy of a huge file or a .venv, but if it was only renamed, we need none."""
        sources = {change.after: change for change in changes if change.after and not change.doubt}
        for change in changes:
            source = sources.get(change.before) if change.before and change.before.is_skipped else None
            if source and not self._now(change) and self._now(source) == change.before:
                with suppress(LeaveError, FileExistsError, PermissionError):  # then both are left and named
                    files.make_private_folder(self._place(change).parent)
                    self._place(source).rename(self._place(change))
                    self.done |= {source.path: "removed", change.path: "restored"}

    def _leave_the_doubtful(self, changes: list[Change]) -> None:
        # If a file that we have no copy of is gone, a script's new file may be all that is left of it.
        lost = [change for change in changes if _has_shrunk(change) and self._now(change) != change.before]
        copied = {change.before.content for change in changes if change.before and change.before.has_copy}
        for change in changes:
            before, after = change.before, change.after
            if self._now(change) == before and change.doubt != MIXED:
                continue
            has_new_content = after and after.is_file and after.content not in copied
            if before and before.is_skipped:
                self.left[change.path] = "snapshots skip it, so there is no copy to restore"
            elif change.doubt:
                self.left[change.path] = DOUBTS[change.doubt]
            elif after and after.kind == "packages":
                self.left[change.path] = "undo does not remove a folder of installed packages"
            elif lost and change.by_script and not before and has_new_content:
                self.left[change.path] = ONLY_COPY

    def _with_closed_databases(self, recorded: list[Change]) -> list[Change]:
        """To close a database changes its files, but not its data. That still counts as the run's version."""
        by_path = {change.path: change for change in recorded}
        for log in (change for change in recorded if change.path.endswith("-wal")):
            names = [name for name in related_names(log.path) if name in by_path]
            main = by_path[names[0]]
            if not (log.after and main.after and (now := self._now(main))) or self._now(log):
                continue
            if now.content == digest_after_closing(self.copies, main.after, log.after):
                by_path |= {name: replace(by_path[name], after=self._now(by_path[name])) for name in names}
        return list(by_path.values())

    def _find_databases(self, recorded: list[Change]) -> None:
        by_path = {change.path: change for change in recorded}
        for change in recorded:
            parts = [by_path.get(name) or Change(name, None, None) for name in related_names(change.path)]
            main, log = parts[:2]
            if any(part.is_real for part in parts) and all(e.is_file for part in parts for e in part.entries):
                is_file = (now := self._now(main)) and now.is_file
                if log.entries or self._now(log) or (is_file and is_database(self.folder / main.path)):
                    self.databases[change.path] = parts

    def _require_whole_database(self, change: Change) -> None:
        """We restore all the files of a database, or none."""
        parts = self.databases.get(change.path, [])
        if all(self._now(part) == part.before for part in parts):
            return
        if any(self._now(part) and is_in_use(self._place(part)) for part in parts):
            self.has_failed = True
            raise LeaveError("a program has this database open. Stop that program, then undo again")
        if any(self._now(part) not in (part.before, part.after) for part in parts):
            raise LeaveError("this database has changed since the run")
        if reasons := [self.left[part.path] for part in parts if part.path in self.left]:
            raise LeaveError(reasons[0])

    def _open_folder(self, change: Change) -> None:
        """A script may have made a folder read-only, and we must work inside it."""
        now = self._now(change) if "folder" in change.kinds else None
        if now and now.kind == "folder":
            if now != change.before:
                self._require_untouched(change)
            if now.mode & 0o700 != 0o700:
                self._place(change).chmod(0o700)

    def _remove(self, change: Change) -> None:
        if not _must_be_removed(change) or any(part.before for part in self.databases.get(change.path, [])):
            return
        path, now = self._place(change), self._now(change)
        if now is None or now == change.before:
            return
        if change.before and now.kind == change.before.kind == "folder":
            return  # an earlier attempt has made it, but has not set its mode yet
        self._require_untouched(change)
        if now.kind == "folder":
            self._remove_folder(change, path)
        else:
            self._keep(change, now)
            # A repository is renamed first, so that it is never half there.
            files.remove(path.rename(files.draft_beside(path)) if now.kind == "repository" else path)
        self.done[change.path] = "removed"

    def _remove_folder(self, change: Change, path: Path) -> None:
        if any(child.name not in CACHES for child in path.iterdir()):
            path.chmod(change.entries[-1].mode)
            raise LeaveError("the folder holds files that stay")
        for cache in list(path.iterdir()):  # the user has run the new code since
            files.make_private_folder(self.kept / "replaced" / change.path)
            shutil.move(cache, self.kept / "replaced" / change.path)
        path.rmdir()

    def _restore(self, change: Change) -> None:
        """We build the old version beside the present one, and then swap the two."""
        together = self.databases.get(change.path, [change])
        parts = [part for part in together if self._now(part) != part.before]
        if not (parts and any(part.before for part in together)):
            return
        path = self._place(change)
        with ExitStack() as tidying:
            drafts = {part: files.draft_beside(path) for part in parts}
            for part, draft in drafts.items():
                tidying.callback(files.remove, draft)
                if part.before:
                    self.copies.rebuild(part.before, draft)
            self._require_whole_database(change)  # only now, because building may have taken long
            for part, draft in drafts.items():
                if not (self._is_linked(part) and _starts_with(draft, self._place(part))):  # cut short before
                    self._require_untouched(part)
                if (now := self._now(part)) and now.kind != "folder":
                    self._keep(part, now)
            with delay_interrupts():
                for part, draft in drafts.items():
                    self._swap(part, draft, tidying)
                    self.done[part.path] = "restored" if part.before else "removed"

    def _swap(self, change: Change, draft: Path, tidying: ExitStack) -> None:
        path = self._place(change)
        if change.before is None:
            files.remove(path)
        elif self._is_linked(change):  # a new file would restore only one of its names
            path.chmod(change.before.mode | 0o200)
            shutil.copyfile(draft, path)
            path.chmod(change.before.mode)
        elif change.before.kind != "folder" or not path.is_dir():
            if change.before.kind == "repository" and path.exists():
                tidying.callback(files.remove, path.rename(files.draft_beside(path)))
            files.put_in_place(draft, path)

    def _is_linked(self, change: Change) -> bool:
        """Whether the run changed this file under each of its hard links."""
        now = self._now(change) if change.inode else None
        return bool(now and now.is_file and self._place(change).stat().st_ino == change.inode)

    def _close_folder(self, change: Change) -> None:
        before = change.before
        if before and before.kind == "folder" and (now := self._now(change)) and now.kind == "folder":
            self._place(change).chmod(before.mode)

    def _place_for_copy(self, change: Change, version: str) -> Path:
        copy = (self.kept_secrets if change.secret else self.kept) / version / change.path
        files.make_private_folder(copy.parent)
        return copy

    def _keep(self, change: Change, now: Entry) -> None:
        path, copy = self._place(change), self._place_for_copy(change, "replaced")
        if now.kind == "repository":
            temporary = shutil.ignore_patterns(*(f"*{ending}" for ending in TEMPORARY))
            shutil.copytree(path, copy, symlinks=True, ignore=temporary, copy_function=files.link_or_copy)
        elif now.kind == "link":
            make_link(now.content, copy)
        elif now.kind == "skipped" or (now.kind == "large" and path.stat().st_nlink == 1):
            files.link_or_copy(path, copy)  # the file is about to lose its name here, so a link will do
        else:
            clone(path, copy)
            if not change.secret:
                shutil.copystat(path, copy)

    def _keep_original(self, change: Change) -> None:
        """For a path that is left, the user gets the version from before the run, to merge by hand."""
        if change.path in self.left and change.before and change.before.has_copy:
            original = change.before._replace(mode=0o600) if change.secret else change.before
            try:
                self.copies.rebuild(original, self._place_for_copy(change, "original"))
            except OSError:
                self.has_failed = True


def _must_be_removed(change: Change) -> bool:
    """Whether what the run left must go first. Otherwise, the old version can replace it in one step."""
    are_files = all(entry.is_file for entry in change.entries)
    is_replaceable = change.before and (are_files or change.kinds in ({"folder"}, {"repository"}))
    return change.after is not None and not is_replaceable


def _has_shrunk(change: Change) -> bool:
    """Whether something that we have no copy of is gone or smaller. A log that only grew is neither."""
    before, after = (entry.size if entry else -1 for entry in (change.before, change.after))
    return after < before


def _starts_with(whole: Path, start: Path) -> bool:
    with whole.open("rb") as long, start.open("rb") as short:
        return all(long.read(len(chunk)) == chunk for chunk in iter(lambda: short.read(2**20), b""))
