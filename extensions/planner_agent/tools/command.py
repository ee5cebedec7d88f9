"""A shell command, in the sandbox."""

import os
import shutil

from extensions.planner_agent.tools.base import Bench, Builtin
from functions.actions import Announce, Command
from functions.errors import ToolError
from functions.running_tests import pytest_environment


def execute_command(bench: Bench, command: str, timeout: float | None = None, *, announce: Announce) -> str:
    if not command.strip() or "\0" in command:
        raise ToolError("command must be some text, with no NUL character in it")
    if timeout is not None and timeout <= 0:
        raise ToolError("timeout must be above 0")
    words = [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", command]
    announce(Command(words))
    sandbox, longest = bench.run.sandbox, bench.run.setup.timeout
    environment = {**pytest_environment(sandbox), **bench.environment}
    return sandbox.run(words, min(timeout or longest, longest), env=environment).describe()


EXECUTE_COMMAND = Builtin(
    "execute_command",
    "Run a shell command in the project folder, and get its output and exit code. It has no input.",
    execute_command,
    required={"command": ("string", "The command line.")},
    optional={"timeout": ("number", "Seconds to allow, if fewer than the user's limit.")},
)
