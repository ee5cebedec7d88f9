"""Tests, registers and runs the tools that agents or users write. Their code runs only in the sandbox."""

import ast
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import config
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.storage.registry import Registered, Registry
from extensions.yaml_agent.tools.catalog import BUILT_IN
from functions.errors import ToolError
from functions.testing.runners import is_test_file, run_tests
from sandbox import Sandbox
from sandbox.process import Completed

RUNNER = Path(__file__).resolve().with_name("runner.py")
COMMAND_TIMEOUT = 120  # seconds, for a shell command or a tool's tests
# A file with one of these names would hide a module that the tests or the runner need.
TAKEN_MODULES = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "conftest", "pydantic"}


@contextmanager
def open_sandbox(folder: Path | None, cancel: Event) -> Iterator[Sandbox]:
    """Open a sandbox in the folder, or in an empty one. It uses our Python, and never an agent's .venv."""
    with (
        tempfile.TemporaryDirectory(prefix="agent-smith-", ignore_cleanup_errors=True) as empty,
        Sandbox(folder or empty, python=Path(sys.executable), cancel=cancel) as sandbox,
    ):
        if sandbox.problem:
            raise ToolError(f"nothing was run: there is no sandbox here ({sandbox.problem}). Tell the user.")
        yield sandbox


def register(
    registry: Registry,
    name: str,
    description: str,
    source: Path,
    tests: Path,
    cancel: Event,
    **more: str | None,
) -> Registered:
    """`more` holds further keys of the registry's entry."""
    _check_names(name, source, tests)
    if not description.strip():
        raise ToolError("description is empty. Say what the tool does.")
    files = {path.name: path.read_bytes() for path in (source, tests)}
    if source.stem not in _imports_in(tests.name, files[tests.name]):
        raise ToolError(f"{tests.name} does not import {source.stem}, so it cannot be testing it")

    # We store only these two files, so we test them without any conftest.py or helper module.
    with open_sandbox(None, cancel) as sandbox:
        for file_name, data in files.items():
            (sandbox.folder / file_name).write_bytes(data)
        tested = run_tests(sandbox, [f"./{tests.name}", "--disable-plugin-autoload"], COMMAND_TIMEOUT)
        if not tested.succeeded:
            raise ToolError(f"not registered: the tests did not pass.\n{tested.describe('the tests')}")
        if (sandbox.folder / source.name).read_bytes() != files[source.name]:
            raise ToolError(f"not registered: the tests changed {source.name} as they ran")
        words = [str(sandbox.folder / source.name), more.get("function") or name]
        described = _run(sandbox, words, [], output_limit=100_000)
    if not described.succeeded:
        raise ToolError(f"not registered: {name} cannot be used as a tool.\n{described.describe(name)}")
    schema = json.loads(described.stdout)
    return registry.add(name, description, schema, source.name, files, **more)


def _check_names(name: str, source: Path, tests: Path) -> None:
    if name.lower() in BUILT_IN:
        raise ToolError(f'"{name}" is a built-in tool, which cannot be replaced. Choose another name.')
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII):
        raise ToolError("name must be up to 64 letters, digits and underscores, like a function's name")
    if source.suffix != ".py" or not source.stem.isidentifier() or source.stem in TAKEN_MODULES:
        raise ToolError(f'"{source.name}" cannot be imported as a module of its own. Try {name}_tool.py.')
    if not is_test_file(tests) or tests.name == source.name:
        raise ToolError(f"the tests must be in a file of their own, such as test_{source.name}")
    if any(path.stat().st_size > config.MAX_FILE_BYTES for path in (source, tests)):
        raise ToolError(f"each file may be {config.MAX_FILE_BYTES:,} bytes at most")


def _imports_in(file_name: str, source: bytes) -> set[str | None]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError) as error:
        raise ToolError(f"{file_name} is not valid Python: {error}") from None
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom)} | plain


def call_registered(sandbox: Sandbox, file: Path, name: str, args: Json, readable: Sequence[Path]) -> str:
    """The tool can reach the same folders as the calling agent's run_bash, and nothing else."""
    with tempfile.NamedTemporaryFile("w", prefix="agent-smith-", suffix=".json") as arguments:
        json.dump(args, arguments)  # a command line would be too short, and other users can see it
        arguments.flush()
        given = Path(arguments.name).resolve()
        done = _run(sandbox, [str(file), name, str(given)], [file.parent, given, *readable])
    if not done.succeeded:
        raise ToolError(f"{name} failed.\n{done.describe(name)}")
    return done.stdout or "The tool returned nothing."


def _run(
    sandbox: Sandbox, words: list[str], readable: list[Path], output_limit: int = config.MAX_CHARS
) -> Completed:
    command = [sys.executable, "-I", "-B", "-X", "utf8", str(RUNNER), *words]
    return sandbox.run(command, config.TIMEOUT, readable=[RUNNER, *readable], output_limit=output_limit)
