"""The command, in a process of its own."""

import json
import signal
import subprocess
import sys
import threading

import httpx2
import pytest
from api_agent.api_helpers import Served, answering, get, proposal, sql

from extensions.common.scripted_server import ScriptedServer

from helpers import wait_until

pytestmark = pytest.mark.slow

COMMAND = ("-m", "extensions.api_agent")
STEPS = [get("/pets", "pets"), sql("SELECT count(*) AS n FROM pets")]


def test_the_demo_joins_two_endpoints_and_reruns_as_a_recipe(user):
    from extensions.api_agent.demo.shop import ORDERS

    def spent(customer):
        return sum(o["total"] for o in ORDERS if (o["customer_id"], o["status"]) == (customer, "paid"))

    ran = user.python(*COMMAND, "demo", env={"GEMINI_API_KEY": None})
    assert ran.code == 0 and "scripted" in ran.err
    assert f"Tile Works, with {spent(3):,}." in ran.out
    assert "/customers" in ran.out and "/orders?status=paid" in ran.out
    assert f"name,spent\nHarbour Books,{spent(2)}\nFjord Bikes,{spent(4)}\n" in ran.out
    assert list(user.home.iterdir()) == []


def start(user, model, stack, **env):
    process = subprocess.Popen(
        [sys.executable, *COMMAND, "serve", "--port", "0"],
        cwd=user.clone,
        env=user.env(model, **env),
        stderr=subprocess.PIPE,
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process, Served(next(line for line in process.stderr if "Listening" in line).split()[-1])


def test_ask_leaves_a_recipe_that_a_server_with_no_model_runs(user, site, stack):
    site.routes["/pets"] = [{"name": "Rex"}, {"name": "Tom"}]
    words = ["ask", "--url", f"{site.url}/openapi.json", "--header", "X-Key: abc", "How", "many?"]
    ran = user.python(*COMMAND, *words, script=[*answering(*STEPS), proposal("count", *STEPS)])
    assert ran.code == 0 and site.seen[-1].headers["x-key"] == "abc"
    assert ran.out.endswith(f"Done.\nCall: GET {site.url}/pets\nSQL: {STEPS[1][1]['sql']}\nRecipe: r_count\n")
    *_, report, result = user.python(*COMMAND, *words, "--json", script=answering(*STEPS)).events
    assert (report["data"]["rows"], result["status"]) == ([{"n": 2}], "answered")

    _, server = start(user, ran.server, stack, GEMINI_API_KEY=None)
    headers = site.headers({"X-Key": "abc"})
    assert server.ok(headers, "r_count")["rows"] == [{"n": 2}]
    assert "no model" in server.refusal(headers, "api_query", question="?")


def test_sigterm_does_not_wait_for_the_model(user, site, stack, tmp_path):
    release, scratch = threading.Event(), tmp_path / "scratch"
    scratch.mkdir()
    model = stack.enter_context(
        ScriptedServer([answering(*STEPS)[0], lambda _: release.wait() and answering()[0]])
    )
    stack.callback(release.set)
    process, server = start(user, model, stack, TMPDIR=str(scratch))
    assert httpx2.get(f"{server.url}/health", trust_env=False).json() == {"status": "ok"}

    request = {"name": "api_query", "arguments": {"question": "?"}}
    with httpx2.Client(
        headers=site.headers() | {"Accept": "application/json, text/event-stream"},
        trust_env=False,
        timeout=60,
    ) as http:
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        http.headers["Mcp-Session-Id"] = http.post(f"{server.url}/mcp", json=message).headers[
            "mcp-session-id"
        ]
        message |= {"id": 2, "method": "tools/call", "params": request}
        with http.stream(
            "POST",
            f"{server.url}/mcp",
            content=json.dumps(message),
            headers={"Content-Type": "application/json"},
        ):
            wait_until(lambda: len(model.requests) == 2, 60)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
    assert "Traceback" not in process.stderr.read()
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "env", "code", "message"),
    [
        (["serve", "--host", "192.0.2.1"], {}, 2, "API_AGENT_KEY"),
        (["serve", "--host", "192.0.2.1"], {"API_AGENT_KEY": "k" * 20}, 2, "API_AGENT_ALLOWED_TARGETS"),
        (["ask", "--url", "shop.example", "?"], {}, 2, "--url must be a full address"),
        (["ask", "--url", "{site}/page", "?"], {}, 1, "--url is not an OpenAPI 3 or Swagger 2 document"),
    ],
)
def test_bad_usage_says_what_to_do(user, site, words, env, code, message):
    ran = user.python(*COMMAND, *(word.replace("{site}", site.url) for word in words), env=env)
    assert ran.code == code and message in ran.err
