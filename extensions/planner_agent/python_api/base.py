"""What all the agent classes share: each task is one saved run, and the latest one can be shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from extensions.planner_agent.providers import OPENAI, OPENAI_DEFAULT
from extensions.planner_agent.setups import NoModel
from extensions.planner_agent.trace import readable_trace
from runtime import events
from runtime.cli.console import Console
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.settings import Settings


def default_model_name(base_url: str | None) -> str | None:
    """A program from Alfredo that names no model expects OpenAI's. None means the core's default."""
    settings = Settings.load()
    others = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "AGENT_MODEL", "AGENT_BASE_URL")
    has_only_openai = settings.get(OPENAI.key_name) and not base_url and not any(map(settings.get, others))
    return OPENAI_DEFAULT if has_only_openai else None


def make_console(setup: Setup) -> Console:
    console = Console()
    console.secrets = setup.secrets
    return console


class BaseAgent:
    def __init__(self, setup: Setup, verbose: bool, show_reasoning: bool = False) -> None:
        self._setup, self._verbose, self._show_reasoning = setup, verbose, show_reasoning
        self._console = make_console(setup)
        self._events: list[events.Event] = []

    def display_trace(self) -> None:
        """Print the latest run: its plans, calls, results and verdicts."""
        lines = readable_trace(self._events, self._show_reasoning)
        self._console.out("\n".join(lines) or "Nothing has been run yet.")

    def _check_can_start(self, task: str) -> None:
        if not isinstance(task, str) or not task.strip():
            raise ValueError("The task must be some text.")
        if isinstance(self._setup.model, NoModel):
            raise self._setup.model.error  # before a run is saved

    @contextmanager
    def _open_run(self, task: str) -> Iterator[Run]:
        with Run(replace(self._setup, prompt=task), self._show) as run:
            self._events = run.events
            yield run

    def _show(self, event: events.Event) -> None:
        if self._verbose:
            self._console.show(event)
        elif isinstance(event, events.Finished) and event.problem:  # even a quiet agent says that it failed
            self._console.err(event.problem, "red")
