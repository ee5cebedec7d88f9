"""The functions that the model may call, and how one call reaches its function."""

from collections.abc import Callable
from pathlib import Path

from google.genai import types

import config
from functions.get_file_content import get_file_content, schema_get_file_content
from functions.get_files_info import get_files_info, schema_get_files_info
from functions.run_python_file import run_python_file, schema_run_python_file
from functions.write_file import schema_write_file, write_file
from runtime.arguments import check_arguments
from runtime.history import response_part
from runtime.places import default_folder
from runtime.tools import Tool, UnknownFunctionError, bind
from runtime.turn import Turn
from sandbox import Sandbox

# The model never sees our code. It sees only these declarations.
available_functions = types.Tool(
    function_declarations=[
        schema_get_files_info,
        schema_get_file_content,
        schema_write_file,
        schema_run_python_file,
    ]
)

FUNCTIONS: dict[str, Callable[..., str]] = {
    "get_files_info": get_files_info,
    "get_file_content": get_file_content,
    "write_file": write_file,
    "run_python_file": run_python_file,
}
READ_ONLY = {"get_files_info", "get_file_content"}  # these change nothing, so --confirm does not ask


def make_tools(folder: Path, sandbox: Sandbox | None = None, timeout: float = config.TIMEOUT) -> list[Tool]:
    """Pair each declaration with its function. We fill in the folder here, so the model cannot choose it."""
    tools = []
    for declaration in available_functions.function_declarations or []:
        name = str(declaration.name)
        # bind passes the sandbox and the timeout only to a function that has those parameters.
        function = bind(FUNCTIONS[name], folder, sandbox=sandbox, timeout=timeout)
        tools.append(Tool(declaration, function, read_only=name in READ_ONLY))
    return tools


def call_function(
    function_call: types.FunctionCall, verbose: bool = False, *, turn: Turn | None = None
) -> types.Content:
    """Run one call from the model, and return its result in the form that the model expects."""
    if verbose:
        print(f" - Calling function: {function_call.name}({function_call.args or {}})")
    turn = turn or Turn(make_tools(default_folder()))  # called outside the loop: no guards, default folder
    tools = {tool.name: tool for tool in turn.tools}

    # An exception in this block does not end the run. The model gets it as a result that starts "Error:".
    with turn.handle(function_call) as call:
        if call.name not in tools:
            raise UnknownFunctionError(call.name, tools)
        tool = tools[call.name]
        arguments = check_arguments(tool.declaration, call.args)
        function = call.with_guards(tool, arguments)  # tool.function, with the guards as its `announce`
        call.set_result(function(**arguments))

    # The loop takes the part out of this, and sends all the parts of a turn in one "user" message.
    return types.Content(role="tool", parts=[response_part(function_call, call.result)])
