"""The three things that a caller can do: ask a question, make one call, or run a recipe.

This code is synchronous, and does not depend on MCP. The Service holds everything that callers share.
"""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from extensions.api_agent.answering import prompts
from extensions.api_agent.answering.session import Session
from extensions.api_agent.answering.tools import make_tools
from extensions.api_agent.apis.graphql_api import errors_in
from extensions.api_agent.apis.schema_cache import Schemas
from extensions.api_agent.network.client import Client, Connections
from extensions.api_agent.network.target import Target
from extensions.api_agent.options import Options
from extensions.api_agent.recipes.constants import unchecked_constants
from extensions.api_agent.recipes.extraction import Extraction
from extensions.api_agent.recipes.store import AS_CSV, Recipe, RecipeStore
from extensions.api_agent.recipes.templates import render
from extensions.api_agent.sql import views
from extensions.api_agent.sql.database import Processes
from extensions.api_agent.sql.tables import Layout, Tables, parse_exactly
from extensions.api_agent.tracing import Tracing, fail
from extensions.common.declarations import Json
from functions.errors import ToolError
from main import run_agent
from runtime import events
from runtime.agent import Agent, Turns
from runtime.arguments import check_arguments
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.settings import hide

COMMAND = "agent-smith-api"


@dataclass(frozen=True)
class Csv:
    text: str
    notices: list[str]


class Service:
    def __init__(self, options: Options, recipe_folder: Path, warn: Callable[[str], None]) -> None:
        self.options = options
        self.schemas = Schemas()
        self.recipes = RecipeStore(recipe_folder, options.recipe_cache_size, warn)
        self._connections = Connections()
        self._processes = Processes(options)
        self._tracing = Tracing(options.otlp_endpoint)

    def close(self) -> None:
        self._connections.close()
        self._processes.close()
        self._tracing.close()

    @contextmanager
    def session(self, target: Target, cancel: threading.Event) -> Iterator[Session]:
        client = Client(target, self.options, self._connections, cancel)
        try:
            with closing(Tables(self._processes, cancel, client.credentials.hide)) as tables:
                yield Session(self.schemas.open(client), tables)
        except ToolError as error:
            raise ToolError(client.shown(str(error))) from None

    def query(
        self, target: Target, question: str, setup: Setup, cancel: threading.Event, listener: events.Emit
    ) -> Json:
        """Answer a question. `setup` holds the model, and says where the run is saved."""
        if not question.strip():
            raise ToolError("The question is empty. Ask something about the API's data.")
        with (
            self._tracing.span("invoke_agent", f"{target.prefix}_query") as span,
            self.session(target, cancel) as session,
        ):
            secrets = (*setup.secrets, self.options.key, *session.api.client.credentials.keys)
            question = hide(question, secrets)
            setup = replace(setup, prompt=question, command=COMMAND, secrets=secrets)
            with Run(setup, listener, cancel=cancel) as run:
                agent = Agent(
                    model=self._tracing.traced_model(setup, events.MAIN),
                    system_prompt=prompts.answering(session.api),
                    tools=[self._tracing.traced(tool) for tool in make_tools(session)],
                    turns=Turns(self.options.max_turns),
                    guards=run.guards(),
                    emit=run.emit,
                    cancel=cancel,
                )
                outcome = run_agent(agent, [], question)
                found: Json = {}
                if not outcome.answered:
                    fail(span, outcome.status)
                elif session.steps:
                    with suppress(ToolError):  # the result is lost if a later statement reached a limit
                        found = views.as_json(session.tables, session.steps[-1].table, session.limit)
                if outcome.answered and self.options.enable_recipes:
                    model, emit = self._tracing.traced_model(setup, "recipe"), run.emitter("recipe")
                    agent = replace(agent, model=model, emit=emit, guards=run.guards("recipe"))
                    recipe = Extraction(session, self.recipes, question).run(agent)
                    found |= {"recipe": recipe.name} if recipe else {}
                run.emit(events.Custom("api_answer", session.report | found))
                run.finish(outcome)
        ending = {"status": outcome.status, "answer": outcome.answer}
        ending |= {} if outcome.answered else {"error": hide(outcome.problem, secrets)}
        return ending | session.report | found | {"run_id": run.id}

    def execute(self, target: Target, request: Json, cancel: threading.Event) -> Json:
        """Make one call, and return its response. If that is too long, return the part that fits."""
        self._refuse_our_own_key(request)
        with (
            self._tracing.span("execute_tool", f"{target.prefix}_execute"),
            self.session(target, cancel) as session,
        ):
            response = session.api.send(session.api.prepare(**session.clean_arguments(request)))
            client, text = session.api.client, response.body.decode()
            answer: Json = {"status": response.status}
            if target.kind == "graphql" and (errors := errors_in(response)):
                answer["warnings"] = [client.shown(errors)]
            if response.headers:
                answer["headers"] = {name: client.shown(value) for name, value in response.headers.items()}
            if response.is_json and len(text) <= session.limit:
                with suppress(ValueError, RecursionError):
                    data = client.credentials.hide(parse_exactly(text))
                    return answer | {"data": data["data"] if target.kind == "graphql" else data}
            if not response.is_json or len(text) <= session.limit:
                text = client.credentials.hide(text)
                left_out = len(text) - session.limit
                answer["data"] = text[: session.limit] or None
                return answer | ({"characters_left_out": left_out} if left_out > 0 else {})
            session.tables.add("data", [response.body], Layout())
            answer |= views.as_json(session.tables, "data", session.limit * 7 // 8)
            if rest := session.tables.rest_of("data"):
                rows = views.as_json(session.tables, rest, session.limit // 8)["rows"]
                answer["rest"] = rows[0] if rows else None
            return answer

    def recipes_for(self, target: Target, cancel: threading.Event) -> list[Recipe]:
        if self.options.enable_recipes and self.recipes.has_any(target.owner):
            # If the API is down, the two fixed tools will report that.
            with suppress(ToolError), self.session(target, cancel) as session:
                return self.recipes.current(session.api)
        return []

    def run_recipe(self, target: Target, name: str, arguments: Json, cancel: threading.Event) -> Json | Csv:
        """Each call is checked against this request's permissions, not those of the recipe's maker."""
        self._refuse_our_own_key(arguments)
        with self._tracing.span("execute_tool", name), self.session(target, cancel) as session:
            recipe = self.recipes.use(name, session.api)
            values = recipe.defaults | check_arguments(recipe.declaration, arguments)
            session.warnings += unchecked_constants(recipe, session.api)
            for step in recipe.steps:
                with self._tracing.span("execute_tool", step.tool):
                    for parameter in recipe.first_looked_up_in(step):
                        values[parameter.name] = parameter.look_up(session, values)
                    session.perform(render(step, values, session.api))
            if not arguments.get(AS_CSV):
                return views.as_json(session.tables, recipe.steps[-1].table, session.limit) | session.report
            text, left_out = views.as_csv(session.tables, recipe.steps[-1].table)
            if left_out:
                session.warnings.append(f"{left_out:,} rows were left out, because the CSV is too long.")
            return Csv(text, session.report.get("warnings", []))

    def _refuse_our_own_key(self, arguments: Json) -> None:
        if hide(text := json.dumps(arguments), [self.options.key]) != text:
            raise ToolError("The arguments hold this server's own key, which must not reach the API.")
