"""Runs a shell command in the sandbox, and tells the model what the sandbox allows."""

import os
import shutil

from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from functions.actions import Announce, Command
from functions.errors import ToolError
from functions.report import report_command
from functions.testing.runners import pytest_environment
from sandbox import Sandbox


def execute_command(
    context: ToolContext, command: str, timeout: float | None = None, *, announce: Announce
) -> str:
    if not command.strip() or "\0" in command:
        raise ToolError("command must be some text, with no NUL character in it")
    if timeout is not None and timeout <= 0:
        raise ToolError("timeout must be above 0")
    words = [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", command]
    announce(Command(words))
    sandbox, longest = context.run.sandbox, context.run.setup.timeout
    environment = {**pytest_environment(sandbox), **context.environment}
    timeout = min(timeout or longest, longest)
    return report_command(sandbox.run(words, timeout, env=environment))


def command_rules(sandbox: Sandbox, timeout: float) -> str:
    """A model that knows the limits does not waste turns on finding them."""
    rules = [
        f"Each command starts in the project folder, in a new shell, and may take {timeout:g} seconds.",
        "A background job ends when its command ends. Start a server and use it in the same command.",
        "$HOME and $TMPDIR are one temporary folder, which lasts until the run ends.",
    ]
    if sandbox.confined:
        rules += [
            "A command can write only there and in the project folder.",
            "It can run the programs on the user's PATH, but it cannot read the user's other files.",
        ]
    if sandbox.network or not sandbox.confined:
        rules += ["It can use the network."]
    elif sandbox.has_private_loopback:
        rules += ["It has no internet, so it cannot download packages. Its own servers work on 127.0.0.1."]
    else:
        rules += ["It has no network, not even 127.0.0.1, so it cannot download packages or start a server."]
    return "\n- ".join(["# What execute_command can do", *rules])


EXECUTE_COMMAND = ToolDefinition(
    "execute_command",
    "Run a shell command in the project folder, and get its output and exit code. It has no input.",
    execute_command,
    required={"command": ("string", "The command line.")},
    optional={"timeout": ("number", "Seconds to allow, if fewer than the user's limit.")},
)
