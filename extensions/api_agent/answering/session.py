"""A session performs the steps of one answer, which come from a model or from a recipe."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from extensions.api_agent.answering.steps import POLL, POLL_ARGUMENTS, SQL, Step, whole_numbers
from extensions.api_agent.apis.graphql_api import GraphApi
from extensions.api_agent.apis.rest_api import RestApi
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.paging.graphql_pages import GraphPages
from extensions.api_agent.paging.page import Page
from extensions.api_agent.paging.pager import Pager, missing_rows
from extensions.api_agent.paging.rest_pages import RestPages
from extensions.api_agent.sql.tables import RESULT, TEXT_SHAPE, Source, Tables, text_page
from extensions.common.declarations import Json
from functions.errors import ToolError
from runtime.settings import hide

LONGEST_LOOKUP = 1_000_000  # characters


@dataclass
class Session:
    api: Api
    tables: Tables
    steps: list[Step] = field(default_factory=list)  # the model's steps that succeeded
    calls: list[Json] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)  # what the model was told after each of those steps
    sources: list[dict[str, Source]] = field(default_factory=list)  # the tables before each of those steps
    pagers: dict[str, list[Pager]] = field(default_factory=dict)  # the calls that filled each table

    @property
    def limit(self) -> int:
        return self.api.client.options.max_tool_response_chars

    @property
    def report(self) -> Json:
        """What was done, and the warnings for the caller."""
        warnings = list(self.warnings)
        for table, pagers in self.pagers.items():
            warnings += missing_rows(table, pagers)
        client = self.api.client  # a recipe may pass a credential from a response on to a call
        text = json.dumps({"calls": self.calls, "sql": self.sql})
        done: Json = json.loads(hide(text, client.credentials.keys))
        return done | ({"warnings": list(map(client.shown, warnings))} if warnings else {})

    def clean_arguments(self, arguments: Json) -> Json:
        """Return the arguments as they were meant. Models send 7.0 for 7, and a JSON body as a string."""
        arguments = dict(whole_numbers(arguments))
        body = arguments.get("body")
        if isinstance(self.api, RestApi) and isinstance(body, str) and body.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                parsed = arguments | {"body": json.loads(body)}
                return parsed if self.api.takes_json_body(parsed) else arguments
        return arguments

    def perform(self, step: Step) -> None:
        if step.tool == SQL:
            self.tables.query(step.arguments["sql"])
            self.sql.append(step.arguments["sql"])
            return
        name = step.table  # a bad name must stop the call before it is made
        earlier = self.pagers.get(name, []) if step.arguments.get("append") else []
        pager = self._fetch(step, earlier)
        # Some APIs send JSON as text. The model can say so with `rows`, and a recipe remembers it.
        is_known_json = step.layout.rows is not None and step.layout.shape != TEXT_SHAPE
        pages = [r.body if r.is_json or is_known_json else text_page(r.body) for r in pager.responses]
        self.tables.add(name, pages, step.layout, bool(step.arguments.get("append")))
        self.pagers[name] = [*earlier, pager]

    def look_up(self, sql: str) -> list[Any]:
        """Return the different values in a SELECT's one column, with no masks on."""
        self.tables.query(sql)
        result = self.tables.preview(RESULT, LONGEST_LOOKUP)
        if len(result.columns) != 1 or len(result.rows) < result.count:
            raise ToolError(f"A value's SQL must give one column, and not too many rows: {sql}")
        return list({repr(v): v for row in result.rows for v in row.values() if v is not None}.values())

    def _fetch(self, step: Step, earlier: list[Pager]) -> Pager:
        api, request, rows = self.api, step.request, step.layout.rows
        source = self.source(step)
        if step.paging.all_pages and source.first.method not in ("GET", "POST"):
            raise ToolError(f"A {source.first.method} has no pages. Leave out all_pages.")
        if step.tool == POLL and isinstance(api, RestApi):
            until = {name: step.arguments[name] for name in POLL_ARGUMENTS if name in step.arguments}
            first = Page(api.poll(**until, **request), rows)
        else:
            first = source.send(source.first, rows)
        pager = Pager(source, step.paging, first)
        if any(other.collection == pager.collection and other.has_followed_to(first) for other in earlier):
            raise ToolError(f"This page is in {step.table} already. An earlier call fetched it.")
        pager.run()

        record = request
        if isinstance(api, RestApi):
            call, body = source.first, {"body": request["body"]} if source.first.body is not None else {}
            record = {"method": call.method, "url": str(call.url), **body, "status": first.response.status}
        self.calls.append(record | ({"pages": len(pager.responses)} if len(pager.responses) > 1 else {}))
        self.warnings += dict.fromkeys(source.warnings)  # every page may give the same warning
        return pager

    def source(self, step: Step) -> RestPages | GraphPages:
        if isinstance(self.api, GraphApi):
            return GraphPages(self.api, step.request, step.paging)
        return RestPages(self.api, step.request)
