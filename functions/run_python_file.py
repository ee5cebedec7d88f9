"""Run Python in the sandbox, and report all that it printed."""

import re
from contextlib import nullcontext
from pathlib import Path

from google.genai import types

import config
from functions.actions import Announce, Command, to_nobody
from functions.errors import ToolError, errors_as_text
from functions.paths import as_argument, resolve, suggest_paths
from functions.report import report_command
from functions.testing.runners import needs_test_runner, run_python, run_tests
from sandbox import Sandbox

schema_run_python_file = types.FunctionDeclaration(
    name="run_python_file",
    description="Run Python, and get its output and exit code. Give one of file_path, module and code.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(
                type=types.Type.STRING, description="A .py file, or a folder of tests."
            ),
            "module": types.Schema(type=types.Type.STRING, description="As in python -m, such as ruff."),
            "code": types.Schema(type=types.Type.STRING, description="As in python -c."),
            "arguments": types.Schema(
                type=types.Type.ARRAY,
                items=types.Schema(type=types.Type.STRING),
                description="Command-line arguments.",
            ),
        },
    ),
)


@errors_as_text
def run_python_file(
    working_directory: str | Path,
    file_path: str | None = None,
    arguments: list[str] | None = None,
    module: str | None = None,
    code: str | None = None,
    *,
    args: list[str] | None = None,  # Boot.dev's name for `arguments`
    timeout: float = config.TIMEOUT,
    sandbox: Sandbox | None = None,
    announce: Announce = to_nobody,
) -> str:
    if sum(map(bool, [file_path, module, code])) != 1:
        raise ToolError("give exactly one of file_path, module and code.")
    if module and not re.fullmatch(r"\w+(\.\w+)*", module):
        raise ToolError('module must be only a name, such as "pytest". Put the other words in arguments.')

    # `words` is the command line that follows "python".
    as_tests = False
    if file_path:
        path = find_script(working_directory, file_path)
        words = [as_argument(working_directory, path)]
        as_tests = needs_test_runner(path)
    else:
        words = ["-m", module] if module else ["-c", str(code)]
    arguments = arguments or args or []
    words += [arguments] if isinstance(arguments, str) else arguments

    command = ["python", "-m", "pytest", *words] if as_tests else ["python", *words]
    announce(Command(command))  # a guard can refuse the script here
    # A run passes in its own sandbox. If there is none, we make one for this call.
    with nullcontext(sandbox) if sandbox else Sandbox(working_directory) as sandbox:
        sandbox.require(command)  # if this system has no sandbox, the user is asked
        done = run_tests(sandbox, words, timeout) if as_tests else run_python(sandbox, words, timeout)
    return report_command(done, "Python file")


def find_script(working_directory: str | Path, file_path: str) -> Path:
    path = resolve(working_directory, file_path, "execute")  # it refuses a path such as "../secret"
    if not path.is_file() and not path.is_dir():
        # The tests of Boot.dev's course expect one or the other of these two sentences.
        missing = f'File "{file_path}" not found. "{file_path}" does not exist or is not a regular file.'
        raise ToolError(missing + suggest_paths(working_directory, file_path))
    if path.is_file() and path.suffix != ".py":
        raise ToolError(f'"{file_path}" is not a Python file.')
    return path
