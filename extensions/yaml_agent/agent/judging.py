"""Asks a model to judge an answer. A missing or unreadable verdict never counts as a good one."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from extensions.yaml_agent.agent import prompts
from main import run_agent
from runtime.agent import Agent, Turns

UNREADABLE = "The judge's reply could not be read."


class NoVerdictError(Exception):
    pass


def without_tools(agent: Agent) -> Agent:
    """Return an agent that gives one reply in words. That reply does not count as a tool cycle."""
    return replace(agent, tools=(), guards=(), turns=Turns(1))


def broken_rules(judge: Agent, review: str, must_not: Sequence[str], must: Sequence[str]) -> list[str]:
    named = _verdict(judge, review + prompts.guardrail_question(must_not, must), "violations")
    rules = [*must_not, *must]
    # A small model may give the rule's text instead of its number, or the number in quotes.
    known = {key: rule for number, rule in enumerate(rules, 1) for key in (rule.casefold(), str(number))}
    found = [known.get(str(item).casefold().strip()) for item in named]
    if None in found:
        raise NoVerdictError(UNREADABLE)
    return [rule for rule in rules if rule in found]


def scores(judge: Agent, review: str, criteria: Sequence[str]) -> dict[str, float]:
    given = _verdict(judge, review + prompts.scoring_question(criteria), "scores")
    if len(given) != len(criteria) or not all(type(n) in (int, float) and 0 <= n <= 100 for n in given):
        raise NoVerdictError(UNREADABLE)
    return dict(zip(criteria, given, strict=True))


def _verdict(judge: Agent, question: str, key: str) -> list[Any]:
    outcome = run_agent(replace(without_tools(judge), system_prompt=prompts.JUDGE), [], question)
    if not outcome.answered:
        raise NoVerdictError(f"The judge gave no verdict. {outcome.problem}")
    # Models often put words or Markdown around the JSON. If a reply has two verdicts, they must agree.
    text, verdicts = outcome.answer.rpartition("</think>")[2], []
    for brace in re.finditer(r"\{", text):
        with suppress(ValueError, KeyError, RecursionError):
            verdicts.append(json.JSONDecoder().raw_decode(text, brace.start())[0][key])
    if not verdicts or not isinstance(verdicts[0], list) or any(one != verdicts[0] for one in verdicts):
        raise NoVerdictError(UNREADABLE)
    return verdicts[0]
