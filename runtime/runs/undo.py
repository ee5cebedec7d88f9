"""Takes a run's changes back. If that could lose anything, we leave the path as it is, and say why.

Every part is safe to repeat. So an undo that fails, or is interrupted, can simply be run again.
"""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from functions.text import write_atomically
from runtime.runs.files import draft_beside, link_or_copy, make_private_folder, remove_drafts
from runtime.runs.journal import Journal
from runtime.runs.snapshots.copies import Entry
from runtime.runs.snapshots.repository import TEMPORARY
from runtime.runs.snapshots.step import CHECKED, KILLED, MIXED, MOVED_IN, Change
from sandbox.folders import CACHES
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
        self.has_failed = False  # then it does not count as done
        self.is_finished = False

    def perform(self, last_prompt: bool = False) -> None:
        self.journal.finish_step()
        changes = self.journal.changes(last_prompt=last_prompt)
        make_private_folder(self.kept)
        one_in_each_folder = {Path(change.path).parent: change for change in changes}.values()
        self._each(one_in_each_folder, self._remove_drafts)
        self._move_back_skipped(changes)
        self._leave_the_doubtful(changes)
        self._each(changes, self._open_folder)
        self._each(reversed(changes), self._remove)  # a folder's contents sort after the folder
        self._each(changes, self._restore)
        self._each(reversed(changes), self._close_folder)
        for change in changes:
            self._keep_original(change)
        if not self.has_failed:
            self.journal.mark_undone(last_prompt, sorted(self.left))
            self.is_finished = True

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
        if any((self.folder / parent).is_symlink() for parent in Path(change.path).parents[:-1]):
            raise LeaveError("a folder on its way is now a link")
        return self.folder / change.path

    def _now(self, change: Change) -> Entry | None:
        try:
            self._place(change)
        except (LeaveError, PermissionError):
            return None
        return self.journal.snapshots.describe(change.path, find_packages="packages" in change.kinds)

    def _require_untouched(self, change: Change) -> None:
        """The path must be as the run left it, or as an earlier attempt to undo left it."""
        now = self._now(change)
        is_opened = now and now.kind == "folder" and now.mode & 0o777 == 0o700 and "folder" in change.kinds
        is_half_replaced = now is None and (change.kinds == {"repository"} or _must_be_removed(change))
        if now != change.after and not is_opened and not is_half_replaced:
            raise LeaveError(CHANGED)

    def _remove_drafts(self, change: Change) -> None:
        with suppress(LeaveError, PermissionError):
            remove_drafts(self._place(change).parent)

    def _move_back_skipped(self, changes: list[Change]) -> None:
        """We have no copy of a large file or a .venv, but if it was only renamed, we need none."""
        sources = {change.after: change for change in changes if change.after and not change.doubt}
        for change in changes:
            source = sources.get(change.before) if change.before and change.before.is_skipped else None
            if source and not self._now(change) and self._now(source) == change.before:
                with suppress(LeaveError, FileExistsError, PermissionError):  # then both are left and named
                    make_private_folder(self._place(change).parent)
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
            has_new_content = after and after.kind in ("file", "skipped") and after.content not in copied
            if before and before.is_skipped:
                self.left[change.path] = "snapshots skip it, so there is no copy to restore"
            elif change.doubt:
                self.left[change.path] = DOUBTS[change.doubt]
            elif after and after.kind == "packages":
                self.left[change.path] = "undo does not remove a folder of installed packages"
            elif lost and change.by_script and not before and has_new_content:
                self.left[change.path] = ONLY_COPY

    def _open_folder(self, change: Change) -> None:
        """A script may have made a folder read-only, and we must work inside it."""
        now = self._now(change) if "folder" in change.kinds else None
        if now and now.kind == "folder":
            if now != change.before:
                self._require_untouched(change)
            if now.mode & 0o700 != 0o700:
                self._place(change).chmod(0o700)

    def _remove(self, change: Change) -> None:
        if not _must_be_removed(change):
            return
        path, now = self._place(change), self._now(change)
        if now is None or now == change.before:
            return
        if change.before and now.kind == change.before.kind == "folder":
            return  # an earlier attempt has made it, but has not set its mode yet
        self._require_untouched(change)
        if now.kind == "folder":
            self._remove_folder(change, path)
        elif now.kind == "repository":
            self._keep(change, now)
            shutil.rmtree(path.rename(draft_beside(path)))  # renamed first, so that it is never half there
        else:
            self._keep(change, now)
            path.unlink()
        self.done[change.path] = "removed"

    def _remove_folder(self, change: Change, path: Path) -> None:
        if any(child.name not in CACHES for child in path.iterdir()):
            path.chmod(change.entries[-1].mode)
            raise LeaveError("the folder holds files that stay")
        for cache in list(path.iterdir()):  # the user has run the new code since
            make_private_folder(self.kept / "replaced" / change.path)
            shutil.move(cache, self.kept / "replaced" / change.path)
        path.rmdir()

    def _restore(self, change: Change) -> None:
        before, now = change.before, self._now(change)
        if before is None or now == before:
            return
        path = self._place(change)
        if now and now.kind == before.kind and change.inode and path.stat().st_ino == change.inode:
            self._restore_in_place(change, before, now)
        elif before.kind == "repository":
            self._restore_repository(change, before)
        else:
            self._require_untouched(change)
            if now and now.kind != "folder":
                self._keep(change, now)
            self.copies.rebuild(before, path)
        self.done[change.path] = "restored"

    def _restore_in_place(self, change: Change, before: Entry, now: Entry) -> None:
        """The run changed this file under each of its hard links. A new file would restore only one."""
        path, data = self._place(change), self.copies.read(before)
        if not data.startswith(path.read_bytes()):  # if it does, an earlier attempt was cut short
            self._require_untouched(change)
        self._keep(change, now)
        path.chmod(before.mode | 0o200)
        path.write_bytes(data)
        path.chmod(before.mode)

    def _restore_repository(self, change: Change, before: Entry) -> None:
        """We build the old repository beside the present one, and then swap the two."""
        path = self._place(change)
        self._require_untouched(change)
        try:
            self.copies.rebuild(before, draft := draft_beside(path))
            self._require_untouched(change)  # the user may have made a commit in the meantime
            if now := self._now(change):
                self._keep(change, now)
            with delay_interrupts():
                if now:
                    path.rename(draft_beside(path))
                draft.rename(path)
        finally:
            remove_drafts(path.parent)

    def _close_folder(self, change: Change) -> None:
        before = change.before
        if before and before.kind == "folder" and (now := self._now(change)) and now.kind == "folder":
            self._place(change).chmod(before.mode)

    def _place_for_copy(self, change: Change, version: str) -> Path:
        copy = (self.kept_secrets if change.secret else self.kept) / version / change.path
        make_private_folder(copy.parent)
        return copy

    def _keep(self, change: Change, now: Entry) -> None:
        path, copy = self._place(change), self._place_for_copy(change, "replaced")
        if now.kind == "repository":
            temporary = shutil.ignore_patterns(*(f"*{ending}" for ending in TEMPORARY))
            shutil.copytree(path, copy, symlinks=True, ignore=temporary, copy_function=link_or_copy)
        elif now.kind == "skipped":
            link_or_copy(path, copy)
        elif change.secret and now.kind != "link":
            write_atomically(copy, path.read_bytes(), 0o600)
        else:
            shutil.copy2(path, copy, follow_symlinks=False)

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
    is_replaceable = change.before and len(change.kinds) == 1 and change.kinds != {"link"}
    return change.after is not None and not is_replaceable


def _has_shrunk(change: Change) -> bool:
    """Whether something that we have no copy of is gone or smaller. A log that only grew is neither."""
    before, after = (
        int(entry.content.partition(":")[0] or 0) if entry and entry.is_skipped else -1
        for entry in (change.before, change.after)
    )
    return after < before
