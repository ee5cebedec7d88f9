"""Takes a run's changes back. Where that could lose anything, the path is left as it is, and named."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from functions.paths import CACHES
from functions.text import write_atomically
from runtime.runs.files import make_private_folder
from runtime.runs.journal import KILLED, MIXED, MOVED_IN, Change, Journal
from runtime.runs.snapshot import Entry

ONLY_COPY = "it may be the only copy of a file that snapshots skip"
DOUBTS = {
    KILLED: "it changed while, or after, the run was killed, so the change may be yours",
    MIXED: "you changed it between two steps of the run",
    MOVED_IN: ONLY_COPY,
}


class LeaveError(Exception):
    """Says why a path stays as it is."""


class Undo:
    """Whatever is replaced or deleted is first copied to `kept/replaced`."""

    def __init__(self, journal: Journal, kept: Path) -> None:
        self.journal, self.folder, self.kept = journal, journal.folder, kept
        self.done: dict[str, str] = {}  # path -> "removed" or "restored"
        self.left: dict[str, str] = {}  # path -> why

    def perform(self) -> None:
        self.journal.settle()
        changes = self.journal.changes()
        make_private_folder(self.kept)
        self._leave_the_doubtful(changes)
        folders = [change for change in changes if change.after and change.after.kind == "folder"]
        self._each(folders, self._open_folder)
        self._each(reversed(changes), self._remove)  # a folder's contents sort after the folder
        self._each(changes, self._restore)
        for change in reversed(changes):
            with suppress(OSError, LeaveError):
                self._close_folder(change)
            with suppress(OSError):
                self._keep_original(change)
        self.journal.mark_undone()

    def _leave_the_doubtful(self, changes: list[Change]) -> None:
        # If a file that we have no copy of is gone, anything a script wrote may be all that is left of it.
        lost = any(change.before and change.before.kind == "skipped" for change in changes)
        copied = {
            change.before.content for change in changes if change.before and change.before.kind == "file"
        }
        for change in changes:
            before, after = change.before, change.after
            is_new_content = after and after.kind in ("file", "skipped") and after.content not in copied
            if self._now(change) == before and change.doubt != MIXED:
                continue
            if change.doubt:
                self.left[change.path] = DOUBTS[change.doubt]
            elif before and before.kind == "skipped":
                self.left[change.path] = "snapshots skip it, so there is no copy to restore"
            elif (lost and change.by_script and is_new_content) or (
                not before and after and after.kind == "skipped"
            ):
                self.left[change.path] = ONLY_COPY

    def _each(self, changes: Iterable[Change], step: Callable[[Change], None]) -> None:
        for change in changes:
            if change.path not in self.left:
                try:
                    step(change)
                except LeaveError as error:
                    self.left[change.path] = str(error)
                except OSError as error:
                    self.left[change.path] = f"it could not be put back ({error.strerror or error})"
                if change.path in self.left:
                    self.done.pop(change.path, None)

    def _place(self, change: Change) -> Path:
        path = self.folder / change.path
        if any((self.folder / parent).is_symlink() for parent in list(Path(change.path).parents)[:-1]):
            raise LeaveError("a folder on its way is now a link")
        return path

    def _now(self, change: Change) -> Entry | None:
        try:
            self._place(change)
            return self.journal.snapshots.describe(change.path)
        except (LeaveError, OSError):
            return None

    def _require_untouched(self, change: Change) -> None:
        now, after = self._now(change), change.after
        is_opened_folder = now and after and now.kind == after.kind == "folder"  # see _open_folder
        if now != after and not is_opened_folder:
            raise LeaveError("it has changed since the run")

    def _open_folder(self, change: Change) -> None:
        """A script may have made a folder read-only, and we must work inside it."""
        now = self._now(change)
        if now and now.kind == "folder" and now != change.before:
            if now != change.after:
                raise LeaveError("it has changed since the run")
            self._place(change).chmod(now.mode | 0o700)

    def _remove(self, change: Change) -> None:
        before, after, now = change.before, change.after, self._now(change)
        path = self._place(change) if after else None
        is_replaceable = (
            before and after and (before.kind, after.kind) in (("file", "file"), ("folder", "folder"))
        )
        if not (path and now) or now == before or is_replaceable:
            return
        self._require_untouched(change)
        if now.kind != "folder":
            self._keep(change)
            path.unlink()
        elif any(child.name not in CACHES for child in path.iterdir()):
            path.chmod(after.mode if after else now.mode)
            raise LeaveError("the folder holds files that stay")
        else:
            for cache in list(path.iterdir()):  # from running the new code since
                make_private_folder(self.kept / "replaced" / change.path)
                shutil.move(cache, self.kept / "replaced" / change.path)
            path.rmdir()
        self.done[change.path] = "removed"

    def _restore(self, change: Change) -> None:
        before, now = change.before, self._now(change)
        if before is None or now == before:
            return
        path = self._place(change)
        if change.path not in self.done:
            self._require_untouched(change)
        if before.kind == "folder":
            path.mkdir(mode=0o700, exist_ok=True)
        elif before.kind == "link":
            path.symlink_to(before.content)
        else:
            data = self.journal.snapshots.read(before)
            if now:
                self._keep(change)
            write_atomically(path, data, before.mode)
        self.done[change.path] = "restored"

    def _close_folder(self, change: Change) -> None:
        before, now = change.before, self._now(change)
        if before and now and before.kind == now.kind == "folder" and change.path not in self.left:
            self._place(change).chmod(before.mode)

    def _keep(self, change: Change) -> None:
        copy = self.kept / "replaced" / change.path
        make_private_folder(copy.parent)
        shutil.copy2(self._place(change), copy, follow_symlinks=False)

    def _keep_original(self, change: Change) -> None:
        """Of a file that is left, the person gets the version from before the run, to merge by hand."""
        if change.path in self.left and change.before and change.before.kind == "file":
            copy = self.kept / "original" / change.path
            make_private_folder(copy.parent)
            copy.write_bytes(self.journal.snapshots.read(change.before))
