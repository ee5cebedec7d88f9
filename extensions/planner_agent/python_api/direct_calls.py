"""Runs calls that come from outside our loop, from `execute_from_text` or from a LangChain agent."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from google.genai import types

from call_function import call_function
from extensions.common.guards import worked
from extensions.planner_agent.session import TaskOptions, open_agent
from extensions.planner_agent.tools.custom.specs import ToolResult
from runtime.guards import OverwriteGuard
from runtime.outcome import Outcome
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.runs.transcript import TRANSCRIPT, SavedRun
from runtime.turn import Turn


class DirectCalls:
    """All the calls are saved as one run. We close that run after each turn, so that it holds no lock."""

    def __init__(self, setup: Setup, options: TaskOptions) -> None:
        assert setup.folder
        self.setup, self.options = replace(setup, prompt=""), options
        self.overwrite = OverwriteGuard(setup.folder)  # it must remember what was read in earlier turns
        self.turns = 0
        self.lock = threading.Lock()

    def run_turn(self, calls: Sequence[types.FunctionCall]) -> ToolResult:
        """Run the calls until one fails. They are one turn, because their writer has seen no result yet."""
        with self.lock, Run(self.setup) as run, open_agent(run, self.options) as (agent, _):
            self.setup = replace(self.setup, resumed=SavedRun(run.directory / TRANSCRIPT, run.events))
            self.turns += 1
            guards = [self.overwrite if isinstance(g, OverwriteGuard) else g for g in agent.guards]
            turn = Turn(agent.tools, guards, self.turns, run.emit)
            result = _call_each(turn, calls)
            run.finish(turn.stop or Outcome("answered"))
        return result


def _call_each(turn: Turn, calls: Sequence[types.FunctionCall]) -> ToolResult:
    outputs: list[str] = []
    for call in calls:
        call_function(call, turn=turn)
        result = turn.results[-1]
        text = result.stop.answer or result.stop.problem if result.stop else result.text
        if not worked(result):
            return ToolResult(False, "\n".join(outputs), text)
        outputs.append(text)
    return ToolResult.ok("\n".join(outputs))
