"""Runs a script or pytest, and writes down what the test runners in it report.

Usage: observer.py REPORT SCRIPT [ARGUMENT]...    or    observer.py REPORT -m pytest [ARGUMENT]...

An exit code proves little: a script may ignore its runner's result, and any code may call sys.exit(0).
This runs in the sandbox, on the project's Python (3.8 or newer), so it imports nothing of ours.
"""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

__unittest = True  # unittest leaves the frames of a module with this name out of its tracebacks
RUNNER, FUNCTION = "runner", "function"


class Report:
    """Each line is `KIND EVENT COUNT`. The events are started, finished, passed, failed and skipped."""

    def __init__(self, path: str) -> None:
        self.file = open(path, "ab", buffering=0)  # noqa: SIM115 (opened now, since a test may mock `open`)
        self.runner_is_active = False

    def add(self, kind: str, **counts: int) -> None:
        if not self.runner_is_active:  # a test may run other tests, even failing ones, as part of its work
            self.file.write("".join(f"{kind} {name} {counts[name]:d}\n" for name in counts).encode())

    @contextmanager
    def runner(self) -> Iterator[dict[str, int]]:
        """The block runs some tests and fills in their counts. If it raises, the runner did not finish."""
        counts: dict[str, int] = {}
        self.add(RUNNER, started=1)
        was_active, self.runner_is_active = self.runner_is_active, True
        try:
            yield counts
        finally:
            self.runner_is_active = was_active
        self.add(RUNNER, finished=1, **counts)


class PytestCounter:
    """A pytest plugin. pytest calls its methods by name."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.unfinished = 0

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.counts[report.outcome] += 1

    def pytest_runtest_logreport(self, report: Any) -> None:
        failed_as_expected = report.skipped and hasattr(report, "wasxfail")
        if report.when == "call" or not report.passed:
            self.counts["passed" if failed_as_expected else report.outcome] += 1

    def pytest_runtest_logfinish(self) -> None:
        self.unfinished -= 1

    def pytest_sessionfinish(self, session: Any) -> None:
        self.unfinished += session.testscollected


def observe_pytest(report: Report) -> None:
    import pytest

    original = pytest.main

    def main(args: Any = None, plugins: Any = None, **options: Any) -> Any:
        counter = PytestCounter()
        with report.runner() as counts:
            code = original(args, [*(plugins or []), counter], **options)
            counts.update(counter.counts)
            if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or counter.unfinished > 0:
                counts["failed"] = counter.counts["failed"] or 1
        return code

    pytest.main = main


def observe_run_method(report: Report, owner: Any, count: Callable[[Any], dict[str, int]]) -> None:
    original = owner.run

    @functools.wraps(original)
    def run(*args: Any, **options: Any) -> Any:
        if report.runner_is_active:
            return original(*args, **options)
        with report.runner() as counts:
            result = original(*args, **options)
            counts.update(count(result))
        return result

    owner.run = run


def observe_unittest(report: Report) -> None:
    import unittest

    def count(result: Any) -> dict[str, int]:
        if not isinstance(result, unittest.TestResult):  # another runner, whose result we cannot read
            return {}
        # A skipped subtest, or a skip in setUpClass, is listed as skipped but is not counted in testsRun.
        names = [type(test).__name__ for test, _ in result.skipped]
        skipped = sum(name not in ("_SubTest", "_ErrorHolder") for name in names)
        if sys.version_info[:3] == (3, 12, 1):  # this one release counts no skipped test in testsRun
            skipped = 0
        return {
            "passed": result.testsRun - skipped,
            "skipped": len(names),
            "failed": not result.wasSuccessful(),
        }

    for owner in (unittest.TextTestRunner, unittest.TestSuite, unittest.TestCase):
        observe_run_method(report, owner, count)


def observe_doctest(report: Report) -> None:
    import doctest

    observe_run_method(report, doctest.DocTestRunner, lambda r: {"passed": r.attempted, "failed": r.failed})


def observe_function(report: Report, script: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A script may call its test functions itself, and catch their failures."""

    @contextmanager
    def observed() -> Iterator[None]:
        report.add(FUNCTION, started=1)
        try:
            yield
        except SystemExit as ending:  # this is fine if the test itself exits, but not the code under test
            files = {frame.filename for frame in traceback.extract_tb(ending.__traceback__)}
            is_own = all(name in (script, __file__) or "_sitebuiltins" in name for name in files)
            report.add(FUNCTION, finished=is_own, passed=is_own)
            raise
        report.add(FUNCTION, finished=1, passed=1)

    def call(*args: Any, **options: Any) -> Any:
        with observed():
            return function(*args, **options)

    async def call_async(*args: Any, **options: Any) -> Any:
        with observed():
            return await function(*args, **options)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def run_script(report: Report, script: str) -> None:
    """Run the script as `python SCRIPT` does, but with a decorator on each of its test functions."""
    with open(script, "rb") as file:
        source = file.read()
    observe_unittest(report)
    if b"pytest" in source and importlib.util.find_spec("pytest"):
        observe_pytest(report)
    if b"doctest" in source:
        observe_doctest(report)
    tree = ast.parse(source, script)
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name.startswith("test"):
            node.decorator_list.append(ast.copy_location(ast.Name("__observe__", ast.Load()), node))
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=script, __observe__=functools.partial(observe_function, report, script))
    sys.path.insert(0, os.path.dirname(script))
    exec(compile(tree, script, "exec", dont_inherit=True), vars(module))


def main(report_path: str, *words: str) -> None:
    # The runners are imported before the project is on sys.path, so no file in it can take their place.
    del sys.path[0]
    report = Report(report_path)
    if words[0] == "-m":
        observe_pytest(report)
        sys.path.insert(0, os.getcwd())
        sys.argv = list(words[1:])
        sys.exit(sys.modules["pytest"].main())
    sys.argv = list(words)
    run_script(report, os.path.abspath(words[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
