"""The record of how one agent answered one request."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.loading import Definition
from extensions.yaml_agent.spec.agent_file import Json
from runtime.events import MAIN
from runtime.outcome import CANCELLED, Outcome
from runtime.tools import Result
from runtime.turn import Call, Guard


@dataclass
class CallLog(Guard):
    """A guard that refuses nothing. It records each call with its result."""

    calls: list[tuple[Call, Result]]

    def after(self, call: Call, result: Result) -> Result:
        self.calls.append((call, result))
        return result


@dataclass
class Work:
    definition: Definition
    request: str
    conversation: str = MAIN  # the conversation's name in the saved run
    outcome: Outcome = CANCELLED
    calls: list[tuple[Call, Result]] = field(default_factory=list)
    tools_stopped: str | None = None  # "limit" or "repeating", if the model did not stop by itself
    reflections: int = 0
    guardrail_status: str = "no_rules"  # or "clean", "violated", "unchecked"
    violations: list[str] = field(default_factory=list)
    retries: int = 0
    fallback_model: str | None = None  # set if the fallback model took over
    warnings: list[str] = field(default_factory=list)
    delegated: list["Work"] = field(default_factory=list)

    def tool_results(self) -> str:
        return "\n\n".join(f"{call.name}({call.args})\n{result.text}" for call, result in self.calls)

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
        of_workers = [f"{work.definition.name}: {text}" for work in self.delegated for text in work.notices()]
        return [*notices, *self.warnings, *of_workers]

    def summary(self) -> Json:
        return {
            "agent": self.definition.name,
            "status": self.outcome.status,
            "problem": self.outcome.problem,
            "tool_calls": [
                {"name": call.name, "args": call.args, "refused": result.refused}
                for call, result in self.calls
            ],
            "tools_stopped": self.tools_stopped,
            "reflection_rounds": self.reflections,
            "guardrail_status": self.guardrail_status,
            # An empty list would look like a clean answer, so an unchecked answer has null.
            "guardrail_violations": None if self.guardrail_status == "unchecked" else self.violations,
            "guardrail_retries": self.retries,
            "notices": self.notices(),
            "delegations": [work.summary() for work in self.delegated],
        }
