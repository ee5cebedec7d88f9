"""Run a Python file in the sandbox, and report all that it did."""

from contextlib import nullcontext
from pathlib import Path

from google.genai import types

import config
from runtime.workspace.errors import ToolError, errors_as_text
from runtime.workspace.paths import resolve
from runtime.workspace.sandbox import Sandbox
from runtime.workspace.scripts import Script, run_script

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
) -> str:
    script = plan_run(working_directory, file_path, arguments or args)
    with nullcontext(sandbox) if sandbox else Sandbox(working_directory) as sandbox:
        return run_script(sandbox, script, timeout).describe("Python file")


def plan_run(working_directory: str | Path, file_path: str, arguments: list[str] | None = None) -> Script:
    path = resolve(working_directory, file_path, "execute")
    if not path.is_file():
        missing = f'"{file_path}" does not exist or is not a regular file.'
        raise ToolError(f'File "{file_path}" not found. {missing}')
    if path.suffix != ".py":
        raise ToolError(f'"{file_path}" is not a Python file.')
    return Script.at(working_directory, path, arguments or [])
