"""Finds the constants of a recipe that may have been copied from an earlier step's result."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote

from extensions.api_agent.answering.steps import SQL, Step
from extensions.api_agent.apis.rest_api import RestApi
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.paging.parameters import OFFSET, PAGE, SIZE, find
from extensions.api_agent.recipes.store import Recipe
from extensions.api_agent.recipes.templates import DATA_ARGUMENTS, parameters_in
from extensions.api_agent.sql.sql_text import PLACEHOLDER, tokens

WORD = re.compile(r"[\w@.-]+")
TIME_OF_DAY = re.compile(r"(?<=\d{4}-\d\d-\d\d)[T ]\d.*")
# The name before a value, and the value: a string, a number or an enum's name.
GRAPHQL_VALUE = re.compile(r'(?:(\w+)\s*:\s*)?(?:"((?:\\.|[^"\\])*)"|(?<![\w$])(-?\d[\d.]*|[A-Z_]{2,}\b))')


def copied_values(recipe: Recipe, step: Step, shown: list[str], question: str, api: Api) -> list[str]:
    """The step's constants and defaults that the model was shown, and that are not in the question."""
    templates = [step, *(Step(SQL, {"sql": p.sql}) for p in recipe.first_looked_up_in(step))]
    constants = {value for template in templates for value in _constants(template, api)}
    defaults = [p.value for p in recipe.parameters if p.name in parameters_in(templates) and not p.sql]
    read = _values_shown(shown)

    def is_copied(value: str) -> bool:
        # A number that the question gives would be a parameter. This one is equal to it by chance.
        is_chance = value in constants and value.isdecimal() and bool(recipe.parameters)
        return value in read and (is_chance or not _is_in(question, value))

    # A word that only filters in SQL may be the data's spelling of what was asked: "NO" for Norway.
    values = constants | {text for text in texts_in(defaults) if step.tool != SQL or re.search(r"\d", text)}
    parts = {part for value in values if not _is_in(question, value) for part in WORD.findall(value)}
    return sorted(filter(is_copied, values | parts))  # a value may be a part of a filter: "customer eq 7"


def unchecked_constants(recipe: Recipe, api: Api) -> list[str]:
    """Before version 3 a recipe could keep a copied value, and its file does not show whether it did."""
    if recipe.version >= 3 or not recipe.parameters:
        return []
    constants = {value for step in recipe.steps[1:] for value in _constants(step, api) if WORD.search(value)}
    unclear = sorted(value for value in constants if not _is_in(recipe.description, value))
    warning = (
        f"An earlier release saved this recipe, and it always uses {', '.join(unclear)}. If that came from "
        "the first question's data, this answer is wrong. Ask the question again to get a checked recipe."
    )
    return [warning] if unclear else []


def texts_in(value: Any) -> list[str]:
    return [text for _, text in _leaves(value)]


def _is_in(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE))


def _constants(step: Step, api: Api) -> Iterator[str]:
    if step.tool == SQL:
        yield from _sql_constants(PLACEHOLDER.sub("?", step.arguments["sql"]))
        return
    named = [leaf for name in DATA_ARGUMENTS for leaf in _leaves(step.arguments.get(name))]
    if isinstance(api, RestApi):
        path, _, query = api.relative(step.arguments["path"]).partition("?")
        named += parse_qsl(query)
        documented = api.operation_of(step.request).path.split("/")
        parts = [unquote(part) for part in path.split("/") if part not in documented or part.isdecimal()]
        yield from (part for part in parts if "{" not in part)
    else:
        found = GRAPHQL_VALUE.findall(PLACEHOLDER.sub("", step.arguments["query"]))
        named += [(name, text or other) for name, text, other in found]
    for name, value in named:
        if not (value.isdecimal() and any(find(pattern, [name]) for pattern in (SIZE, PAGE, OFFSET))):
            yield value


def _sql_constants(sql: str) -> Iterator[str]:
    """A round number counts only where it is compared, and not in LIMIT 5, round(x, 2) or count(*) > 0."""
    before = ""
    for kind, text in ((kind, text.strip()) for kind, text in tokens(sql)):
        if text.startswith("'"):
            yield text[1:-1].replace("''", "'")
        elif kind == "numeric_const":
            is_bound = before in ("<", ">", "<=", ">=", "between", "and") and text not in ("0", "1")
            is_compared = is_bound or before in ("=", "==", "!=", "<>", "in", "select")
            yield from [text] if is_compared or len(text.strip("0.")) > 1 else []
        elif text.strip("(,[-"):
            before = text.rstrip("(-[").lower()


def _values_shown(shown: list[str]) -> set[str]:
    """A word that some rows of a column share, such as "paid", is a kind of row. It identifies none."""
    columns: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for number, text in enumerate(shown):
        for headers in re.findall(r"(?m)^Headers: (.*)", text):
            columns[number, ""].update(set(WORD.findall(headers)))
        for line in re.findall(r"(?m)\{.*\}$", text):
            with suppress(ValueError):
                for name, value in _leaves(json.loads(line)):
                    link_id, day = value.rstrip("/").rpartition("/")[2], TIME_OF_DAY.sub("", value)
                    columns[number, name].update({value, link_id, day})
    return {
        value
        for counts in columns.values()
        for value, count in counts.items()
        if value and (count == 1 or len(counts) == 1 or re.search(r"\d", value))
    }


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, key) if key != "$param" else ()
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, name)
    elif value is not None and not isinstance(value, bool):
        yield name, str(value).removesuffix(".0")
