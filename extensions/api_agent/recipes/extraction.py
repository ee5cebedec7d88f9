"""The model proposes a recipe for an answer. We keep it only if it reproduces the answer's steps."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from extensions.api_agent.answering.prompts import EXTRACTING
from extensions.api_agent.answering.session import Session
from extensions.api_agent.answering.steps import POLL_ARGUMENTS, SQL, Step, whole_numbers, without_paging
from extensions.api_agent.answering.tools import make_tools
from extensions.api_agent.apis.parameter_styles import as_text
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.apis.schema_summary import one_line
from extensions.api_agent.recipes.constants import copied_values, texts_in
from extensions.api_agent.recipes.store import AS_CSV, FORMAT_VERSION, RECIPE, Parameter, Recipe, RecipeStore
from extensions.api_agent.recipes.templates import parameters_in, render
from extensions.api_agent.sql.sql_text import normal_form
from extensions.common.declarations import Json, argument, declare
from functions.errors import ToolError
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.arguments import check_arguments
from runtime.outcome import Outcome
from runtime.settings import hide
from runtime.tools import Result, Tool

TURNS = 2  # one turn to propose a recipe, and one to fix it
PARAMETERS = TypeAdapter(list[Parameter])


def _list_of(description: str, /, **properties: Json) -> Json:
    item = {"type": "object", "properties": properties, "required": [p for p in properties if p != "sql"]}
    return argument("array", description) | {"items": item}


SAVE_RECIPE = declare(
    "save_recipe",
    "Keep the steps as a recipe.",
    "name description steps",
    name=argument("string", "A few words in snake_case, such as top_customers_by_city."),
    description=argument("string", "What it returns, for someone who is choosing a tool."),
    parameters=_list_of(
        "The values that came from the question, or from an earlier step's result.",
        name=argument("string", "In snake_case."),
        type={"type": "string", "enum": ["string", "integer", "number", "boolean", "array"]},
        value={"description": "The original value."},
        description=argument("string", "What it means."),
        sql=argument("string", "Only for a value from an earlier result: the SELECT that finds it."),
    ),
    steps=_list_of(
        "Every step, in order.",
        tool={"type": "string"},
        arguments=argument("object", "The tool's arguments."),
    ),
)


@dataclass
class Extraction:
    session: Session
    store: RecipeStore
    question: str
    recipe: Recipe | None = None

    def run(self, agent: Agent) -> Recipe | None:
        """We use the model and the listeners of `agent`, with another prompt, tool and turn limit."""
        if all(step.tool == SQL for step in self.session.steps):
            return None
        api = self.session.api
        for known in self.store.current(api):
            if known.version == FORMAT_VERSION and not self._mismatch(known):  # so we need not ask the model
                return self.store.use(known.name, api)
        steps = [{"tool": step.tool, "arguments": step.arguments} for step in self.session.steps]
        tools = [Tool(SAVE_RECIPE, self.save)]
        agent = replace(agent, system_prompt=EXTRACTING, tools=tools, turns=Turns(TURNS))
        run_agent(agent, [], json.dumps({"question": self.question, "steps": steps}, ensure_ascii=False))
        return self.recipe

    def save(self, name: str, description: str, steps: list[Json], parameters: Sequence[Json] = ()) -> Result:
        api = self.session.api
        description, given = one_line(description, 1000), _parameters(list(parameters))
        recipe = Recipe(name, description, given, self._steps(steps), api.schema.fingerprint)
        check_arguments(recipe.declaration, {p.name: p.value for p in recipe.parameters if not p.sql})
        declared, used = set(recipe.defaults), parameters_in(recipe.templates)
        if declared != used:
            raise ToolError(f"parameters must be declared and used: {', '.join(sorted(declared ^ used))}.")
        if mismatch := self._mismatch(recipe) or self._kept_value(recipe):
            raise ToolError(f"the recipe was not kept. {mismatch}")
        try:
            self.recipe = self.store.add(recipe, api)
        except OSError as error:
            self.session.warnings.append(f"The recipe could not be saved ({error.strerror}).")
            return Result(f"Error: {self.session.warnings[-1]}", stop=Outcome("unsaved"))
        return Result(f"Kept as {self.recipe.name}.", stop=Outcome("answered"))

    def _steps(self, proposed: list[Json]) -> list[Step]:
        taken = self.session.steps
        if [step.get("tool") for step in proposed] != [step.tool for step in taken]:
            raise ToolError(f"give all the steps, in order: {', '.join(step.tool for step in taken)}.")
        declarations = {tool.name: tool.declaration for tool in make_tools(self.session)}
        steps = []
        for real, step in zip(taken, proposed, strict=True):
            arguments = check_arguments(declarations[real.tool], step.get("arguments", {}))
            # The layout and the paging come from the real step, so the model cannot get them wrong.
            steps.append(replace(real, arguments=without_paging(self.session.clean_arguments(arguments))))
        return steps

    def _mismatch(self, recipe: Recipe) -> str:
        session = self.session
        if len(recipe.steps) != len(session.steps):
            return "It has another number of steps."
        try:
            for number, (template, real) in enumerate(zip(recipe.steps, session.steps, strict=True), 1):
                step = render(template, recipe.defaults, session.api)
                if _effect(session.api, step) != _effect(session.api, real):
                    gives, was = json.dumps(step.arguments), json.dumps(real.arguments)
                    return f"With the original values, step {number} gives {gives}, but it was {was}."
        except ToolError as error:
            return str(error)
        return ""

    def _kept_value(self, recipe: Recipe) -> str:
        """Asked about Bob, a recipe that keeps Alice's id would answer with Alice's orders."""
        session = self.session
        if hide(text := RECIPE.dump_json(recipe).decode(), session.api.client.credentials.keys) != text:
            return "It would hold a credential."
        given = {parameter.name for parameter in recipe.parameters if not parameter.sql}
        if not parameters_in(recipe.templates[len(recipe.steps) :]) <= given:
            return "A parameter's sql can use only parameters that come from the question."
        for index, step in enumerate(recipe.steps):
            if copied := copied_values(recipe, step, session.shown[:index], self.question, session.api):
                return (
                    f"Step {index + 1} keeps {', '.join(copied)}, which may come from an earlier result. "
                    "Make it a parameter with sql."
                )
            for parameter in recipe.first_looked_up_in(step):
                session.tables.sources = dict(session.sources[index])
                try:
                    found = parameter.look_up(session, recipe.defaults)
                except ToolError as error:
                    return session.api.client.shown(str(error))
                if sorted(texts_in(found)) != sorted(texts_in(parameter.value)):
                    return f"The sql of {parameter.name} does not give its original value."
        return ""


def _effect(api: Api, step: Step) -> object:
    """What a step would do, in a form that is equal for two steps that do the same."""
    if step.tool == SQL:
        return normal_form(step.arguments["sql"])
    call = api.prepare(**step.request)
    body: object = call.body
    with suppress(ValueError):  # in JSON, the order of the keys makes no difference
        body = json.dumps(json.loads(call.body or b""), sort_keys=True)
    until = [as_text(step.arguments.get(name)) for name in POLL_ARGUMENTS[:2]]
    into = (step.table, bool(step.arguments.get("append")), step.layout.rows)
    return step.tool, replace(call, body=None), body, until, into, step.paging


def _parameters(proposed: list[Json]) -> list[Parameter]:
    try:
        parameters = PARAMETERS.validate_python(whole_numbers(proposed))
    except ValidationError:
        raise ToolError("each parameter needs a name, one of the listed types, and its value.") from None
    names = [AS_CSV, *(parameter.name for parameter in parameters)]
    for parameter in parameters:
        if names.count(parameter.name) > 1 or not re.fullmatch(r"[A-Za-z]\w{0,59}", parameter.name, re.ASCII):
            raise ToolError(f'"{parameter.name}" cannot be a parameter\'s name. Use another, in snake_case.')
        if parameter.value is None:
            raise ToolError(f"{parameter.name} needs its original value.")
    return parameters
