"""Records what a run changes in its folder, so that --diff can show it and --undo can take it back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import config
from functions.actions import Action, Refusal, Write
from runtime import events
from runtime.diffs import short_list
from runtime.outcome import AgentError
from runtime.runs.files import lock_for_changes
from runtime.runs.journal import Journal
from runtime.runs.log import EventLog
from runtime.runs.review import diffs
from runtime.runs.snapshots.copies import Tree
from runtime.runs.snapshots.step import Change
from runtime.tools import Result
from runtime.turn import Call, Guard

LONGEST_SAVED_DIFF = 50_000  # characters for one step; --diff shows all
LARGEST_COMPARED = 1_000_000  # bytes; the model should not wait for a diff that we would then cut


class Recorder:
    def __init__(self, folder: Path, log: EventLog, ask: Callable[[str, str], str] | None = None) -> None:
        self.folder, self.log, self.ask = folder, log, ask
        self.journal = Journal(log.directory, folder)
        self.journal.snapshots.notify = lambda text: log.emit(events.Notice(text))
        self._folder_lock: ExitStack | None = None  # taken at the first change
        self.is_recording = False
        self._warned_about: set[str] = set()
        self._risked: set[str] = set()  # large files with no copy, for which the user has said yes

    def lock_folder(self) -> None:
        if self._folder_lock is None:
            lock = ExitStack()
            lock.enter_context(lock_for_changes(self.folder))
            self._folder_lock = lock

    def begin(self, write: Write | None = None, by_check: bool = False) -> None:
        """Call this before the folder is changed. An AgentError means that it must not be changed."""
        self.lock_folder()
        try:
            if not self.log.problem:
                self.is_recording = True  # first, so that `end` closes a step that Ctrl-C cuts off
                self.journal.begin_step(write, by_check, approve=self._ask_about_large_files)
                return
        except OSError as error:
            self.log.stop_saving(error)
        raise self._unsaved()

    def _ask_about_large_files(self, snapshot: Tree) -> bool:
        """Return whether the user was asked."""
        large = {
            name for name, entry in snapshot.items() if entry.is_file and entry.size > config.MAX_FILE_BYTES
        }
        if names := short_list(sorted(large - self._risked)):
            risk = (
                f"--undo has no copy of {names}. It copies a file of up to {config.MAX_UNDO_BYTES / 1e9:g} "
                "GB, if the disk has room for it twice. A script could damage that data for good."
            )
            if not (self.ask and self.ask("Run scripts anyway? [y/N]: ", risk).lower() in ("y", "yes")):
                advice = "Move that data out of the folder, or run the agent in a terminal and answer yes."
                raise AgentError(f"{risk} So no script was run. {advice}", status="unsaved")
            self._risked |= large
        return bool(names)

    def end(self) -> list[Change]:
        """Record and return what has changed since `begin`. After Ctrl-C, the Run calls this."""
        if not self.is_recording:
            return []
        self.is_recording = False
        try:
            changes = self.journal.finish_step()
            self._report(changes)
        except OSError as error:
            self.log.stop_saving(error)
            raise self._unsaved() from None
        self._warn_of_skipped(changes)
        return changes

    @contextmanager
    def changing(self, write: Write | None = None, *, by_check: bool = False) -> Iterator[None]:
        """For a change that no call makes. Undo leaves what changes during a check: it may be the user's."""
        self.begin(write, by_check)
        try:
            yield
        finally:
            self.end()

    def _unsaved(self) -> AgentError:
        advice = "Free some space, or set XDG_STATE_HOME."
        return AgentError(f"{self.log.problem}, so it may change no more files. {advice}", status="unsaved")

    def _report(self, changes: list[Change]) -> None:
        diff = ""
        for file in diffs(changes, self.journal.copies, LARGEST_COMPARED):
            diff += file.text
            if len(diff) > LONGEST_SAVED_DIFF:
                diff = self.log.secrets.hide(diff)[:LONGEST_SAVED_DIFF] + "\n[...--diff shows the rest]\n"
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

    def start_prompt(self) -> None:
        """/diff and /undo act on what changes from here on."""
        try:
            self.journal.mark_prompt()
        except OSError as error:
            self.log.stop_saving(error)

    def news_for_model(self) -> str:
        """The history still shows the changes that were undone, so the next prompt must correct it."""
        if names := short_list(sorted(self.journal.records().just_undone)):
            return f"[The user used undo, so your latest changes to these files are gone: {names}.]"
        return ""

    def changed_files(self, last_prompt: bool = False) -> list[str]:
        with suppress(OSError, AgentError):  # an error here must not hide how the run ended
            changes = self.journal.changes(last_prompt=last_prompt)
            return [change.path for change in changes if not change.is_folder]
        return []

    def close(self) -> None:
        if self._folder_lock is not None:
            with self._folder_lock:
                self.journal.close()


class SnapshotGuard(Guard):
    """Records the changes of every call that may change the folder."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def before(self, call: Call, action: Action | None) -> None:
        if not call.may_change:
            return
        try:
            self.recorder.begin(action if isinstance(action, Write) else None)
        except AgentError as error:
            call.turn.ending = error.outcome
            raise Refusal("nothing was changed, since the change could not be recorded.") from None

    def after(self, call: Call, result: Result) -> Result:
        try:
            return replace(result, changed=True) if self.recorder.end() else result
        except AgentError as error:
            return replace(result, stop=error.outcome)
