"""The record of how one agent answered one request."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extensions.common.guards import worked
from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.loading import Definition
from extensions.yaml_agent.spec.agent_file import Json
from runtime.events import MAIN
from runtime.models.base import Model
from runtime.outcome import CANCELLED, Outcome
from runtime.tools import Result
from runtime.turn import Call


@dataclass
class Work:
    definition: Definition
    request: str
    models: list[Model]  # the first is the one in use, and the next takes over if it fails
    person: str | None = None  # whose notes the tools reach
    conversation: str = MAIN  # the conversation's name in the saved run
    outcome: Outcome = CANCELLED
    answered_by: str = ""  # the name of the model that gave the outcome
    calls: list[tuple[Call, Result]] = field(default_factory=list)
    tools_stopped: str | None = None  # "limit" or "repeating", if the model did not stop by itself
    reflections: int = 0
    violations: list[str] = field(default_factory=list)
    unchecked: str = "There is no answer."  # why some rules were not checked; empty once they all are
    retries: int = 0
    warnings: list[str] = field(default_factory=list)
    delegated: list["Work"] = field(default_factory=list)

    def accept(self, outcome: Outcome) -> None:
        self.outcome, self.answered_by = outcome, self.models[0].name

    @property
    def guardrail_status(self) -> str:
        spec = self.definition.spec
        if not (spec.must_rules or spec.guardrails.must_not):
            return "no_rules"
        if self.violations:
            return "violated"
        return "unchecked" if self.unchecked else "clean"

    def tool_results(self) -> str:
        return "\n\n".join(
            f"{call.name}({call.args}){'' if worked(result) else ' failed:'}\n{result.text}"
            for call, result in self.calls
        )

    def for_review(self, **more: str) -> str:
        """Return what a reviewer is shown. It needs the tools' results to notice an invented fact."""
        results = self.tool_results() or "No tool was called."
        return prompts.in_tags(**more, request=self.request, tool_results=results, answer=self.outcome.answer)

    def with_delegated(self) -> Iterator["Work"]:
        yield self
        for work in self.delegated:
            yield from work.with_delegated()

    def broken_rules(self) -> list[str]:
        """Return the violations as sentences. A rule's own text does not say which list it is from."""
        must_not = self.definition.spec.guardrails.must_not
        return [f"must not {rule}" if rule in must_not else f"must {rule}" for rule in self.violations]

    def notices(self) -> list[str]:
        """Return what the reader of the answer must also be told."""
        notices = []
        if self.violations:
            notices.append(f"Guardrails: this answer breaks these rules: {'; '.join(self.broken_rules())}.")
        elif self.retries and self.guardrail_status == "clean":
            notices.append("Guardrails: a first answer broke a rule, and was corrected.")
        if self.outcome.answered and self.unchecked:
            what = "the other rules are" if self.violations else "this answer is"
            notices.append(f"Guardrails: {what} unchecked. {self.unchecked}")
        of_workers = [f"{work.definition.name}: {text}" for work in self.delegated for text in work.notices()]
        return [*notices, *dict.fromkeys(self.warnings), *of_workers]

    def call_records(self, withhold: bool) -> list[Json]:
        """Guardrails check only the answer. With `withhold`, the text that they never checked is left out."""
        return [
            {
                "tool": call.name,
                "args": {} if withhold else call.args,
                "result": "[Not shown, because guardrails do not check it.]" if withhold else result.text,
                "cycle": max(call.turn.number - 1, 0),
            }
            for call, result in self.calls
        ]

    def summary(self, withhold: bool) -> Json:
        return {
            "agent": self.definition.name,
            "status": self.outcome.status,
            "problem": self.outcome.problem,
            "tool_calls": [
                {"name": call.name, "args": {} if withhold else call.args, "refused": result.refused}
                for call, result in self.calls
            ],
            "tools_stopped": self.tools_stopped,
            "reflection_rounds": self.reflections,
            "guardrail_status": self.guardrail_status,
            # An empty list would look like a clean answer, so an unchecked answer has null.
            "guardrail_violations": None if self.guardrail_status == "unchecked" else self.violations,
            "guardrail_retries": self.retries,
            "notices": self.notices(),
            "delegations": [work.summary(withhold) for work in self.delegated],
        }
