"""The API agent's speed, as ratios. The two sides of each ratio run in turn, and medians are compared.

uv run --extra api python -m benchmarks.api_agent [--github path/to/api.github.com.json]
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from pathlib import Path
from typing import Any

import duckdb
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.timing import medians_of
from extensions.api_agent.demo import script, shop
from extensions.api_agent.options import Options
from extensions.api_agent.server import ApiServer
from extensions.api_agent.service import Service
from extensions.api_agent.sql.database import Processes
from extensions.api_agent.sql.tables import RESULT, Layout, Tables
from extensions.api_agent.sql.views import as_json
from extensions.common.serving import listen, serving
from extensions.common.workers import Workers
from runtime.models.base import Model
from runtime.models.script import Step, call, say
from runtime.models.scripted import ScriptedModel, ScriptedRequest, last_result
from runtime.runs.setup import Setup

Job = Callable[[], Awaitable[object]]
Ratio = tuple[str, float, float]  # the description, the measured value, and the target
GITHUB = "node/node_modules/@octokit/openapi/generated/api.github.com.json"
AGGREGATE = "SELECT city, sum(amount) AS amount FROM t GROUP BY city ORDER BY city"
CALLERS = 16
PAGES, PAGE_SIZE = 1000, 20


async def seconds(job: Job) -> float:
    start = time.perf_counter()
    await job()
    return time.perf_counter() - start


async def compare(rounds: int, ours: Job, theirs: Job) -> list[float]:
    """The first round only warms up, and shows that the jobs agree."""
    assert await ours() == await theirs(), "the two sides gave different results"
    return medians_of([(await seconds(ours), await seconds(theirs)) for _ in range(rounds)])


@contextmanager
def our_server(model: Model, scratch: Path, options: Options) -> Iterator[tuple[str, Service]]:
    with closing(Service(options, scratch / "recipes", print)) as service:
        workers = Workers()
        server = ApiServer(service, workers, Setup(model, "scripted", saved_in=scratch / "runs"))
        with serving(server.gate("127.0.0.1"), listen("127.0.0.1", 0), workers) as url:
            yield url, service


@asynccontextmanager
async def caller(url: str, document: str, more: dict[str, str]) -> AsyncIterator[Client]:
    headers = {"X-Target-URL": document, "X-API-Type": "rest", **more}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
    ):
        yield client


def target(document: bytes) -> AbstractContextManager[str]:
    """Serve the document. At /mine, serve a row that says which caller asked which server."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            mark = [{"mark": f"{self.headers['Host']} {self.headers['X-Key']}"}]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(mark).encode() if self.path == "/mine" else document)

        def log_message(self, *_: Any, **__: Any) -> None:
            """Print nothing."""

    return running(Handler)


