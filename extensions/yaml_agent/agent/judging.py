"""Asks a model to review or to judge an answer. A missing verdict never counts as a good one."""

from collections.abc import Sequence
from dataclasses import replace

from extensions.common.declarations import Json
from extensions.common.verdicts import read_verdict, under_schema
from extensions.yaml_agent.agent import prompts
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.models.text_calls import read_bare_calls

UNREADABLE = "The model's verdict could not be read."


class NoVerdictError(Exception):
    pass


def without_tools(agent: Agent) -> Agent:
    """Return an agent that gives one reply. That reply does not count as a tool cycle."""
    return replace(agent, tools=(), guards=(), turns=Turns(1))


def improved_answer(reviewer: Agent, review: str) -> str | None:
    """Return None if the reviewer finds the answer good as it is."""
    fields = {"answer_is_good": {"type": "boolean"}, "improved_answer": {"type": "string"}}
    verdict = _ask(reviewer, reviewer.system_prompt, review + prompts.REFLECTION, "answer_is_good", fields)
    if verdict["answer_is_good"]:
        return None
    answer = verdict.get("improved_answer")
    if not isinstance(answer, str) or not answer.strip() or read_bare_calls(answer):
        raise NoVerdictError("The reviewer found a fault, but gave no better answer.")
    return answer


def broken_rules(judge: Agent, review: str, must_not: Sequence[str], must: Sequence[str]) -> list[str]:
    rules, question = [*must_not, *must], review + prompts.guardrail_question(must_not, must)
    # A small model names some rule in any list, unless it first has to say yes or no.
    fields: Json = {"reason": {"type": "string"}, "follows_the_rules": {"type": "boolean"}}
    fields["violations"] = _numbers(1, len(rules), len(rules))
    verdict = _ask(judge, prompts.JUDGE, question, "violations", fields)
    # Without a schema, a small model may give the rule's text instead of its number, or the number in quotes.
    known = {key: rule for number, rule in enumerate(rules, 1) for key in (rule.casefold(), str(number))}
    found = [known.get(str(item).casefold().strip()) for item in verdict["violations"]]
    is_clean = not found
    if None in found or verdict.get("follows_the_rules", is_clean) is not is_clean:  # the two must agree
        raise NoVerdictError(UNREADABLE)
    return [rule for rule in rules if rule in found]


def scores(judge: Agent, review: str, criteria: Sequence[str]) -> dict[str, float]:
    fields = {"scores": _numbers(0, 100, len(criteria)) | {"minItems": len(criteria)}}
    given = _ask(judge, prompts.JUDGE, review + prompts.scoring_question(criteria), "scores", fields)[
        "scores"
    ]
    if len(given) != len(criteria) or not all(type(n) in (int, float) and 0 <= n <= 100 for n in given):
        raise NoVerdictError(UNREADABLE)
    return dict(zip(criteria, given, strict=True))


def _numbers(lowest: int, highest: int, count: int) -> Json:
    number = {"type": "integer", "minimum": lowest, "maximum": highest}
    return {"type": "array", "items": number, "maxItems": count}


def _ask(agent: Agent, role: str, question: str, key: str, fields: Json) -> Json:
    agent = replace(without_tools(agent), system_prompt=role, model=under_schema(agent.model, fields))
    outcome = run_agent(agent, [], question)
    if not outcome.answered:
        raise NoVerdictError(f"The model gave no verdict. {outcome.problem}")
    if (verdict := read_verdict(outcome.answer, key, fields)) is None:
        raise NoVerdictError(UNREADABLE)
    return verdict
