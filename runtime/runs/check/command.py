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
from functions.paths import as_argument, resolve
from functions.testing import runners
from functions.testing.observing import NO_TEST_RAN, Observed, observe
from functions.testing.runners import defines_tests, is_test_definition, parse
from runtime.outcome import UsageError
from sandbox import Sandbox
from sandbox.interpreter import choose_python
from sandbox.process import Completed

BEFORE_SCRIPT = re.compile(r"python[\d.]*|(ba|z)?sh|node|ruby|perl|&&|;")
SCRIPT_RUNNER = runners.UNITTEST_RUNNER.with_name("script_runner.py")
DOCTEST = re.compile(rb'(?m)^[ \t]*(""")?>>> ')
STARTS_RUNNER = re.compile(rb"(?m)^[^#\n]*\b(unittest|pytest)\.main\(")


class Command:
    def __init__(self, given: str, sandbox: Sandbox, removed: list[str]) -> None:
        """`removed` are the paths that a resumed run has deleted."""
        self.given, self.folder = given, sandbox.folder
        name, mark, inside = re.sub(r"^python3? (?=\S+\.py$)", "", given).partition("::")
        self.target = ""  # the path or the test's id, unless this is a command for the shell
        if _is_for_python(self.folder / name) or name in removed or re.fullmatch(r"\.\.\S*", name):
            try:
                self.target = as_argument(self.folder, resolve(self.folder, name, "check")) + mark + inside
            except ToolError as error:
                raise UsageError(f"{error}. Give --check a path inside {self.folder}.") from None
        elif len(given.split()) < 2:
            self.given = _program(given, sandbox)
        elif all(_is_for_python(self.folder / word) and not shutil.which(word) for word in given.split()):
            raise UsageError(f'--check takes one path. For several, give a command: "pytest {given}"')
        deciding = re.sub(r"[^;&|]*(?<!\|)\|(?!\|)", " ; ", self.given)  # what feeds a pipe is under test
        words = [self.target.partition("::")[0]] if self.target else re.findall(r"""[^\s"']+""", deciding)
        words = [word for word in words if not word.startswith("-") or word in ("-m", "-c")]
        scripts = [word for earlier, word in pairwise([";", *words]) if BEFORE_SCRIPT.fullmatch(earlier)]
        self.scripts = {Path(script).as_posix() for script in scripts}
        self.scripts |= {"Makefile", "makefile", "GNUmakefile"} if "make" in words else set()

    def run(self, sandbox: Sandbox, folder: Path, timeout: float) -> Observed:
        seen, name = Observed(), self.target.partition("::")[0]
        env = runners.pytest_environment(sandbox, name, folder, self.given)
        env["AGENT_SMITH_COPY_OF"] = str(self.folder)
        path, python = folder / name, str(sandbox.interpreter.path)
        had_explained = sandbox.has_explained_itself

        def start(*command: str) -> Completed:
            sandbox.has_explained_itself = had_explained  # the model sees the output of only one command
            return observe(seen, sandbox, command, timeout, env, folder)

        def start_runner(*words: str) -> Completed:
            arguments = runners.runner_arguments(sandbox, folder, [self.target, *words])
            return runners.name_the_runner(sandbox, start(python, *arguments))

        needs_tests = bool(self.target)
        if not self.target:
            done = start(*_shell(self.given.replace(str(self.folder), str(folder)), sandbox))
        elif name != self.target or not path.is_file() or _cannot_run_alone(path):
            done = start_runner()
        elif defines_tests(path):
            done = start(python, str(SCRIPT_RUNNER), name)
            if done.code in (0, NO_TEST_RAN) and (names := _left_out(path, seen)):
                keywords = [" or ".join(names)] if sandbox.interpreter.has_pytest else names
                rest = start_runner(*(f"-k{keyword}" for keyword in keywords))
                done = done if rest.code == NO_TEST_RAN else rest
        else:
            has_doctests = DOCTEST.search(path.read_bytes())
            needs_tests = bool(has_doctests or STARTS_RUNNER.search(path.read_bytes()))
            is_script = path.suffix == ".py" and (runners.starts_itself(path) or not has_doctests)
            done = start(python, name) if is_script else Completed(0)
            if done.succeeded and has_doctests and not seen.tests:
                use_pytest = sandbox.interpreter.has_pytest and path.suffix == ".py"
                done = start_runner("--doctest-modules") if use_pytest else start(python, "-mdoctest", name)
        sandbox.has_explained_itself = had_explained or not (done.succeeded or done.stopped)
        seen.done = seen.judge(done, needs_tests)
        return seen


def _is_for_python(path: Path) -> bool:
    if os.path.isfile(path):
        return path.suffix == ".py" or bool(DOCTEST.search(path.read_bytes()))
    return os.path.isdir(path)


def _program(word: str, sandbox: Sandbox) -> str:
    """A single word that names no tests must be a program: the project's, its Python's or the user's."""
    python = sandbox.python or choose_python(sandbox.folder)[0]
    if shutil.which(sandbox.folder / word):
        return os.path.join(".", os.path.normpath(word))
    if shutil.which(word) or shutil.which(word, path=python.parent):
        return word
    raise UsageError(f'--check needs tests or a command. {sandbox.folder} has no tests or program "{word}".')


def _cannot_run_alone(path: Path) -> bool:
    """A test file may also be still empty, or only import its tests from elsewhere."""
    module = parse(path.read_bytes()) if runners.is_test_file(path) else None
    only_imports = module and all(isinstance(node, ast.Import | ast.ImportFrom) for node in module.body)
    return bool(only_imports) or runners.needs_test_runner(path)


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
    pytest = {"pytest": "-m pytest"} if sandbox.interpreter.has_pytest else {}
    for name, words in {"python": "", "python3": "", **pytest}.items():
        start = f'PYTHONPATH="$AGENT_SMITH_OBSERVER:$PYTHONPATH" exec {shlex.quote(str(python))}'
        (place / name).write_text(f'#!/bin/sh\n{start} {words} "$@"\n')
        (place / name).chmod(0o700)
    return ["/bin/sh", "-c", f'PATH={shlex.quote(str(place))}:"$PATH"\n{command}']
