"""What this extension adds to the loop: tool cycles, then reflection, then guardrails.

Each step is one more call of `run_agent`. So is a worker's, which goes through all three itself.
"""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.judging import NoVerdictError, broken_rules, without_tools
from extensions.yaml_agent.agent.loading import Definition
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.tools.toolbox import Shared, Toolbox
from functions.errors import ToolError
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.events import MAIN
from runtime.guards import OverwriteGuard, RepeatGuard
from runtime.history import History, text_in
from runtime.models.base import Model
from runtime.outcome import CANCELLED, Outcome
from runtime.runs.run import Run
from runtime.tools import Result
from runtime.turn import Call, Guard

GUARDRAIL_RETRIES = 2
NO_ANSWER = (
    "The model kept calling tools and gave no answer. Raise workflow.max_tool_cycles, or change --model."
)


@dataclass
class CallLog(Guard):
    """A guard that only watches."""

    calls: list[tuple[Call, Result]]

    def after(self, call: Call, result: Result) -> Result:
        self.calls.append((call, result))
        return result


@dataclass
class Work:
    """One agent's way to one answer."""

    definition: Definition
    request: str
    conversation: str = MAIN  # its name in the saved run
    outcome: Outcome = CANCELLED
    calls: list[tuple[Call, Result]] = field(default_factory=list)
    tools_stopped: str | None = None  # "limit" or "repeating", if the model did not stop by itself
    reflections: int = 0
    guardrail_status: str = "no_rules"  # or "clean", "violated", "unchecked"
    violations: list[str] = field(default_factory=list)
    retries: int = 0
    warnings: list[str] = field(default_factory=list)
    delegated: list["Work"] = field(default_factory=list)

    def material(self, **more: str) -> str:
        """What a critic or a judge is shown. It needs the tools' results to tell fact from fiction."""
        results = "\n\n".join(f"{call.name}({call.args})\n{got.text}" for call, got in self.calls)
        return prompts.material(
            **more,
            request=self.request,
            tool_results=results or "No tool was called.",
            answer=self.outcome.answer,
        )

    def tree(self) -> Iterator["Work"]:
        yield self
        for work in self.delegated:
            yield from work.tree()

    def notices(self) -> list[str]:
        """What whoever reads the answer must be told with it."""
        broken = f"Guardrails: this answer breaks the rules against: {'; '.join(self.violations)}."
        fixed = "Guardrails: a first answer broke a rule, and was corrected."
        notices = [broken] if self.violations else []
        notices += [fixed] if self.retries and self.guardrail_status == "clean" else []
        of_workers = [f"{work.definition.name}: {text}" for work in self.delegated for text in work.notices()]
        return [*notices, *self.warnings, *of_workers]

    def summary(self) -> Json:
        return {
            "agent": self.definition.name,
            "status": self.outcome.status,
            "problem": self.outcome.problem,
            "tool_calls": [{"name": c.name, "args": c.args, "refused": got.refused} for c, got in self.calls],
            "tools_stopped": self.tools_stopped,
            "reflection_rounds": self.reflections,
            "guardrail_status": self.guardrail_status,
            # Not an empty list, which would read as clean.
            "guardrail_violations": None if self.guardrail_status == "unchecked" else self.violations,
            "guardrail_retries": self.retries,
            "notices": self.notices(),
            "delegations": [work.summary() for work in self.delegated],
        }


