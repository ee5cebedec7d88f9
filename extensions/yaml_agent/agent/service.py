"""An agent that is ready to be asked. Every channel goes through `Service.ask`, from any thread."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from extensions.yaml_agent.agent.loading import home_folder, load
from extensions.yaml_agent.agent.pipeline import Pipeline, Work
from extensions.yaml_agent.agent.providers import choose
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.storage.memory import Memory
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.telegram_api import TOKEN
from extensions.yaml_agent.tools.toolbox import Shared
from runtime.events import Emit, ignore
from runtime.outcome import AgentError, outcome_of
from runtime.places import require_platform
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.runs.store import runs_folder
from runtime.settings import Settings

COMMAND = "agent-smith-yaml"
SERVER_KEY = "AGENT_SERVER_KEY"


def secrets_in(settings: Settings) -> tuple[str, ...]:
    return (*settings.secrets, *filter(None, map(settings.get, (TOKEN, SERVER_KEY))))


@dataclass(frozen=True)
class Answer:
    """`output` and `metadata` hold no key, and are fit to send anywhere."""

    output: str
    metadata: Json
    work: Work

    @property
    def answered(self) -> bool:
        return self.work.outcome.answered

    def as_json(self) -> Json:
        return {"output": self.output, "metadata": self.metadata}


class Service:
    def __init__(
        self,
        agent_dir: str | Path,
        settings: Settings,
        saved_in: Path | None = None,
        *,
        undoable: bool = False,
    ) -> None:
        """An `undoable` run holds the working folder for itself, which a server's requests cannot."""
        require_platform()
        home = home_folder(settings)
        self.agent = load(agent_dir, home)
        self.shared = Shared(settings, secrets_in(settings), Memory(home), Registry(home))
        choices = {agent.folder: choose(agent.spec.deployment, settings) for agent in self.agent.tree()}
        clients = {choice: choice.connect(settings) for choice in set(choices.values())}
        self.models = {folder: clients[choice] for folder, choice in choices.items()}
        self.choice = choices[self.agent.folder]
        self.setup = Setup(
            clients[self.choice],
            self.choice.model,
            self.agent.folders.workdir if undoable else None,
            base_url=self.choice.base_url,
            command=COMMAND,
            saved_in=saved_in or runs_folder("yaml"),
            secrets=self.shared.secrets,
        )

    def ask(
        self, text: str, conversation: str | None = None, cancel: Event | None = None, show: Emit = ignore
    ) -> Answer:
        """A `conversation` starts with its channel's name, so that no caller can name another channel's."""
        work = Work(self.agent, text)
        with Run(replace(self.setup, prompt=text), show, cancel=cancel) as run:
            try:
                self._converse(run, work, conversation if self.agent.spec.memory.enabled else None)
            except (AgentError, OSError) as error:
                work.outcome = outcome_of(error) or work.outcome
            end = run.finish(work.outcome)
        metadata = work.summary() | {
            "provider": self.choice.provider,
            "model": self.choice.model,
            "run_id": end.run_id,
            "model_calls": end.iterations,
            "prompt_tokens": end.prompt_tokens,
            "response_tokens": end.response_tokens,
            "seconds": end.seconds,
        }
        # Text that was cut off has been through no guardrail, so it is not handed out.
        return Answer(
            self.shared.clean(end.answer) if work.outcome.answered else "", self._clean(metadata), work
        )

    def _converse(self, run: Run, work: Work, conversation: str | None) -> None:
        memory, agent, window = self.shared.memory, self._memory_name, self.agent.spec.memory.max_turns
        history = memory.recall(agent, conversation, window) if conversation else []
        Pipeline(run, self.shared, self.models).answer(work, history)
        if conversation and work.outcome.answered:
            try:
                turn = map(self.shared.clean, (work.request, work.outcome.answer))
                memory.remember(agent, conversation, window, *turn)
            except AgentError as error:  # no reason to lose the answer too
                work.warnings.append(f"This answer was not remembered. {error}")

    def forget(self, conversation: str) -> None:
        self.shared.memory.forget(self._memory_name, conversation)

    @property
    def _memory_name(self) -> str:
        return self.shared.clean(str(self.agent.folder))  # two agents may well have the same name

    def _clean(self, data: Json) -> Json:
        # A model's arguments can hold NaN, which strict JSON cannot.
        cleaned: Json = json.loads(self.shared.clean(json.dumps(data)), parse_constant=str)
        return cleaned
