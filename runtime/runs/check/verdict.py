"""Runs the check once, and takes the verdict from the test runner's own report."""

import ast
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from functions import running_tests
from functions.running_tests import defines_tests, is_test_file, no_test_ran, starts_itself
from runtime.runs.check.observer import FUNCTION, RUNNER
from sandbox import Sandbox
from sandbox.process import Completed

OBSERVER = Path(__file__).with_name("observer.py")
USES_RUNNER = re.compile(rb"\b(unittest|pytest|doctest)\b")
STARTS_RUNNER = re.compile(rb"(?m)^[^#\n]*\b(unittest\.main|pytest\.main|\w*TestRunner|testmod|testfile)\(")


@dataclass(frozen=True)
class Verdict:
    done: Completed  # it succeeded only if the check passed
    found_no_tests: bool = False  # a runner finished, and had nothing to run or to skip


def is_plain_script(path: Path) -> bool:
    """Whether the path is a script with no tests in it, which only its exit code can judge."""
    return not (_cannot_run_alone(path) or defines_tests(path) or USES_RUNNER.search(path.read_bytes()))


def _cannot_run_alone(path: Path) -> bool:
    if path.is_dir() or (defines_tests(path) and not starts_itself(path)):
        return True
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError, RecursionError):
        return False
    # A test file that does nothing is still empty, or only imports its tests from elsewhere.
    return is_test_file(path) and not any(map(_does_something, statements))


def _does_something(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return False
    return any(isinstance(node, ast.Call | ast.Assert | ast.Raise) for node in ast.walk(statement))


@dataclass(frozen=True)
class Judge:
    sandbox: Sandbox
    folder: Path  # the working directory, or a copy of it
    target: str  # the check's path, as a word on a command line
    timeout: float

    def verdict(self) -> Verdict:
        path = self.folder / self.target
        if is_plain_script(path):
            return Verdict(self._python([self.target]))
        if _cannot_run_alone(path):
            return self._with_runner()
        done, counts = self._observe([self.target])
        if counts:
            return _from_counts(done, counts)
        if defines_tests(path) and (
            done.succeeded or re.search(r"(Import|ModuleNotFound)Error", done.stderr)
        ):
            return self._with_runner()  # the script did not get as far as its tests
        if done.succeeded and STARTS_RUNNER.search(path.read_bytes()):
            return Verdict(no_test_ran(done))
        return Verdict(done)

    def _with_runner(self) -> Verdict:
        done, counts = self._observe(running_tests.runner_arguments(self.sandbox, self.folder, [self.target]))
        return _from_counts(running_tests.name_the_runner(self.sandbox, done), counts)

    def _observe(self, arguments: list[str]) -> tuple[Completed, Counter[str]]:
        counts = {RUNNER: Counter[str](), FUNCTION: Counter[str]()}
        report = Path(tempfile.mkdtemp(dir=self.sandbox.scratch), "report")
        done = self._python([str(OBSERVER), str(report), *arguments])
        lines = report.read_text(errors="replace") if report.is_file() else ""
        for kind, event, count in re.findall(rf"(?m)^({RUNNER}|{FUNCTION}) (\w+) (\d+)$", lines):
            counts[kind][event] += int(count)
        return done, counts[RUNNER] or counts[FUNCTION]

    def _python(self, arguments: list[str]) -> Completed:
        return self.sandbox.run(
            [str(self.sandbox.interpreter.path), *arguments],
            self.timeout,
            readable=[OBSERVER, running_tests.UNITTEST_RUNNER],
            env=running_tests.pytest_environment(self.sandbox, self.target, self.folder),
            cwd=self.folder,
        )


def _from_counts(done: Completed, counts: Counter[str]) -> Verdict:
    if counts["failed"] or counts["started"] != counts["finished"]:
        note = "[The exit code was 0, but a test failed or the tests did not finish.]"
        return Verdict(replace(done, code=1).noting(note) if done.succeeded else done)
    if not counts["passed"] and done.code in (0, running_tests.NO_TEST_RAN):
        return Verdict(no_test_ran(done), found_no_tests=bool(counts) and not counts["skipped"])
    return Verdict(done)
