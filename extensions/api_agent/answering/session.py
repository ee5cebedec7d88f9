"""The work behind one answer: calls that fill tables, and SQL over them. A model or a recipe drives it."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from extensions.api_agent.answering.copied_ids import borrowed
from extensions.api_agent.apis import graphql_api
from extensions.api_agent.apis.graphql_api import GraphApi
from extensions.api_agent.apis.parameter_styles import as_text
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.network.client import Response
from extensions.api_agent.sql import views
from extensions.api_agent.sql.sql_text import essence
from extensions.api_agent.sql.tables import RESULT, Layout, Tables, table_name
from functions.errors import ToolError
from runtime.tools import Result

Json = dict[str, Any]
SQL, POLL = "sql_query", "poll_until_done"
TABLE_ARGUMENTS, POLL_ARGUMENTS = ("table", "rows", "append"), ("done_field", "done_value", "delay")


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: Json
    layout: Layout = field(default_factory=Layout)

    @property
    def request(self) -> Json:
        """The arguments that say what to send, as against what to do with the response."""
        return {k: v for k, v in self.arguments.items() if k not in TABLE_ARGUMENTS + POLL_ARGUMENTS}

    @property
    def table(self) -> str:
        return RESULT if self.tool == SQL else table_name(self.arguments["table"])


def tidy(arguments: Json) -> Json:
    """Arguments as they were meant: models send 7.0 for 7, and a JSON body as text."""

    def whole(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: whole(item) for key, item in value.items()}
        if isinstance(value, list):
            return [whole(item) for item in value]
        return (
            int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
        )

    arguments = {name: whole(value) for name, value in arguments.items()}
    body = arguments.get("body")
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            arguments["body"] = json.loads(body)
    return arguments


@dataclass
class Session:
    api: Api
    tables: Tables
    steps: list[Step] = field(default_factory=list)  # the model's, if they succeeded
    calls: list[Json] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    borrowed: set[str] = field(default_factory=set)  # ids and cursors that the model took from responses

    @property
    def limit(self) -> int:
        return self.api.client.options.max_tool_response_chars

    @property
    def trail(self) -> Json:
        return {"calls": self.calls, "sql": self.sql} | ({"warnings": self.warnings} if self.warnings else {})

    def fetch(self, step: Step) -> Response:
        call = self.api.prepare(**step.request)
        if isinstance(self.api, GraphApi):
            response = self.api.send(call)
            self.warnings += filter(None, [graphql_api.errors_in(response)])
            self.calls.append(step.request)
            return response
        if step.tool == POLL:
            until = {name: step.arguments[name] for name in POLL_ARGUMENTS if name in step.arguments}
            response = self.api.poll(**until, **step.request)
        else:
            response = self.api.send(call)
        body = {"body": step.arguments["body"]} if call.body is not None else {}
        self.calls.append({"method": call.method, "url": str(call.url), **body, "status": response.status})
        return response

    def perform(self, step: Step) -> None:
        if step.tool == SQL:
            self.tables.query(step.arguments["sql"])
            self.sql.append(step.arguments["sql"])
        else:
            name = step.table  # a bad name must stop the call before it is made
            self.tables.add(name, self.fetch(step).body, step.layout, bool(step.arguments.get("append")))

    def perform_for_model(self, tool: str, **arguments: Any) -> Result:
        """The function behind each of the model's tools, except the search."""
        rows = arguments.get("rows")
        step = Step(tool, tidy(arguments), Layout(list(filter(None, rows.split("."))) if rows else None))
        name, before = step.table, dict(self.tables.sources)
        offset = self.tables.count(name) if arguments.get("append") and name in before else 0
        made, warned = len(self.calls), len(self.warnings)
        try:
            self.perform(step)
            warnings = self.warnings[warned:]
            view = views.for_model(self.tables, name, max(self.limit - len("".join(warnings)), 1000), offset)
        except ToolError as error:
            self.tables.sources = before
            if len(self.calls) > made:  # the model must not take a write for undone, and send it again
                raise ToolError(f"The call succeeded, but its response made no table. {error}") from None
            raise
        if tool != SQL:
            earlier = [page for source in before.values() for page in source.pages]
            self.borrowed |= borrowed(step.request, self.api, earlier)
        source = self.tables.sources.get(name)
        self.steps.append(replace(step, layout=source.layout) if source else step)
        is_new = source is not None and (name not in before or before[name].pages != source.pages)
        return Result("\n".join([*warnings, view]), changed=is_new)

    def effect(self, step: Step) -> object:
        """What a step would do, in a form that is equal for steps that do the same."""
        if step.tool == SQL:
            return essence(step.arguments["sql"])
        call = self.api.prepare(**step.request)
        is_json = call.body is not None and "json" in call.headers.get("content-type", "")
        body = json.dumps(json.loads(call.body or b""), sort_keys=True) if is_json else call.body
        until = [as_text(step.arguments.get(name)) for name in POLL_ARGUMENTS[:2]]
        return (
            step.tool,
            replace(call, body=None),
            body,
            step.table,
            bool(step.arguments.get("append")),
            until,
        )
