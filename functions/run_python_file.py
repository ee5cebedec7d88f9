"""Run a Python file in the sandbox, and report all that it did."""

import re
from contextlib import nullcontext
from pathlib import Path

from google.genai import types

import config
from functions.actions import Announce, Command, to_nobody
from functions.errors import ToolError, errors_as_text
from functions.paths import as_argument, resolve
from functions.running_tests import needs_test_runner, no_test_ran, pytest_environment, run_tests
from sandbox import Sandbox
from sandbox.process import Completed

schema_run_python_file = types.FunctionDeclaration(
    name="run_python_file",
    description="Run a Python script or test file, and get its output and exit code. It has no input.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING, description="The .py file to run."),
            "arguments": types.Schema(
                type=types.Type.ARRAY,
                items=types.Schema(type=types.Type.STRING),
                description="Command-line arguments.",
            ),
        },
        required=["file_path"],
    ),
)


@errors_as_text
def run_python_file(
    working_directory: str | Path,
    file_path: str,
    arguments: list[str] | None = None,
    *,
    args: list[str] | None = None,  # the name that some courses give to `arguments`
    timeout: float = config.TIMEOUT,
    sandbox: Sandbox | None = None,
    announce: Announce = to_nobody,
) -> str:
    path = resolve(working_directory, file_path, "execute")
    if not path.is_file():
        missing = f'"{file_path}" does not exist or is not a regular file.'
        raise ToolError(f'File "{file_path}" not found. {missing}')
    if path.suffix != ".py":
        raise ToolError(f'"{file_path}" is not a Python file.')
    arguments = arguments or args or []
    words = [
        as_argument(working_directory, path),
        *([arguments] if isinstance(arguments, str) else arguments),
    ]

    with nullcontext(sandbox) if sandbox else Sandbox(working_directory) as sandbox:
        if needs_test_runner(path):
            announce(Command(["python", "-m", "pytest", *words]))
            done = run_tests(sandbox, words, timeout)
        else:
            announce(Command(["python", *words]))
            done = run_python(sandbox, words, timeout)
    # Small models copy the paths in a traceback into their next call, so we make them relative.
    return done.describe("Python file").replace(f'File "{sandbox.folder}/', 'File "')


def run_python(sandbox: Sandbox, words: list[str], timeout: float) -> Completed:
    done = sandbox.run([str(sandbox.interpreter.path), *words], timeout, env=pytest_environment(sandbox))
    return no_test_ran(done) if re.search(r"(?m)^Ran 0 tests in ", done.stderr) else done
