"""The functions that the model may call, and how one call reaches its function."""

from collections.abc import Callable
from pathlib import Path

from google.genai import types

import config
from functions.actions import Refusal
from functions.errors import explain
from functions.get_file_content import get_file_content, schema_get_file_content
from functions.get_files_info import get_files_info, schema_get_files_info
from functions.run_python_file import run_python_file, schema_run_python_file
from functions.write_file import schema_write_file, write_file
from runtime.arguments import WrongCallError, check_arguments
from runtime.history import response_part
from runtime.outcome import AgentError
from runtime.places import default_folder
from runtime.tools import NOT_RUN, Result, Tool, as_result, bind
from runtime.turn import Call, Turn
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


def make_tools(
    folder: Path, sandbox: Sandbox | None = None, timeout: float = config.TIMEOUT, read_only: bool = False
) -> list[Tool]:
    """Pair each declaration with its function. We fill in the folder here, so the model cannot choose it."""
    tools = []
    for declaration in available_functions.function_declarations or []:
        name = str(declaration.name)
        if name not in FUNCTIONS:
            raise AgentError(f"{name} is in available_functions, but not in FUNCTIONS. Add it there too.")
        # bind passes the sandbox and the timeout only to a function that has those parameters.
        function = bind(FUNCTIONS[name], folder, sandbox=sandbox, timeout=timeout)
        tools.append(Tool(declaration, function, read_only=name in READ_ONLY))
    return [tool for tool in tools if tool.read_only] if read_only else tools


def call_function(
    function_call: types.FunctionCall, verbose: bool = False, *, turn: Turn | None = None
) -> types.Content:
    """Run one call from the model, and return its result in the form that the model expects."""
    if verbose:
        print(f" - Calling function: {function_call.name}({function_call.args or {}})")
    turn = turn or Turn(make_tools(default_folder()))  # called outside the loop: no guards, default folder

    call = Call(function_call, turn)
    result = NOT_RUN  # Gemini requires a result for every call, even for one that comes after a stop
    if not turn.stop:
        turn.report_start(call)
        result = run_function(call)
        for guard in reversed(turn.guards):  # each may change the result, and the first has the last word
            result = guard.after(call, result)
    turn.report_result(call, result)

    # The loop takes the part out of this, and sends all the parts of a turn in one "user" message.
    return types.Content(role="tool", parts=[response_part(function_call, result)])


def run_function(call: Call) -> Result:
    """An error does not end the run. The model gets it as a result that starts with "Error:"."""
    try:
        tool = call.turn.find_tool(call.name)
        call.args = check_arguments(tool.declaration, call.args)
        call.tool = tool
        if tool.announces:  # it has an `announce` parameter, with which it asks the guards before it acts
            return as_result(tool.function(**call.args, announce=call.ask_guards))
        call.ask_guards(None)  # None: we do not know what it will do. A guard may raise a Refusal
        return as_result(tool.function(**call.args))
    except (WrongCallError, Refusal) as reason:
        return Result(f"Error: {reason}", refused=True)
    except Exception as error:
        return Result(explain(error), failed=True)
