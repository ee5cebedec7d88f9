"""What the command line does for a run, done for a Python caller."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from google.genai import types

from call_function import call_function
from extensions.planner_agent.session import COMMAND, Choices, equip
from runtime import events
from runtime.cli.console import Console
from runtime.guards import OverwriteGuard
from runtime.history import History
from runtime.models.base import Model, ModelError
from runtime.models.connect import choose, connect
from runtime.outcome import AgentError, Outcome
from runtime.places import require_platform, working_folder
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.runs.transcript import TRANSCRIPT, SavedRun
from runtime.settings import Settings
from runtime.turn import Turn


@dataclass
class LateModel:
    """Connects when first asked, so that tools and prompts can be tried without a key."""

    settings: Settings
    name: str
    base_url: str | None

    @cached_property
    def connected(self) -> Model:
        return connect(self.settings, self.name, self.base_url)

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        try:
            connected = self.connected
        except AgentError as error:
            raise ModelError(str(error), status=error.outcome.status) from None
        return connected.generate_content(model=model, contents=contents, config=config)


def make_setup(
    cwd: str | Path, model_name: str | None = None, base_url: str | None = None, model: Model | None = None
) -> Setup:
    require_platform()
    settings = Settings.load()
    if model is None:
        model_name, base_url = choose(settings, model_name, base_url)
        model = LateModel(settings, model_name, base_url)
    name, folder = model_name or type(model).__name__, working_folder(cwd)
    return Setup(model, name, folder, base_url=base_url, command=COMMAND, secrets=settings.secrets)


def make_console(setup: Setup) -> Console:
    console = Console()
    console.secrets = setup.secrets
    return console


def listener(console: Console, verbose: bool) -> events.Emit:
    """Even a quiet agent says when it fails."""

    def only_problems(event: events.Event) -> None:
        if isinstance(event, events.Finished) and event.problem:
            console.err(event.problem, "red")

    return console.show if verbose else only_problems


@dataclass(frozen=True)
class ToolResult:
    success: bool  # the call was run, and the tool did not fail; a command may still have exited 1
    output: str = ""
    error: str | None = None


class DirectCalls:
    """Calls that come from no loop of ours. They are saved as one run, which holds no lock between them."""

    def __init__(self, setup: Setup, choices: Choices) -> None:
        assert setup.folder
        self.setup, self.choices = replace(setup, prompt=""), choices
        self.overwrite = OverwriteGuard(setup.folder)  # it must remember pages from call to call
        self.count = 0
        self.lock = threading.Lock()

    def make(self, call: types.FunctionCall) -> ToolResult:
        with self.lock, Run(self.setup) as run, equip(run, self.choices) as (agent, _):
            self.setup = replace(self.setup, resumed=SavedRun(run.directory / TRANSCRIPT, run.events))
            self.count += 1
            guards = [self.overwrite if isinstance(g, OverwriteGuard) else g for g in agent.guards]
            turn = Turn(agent.tools, guards, self.count, run.emit)
            call_function(call, turn=turn)
            result = turn.results[-1]
            run.finish(result.stop or Outcome("answered"))
        text = result.stop.answer or result.stop.problem if result.stop else result.text
        return ToolResult(False, error=text) if result.refused or result.failed else ToolResult(True, text)