@dataclass
class Pipeline:
    """One request. The agent that was asked and all its workers share the Run."""

    run: Run
    shared: Shared
    models: Mapping[Path, Model]  # by the agent's folder
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def answer(self, work: Work, history: History, callers_budget: Turns | None = None) -> None:
        definition, workflow = work.definition, work.definition.spec.workflow
        earlier = "\n".join(f"{turn.role}: {text_in(turn)}" for turn in history)
        budget = Turns(workflow.total_cycles, within=callers_budget)
        if definition.folders.workdir:
            definition.folders.workdir.mkdir(parents=True, exist_ok=True)
        if definition.spec.guardrails.must_not:
            work.guardrail_status = "unchecked"

        with ExitStack() as held:
            toolbox = Toolbox(
                definition, self.shared, self.run.cancel, partial(self.delegate, work, budget), held
            )
            agent = Agent(
                model=self.models[definition.folder],
                system_prompt=prompts.system_prompt(definition),
                tools=toolbox.fill(),
                turns=Turns(workflow.max_tool_cycles, within=budget),
                guards=[CallLog(work.calls), *self.guards(work)],
                emit=self.run.emitter(work.conversation),
                cancel=self.run.cancel,
            )
            self.use_tools(work, agent, history)
        if work.outcome.answered:
            self.reflect(work, agent)
            self.enforce_guardrails(work, agent, history, earlier)
        if self.run.cancel.is_set():
            work.outcome = CANCELLED

    def use_tools(self, work: Work, agent: Agent, history: History) -> None:
        work.outcome = run_agent(agent, history, work.request)
        if work.outcome.status in ("limit", "repeating"):
            work.tools_stopped = work.outcome.status
            work.outcome = run_agent(without_tools(agent), history, prompts.CLOSING)
        if work.outcome.status == "limit":
            work.outcome = Outcome("no_answer", problem=NO_ANSWER)

    def reflect(self, work: Work, agent: Agent) -> None:
        for _ in range(work.definition.spec.workflow.reflection_rounds):
            critic = without_tools(self.aside(agent, work, "reflection"))
            improved = run_agent(critic, [], work.material() + prompts.REFLECTION)
            if not improved.answered:
                work.warnings.append(f"A round of reflection failed, and was left out. {improved.problem}")
                return
            work.outcome = improved
            work.reflections += 1

    def enforce_guardrails(self, work: Work, agent: Agent, history: History, earlier: str) -> None:
        rules = work.definition.spec.guardrails.must_not
        while rules:
            try:
                judge = self.aside(agent, work, "guardrails")
                work.violations = broken_rules(judge, work.material(earlier_conversation=earlier), rules)
            except NoVerdictError as error:
                work.guardrail_status, work.violations = "unchecked", []
                work.warnings.append(f"Guardrails: this answer is unchecked. {error}")
                return
            work.guardrail_status = "violated" if work.violations else "clean"
            if not work.violations or work.retries == GUARDRAIL_RETRIES:
                return
            # Without tools, so that nothing is written or sent twice. Reflection may have changed the answer.
            work.retries += 1
            prompt = prompts.material(answer=work.outcome.answer) + prompts.correction(work.violations)
            corrected = run_agent(without_tools(agent), history, prompt)
            if not corrected.answered:
                work.warnings.append(f"The answer could not be corrected. {corrected.problem}")
                return
            work.outcome = corrected

    def delegate(self, caller: Work, budget: Turns, agent_dir: str, task: str) -> str:
        """The run_agent tool. It cannot go round in a cycle: loading refuses files that declare one."""
        workers = caller.definition.workers
        by_name = {
            worker.name: workers[worker.agent_dir] for worker in caller.definition.spec.workflow.agents
        }
        if not (worker := (by_name | workers).get(agent_dir)):
            raise ToolError(f'"{agent_dir}" is not one of your workers. Use one of: {", ".join(workers)}.')
        if not task.strip():
            raise ToolError("input is empty. Say what the worker should do.")
        if budget.left <= 0:
            raise ToolError(
                "the budget that you share with your workers is used up. Answer with what you have."
            )
        work = Work(worker, task, f"{worker.name}-{next(self.numbers)}")
        caller.delegated.append(work)
        self.answer(work, [], budget)
        if not work.outcome.answered:
            work.warnings.append(f"No answer came. {work.outcome.problem}")
            raise ToolError(f"{worker.name} gave no answer. {work.outcome.problem}")
        return "\n".join([work.outcome.answer, *(f"[{notice}]" for notice in work.notices())])

    def guards(self, work: Work) -> list[Guard]:
        """The Run watches one folder at most: that of an agent which the command line asked."""
        if work.conversation == MAIN and self.run.setup.folder:
            return self.run.guards()
        workdir = work.definition.folders.workdir
        return [RepeatGuard(), OverwriteGuard(workdir)] if workdir else [RepeatGuard()]

    def aside(self, agent: Agent, work: Work, purpose: str) -> Agent:
        """The same agent in a fresh conversation."""
        return replace(agent, emit=self.run.emitter(f"{work.conversation}/{purpose}-{next(self.numbers)}"))
