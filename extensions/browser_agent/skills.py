"""The skills on offer: the one list behind the agent card, the dispatcher and the command line."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from extensions.browser_agent.browsing.task import BrowserTask, browser_task
from extensions.browser_agent.forms.batch import FormBatch, execute_form_batch
from extensions.browser_agent.forms.learn import LearnForm, learn_form_schema
from extensions.browser_agent.jobs import Report, Work
from extensions.browser_agent.json_model import JsonModel

DEFAULT_SKILL = "browser-task"
HOW_TO_CALL = (
    " Name this skill in the message's metadata.skill, and pass its input as a JSON object in a data part, "
    'not in the text. allowedHosts is a list such as ["example.com", "*.example.com"].'
)


@dataclass(frozen=True)
class Skill:
    title: str
    description: str
    input: type[JsonModel]
    perform: Callable[[Work, Any], Report]

    @property
    def field_names(self) -> set[str]:
        return {field.alias or name for name, field in self.input.model_fields.items()}


SKILLS = {
    "browser-task": Skill(
        "Browser task",
        "Carries out an intent in a real browser, and can return data as JSON. Input: intent, allowedHosts, "
        "and optionally url, credentialId, maxSteps (60, at most 150) and maxSeconds (120, at most 600). "
        "It refuses to create accounts, make financial transactions or change security permissions.",
        BrowserTask,
        browser_task,
    ),
    "learn-form-schema": Skill(
        "Learn a form",
        "Reads a web form's fields and rules, and replies with its schema and a schemaRef for "
        "execute-form-batch. Input: url, allowedHosts, and optionally formSelector and credentialId.",
        LearnForm,
        learn_form_schema,
    ),
    "execute-form-batch": Skill(
        "Submit rows to a form",
        "Submits each row once, and reports on each. Input: schemaRef or schema, allowedHosts, rows (objects "
        'keyed by field name), and optionally mode ("abort-on-first" or "continue"), successIndicator '
        "(a CSS selector), maxRowSeconds, credentialId, decimalMark, acceptConfirm (words of the "
        "questions to say yes to) and sendAgain (also the rows that an unfinished batch has sent).",
        FormBatch,
        execute_form_batch,
    ),
}
