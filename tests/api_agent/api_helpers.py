"""An API that records its requests, and our server with the official MCP client connected to it."""

import asyncio
import json
import os
import threading
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

for module in ("duckdb", "graphql", "mcp", "opentelemetry.sdk", "ruamel.yaml"):
    pytest.importorskip(module, reason="the api extra is not installed")

import graphql  # noqa: E402
import httpx2  # noqa: E402
from mcp import Client  # noqa: E402
from mcp.client.streamable_http import streamable_http_client  # noqa: E402

from extensions.api_agent.options import Options  # noqa: E402
from extensions.api_agent.server import ApiServer  # noqa: E402
from extensions.api_agent.service import Service  # noqa: E402
from extensions.common.gemini_json import results_in  # noqa: E402
from extensions.common.scripted_server import ScriptedServer  # noqa: E402
from extensions.common.serving import listen, serving  # noqa: E402
from extensions.common.workers import Workers  # noqa: E402
from runtime.models.gemini import Gemini  # noqa: E402
from runtime.models.script import call, say  # noqa: E402
from runtime.runs.setup import Setup  # noqa: E402

from helpers import KEY  # noqa: E402

NO_RECIPE = say("no recipe")


def installed(path):
    """Return the path of something that .ci/setup/api.sh installs, or skip the test."""
    found = Path(os.environ.get("API_SERVICES", "absent")) / path
    if not found.exists():
        pytest.skip(f"{path} is not installed: see .ci/setup/api.sh")
    return found


def document(paths=None, **more):
    return {"openapi": "3.1.0", "info": {"title": "Test", "version": "1"}, "paths": paths or {}, **more}


@dataclass
class Seen:
    method: str
    path: str  # as it was sent, with its query
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site(ThreadingHTTPServer):
    """A route is a JSON value, bytes, (status, either, headers), or a function from the request to one."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), SiteHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {"/openapi.json": document()}
        self.seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def calls(self):
        return [f"{seen.method} {seen.path}" for seen in self.seen if "openapi" not in seen.path]

    def headers(self, credentials=None, **more):
        """Keyword arguments are headers: Poll_Paths=[...] is X-Poll-Paths."""
        return target_headers(f"{self.url}/openapi.json", "rest", credentials, **more)

    def offer_graphql(self, sdl, root):
        schema = graphql.build_schema(sdl)

        def answer(seen):
            query, variables = seen.json["query"], seen.json["variables"]
            return graphql.graphql_sync(schema, query, root, variable_values=variables).formatted

        self.routes["/graphql"] = answer
        return target_headers(f"{self.url}/graphql", "graphql")


def target_headers(url, kind, credentials=None, **more):
    given = {"Target_URL": url, "API_Type": kind, "Target_Headers": credentials, **more}
    return {
        f"X-{name.replace('_', '-')}": value if isinstance(value, str) else json.dumps(value)
        for name, value in given.items()
        if value is not None
    }


class SiteHandler(BaseHTTPRequestHandler):
    def respond(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        self.server.seen.append(seen)
        route = self.server.routes.get(self.path.partition("?")[0], {"ok": True})
        route = route(seen) if callable(route) else route
        status, body, extra = route if isinstance(route, tuple) else (200, route, {})
        self.send_response(status)
        for name, value in extra.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


@asynccontextmanager
async def connected(url, headers, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
    ):
        yield client


@dataclass
class Served:
    url: str
    service: Service = None
    model: ScriptedServer = None
    warnings: list = None

    def talk(self, headers, conversation, **options):
        async def run():
            async with connected(self.url, headers, **options) as client:
                return await conversation(client)

        return asyncio.run(run())

    def tools(self, headers):
        return {tool.name: tool for tool in self.talk(headers, lambda client: client.list_tools()).tools}

    def call(self, headers, name, /, **arguments):
        return self.talk(headers, lambda client: client.call_tool(name, arguments))

    def ok(self, headers, name, /, **arguments):
        result = self.call(headers, name, **arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, headers, name, /, **arguments):
        result = self.call(headers, name, **arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    def ask(self, headers, question="What is there?"):
        return self.ok(headers, "api_query", question=question)

    @property
    def results(self):
        """What the model was told by its tools, in the last question."""
        return results_in([r for r in self.model.requests if "search_schema" in json.dumps(r["tools"])][-1])


@contextmanager
def served(folder, script, **options):
    options, warnings = Options(**options), []
    with (
        ScriptedServer(script) as model,
        closing(Service(options, folder / "recipes", warnings.append)) as service,
    ):
        gemini = Gemini("scripted", KEY, key_name="GEMINI_API_KEY", address=model.url)
        setup, workers = Setup(gemini, "scripted", saved_in=folder / "runs"), Workers(options.max_workers)
        gate = ApiServer(service, workers, setup).gate("127.0.0.1")
        with serving(gate, listen("127.0.0.1", 0), workers) as url:
            yield Served(url, service, model, warnings)
    assert not model.refusals


def get(path, table, **more):
    return "rest_call", {"path": path, "table": table, **more}


def sql(text):
    return "sql_query", {"sql": text}


def answering(*steps):
    return [*(call(tool, **arguments) for tool, arguments in steps), say("Done.")]


def proposal(name, /, *steps, found_by=None, **values):
    """`found_by` has the SQL of the values that come from an earlier step."""
    kinds = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
    return call(
        "save_recipe",
        name=name,
        description=f"The {name}.",
        parameters=[
            {"name": key, "type": kinds[type(v)], "value": v, "sql": (found_by or {}).get(key, "")}
            for key, v in values.items()
        ],
        steps=[{"tool": tool, "arguments": arguments} for tool, arguments in steps],
    )
