"""Records what a run changes in its folder, so that --diff can show it and --undo can take it back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from functions.actions import Action, Write
from runtime import events
from runtime.diffs import short_list
from runtime.outcome import AgentError
from runtime.runs.files import lock_for_changes
from runtime.runs.journal import Journal
from runtime.runs.log import EventLog
from runtime.runs.review import diffs
from runtime.runs.snapshots.step import Change
from runtime.settings import hide
from runtime.tools import RefusedError, Result
from runtime.turn import Call, Guard

LONGEST_SAVED_DIFF = 50_000  # characters for one step; --diff shows all
LARGEST_COMPARED = 1_000_000  # bytes; the model should not wait for a diff that we would then cut


class Recorder:
    def __init__(self, folder: Path, log: EventLog) -> None:
        self.folder, self.log = folder, log
        self.journal = Journal(log.directory, folder)
        self._folder_lock: ExitStack | None = None  # taken at the first change
        self._warned_about: set[str] = set()

    @contextmanager
    def changing(self, write: Write | None = None) -> Iterator[list[Change]]:
        """Change the folder only inside this block. If nothing can be recorded, the block is not run."""
        if self._folder_lock is None:
            lock = ExitStack()
            lock.enter_context(lock_for_changes(self.folder))
            self._folder_lock = lock
        if not self.log.problem:
            try:
                with self.journal.watch(write) as changes:
                    yield changes
                self._report(changes)
                self._warn_of_skipped(changes)
                return
            except OSError as error:
                self.log.stop_saving(error)
        advice = "Free some space, or set XDG_STATE_HOME."
        raise AgentError(f"{self.log.problem}, so it may change no more files. {advice}", status="unsaved")

    def _report(self, changes: list[Change]) -> None:
        diff = ""
        for file in diffs(changes, self.journal.copies, LARGEST_COMPARED):
            diff += file.text
            if len(diff) > LONGEST_SAVED_DIFF:
                diff = hide(diff, self.log.secrets)[:LONGEST_SAVED_DIFF] + "\n[...--diff shows the rest]\n"
                break
        if changes:
            self.log.emit(events.Changed([change.path for change in changes], diff))

    def _warn_of_skipped(self, changes: list[Change]) -> None:
        still_there = {change.after for change in changes}  # undo can move back what was only renamed
        skipped = [change for change in changes if change.before and change.before.is_skipped]
        paths = {change.path for change in skipped if change.before not in still_there} - self._warned_about
        if paths:
            self._warned_about |= paths
            names = short_list(sorted(paths))
            warning = f"--undo cannot restore what just changed in {names}: snapshots keep no copy of it."
            self.log.emit(events.Notice(warning))

    def changed_files(self) -> list[str]:
        with suppress(OSError, AgentError):  # an error here must not hide how the run ended
            return [change.path for change in self.journal.changes() if not change.is_folder]
        return []

    def close(self) -> None:
        if self._folder_lock is not None:
            with self._folder_lock:
                self.journal.close()


class SnapshotGuard(Guard):
    """Records the changes of every call that may change the folder."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.changes: list[Change] = []

    def before(self, call: Call, action: Action | None) -> None:
        if not call.may_change:
            return
        write = action if isinstance(action, Write) else None
        try:
            self.changes = call.cleanup.enter_context(self.recorder.changing(write))
        except AgentError as error:
            reason = "nothing was changed, since the change could not be recorded."
            raise RefusedError(reason, stop=error.outcome) from None

    def after(self, call: Call, result: Result) -> Result:
        changes, self.changes = self.changes, []
        try:
            call.cleanup.close()  # this takes the second snapshot, and fills in `changes`
        except AgentError as error:
            return replace(result, stop=error.outcome)
        return replace(result, changed=True) if changes else result
