"""What this extension adds to the loop: tool cycles, then reflection, then guardrails.

Each step calls `run_agent` again. A worker goes through the same three steps for its task.
"""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from google.genai import types

from call_function import call_function
from extensions.common.guards import CallLog, MaskGuard
from extensions.common.model_wrapper import Wrapper
from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.guardrails import check_guardrails
from extensions.yaml_agent.agent.judging import NoVerdictError, improved_answer, without_tools
from extensions.yaml_agent.agent.recovery import Recovery
from extensions.yaml_agent.agent.work import Work
from extensions.yaml_agent.tools.catalog import MESSENGERS
from extensions.yaml_agent.tools.toolbox import Shared, Toolbox
from functions.errors import ToolError
from functions.text import encodable
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.arguments import json_schema
from runtime.events import MAIN
from runtime.guards import OverwriteGuard, RepeatGuard
from runtime.history import History, text_in
from runtime.masking import Secrets
from runtime.models.base import Model
from runtime.models.text_calls import read_bare_calls
from runtime.outcome import CANCELLED, Outcome
from runtime.runs.run import Run
from runtime.slips import SlipGuard
from runtime.turn import Guard, Turn

GUARDRAIL_RETRIES = 2
NO_ANSWER = (
    "The model kept calling tools and gave no answer. Raise workflow.max_tool_cycles, or change --model."
)


def answer_in_words(agent: Agent, history: History, prompt: str) -> Outcome:
    """Ask for one reply without tools. A reply that is a call, even one written as text, is no answer."""
    outcome = run_agent(without_tools(agent), history, prompt)
    is_call = outcome.status == "limit" or read_bare_calls(outcome.answer)
    return Outcome("no_answer", problem=NO_ANSWER) if is_call else outcome


