"""A shell command, in the sandbox."""

import os
import shutil

from extensions.planner_agent.tools.base import Bench, Builtin
from runtime.workspace.errors import ToolError
from runtime.workspace.process import Command
from runtime.workspace.scripts import pytest_environment


def execute_command(bench: Bench, command: str, timeout: float | None = None) -> str:
    sandbox, longest = bench.run.sandbox, bench.run.setup.timeout
    words = plan_command(bench, command, timeout).words
    environment = {**pytest_environment(sandbox), **bench.environment}
    return sandbox.run(words, min(timeout or longest, longest), env=environment).describe()


def plan_command(bench: Bench, command: str, timeout: float | None = None) -> Command:
    if not command.strip() or "\0" in command:
        raise ToolError("command must be some text, with no NUL character in it")
    if timeout is not None and timeout <= 0:
        raise ToolError("timeout must be above 0")
    return Command([shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", command])


EXECUTE_COMMAND = Builtin(
    "execute_command",
    "Run a shell command in the project folder, and get its output and exit code. It has no input.",
    execute_command,
    required={"command": ("string", "The command line.")},
    optional={"timeout": ("number", "Seconds to allow, if fewer than the user's limit.")},
    preview=plan_command,
)
