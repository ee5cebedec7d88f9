"""An agent that is ready to be asked. Every channel calls `Service.ask`, and any thread may call it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from extensions.yaml_agent import COMMAND
from extensions.yaml_agent.agent.access import home_folder
from extensions.yaml_agent.agent.loading import load
from extensions.yaml_agent.agent.pipeline import Pipeline
from extensions.yaml_agent.agent.providers import choose_with_fallback
from extensions.yaml_agent.agent.work import Work
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.storage.memory import Memory
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.telegram_api import TOKEN
from extensions.yaml_agent.tools.toolbox import Shared
from runtime.events import Emit, ignore
from runtime.outcome import AgentError, outcome_of
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.runs.store import runs_folder
from runtime.settings import Settings

SERVER_KEY = "AGENT_SERVER_KEY"


def secrets_in(settings: Settings) -> tuple[str, ...]:
    return (*settings.secrets, *filter(None, map(settings.get, (TOKEN, SERVER_KEY))))


@dataclass(frozen=True)
class Caller:
    """Who is asking. Each name starts with its channel's, so that nobody can read another channel's."""

    conversation: str | None = None
    person: str | None = None  # whose notes the tools reach
    is_owner: bool = False  # the person who runs the agent, and who can read its folders anyway

    @classmethod
    def remote(cls, channel: str, conversation_id: str | int | None) -> "Caller":
        name = None if conversation_id is None else f"{channel}:{conversation_id}"
        return cls(name, name)


@dataclass(frozen=True)
class Answer:
    """Keys are hidden in every field except `work`, so those fields are safe to send anywhere."""

    output: str
    metadata: Json
    agentforge_fields: Json  # AgentForge's clients expect these beside `output`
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
        """An `undoable` run locks the working folder. A server cannot do that: its requests share it."""
        home = home_folder(settings)
        self.agent = load(agent_dir, settings)
        self.shared = Shared(settings, secrets_in(settings), Memory(home), Registry(home))
        self._memory_name = self.shared.clean(str(self.agent.folder))  # an agent's name need not be unique
        self.conversations = self.shared.memory if self.agent.spec.memory.enabled else Memory(None)

        agents = self.agent.with_workers()
        choices = {agent.folder: choose_with_fallback(agent.spec.deployment, settings) for agent in agents}
        clients = {choice: choice.connect(settings) for choice in set().union(*choices.values())}
        self.models = {folder: [clients[choice] for choice in choices[folder]] for folder in choices}
        self.choice = choices[self.agent.folder][0]
        self.setup = Setup(
            clients[self.choice],
            self.choice.model,
            self.agent.folders.workdir if undoable else None,
            base_url=self.choice.base_url,
            command=COMMAND,
            saved_in=saved_in or runs_folder("yaml"),
            secrets=self.shared.secrets,
        )

    def ask(self, text: str, caller: Caller, cancel: Event | None = None, show: Emit = ignore) -> Answer:
        work, spec = Work(self.agent, text, self.models[self.agent.folder], caller.person), self.agent.spec
        remembers = spec.memory.enabled or spec.workflow.multi_turn
        with Run(replace(self.setup, prompt=text), show, cancel=cancel) as run:
            try:
                self._answer_with_memory(run, work, caller.conversation if remembers else None)
            except (AgentError, OSError) as error:
                work.outcome = outcome_of(error) or work.outcome
            end = run.finish(work.outcome)

        model = {"provider": self.choice.provider, "model": work.answered_by or self.choice.model}
        rules = [agent.spec.guardrails for agent in self.agent.with_workers()]
        withhold = not caller.is_owner and any(each.must or each.must_not for each in rules)
        metadata = {
            **work.summary(withhold),
            **model,
            "run_id": end.run_id,
            "model_calls": end.iterations,
            "prompt_tokens": end.prompt_tokens,
            "response_tokens": end.response_tokens,
            "seconds": end.seconds,
        }
        agentforge_fields = {
            "agent_id": self.agent.name,
            **model,
            "latency_ms": round(end.seconds * 1000),
            "tool_calls_log": work.call_records(withhold) or None,
        }
        # No guardrail has checked an answer that was cut off, so we do not return its text.
        output = self.shared.clean(end.answer) if work.outcome.answered else ""
        return Answer(output, self._clean(metadata), self._clean(agentforge_fields), work)

    def _answer_with_memory(self, run: Run, work: Work, conversation: str | None) -> None:
        agent, window = self._memory_name, self.agent.spec.memory
        history = self.conversations.recall(agent, conversation, window) if conversation else []
        Pipeline(run, self.shared, self.models).answer(work, history)
        if conversation and work.outcome.answered:
            try:
                turn = map(self.shared.clean, (work.request, work.outcome.answer))
                self.conversations.remember(agent, conversation, window, *turn)
            except AgentError as error:  # the caller should still get the answer
                work.warnings.append(f"This answer was not remembered. {error}")

    def forget(self, conversation: str) -> None:
        for memory in {self.conversations, self.shared.memory}:
            memory.forget(self._memory_name, conversation)

    def _clean(self, data: Json) -> Json:
        # A model's arguments can hold NaN, which strict JSON does not allow. It becomes the text "NaN".
        cleaned: Json = json.loads(self.shared.clean(json.dumps(data)), parse_constant=str)
        return cleaned
