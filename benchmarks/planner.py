"""Measures an MCP call and a search: uv run --extra planner python -m benchmarks.planner

The two sides of each ratio take turns, and medians are compared. No model is involved.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from google.genai import types
from mcp import Client, StdioServerParameters

from benchmarks.timing import medians
from call_function import call_function, run_function
from extensions.common.background import Background
from extensions.planner_agent import load_mcp_tools_sync
from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.tools.base import ToolContext
from extensions.planner_agent.tools.files.discovery import search_files
from runtime.runs.run import Run
from runtime.tools import Tool
from runtime.turn import Call, Turn

ECHO_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("echo", log_level="ERROR")
@server.tool()
def echo(text: str) -> str:
    return text
server.run()
"""
CALLS, FILES = 100, 10_000
IGNORED = "*.log *.pyc *.o *.so *.tmp *.bak *.egg-info/ build/ dist/ coverage/ .idea/ /site !keep.log"
PATTERN = r"def handle_[a-z]+_77\("


def compare(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    medians(1, *jobs)  # this round only fills the caches
    return medians(rounds, *jobs)


def mcp_calls() -> list[float]:
    """Time one call: ours up to its text and up to its message, and the bare client's in two ways.

    The target compares the first with the last, because neither of them builds a message for the model.
    """
    args = ["-c", ECHO_SERVER]
    start = StdioServerParameters(command=sys.executable, args=args)
    function_call = types.FunctionCall(name="echo", args={"text": "hello"})
    with (
        load_mcp_tools_sync({"echo": {"command": sys.executable, "args": args}}) as loaded,
        Background() as background,
        background.enter(Client(start, validate_tool_results=False)) as client,
    ):
        [tool] = [tool for tool in loaded if isinstance(tool, Tool)]

        def to_text() -> None:
            turn = Turn([tool])
            for _ in range(CALLS):
                assert run_function(Call(function_call, turn)).text == "hello"

        def to_message() -> None:
            turn = Turn([tool])
            for _ in range(CALLS):
                call_function(function_call, turn=turn)
                assert turn.results[-1].text == "hello"

        async def bare() -> None:
            for _ in range(CALLS):
                assert not (await client.call_tool("echo", {"text": "hello"})).is_error

        def bare_from_our_thread() -> None:
            for _ in range(CALLS):
                assert not background.call(client.call_tool, "echo", {"text": "hello"}).is_error

        times = compare(40, to_text, to_message, bare_from_our_thread, lambda: background.call(bare))
    return [taken / CALLS for taken in times]


def searches(folder: Path) -> list[float]:
    (folder / ".gitignore").write_text(IGNORED.replace(" ", "\n"))
    for number in range(FILES):
        path = folder / f"package_{number % 100}" / f"module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        functions = (f"def step_{n}(value):\n    return value + {number}\n\n" for n in range(60))
        path.write_text("".join(functions) + f"def handle_item_{number % 1000}(item):\n    pass\n")
    context = ToolContext(Run(make_setup(folder)))

    def ours() -> None:
        assert len(search_files(context, PATTERN).splitlines()) == FILES // 1000

    def grep() -> None:
        found = subprocess.run(["grep", "-rnE", PATTERN, "."], cwd=folder, capture_output=True, check=True)
        assert len(found.stdout.splitlines()) == FILES // 1000

    return compare(15, ours, grep)


def report(what: str, other: str, times: Sequence[float], target: float) -> None:
    ours, theirs = (taken * 1000 for taken in times)
    print(f"{what}: {ours:.2f} ms, {other} {theirs:.2f} ms: {ours / theirs:.2f}x (target: {target}x at most)")


def main() -> None:
    to_text, to_message, from_our_thread, bare = mcp_calls()
    report("MCP call", "bare SDK client", [to_text, bare], 1.2)
    print(f"  The bare client, with a switch of threads for each call: {from_our_thread / bare:.2f}x")
    print(f"  With the message for the model, which only our side builds: {to_message / bare:.2f}x")
    with tempfile.TemporaryDirectory() as folder:
        report(f"Search of {FILES:,} files", "grep -r", searches(Path(folder)), 5)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
