"""Checks an answer against the `must` and `must_not` rules: in code where we can, and else by a model."""

import re

from extensions.yaml_agent.agent import judging
from extensions.yaml_agent.agent.work import Work
from runtime.agent import Agent

# Each pattern must match a whole rule. A rule with more words may have a condition, so a model judges it.
CALL_A_TOOL = re.compile(
    r"(always )?(call|run|execute|use) (the )?`?(?P<tool>\w+)(\(\))?`?( tool)?"
    r"( first)?( before (answering|responding|replying|you (answer|respond|reply)))?\.?",
    re.IGNORECASE,
)
END_WITH_A_PHRASE = re.compile(
    r"""(finish|end)( \w+ (response|answer))? with the exact phrase ['"](?P<phrase>[^'"]+)['"]\.?""",
    re.IGNORECASE,
)


def find_violations(work: Work, judge: Agent, earlier_conversation: str) -> list[str]:
    """Return the rules that the answer breaks. Raise NoVerdictError if the judge does not say."""
    spec, tools = work.definition.spec, [tool.name for tool in judge.tools]
    followed = {rule: _is_followed(rule, work, tools) for rule in spec.must_rules}
    if broken := [rule for rule in followed if followed[rule] is False]:
        return broken
    must = [rule for rule in followed if followed[rule] is None]
    if not (must or spec.guardrails.must_not):
        return []
    review = work.for_review(earlier_conversation=earlier_conversation)
    return judging.broken_rules(judge, review, spec.guardrails.must_not, must)


def _is_followed(rule: str, work: Work, tools: list[str]) -> bool | None:
    """Return None if code cannot tell."""
    if (match := CALL_A_TOOL.fullmatch(rule)) and match["tool"] in tools:
        return any(call.name == match["tool"] and not result.refused for call, result in work.calls)
    if match := END_WITH_A_PHRASE.fullmatch(rule):
        decoration = " \n.!*_`'\""  # models often put the phrase in bold or in quotes
        return work.outcome.answer.rstrip(decoration).endswith(match["phrase"].rstrip(decoration))
    return None
