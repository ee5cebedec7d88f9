"""Runs tests with pytest, or with unittest if pytest is missing. If no test ran, that is a failure."""

import ast
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from functions.paths import project_files
from sandbox import Sandbox
from sandbox.process import Completed

UNITTEST_RUNNER = Path(__file__).with_name("unittest_runner.py")
NO_TEST_RAN = 5  # the exit code that pytest uses for it
TEST_NAMES = ("test*.py", "*_test.py")
PYTEST_SETTINGS = {  # the files that pytest looks in, and what marks its section
    "pytest.ini": "", ".pytest.ini": "", "pytest.toml": "", ".pytest.toml": "",
    "pyproject.toml": "[tool.pytest", "tox.ini": "[pytest]", "setup.cfg": "[tool:pytest]",
}  # fmt: skip


def is_test_file(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in TEST_NAMES)


def needs_test_runner(path: Path, is_check: bool = False) -> bool:
    """A file that only defines tests needs one. Run as a script, it would exit 0 and test nothing."""
    if path.is_dir():
        return True
    if not (is_check or is_test_file(path)):
        return False
    source = path.read_bytes()
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # broken, or written for a newer Python than ours
        return b"def test" in source and b"__main__" not in source
    is_idle = is_check and is_test_file(path) and not any(map(_does_something, module.body))
    return is_idle or _only_defines_tests(list(ast.walk(module)))


def _does_something(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return False
    return any(isinstance(node, ast.Call | ast.Assert | ast.Raise) for node in ast.walk(statement))


def _only_defines_tests(nodes: list[ast.AST]) -> bool:
    conditions = [ast.unparse(node.test) for node in nodes if isinstance(node, ast.If)]
    calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    if any("__name__" in text and "__main__" in text for text in conditions) or "unittest.main" in calls:
        return False
    functions = (node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    classes = (node for node in nodes if isinstance(node, ast.ClassDef))  # their tests may be inherited
    class_names = (name for node in classes for name in (node.name, *map(ast.unparse, node.bases)))
    return any(name.startswith("test") for name in functions) or any("Test" in name for name in class_names)


def run_tests(sandbox: Sandbox, words: Sequence[str], timeout: float) -> Completed:
    """The first word is a test file or a folder. The others are arguments for the test runner."""
    python, target = str(sandbox.interpreter.path), sandbox.folder / words[0]
    if sandbox.interpreter.has_pytest:
        options = ["--verbosity=0", "--no-header", "--tb=short"]
        if not _has_pytest_settings(sandbox.folder):
            options += ["-o", f"python_files={' '.join(TEST_NAMES)}"]
        command = [python, "-m", "pytest", *options, *words]
        done = sandbox.run(command, timeout, env=pytest_environment(sandbox)).noting("[Run with pytest.]")
        none_passed = not re.search(r"\b[1-9]\d* (passed|xfailed|xpassed)", done.stdout)
        return no_test_ran(done) if done.code == NO_TEST_RAN or (done.succeeded and none_passed) else done
    files = filter(is_test_file, project_files(target)) if target.is_dir() else [target]
    command = [python, str(UNITTEST_RUNNER), *map(str, files), "--", *words[1:]]
    done = sandbox.run(command, timeout, readable=[UNITTEST_RUNNER])
    done = done.noting("[Run with unittest, as pytest is not installed.]")
    return no_test_ran(done) if done.code == NO_TEST_RAN else done


def no_test_ran(done: Completed) -> Completed:
    return replace(done, code=done.code or NO_TEST_RAN).noting("[No test ran: that is a failure.]")


def pytest_environment(sandbox: Sandbox) -> dict[str, str]:
    """pytest looks for settings in parent folders too, and fails on those that the sandbox hides."""
    folder = sandbox.folder
    options = ["-o", f"cache_dir={sandbox.scratch / 'pytest-cache'}", f"--confcutdir={folder}"]
    in_parents = (parent / name for parent in folder.parents for name in (*PYTEST_SETTINGS, "setup.py"))
    if not _has_pytest_settings(folder) and any(map(os.path.isfile, in_parents)):
        options += ["-c", os.devnull, f"--rootdir={folder}"]
    return {"PYTEST_ADDOPTS": shlex.join(options)}


def _has_pytest_settings(folder: Path) -> bool:
    files = ((folder / name, mark) for name, mark in PYTEST_SETTINGS.items())
    return any(file.is_file() and mark.encode() in file.read_bytes() for file, mark in files)
