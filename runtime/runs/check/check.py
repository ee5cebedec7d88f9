"""--check: an answer counts only if the tests that the user had then pass.

First the check must pass as the project now stands. If the run changed something, two copies are tried too:
one as the user left it, to learn which tests there were, and one with the new code but the old tests.
"""

import copy
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from functions.testing.observing import NO_TEST_RAN, Observed
from runtime import events
from runtime.diffs import short_list
from runtime.history import text_in
from runtime.outcome import CANCELLED, AgentError, StopError
from runtime.runs.check.command import Command
from runtime.runs.check.originals import Files, copy_project, original_tests, read
from runtime.runs.log import EventLog
from runtime.runs.recorder import Recorder
from runtime.runs.setup import Setup
from runtime.runs.snapshots.step import CHECKED, KILLED, MIXED, Change
from sandbox import Sandbox, SandboxError

OR_ALLOW = "If the task needs that, only the user can allow it, by resuming with --allow-test-changes."


def withdrawn_orders(earlier: Sequence[events.Event], setup: Setup) -> str:
    """What the model must be told when a resumed run drops or loosens its check."""
    starts = [(e.check, e.allow_test_changes) for e in earlier if isinstance(e, events.Started)]
    has_failed = any(isinstance(event, events.Checked) and not event.passed for event in earlier)
    if not has_failed or not starts[-1][0] or starts[-1] == (setup.check, setup.allow_test_changes):
        return ""
    now = f"The check is now {setup.check}" if setup.check else "There is no check any more"
    allowed = ", and you may change its tests" if setup.check and setup.allow_test_changes else ""
    return f"[{now}{allowed}. What you were told when the check failed no longer holds.]"


def last_words(session: Sequence[events.Event]) -> str:
    """The model's last answer. It may say why the check cannot pass."""
    return next((text_in(e.content) for e in reversed(session) if isinstance(e, events.Replied)), "")


class Check:
    def __init__(self, setup: Setup, recorder: Recorder, sandbox: Sandbox, log: EventLog) -> None:
        self.setup, self.recorder, self.sandbox, self.log = setup, recorder, sandbox, log
        self.folder, self.given = recorder.folder, setup.check or ""
        changes = recorder.journal.changes()
        self.command = Command(self.given, sandbox, [change.path for change in changes if not change.after])
        # If the user resumes with a file that the run wrote as the check, it counts as the user's from now.
        created = {change.path for change in changes if not change.before}
        self.adopted = {name: read(self.folder / name) for name in created & self.command.scripts}
        self.baselines: dict[int, Observed] = {}  # for each prompt, the check as the user left the project

    def failure(self) -> str | None:
        """Run the check. If it fails, return the message that tells the model."""
        has_given_up = self._has_given_up()
        self.log.emit(events.Checking(self.given))
        try:
            now, problem = self._run()
        except SandboxError as error:
            raise AgentError(f"The check could not be run: {error}", status="check_failed") from None
        passed = now.done.succeeded and not problem
        summary = self.log.secrets.hide(" ".join(filter(None, [problem, _summary(now)])))
        output = f"{summary}\n{now.done.describe('the check')}"
        self.log.emit(events.Checked(self.given, passed, output, summary))
        if not passed and has_given_up:
            problem = "The check still fails, and the model answered again without changing anything."
            raise StopError(problem, status="check_failed", answer=last_words(self.log.events))
        order = "" if self.setup.allow_test_changes else " Fix the code, not the check."
        return None if passed else f"The check {self.given} failed.{order}\n{output}"

    def _has_given_up(self) -> bool:
        kinds = (events.Started, events.Finished, events.Changed, events.Checked)
        last = next((event for event in reversed(self.log.events) if isinstance(event, kinds)), None)
        return isinstance(last, events.Checked) and not last.passed

    def _run(self) -> tuple[Observed, str]:
        """Return the run to show, and what is wrong besides its own result."""
        changes, began = self._changes(), time.monotonic()
        now = self._finished(self._run_in(self.folder, self.sandbox, self.setup.check_timeout))
        if packages := [change.path for change in changes if "/site-packages/" in change.path]:
            return now, f"Installed packages were changed, so no result counts: {short_list(packages)}."
        may_change = self.setup.allow_test_changes
        if not (now.done.succeeded and changes) or (may_change and set(now.tests.values()) <= {"passed"}):
            return now, ""

        changed = {change.path: self._old_version(change) for change in changes} | self.adopted
        prompt = sum(isinstance(event, events.Finished) for event in self.log.events)
        if prompt not in self.baselines:  # the old code may hang, so its time depends on the new code's
            self.baselines[prompt] = self._run_in_copy(changed, 10 + 5 * (time.monotonic() - began))
        before = self.baselines[prompt]
        if skipped := _lost_tests(before, now, "skipped", "xfailed"):
            return now, f"These tests ran before, and are skipped now: {skipped}."
        if may_change:
            return now, ""

        originals = original_tests(self.folder, changed, self.command.scripts, before, now)
        problem = ""
        if missing := _lost_tests(before, now, "missing"):
            problem = f"These tests were there before, and no longer run: {missing}."
        elif originals:
            old = self._finished(self._run_in_copy(originals, self.setup.check_timeout))
            found_none = old.done.code == NO_TEST_RAN and not (old.tests or before.tests)
            lost = _lost_tests(before, old, "skipped", "xfailed", "missing")
            if lost or not (old.done.succeeded or found_none):
                names = short_list(sorted(originals))
                now, problem = old, f"The check passes only with the changes to {names}."
        if problem:
            self._stop_if_in_doubt([change for change in changes if change.path in originals])
        return now, problem and f"{problem} {OR_ALLOW}"

    def _old_version(self, change: Change) -> bytes | Path | None:
        before, copies = change.before, self.recorder.journal.copies
        if not (before and before.has_copy):
            return None
        return copies.folder / before.copy_name if before.kind == "large" else copies.read(before)

    def _changes(self) -> list[Change]:
        """The files that the model changed. A log that only the tests wrote to is not among them."""
        kinds = (events.Calling, events.Checking, events.Changed)
        steps = [event for event in self.log.events if isinstance(event, kinds)]
        by_calls = [step for cause, step in pairwise(steps) if isinstance(cause, events.Calling)]
        called = {path for step in by_calls if isinstance(step, events.Changed) for path in step.paths}
        files = (c for c in self.recorder.journal.changes() if c.kinds - {"folder", "packages", "repository"})
        return [change for change in files if change.doubt != CHECKED or change.path in called]

    def _run_in_copy(self, originals: Files, timeout: float) -> Observed:
        quiet = copy.copy(self.sandbox)  # its hints are kept for the runs that somebody sees
        quiet.notify, quiet.has_explained_itself = None, True
        with tempfile.TemporaryDirectory(dir=self.sandbox.scratch, ignore_cleanup_errors=True) as place:
            copy_project(self.folder, Path(place, self.folder.name), originals)
            return self._run_in(Path(place, self.folder.name), quiet, timeout)

    def _run_in(self, folder: Path, sandbox: Sandbox, timeout: float) -> Observed:
        with self.recorder.changing(by_check=True):  # even a copy has links that lead to the real folder
            seen = self.command.run(sandbox, folder, timeout)
        if seen.done.stopped == "cancelled":
            raise StopError.of(CANCELLED)
        return seen

    def _finished(self, seen: Observed) -> Observed:
        if seen.done.stopped:
            raise AgentError(
                f"The check {self.given} {seen.done.stopped}, so nobody knows if it passes. Either it "
                "needs more time, or the code hangs. To allow more time, resume with a higher --timeout.",
                status="check_failed",
            )
        return seen

    def _stop_if_in_doubt(self, changes: list[Change]) -> None:
        """The model must never be told to take back what may be the user's own work."""
        describe = self.recorder.journal.snapshots.describe
        if names := [c.path for c in changes if c.doubt in (KILLED, MIXED) or c.after != describe(c.path)]:
            raise AgentError(
                f"The check depends on changes to {short_list(names)}, which may be yours or the run's. "
                "Read --diff. If you accept what it shows, resume with --allow-test-changes.",
                status="check_failed",
            )


