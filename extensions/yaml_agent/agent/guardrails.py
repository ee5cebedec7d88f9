"""Checks an answer against the `must` and `must_not` rules: in code where we can, and else by a model."""

import re

from extensions.common.guards import worked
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


def check_guardrails(work: Work, judge: Agent, earlier_conversation: str) -> None:
    """Check every rule on the current answer, and put the result in `work`."""
    spec, tools = work.definition.spec, [tool.name for tool in judge.tools]
    followed = {rule: _is_followed(rule, work, tools) for rule in spec.must_rules}
    work.violations, work.unchecked = [rule for rule in followed if followed[rule] is False], ""
    must = [rule for rule in followed if followed[rule] is None]
    if must or spec.guardrails.must_not:
        review = work.for_review(earlier_conversation=earlier_conversation)
        try:
            work.violations += judging.broken_rules(judge, review, spec.guardrails.must_not, must)
        except judging.NoVerdictError as error:
            work.unchecked = str(error)


def _is_followed(rule: str, work: Work, tools: list[str]) -> bool | None:
    """Return None if code cannot tell."""
    if (match := CALL_A_TOOL.fullmatch(rule)) and match["tool"] in tools:
        results = [result for call, result in work.calls if call.name == match["tool"] and worked(result)]
        if results and all(result.exit_code for result in results):
            return None  # a command may have failed to start, or it may report a test that fails
        return bool(results)
    if match := END_WITH_A_PHRASE.fullmatch(rule):
        decoration = " \n.!*_`'\""  # models often put the phrase in bold or in quotes
        return work.outcome.answer.rstrip(decoration).endswith(match["phrase"].rstrip(decoration))
    return None