@dataclass
class Pipeline:
    """One request. The agent that was asked shares its Run with all its workers."""

    run: Run
    shared: Shared
    models: Mapping[Path, list[Model]]  # for each agent's folder: its model, and then any fallback model
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def answer(self, work: Work, history: History, callers_budget: Turns | None = None) -> None:
        spec, folders = work.definition.spec, work.definition.folders
        earlier = "\n".join(f"{turn.role}: {text_in(turn)}" for turn in history)
        budget = Turns(spec.workflow.total_cycles, within=callers_budget)
        if folders.workdir:
            folders.workdir.mkdir(parents=True, exist_ok=True)

        with ExitStack() as cleanup:
            delegate = partial(self.delegate, work, budget)
            agent = Agent(
                model=Wrapper(work.models[0].name, Recovery(work, list(history)).send),
                system_prompt=prompts.system_prompt(work.definition),
                tools=Toolbox(
                    spec, folders, self.shared, self.run.cancel, delegate, cleanup, work.person
                ).refresh(),
                turns=Turns(spec.workflow.max_tool_cycles, within=budget),
                guards=[CallLog(work.calls), MaskGuard(MESSENGERS), *self.guards(work)],
                emit=self.run.emitter(work.conversation),
                cancel=self.run.cancel,
            )
            work.accept(self.use_tools(work, agent, history, self.first_prompt(work, agent)))
            if work.outcome.answered:
                self.reflect(work, agent)
                self.enforce_guardrails(work, agent, history, earlier)
        if self.run.cancel.is_set():
            work.outcome = CANCELLED

    def first_prompt(self, work: Work, agent: Agent) -> types.Content:
        """Run each required tool that needs no arguments, and put the results before the request."""
        required = {use.name for use in work.definition.spec.tools if use.required}
        for tool in agent.tools:
            if tool.name in required and not json_schema(tool.declaration).get("required"):
                turn = Turn(agent.tools, agent.guards, cancel=agent.cancel)
                call_function(types.FunctionCall(name=tool.name), turn=turn)
        texts = [prompts.in_tags(tools_already_called=work.tool_results()), work.request]
        return types.Content(role="user", parts=[types.Part(text=encodable(text)) for text in texts if text])

    def use_tools(self, work: Work, agent: Agent, history: History, prompt: str | types.Content) -> Outcome:
        outcome = run_agent(agent, history, prompt)
        if outcome.status in ("limit", "repeating"):
            work.tools_stopped = outcome.status
            outcome = answer_in_words(agent, history, prompts.ANSWER_NOW)
        return outcome

    def reflect(self, work: Work, agent: Agent) -> None:
        for _ in range(work.definition.spec.workflow.reflection_rounds):
            reviewer = self.in_new_conversation(agent, work, "reflection")
            try:
                if improved := improved_answer(reviewer, work.for_review()):
                    work.accept(Outcome("answered", improved))
            except NoVerdictError as error:
                work.warnings.append(f"A round of reflection failed, and was left out. {error}")
                return
            work.reflections += 1

    def enforce_guardrails(self, work: Work, agent: Agent, history: History, earlier: str) -> None:
        while True:
            check_guardrails(work, self.in_new_conversation(agent, work, "guardrails"), earlier)
            if not work.violations or work.retries == GUARDRAIL_RETRIES:
                return
            work.retries += 1
            corrected = self.correct(work, agent, history)
            if not corrected.answered:
                work.warnings.append(f"The answer could not be corrected. {corrected.problem}")
                return
            work.accept(corrected)

    def correct(self, work: Work, agent: Agent, history: History) -> Outcome:
        """Send the answer back. The model gets its tools only for a `must` rule, which may need a call."""
        spec = work.definition.spec
        prompt = prompts.correction(work.outcome.answer, work.broken_rules())
        if not (agent.tools and set(work.violations) & set(spec.must_rules)):
            return answer_in_words(agent, history, prompt)
        agent.turns.limit = agent.turns.used + spec.workflow.max_tool_cycles
        return self.use_tools(work, agent, history, f"{prompt} {prompts.CALL_WHAT_IS_MISSING}")

    def delegate(self, caller: Work, budget: Turns, agent_dir: str, input: str) -> str:
        """The run_agent tool. Agents cannot call each other forever, because loading refuses a cycle."""
        workers = caller.definition.workers
        by_name = {
            worker.name: workers[worker.agent_dir] for worker in caller.definition.spec.workflow.agents
        }
        if not (worker := (by_name | workers).get(agent_dir)):
            raise ToolError(f'"{agent_dir}" is not one of your workers. Use one of: {", ".join(workers)}.')
        if not input.strip():
            raise ToolError("input is empty. Say what the worker should do.")
        if budget.left <= 0:
            raise ToolError("you and your workers have used up your budget. Answer with what you have.")
        work = Work(
            worker, input, self.models[worker.folder], caller.person, f"{worker.name}-{next(self.numbers)}"
        )
        caller.delegated.append(work)
        self.answer(work, [], budget)
        if not work.outcome.answered:
            work.warnings.append(f"This worker gave no answer. {work.outcome.problem}")
            raise ToolError(f"{worker.name} gave no answer. {work.outcome.problem}")
        return "\n".join([work.outcome.answer, *(f"[{notice}]" for notice in work.notices())])

    def guards(self, work: Work) -> list[Guard]:
        """A Run records one folder for --undo: the folder of an agent that the `run` command asked."""
        folders, recorded = work.definition.folders, self.run.setup.folder
        masks = [Secrets(self.shared.secrets, folder) for folder in {*folders.named.values()} - {recorded}]
        if work.conversation == MAIN and recorded:
            return [*masks, *self.run.guards()]
        overwrite = [OverwriteGuard(folders.workdir)] if folders.workdir else []
        return [*masks, self.run.secrets, RepeatGuard(), SlipGuard(), *overwrite]

    def in_new_conversation(self, agent: Agent, work: Work, purpose: str) -> Agent:
        return replace(agent, emit=self.run.emitter(f"{work.conversation}/{purpose}-{next(self.numbers)}"))
