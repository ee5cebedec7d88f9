"""--check: an answer counts only if a script, or some tests, then pass.

The run may add tests, fixtures and settings. But any of these could also switch off a failing test.
So if the run touched them, the check must pass twice: as it is now, and in a copy without those changes.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from functions.errors import ToolError
from functions.paths import as_argument, resolve
from runtime.diffs import short_list
from runtime.events import Checked, Checking, Event
from runtime.outcome import CANCELLED, AgentError, StopError, UsageError
from runtime.runs.check.originals import (
    Original,
    changed_files,
    copy_project,
    holds_only_tests,
    installed_runner,
    is_named_like_tests,
)
from runtime.runs.check.verdict import Judge, Verdict, is_plain_script
from runtime.runs.log import EventLog
from runtime.runs.recorder import Recorder
from runtime.runs.setup import Setup
from sandbox import Sandbox, SandboxError

RUN_AT_STARTUP = {"site-packages", "sitecustomize.py", "usercustomize.py", "sitecustomize", "usercustomize"}


def withdrawn_orders(earlier: Iterable[Event], setup: Setup) -> str:
    """What the model must be told when a resumed run drops or loosens its check."""
    return ""


class Check:
    def __init__(self, setup: Setup, recorder: Recorder, sandbox: Sandbox, log: EventLog) -> None:
        given, timeout, self.log = setup.check or "", setup.check_timeout, log
        self.given, self.recorder, self.sandbox, self.timeout = given, recorder, sandbox, timeout
        self.folder = recorder.folder
        try:
            self.path = resolve(self.folder, given, "check")
        except ToolError as error:
            raise UsageError(f"{error}. Give --check a path inside {self.folder}.") from None
        self.runner = installed_runner(self.folder)
        self.test_folder = self.path if holds_only_tests(self.path, self.folder) else None
        self.as_given = self.path.read_bytes() if self.path.is_file() and self.path.suffix == ".py" else None
        is_usable = self.as_given is not None or self.path.is_dir()
        if not (is_usable or self._damaged()):  # if a resumed run removed the check, it must put it back
            raise UsageError(
                f'--check needs a Python file or a folder of tests. {self.folder} has no such "{given}".'
            )

    def begin(self) -> None:
        """Called before the model starts on each prompt."""

    def failure(self) -> str | None:
        """Run the check. If it fails, return the message that tells the model."""
        self.log.emit(Checking(self.given))
        try:
            checked = self.run()
        except SandboxError as error:
            raise AgentError(f"The check could not be run: {error}", status="check_failed") from None
        self.log.emit(checked)
        if checked.passed:
            return None
        return f"The check {checked.path} failed. Fix the code, not the check.\n{checked.output}"

    def run(self) -> Checked:
        """Return the result for the model. What only the person can settle is raised as an AgentError."""
        if refusal := self._refusal():
            return refusal
        changed = self._changed()  # before the tests run, so that a log which they write is not among these
        done = self._judge(self.folder).done
        if refusal := self._refusal():
            return refusal
        if done.succeeded and changed:
            verdict = self._judge_without(changed)
            if not (verdict.done.succeeded or verdict.found_no_tests):
                self._stop_if_in_doubt(changed)
                reason = f"The check passes only with your changes to {self._names(changed)}. Without them:"
                return Checked(self.given, False, f"{reason}\n{verdict.done.describe('the check')}")
        return Checked(self.given, done.succeeded, done.describe("the check"))

    def _changed(self) -> list[Original]:
        changed = {file.path: file for file in changed_files(self.recorder.journal, self.test_folder)}
        if self.path in changed and changed[self.path].data is None:
            # The run wrote this file, and then the user resumed with it as the check.
            changed[self.path] = Original(self.path, self.as_given, may_be_the_users=False)
        if self.path.is_file() and is_plain_script(self.path):  # it has no runner that could be influenced
            return [file for file in changed.values() if file.path == self.path]
        return list(changed.values())

    def _damaged(self) -> list[Original]:
        """The check's own tests in which the run changed or removed lines."""
        inside = (file for file in self._changed() if file.path.is_relative_to(self.path))
        tests = (file for file in inside if file.path == self.path or is_named_like_tests(file.path))
        return [file for file in tests if file.data is not None and file.lost_lines()]

    def _refusal(self) -> Checked | None:
        if damaged := self._damaged():
            self._stop_if_in_doubt(damaged)
            problem = f"The check's own files were changed or removed: {self._names(damaged)}. Put them back."
        elif planted := self._changed_python():
            problem = f"Python's own files were changed, so no result counts: {planted}. Take that back."
        elif not self.path.exists():
            problem = f'The check "{self.given}" was removed. Put it back.'
        else:
            return None
        return Checked(self.given, False, problem)

    def _changed_python(self) -> str:
        """Installed packages, and the files that Python runs as it starts, would affect the copy too."""
        names = [change.path for change in self.recorder.journal.changes() if not change.is_folder]
        paths = {self.folder / name for name in names if RUN_AT_STARTUP.intersection(Path(name).parts)}
        now = installed_runner(self.folder)
        paths |= {path for path, data in self.runner.items() if now.get(path) != data}
        return short_list(sorted(str(path.relative_to(self.folder)) for path in paths)) if paths else ""

    def _judge_without(self, changed: list[Original]) -> Verdict:
        with tempfile.TemporaryDirectory(dir=self.sandbox.scratch, ignore_cleanup_errors=True) as place:
            copy = Path(place, self.folder.name)
            copy_project(self.folder, copy, {file.path: file.data for file in changed})
            return self._judge(copy)

    def _judge(self, folder: Path) -> Verdict:
        with self.recorder.changing(by_check=True):
            verdict = Judge(self.sandbox, folder, as_argument(self.folder, self.path), self.timeout).verdict()
        if verdict.done.stopped == "cancelled":
            raise StopError.of(CANCELLED)
        if verdict.done.stopped:
            raise AgentError(
                f"The check {self.given} {verdict.done.stopped}, so nobody knows if it passes. Either it "
                "needs more time, or the code hangs. To allow more time, resume with a higher --timeout.",
                status="check_failed",
            )
        return verdict

    def _stop_if_in_doubt(self, files: list[Original]) -> None:
        """The model must never be told to take back what may be the user's own work."""
        if names := self._names(file for file in files if file.may_be_the_users):
            raise AgentError(
                f"The check depends on changes to {names}, which may be yours or the run's. Read --diff. "
                "If you accept what it shows, start a new run with the same --check.",
                status="check_failed",
            )

    def _names(self, files: Iterable[Original]) -> str:
        return ", ".join(str(file.path.relative_to(self.folder)) for file in files)
