"""What the user gave to --check: a path, a test's id or a command. It also runs in a copy of the project."""

import ast
import os
import re
import shlex
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

from functions.errors import ToolError
from functions.observing import NO_TEST_RAN, Observed, observe
from functions.paths import as_argument, resolve
from functions.running_tests import (
    UNITTEST_RUNNER,
    defines_tests,
    is_test_definition,
    is_test_file,
    name_the_runner,
    needs_test_runner,
    parse,
    pytest_environment,
    runner_arguments,
    starts_itself,
)
from runtime.outcome import UsageError
from sandbox import Sandbox
from sandbox.process import Completed

INTERPRETER = re.compile(r"python[\d.]*|(ba|z)?sh|node|ruby|perl|&&|;")  # the next word is a script
DOCTEST = re.compile(rb'(?m)^[ \t]*(""")?>>> ')
STARTS_RUNNER = re.compile(rb"(?m)^[^#\n]*\b(unittest|pytest)\.main\(")


class Command:
    def __init__(self, given: str, sandbox: Sandbox, removed: list[str]) -> None:
        """`removed` are the paths that a resumed run has deleted."""
        self.given, self.folder = given, sandbox.folder
        name, mark, inside = re.sub(r"^python3? (?=\S+\.py$)", "", given).partition("::")
        self.target = ""  # the path or the test's id, unless this is a command for the shell
        if (os.path.exists(self.folder / name) or name in removed) and not _is_program(self.folder / name):
            try:
                self.target = as_argument(self.folder, resolve(self.folder, name, "check")) + mark + inside
            except ToolError as error:
                raise UsageError(f"{error}. Give --check a path inside {self.folder}.") from None
        words = [self.target] if self.target else [word.strip("\"'") for word in given.split()]
        if not self.target and len(words) < 2 and not _is_program(self.folder / name):
            if ".." in Path(name).parts:
                raise UsageError(f'"{given}" is outside {self.folder}. Give --check a path inside it.')
            if not (shutil.which(given) or shutil.which(given, path=sandbox.interpreter.path.parent)):
                raise UsageError(
                    f'--check needs tests or a command, but "{given}" is neither in {self.folder}.'
                )
        scripts = [word for earlier, word in pairwise([";", *words]) if INTERPRETER.fullmatch(earlier)]
        self.scripts = {Path(script).as_posix() for script in scripts}
        self.scripts |= {"Makefile", "makefile", "GNUmakefile"} if "make" in words else set()

    def run(self, sandbox: Sandbox, folder: Path, timeout: float) -> Observed:
        seen, name = Observed(), self.target.partition("::")[0]
        env = {**pytest_environment(sandbox, name, folder), "AGENT_SMITH_COPY_OF": str(self.folder)}
        path, python = folder / name, str(sandbox.interpreter.path)

        def start(*command: str) -> Completed:
            return observe(seen, sandbox, command, timeout, env, folder)

        def start_runner(*words: str) -> Completed:
            arguments = runner_arguments(sandbox, folder, [self.target, *words])
            return name_the_runner(sandbox, start(python, *arguments))

        needs_tests = bool(self.target)
        if not self.target:
            done = start(*_shell(self.given.replace(str(self.folder), str(folder)), sandbox))
        elif name != self.target or not path.is_file() or needs_test_runner(path) or _only_imports(path):
            done = start_runner()
        elif defines_tests(path):
            done = start(python, str(UNITTEST_RUNNER.with_name("script_runner.py")), name)
            if done.code in (0, NO_TEST_RAN) and (names := _left_out(path, seen)):
                keywords = [" or ".join(names)] if sandbox.interpreter.has_pytest else names
                rest = start_runner(*(f"-k{keyword}" for keyword in keywords))
                done = done if rest.code == NO_TEST_RAN else rest
        else:
            has_doctests = DOCTEST.search(path.read_bytes())
            needs_tests = bool(has_doctests or STARTS_RUNNER.search(path.read_bytes()))
            is_script = path.suffix == ".py" and (starts_itself(path) or not has_doctests)
            done = start(python, name) if is_script else Completed(0)
            if done.succeeded and has_doctests and not seen.tests:
                use_pytest = sandbox.interpreter.has_pytest and path.suffix == ".py"
                done = start_runner("--doctest-modules") if use_pytest else start(python, "-mdoctest", name)
        seen.done = seen.judge(done, needs_tests)
        return seen


def _is_program(path: Path) -> bool:
    """Whether it is a file that Python can run neither as a script nor as doctests."""
    return os.path.isfile(path) and path.suffix != ".py" and not DOCTEST.search(path.read_bytes())


def _only_imports(path: Path) -> bool:
    """Whether it is a test file that is still empty, or that takes its tests from elsewhere."""
    module = parse(path.read_bytes()) if is_test_file(path) else None
    return bool(module and all(isinstance(node, ast.Import | ast.ImportFrom) for node in module.body))


def _left_out(path: Path, seen: Observed) -> list[str]:
    """The names of the file's tests and classes of tests that are in no id which the observer saw."""
    tops = filter(is_test_definition, (parse(path.read_bytes()) or ast.Module([], [])).body)
    nodes = [node for top in tops for node in [top, *(top.body if isinstance(top, ast.ClassDef) else [])]]
    names = {getattr(node, "name", "") for node in nodes if is_test_definition(node)}
    return sorted(names - set(re.findall(r"\w+", " ".join(seen.tests))))


def _shell(command: str, sandbox: Sandbox) -> list[str]:
    place, python = Path(tempfile.mkdtemp(dir=sandbox.scratch)), sandbox.interpreter.path
    if os.name == "nt":  # in a file, cmd reads quotes as the user typed them
        (place / "check.cmd").write_text(f"@chcp 65001 >nul\n@{command}\n", encoding="utf-8")
        return ["cmd", "/d", "/c", str(place / "check.cmd")]
    # These start the scripts' Python, and keep the observer even after `PYTHONPATH=src python`.
    for name, words in {"python": "", "python3": "", "pytest": "-m pytest"}.items():
        start = f'PYTHONPATH="$AGENT_SMITH_OBSERVER:$PYTHONPATH" exec {shlex.quote(str(python))}'
        (place / name).write_text(f'#!/bin/sh\n{start} {words} "$@"\n')
        (place / name).chmod(0o700)
    return ["/bin/sh", "-c", f'PATH={shlex.quote(str(place))}:"$PATH"\n{command}']
