"""Runs tests with pytest, or with unittest if pytest is missing. If no test ran, that is a failure."""

import ast
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from functions.paths import project_files
from functions.testing.observing import Observed, observe
from sandbox import Sandbox
from sandbox.folders import make_link
from sandbox.process import Completed

UNITTEST_RUNNER = Path(__file__).with_name("unittest_runner.py")
TEST_NAMES = ("test*.py", "*_test.py")
PYTEST_SETTINGS = {  # the files that pytest looks in, and the text that starts its section in each
    "pytest.ini": "", ".pytest.ini": "", "pytest.toml": "", ".pytest.toml": "",
    "pyproject.toml": "[tool.pytest", "tox.ini": "[pytest]", "setup.cfg": "[tool:pytest]",
}  # fmt: skip


def is_test_file(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in TEST_NAMES)


def needs_test_runner(path: Path) -> bool:
    """A file that only defines tests needs a runner. As a script, it would test nothing and exit with 0."""
    return path.is_dir() or (defines_tests(path) and not starts_itself(path))


def defines_tests(path: Path) -> bool:
    if not (module := parse(path.read_bytes())):
        return bool(re.search(rb"(?m)^\s*(async )?def test_", path.read_bytes()))
    return any(map(is_test_definition, module.body))


def starts_itself(path: Path) -> bool:
    """Whether the file has an `if __name__ == "__main__":` block, or calls its tests itself."""
    if not (module := parse(path.read_bytes())):
        return b"__main__" in path.read_bytes()
    conditions = (ast.unparse(node.test) for node in module.body if isinstance(node, ast.If))
    starters = {
        "unittest.main",
        *(getattr(node, "name", "") for node in module.body if is_test_definition(node)),
    }
    scripts = [node for node in module.body if not is_test_definition(node)]
    calls = {
        ast.unparse(node.func) for top in scripts for node in ast.walk(top) if isinstance(node, ast.Call)
    }
    return any("__main__" in text for text in conditions) or bool(starters & calls)


def parse(source: bytes) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # it is broken, or needs a newer Python than ours
        return None


def is_test_definition(node: ast.stmt) -> bool:
    """The names that the test runners themselves look for."""
    if isinstance(node, ast.ClassDef):
        names = [node.name, *map(ast.unparse, node.bases)]
        has_test_name = any(re.search(r"\bTest(?![a-z])|Tests?(Case|Mixin)?$", name) for name in names)
        # A class may inherit all its tests. But one with an __init__, like a TestDataset, is ordinary code.
        may_inherit = node.bases and not any(getattr(part, "name", "")[:2] == "__" for part in node.body)
        return has_test_name and bool(may_inherit or any(map(is_test_definition, node.body)))
    is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    return is_function and bool(re.match(r"test(?![a-z])", getattr(node, "name", "")))


def run_tests(sandbox: Sandbox, words: Sequence[str], timeout: float) -> Completed:
    """The first word is a test file or a folder. The others are arguments for the test runner."""
    arguments = runner_arguments(sandbox, sandbox.folder, words)
    return name_the_runner(sandbox, run_python(sandbox, arguments, timeout, tests=words[0]))


def run_python(sandbox: Sandbox, words: Sequence[str], timeout: float, tests: str = "") -> Completed:
    """Any script may start a test runner, so each is observed. `tests` is a path, if some must run."""
    seen, env = Observed(), pytest_environment(sandbox, tests, command=" ".join(words))
    done = observe(seen, sandbox, [str(sandbox.interpreter.path), *words], timeout, env, sandbox.folder)
    judged = seen.judge(done, needs_tests=bool(tests))
    # A script may expect a test to fail. It gets the note, and keeps its own exit code.
    return replace(judged, code=done.code) if judged.code == 1 and not tests else judged


