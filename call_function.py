"""The tools that the model may call, and how one call reaches its function."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from google.genai import types

import config
from functions.get_file_content import get_file_content, read_page, schema_get_file_content
from functions.get_files_info import get_files_info, schema_get_files_info
from functions.run_python_file import plan_run, run_python_file, schema_run_python_file
from functions.write_file import plan_write, schema_write_file, write_file
from runtime.history import response_part
from runtime.places import default_folder
from runtime.tools import Call, Guard, Result, Tool, check_call
from runtime.workspace.sandbox import Sandbox


def make_tools(folder: Path, sandbox: Sandbox | None = None, timeout: float = config.TIMEOUT) -> list[Tool]:
    """The folder is bound here, so the model can never choose it. A fifth function is one more line."""
    run_script = partial(run_python_file, sandbox=sandbox, timeout=timeout)
    tools = [
        Tool(schema_get_files_info, get_files_info, read_only=True),
        Tool(schema_get_file_content, get_file_content, read_only=True, preview=read_page),
        Tool(schema_write_file, write_file, preview=plan_write),
        Tool(schema_run_python_file, run_script, preview=plan_run),
    ]
    return [tool.bound_to(folder) for tool in tools]


def dispatch(
    function_call: types.FunctionCall, tools: Sequence[Tool], guards: Sequence[Guard] = (), turn: int = 0
) -> Result:
    """Check the call against its tool's declaration, pass it through each guard, and run it."""

    def proceed(call: Call, guards: Sequence[Guard]) -> Result:
        if not guards:
            return call.run()
        return guards[0](call, partial(proceed, guards=guards[1:]))

    return proceed(check_call(function_call, tools, turn), guards)


available_functions = types.Tool(function_declarations=[tool.declaration for tool in make_tools(Path())])


def call_function(function_call: types.FunctionCall, verbose: bool = False) -> types.Content:
    """`dispatch` in the form that course exercises use: one call in the default folder, with no guards."""
    if verbose:
        print(f" - Calling function: {function_call.name}({function_call.args or {}})")
    result = dispatch(function_call, make_tools(default_folder()))
    return types.Content(role="tool", parts=[response_part(function_call, result)])