def _lost_tests(before: Observed, now: Observed, *outcomes: str) -> str:
    """Name the tests that were not skipped before, and have one of these outcomes now."""
    groups: dict[str, str] = {}  # a group has passed if one of its tests has
    for test, outcome in sorted(now.tests.items(), key=lambda item: item[1] == "passed"):
        groups |= dict.fromkeys([*_groups(test), test], outcome)
    lost = []
    for test, was in before.tests.items():
        whole = (now.tests[name] for name in _groups(test) if name in now.groups)  # such as a skipped file
        outcome = now.tests.get(test) or next(whole, "missing")
        if test in before.groups:  # it failed as a whole, so we do not know if it holds any test
            outcome = groups.get(test, "")
        elif outcome == "missing" and was == "passed":  # the ids of a test's cases may differ each time
            outcome = groups.get(test.partition("[")[0], outcome)
        had_to_run = was in ("passed", "failed") or (was, outcome) == ("unfinished", "missing")
        if had_to_run and outcome in outcomes:
            lost.append(test)
    return short_list(lost)


def _groups(test: str) -> Iterator[str]:
    """The folders, the file and the class that hold a test."""
    return (test[: mark.start()] for mark in re.finditer(r"::|[./\[]", test))


def _summary(seen: Observed) -> str:
    counts = f"{seen.counts}." if seen.tests else "No test ran."
    if not seen.saw_runner and seen.done.code != NO_TEST_RAN:
        counts = f"No test runner was seen, so it is judged by its exit code, {seen.done.code}."
    failed = [f"{test}: {seen.reasons[test]}" for test in seen.tests if seen.tests[test] == "failed"]
    last_line = (seen.done.stderr.strip() or seen.done.stdout.strip()).splitlines()[-1:]
    lines = [] if seen.done.succeeded else failed[:5] or last_line
    return "\n  ".join([counts, *(line.removesuffix(": ")[:200] for line in lines)])