def runner_arguments(sandbox: Sandbox, folder: Path, words: Sequence[str]) -> list[str]:
    """What follows `python` on the command line that runs these tests."""
    name, *inside = words[0].split("::")  # a test's id, such as test_a.py::Sums::test_b
    target = folder / name
    if not sandbox.interpreter.has_pytest:
        files = filter(is_test_file, project_files(target)) if target.is_dir() else [target]
        return [str(UNITTEST_RUNNER), *map(str, files), "--", *filter(None, [".".join(inside)]), *words[1:]]
    options = ["--verbosity=0", "--no-header", "--tb=short", "--color=no"]
    if _project_settings(folder, target) is None:
        options += ["-o", f"python_files={' '.join(TEST_NAMES)}"]
    if words[0] == ".":  # pytest obeys the project's `testpaths` only if it is given no path
        words = words[1:]
    return ["-m", "pytest", *options, *words]


def name_the_runner(sandbox: Sandbox, done: Completed) -> Completed:
    if not sandbox.interpreter.has_pytest:
        return done.noting("[Run with unittest, as pytest is not installed.]")
    if not done.succeeded and sandbox.confined and _has_outer_setup(sandbox.folder):
        fact = "The sandbox hides the pytest settings, conftest.py or package above the working directory."
        done = done.noting(f"[{fact} If the tests need them, the user must give --working-dir that folder.]")
    return done.noting("[Run with pytest.]")


def pytest_environment(
    sandbox: Sandbox, target: str = "", folder: Path | None = None, command: str = ""
) -> dict[str, str]:
    """pytest looks in parent folders too, and fails on what the sandbox hides there. This keeps it inside.

    `target` is the path of the tests, if we know it.
    """
    folder, users = folder or sandbox.folder, sandbox.variables.get("PYTEST_ADDOPTS", "")
    settings = _project_settings(folder, folder / target)
    options = [f"--confcutdir={folder}"]
    if "no:cacheprovider" not in f"{settings} {command} {users}":
        options += ["-o", f"cache_dir={sandbox.scratch / 'pytest-cache'}"]
    in_parents = (parent / name for parent in folder.parents for name in (*PYTEST_SETTINGS, "setup.py"))
    if settings is None and any(map(os.path.isfile, in_parents)) and (target or not _has_inner_setup(folder)):
        options += ["-c", os.devnull, f"--rootdir={folder}"]
    env = {"PYTEST_ADDOPTS": f"{shlex.join(options)} {users}"}
    if (folder / "__init__.py").exists() and folder.name not in sys.stdlib_module_names:
        # The folder is a package, which Python would find by listing the hidden parent. A link replaces that.
        env["PYTHONPATH"] = tempfile.mkdtemp(dir=sandbox.scratch)
        make_link(str(folder), Path(env["PYTHONPATH"], folder.name))
    return env


def _project_settings(folder: Path, target: Path) -> str | None:
    """The text of the settings file that pytest will use for `target`, if the project has one."""
    places = (place for place in (target, *target.parents) if place.is_relative_to(folder))
    return next((text for text in map(_settings_in, places) if text is not None), None)


def _settings_in(place: Path) -> str | None:
    for name, section in PYTEST_SETTINGS.items():
        is_readable = os.path.isfile(place / name) and os.access(place / name, os.R_OK)
        if is_readable and section in (text := (place / name).read_text(errors="replace")):
            return text
    return None


def _has_inner_setup(folder: Path) -> bool:
    files = (path for path in project_files(folder) if path.name in PYTEST_SETTINGS)
    return any(_settings_in(path.parent) is not None for path in files)


def _has_outer_setup(folder: Path) -> bool:
    if _settings_in(folder) is not None:  # pytest would look no higher, even outside the sandbox
        return (folder.parent / "__init__.py").exists()
    files = (parent / name for parent in folder.parents for name in ("conftest.py", "__init__.py"))
    return any(map(os.path.isfile, files)) or _project_settings(Path(folder.anchor), folder) is not None
