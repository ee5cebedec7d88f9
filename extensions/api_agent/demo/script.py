"""Runs the demo. The model's replies are scripted. The MCP client and server, the API and DuckDB are real."""

import asyncio
import json
import shlex
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, TextContent

from extensions.api_agent.demo.shop import open_shop
from extensions.api_agent.options import Options
from extensions.api_agent.server import ApiServer
from extensions.api_agent.service import Service
from extensions.api_agent.sql.views import show_report
from extensions.common.serving import listen, serving
from extensions.common.workers import Workers
from runtime.cli.console import Console
from runtime.cli.options import own_command
from runtime.models import scripted
from runtime.models.script import Json, Step, call, calls, say
from runtime.models.scripted import ScriptedRequest
from runtime.outcome import AgentError
from runtime.runs.setup import Setup

QUESTION = "Which customer in Lisbon has spent the most on paid orders?"
CUSTOMERS: Json = {"path": "/customers", "table": "customers"}
ORDERS: Json = {"path": "/orders", "query_params": {"status": "paid"}, "table": "orders"}
JOIN = (
    "SELECT name, sum(total) AS spent FROM customers JOIN orders ON customer_id = customers.id "
    "WHERE address.city = {{city}} GROUP BY name ORDER BY spent DESC"
)


def demo_model() -> scripted.ScriptedModel:
    steps = [("rest_call", CUSTOMERS), ("rest_call", ORDERS), ("sql_query", {"sql": JOIN})]
    recipe = call(
        "save_recipe",
        name="top customers",
        description="A city's customers, by what they have spent on paid orders.",
        parameters=[{"name": "city", "type": "string", "value": "Lisbon", "description": "Where they are."}],
        steps=[{"tool": tool, "arguments": arguments} for tool, arguments in steps],
    )
    join = call("sql_query", sql=JOIN.replace("{{city}}", "'Lisbon'"))
    return scripted.ScriptedModel([calls(*steps[:2]), join, _conclusion, recipe])


def _conclusion(request: ScriptedRequest) -> Step:
    """The scripted answer is built from the real result of the SQL."""
    result = scripted.last_result(request)
    rows = [json.loads(line) for line in result.splitlines() if line.startswith("{")]
    if not rows:
        raise AgentError(f"The demo's SQL found nothing. {result}")
    return say(f"{rows[0]['name']}, with {rows[0]['spent']:,}.")


def run_demo(console: Console) -> None:
    console.err("Demo: a scripted model answers a question about a made-up shop, on this machine.", "yellow")
    with (
        tempfile.TemporaryDirectory(prefix="agent-smith-demo-") as scratch,
        closing(Service(Options(), Path(scratch) / "recipes", console.err)) as service,
        open_shop() as document,
    ):
        workers, setup = Workers(), Setup(demo_model(), scripted.NAME, saved_in=Path(scratch) / "runs")
        gate = ApiServer(service, workers, setup).gate("127.0.0.1")
        with serving(gate, listen("127.0.0.1", 0), workers) as address:
            last = asyncio.run(_use_server(f"{address}/mcp", document, console))
    if last.is_error:
        raise AgentError(f"The demo failed: {_text(last)}")
    console.err("The replies were scripted. MCP, the calls, the SQL and the recipe were real.", "yellow")
    console.err("With a real model, ask your own API:", "yellow")
    console.err(f'{shlex.join(own_command())} ask --url URL_OF_OPENAPI_DOCUMENT "your question"')


async def _use_server(address: str, document: str, console: Console) -> CallToolResult:
    async def show_progress(progress: float, total: float | None, message: str | None) -> None:
        console.out(f" - {message}", "cyan")

    async def show_tools() -> None:
        console.out(f"Tools: {', '.join(tool.name for tool in (await client.list_tools()).tools)}")

    headers = {"X-Target-URL": document, "X-API-Type": "rest", "X-API-Name": "shop"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(address, http_client=http)) as client,
    ):
        await show_tools()
        console.out(f'\nshop_query("{QUESTION}")', "bold")
        asked = await client.call_tool("shop_query", {"question": QUESTION}, progress_callback=show_progress)
        if asked.is_error:
            return asked
        console.out(f"Answer (scripted): {asked.structured_content['answer']}")
        show_report(asked.structured_content, console)
        await show_tools()
        console.out('\nr_top_customers(city="Oslo", return_directly=true), with no model', "bold")
        rerun = await client.call_tool("r_top_customers", {"city": "Oslo", "return_directly": True})
        console.out(_text(rerun))
        return rerun


def _text(result: CallToolResult) -> str:
    return "\n".join(part.text for part in result.content if isinstance(part, TextContent))