@contextmanager
def running(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def recipe(scratch: Path) -> list[Ratio]:
    """The demo's recipe through MCP, against a script that makes the same two calls and the same join."""
    with (
        our_server(script.demo_model(), scratch, Options()) as (url, _),
        shop.open_shop() as document,
        httpx2.Client(base_url=document.removesuffix("/openapi.json"), trust_env=False) as http,
    ):

        async def directly() -> object:
            with duckdb.connect() as database:
                for name, path in (("customers", "/customers"), ("orders", "/orders?status=paid")):
                    (file := scratch / f"{name}.json").write_bytes(http.get(path).content)
                    database.execute(f"CREATE TABLE {name} AS FROM read_json('{file}')")
                return database.execute(script.JOIN.replace("{{city}}", "'Oslo'")).fetchall()

        async def as_recipe() -> object:
            result = await client.call_tool("r_top_customers", {"city": "Oslo"})
            return [tuple(row.values()) for row in result.structured_content["rows"]]

        async with caller(url, document, {}) as client:
            await client.call_tool("api_query", {"question": script.QUESTION})
            ours, theirs = await compare(40, as_recipe, directly)
    return [(f"a recipe / its calls and SQL ({ours * 1000:.0f} / {theirs * 1000:.0f} ms)", ours / theirs, 2)]


class PagedOrders(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps the connection open, as real APIs do
    wbufsize = -1  # sends the headers and the body together

    def do_GET(self) -> None:
        number = int(self.path.partition("page=")[2] or 1)
        rows = [made_up_row(number * PAGE_SIZE + index) for index in range(PAGE_SIZE)]
        body = json.dumps(shop.DOCUMENT if self.path == "/openapi.json" else rows).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if number < PAGES:
            self.send_header("Link", f'<http://{self.headers["Host"]}/orders?page={number + 1}>; rel="next"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Print nothing."""


async def paging(scratch: Path) -> list[Ratio]:
    """A whole question through MCP, against a loop that only fetches the pages and parses them."""
    model_calls = []

    def step(request: ScriptedRequest) -> Step:
        if len(request.history) == 1:
            return call("rest_call", path="/orders", table="orders")
        model_calls.append(len(request.history) // 2)
        return say("Done.")

    async def as_question() -> object:
        return (await client.call_tool("api_query", {"question": "How many?"})).structured_content[
            "row_count"
        ]

    async def bare_loop() -> object:
        rows, address = [], f"{site}/orders"
        while address:
            response = http.get(address)
            rows += response.json()
            address = response.links.get("next", {}).get("url", "")
        return len(rows)

    with (
        our_server(ScriptedModel(repeat(step)), scratch, Options(enable_recipes=False)) as (url, _),
        running(PagedOrders) as site,
        httpx2.Client(trust_env=False) as http,
    ):
        async with caller(url, f"{site}/openapi.json", {}) as client:
            ours, theirs = await compare(5, as_question, bare_loop)
    return [
        (f"{PAGES:,} pages / a bare HTTP loop ({ours:.2f} / {theirs:.2f} s)", ours / theirs, 1.5),
        (f"model turns to fetch {PAGES:,} pages", max(model_calls), 1),
    ]


async def loading(scratch: Path) -> list[Ratio]:
    """From the response's bytes to the aggregate, against DuckDB with the file already on disk."""

    async def with_tables(body: bytes) -> object:
        with closing(Tables(processes, threading.Event())) as tables:
            tables.add("t", [body], Layout())
            tables.query(AGGREGATE)
            return [tuple(row.values()) for row in as_json(tables, RESULT, 32_000)["rows"]]

    async def with_duckdb(rows: str) -> object:
        with duckdb.connect() as database:
            database.execute(f"CREATE TABLE t AS {rows}")
            return database.execute(AGGREGATE).fetchall()

    file, ratios = scratch / "rows.json", list[Ratio]()
    read = f"read_json('{file}', maximum_object_size = 20000000)"
    forms = {
        "array": f"FROM {read}",
        "envelope": f"SELECT unnest(r) FROM (SELECT unnest(items) r FROM {read})",
    }
    with closing(Processes(Options())) as processes:
        for form, sql in forms.items():
            times = {}
            for count in (10_000, 100_000):
                rows = [made_up_row(number) for number in range(count)]
                body = json.dumps(rows if form == "array" else {"items": rows, "next": None}).encode()
                file.write_bytes(body)
                times[count] = await compare(5, partial(with_tables, body), partial(with_duckdb, sql))
            ours, theirs = times[100_000]
            ratios += [
                (f"100,000 rows / DuckDB, {form} ({ours:.2f} / {theirs:.2f} s)", ours / theirs, 2),
                (f"time per row at 100,000 / at 10,000, {form}", ours / 10 / times[10_000][0], 2),
            ]
    return ratios


def made_up_row(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "city": f"city {number % 50}",
        "amount": number * 1.25,
        "created": f"2026-01-{number % 28 + 1:02}T03:04:05Z",
        "tags": ["new", "sale"],
        "address": {"zip": f"{number:06}", "floor": number % 9},
    }


async def large_schema(scratch: Path, file: Path) -> list[Ratio]:
    """With schema_ttl=0 the document is fetched again, but it must not be parsed again."""
    model, taken, parses = ScriptedModel(repeat(say("Nothing to do."))), [], []
    with (
        our_server(model, scratch, Options(schema_ttl=0)) as (url, service),
        target(file.read_bytes()) as site,
    ):
        async with caller(url, f"{site}/openapi.json", {"X-Base-URL": site}) as client:
            for _ in range(2):
                began = time.perf_counter()
                assert not (await client.call_tool("api_query", {"question": "What is there?"})).is_error
                taken.append(time.perf_counter() - began)
                parses.append(service.schemas.parse.cache_info().misses)
    what = f"parses of GitHub's document for a second question ({taken[1]:.2f} s, after {taken[0]:.2f} s)"
    return [(what, parses[1] - parses[0], 0)]


async def many_callers(scratch: Path) -> list[Ratio]:
    """Each caller loads a table of the same name, and none reads it until all have."""
    together = threading.Barrier(CALLERS, timeout=100)

    def step(request: ScriptedRequest) -> Step:
        if len(request.history) == 1:
            return call("rest_call", path="/mine", table="mine")
        if len(request.history) == 3:
            together.wait()
            return call("sql_query", sql="FROM mine")
        return say(last_result(request))

    async def sees_others(site: str, key: str) -> bool:
        async with caller(
            url, f"{site}/openapi.json", {"X-Target-Headers": json.dumps({"X-Key": key})}
        ) as client:
            result = await client.call_tool("api_query", {"question": "Who am I?"})
        return bool(
            result.structured_content.get("rows") != [{"mark": f"{site.removeprefix('http://')} {key}"}]
        )

    document = json.dumps(shop.DOCUMENT).encode()
    with (
        our_server(ScriptedModel(repeat(step)), scratch, Options(enable_recipes=False)) as (url, _),
        target(document) as one,
        target(document) as other,
    ):
        wrong = await asyncio.gather(*(sees_others((one, other)[n % 2], str(n)) for n in range(CALLERS)))
    return [(f"callers, of {CALLERS} at once, who got anything but their own data", sum(wrong), 0)]


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    installed = Path(os.environ.get("API_SERVICES") or Path.home() / ".cache/agent-smith-ci/api") / GITHUB
    parser.add_argument("--github", type=Path, default=installed, help="from npm's @octokit/openapi")
    github = parser.parse_args().github
    if not github.is_file():
        parser.error(f"{github} is missing. Run .ci/run once, or name a copy with --github.")
    missed = False
    for part in (recipe, paging, loading, partial(large_schema, file=github), many_callers):
        with tempfile.TemporaryDirectory() as scratch:
            for what, measured, most in await part(Path(scratch)):
                print(f"{measured:5.2f}  (target: at most {most:g})  {what}", flush=True)
                missed |= measured > most
    return int(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
