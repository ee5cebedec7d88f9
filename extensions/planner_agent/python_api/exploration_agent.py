"""ExplorationAgent: the `explore` command as a class."""

from dataclasses import replace
from pathlib import Path

from extensions.planner_agent.explore.exploration import COMMAND, explore
from extensions.planner_agent.explore.survey import Thresholds
from extensions.planner_agent.python_api.base import BaseAgent, default_model_name
from extensions.planner_agent.session import MAX_TURNS
from extensions.planner_agent.setups import make_setup
from runtime.models.base import Model


class ExplorationAgent(BaseAgent):
    def __init__(
        self,
        cwd: str | Path = ".",
        context_prompt: str | None = None,
        model_name: str | None = None,
        *,
        max_file_size_bytes: int = Thresholds.max_file_size_bytes,
        preview_kb: int | None = None,
        preview_lines: int | None = None,
        output_path: str | Path | None = None,
        verbose: bool = True,
        recursion_limit: int = MAX_TURNS,
        base_url: str | None = None,
        model: Model | None = None,
    ) -> None:
        thresholds = Thresholds(max_file_size_bytes, preview_kb, preview_lines)
        self._focus, self._options = context_prompt, (thresholds, output_path, recursion_limit)
        setup = make_setup(cwd, model_name or default_model_name(base_url), base_url, model)
        super().__init__(replace(setup, command=COMMAND), verbose)

    def explore(self) -> str:
        """Save the report, and return it. If the model fails, the report says so and has no summary."""
        with self._open_run(self._focus or "Explore the folder.") as run:
            return explore(run, self._focus, *self._options)
