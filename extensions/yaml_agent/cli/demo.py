"""The `demo` command. It asks lab-ops on all four channels. The model is scripted, and Telegram is a fake."""

import asyncio
import itertools
import json
import tempfile
from pathlib import Path
from threading import Thread

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from extensions.common.scripted_server import ScriptedServer
from extensions.common.serving import Gate, listen, serving
from extensions.common.workers import Workers
from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.service import Service
from extensions.yaml_agent.channels import http, mcp_server
from extensions.yaml_agent.channels.telegram import Bot
from extensions.yaml_agent.cli.commands import print_answer
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.tools.telegram_api import TOKEN, BotApi
from runtime.cli.console import Console
from runtime.models.script import Step, call, say
from runtime.outcome import AgentError
from runtime.settings import Settings

LAB_OPS = Path(__file__).parents[1] / "examples" / "lab-ops"
HEALTH, LOGS = "How is the server?", "Are there errors in the log?"
INVENTED = "The GPU is at a cool 41 degrees."
CHAT = 42


def scripted_reply(request: Json) -> Step:
    """Report what the tools return. When asked about the GPU, invent a figure first."""
    messages = request["messages"]
    last = messages[-1]
    if messages[0]["content"] == prompts.JUDGE:
        is_invented = INVENTED in last["content"]
        return say(json.dumps({"violations": [1] if is_invented else []}))
    if last["role"] == "tool" and last["content"].startswith("{"):
        used = {part: json.loads(last["content"])[part]["used_percent"] for part in ("cpu", "memory", "disk")}
        return say("In use: " + ", ".join(f"{part} {percent}%" for part, percent in used.items()) + ".")
    if last["role"] == "tool":
        errors = [line for line in last["content"].splitlines() if "ERROR" in line]
        return say("\n".join([f"The log has {len(errors)} errors:", *errors]))
    if last["content"] == HEALTH:
        return call("collect_system_health")
    if last["content"] == LOGS:
        return call("read_log_tail", path="logs/backup.log")
    return say("I have not measured the GPU's temperature." if INVENTED in last["content"] else INVENTED)


def run_demo(console: Console) -> int:
    console.err("Demo: the lab-ops example on a scripted model, with all servers on this machine.", "yellow")
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer(itertools.repeat(scripted_reply)) as model:
        chosen = {"AGENT_BASE_URL": f"{model.url}/v1", "AGENT_MODEL": "scripted", "AGENT_YAML_HOME": scratch}
        service = Service(LAB_OPS, Settings({"the demo": chosen}), Path(scratch) / "runs")

        console.out(f"\n1. Command line: {HEALTH}", "bold")
        if print_answer(service, HEALTH, "cli:demo", "pretty", console):
            return 1
        console.out(f"\n2. HTTP, POST /run: {LOGS}", "bold")
        console.out(over_http(service, LOGS))
        console.out(f"\n3. MCP, run_agent from the official client: {HEALTH}", "bold")
        console.out(over_mcp(service, HEALTH))
        console.out("\n4. Telegram: How hot is the GPU?", "bold")
        console.out(over_telegram(service, "How hot is the GPU?"))
    console.err(
        "\nThe replies and verdicts were scripted, and Telegram was a fake server. The rest was real.",
        "yellow",
    )
    return 0


def over_http(service: Service, question: str) -> str:
    workers = Workers()
    with serving(Gate(http.make_app(service, workers)), listen("127.0.0.1", 0), workers) as url:
        return _output(
            httpx2.post(f"{url}/run", json={"input": question}, trust_env=False, timeout=60).json()
        )


def over_mcp(service: Service, question: str) -> str:
    async def ask(url: str) -> Json:
        async with (
            httpx2.AsyncClient(trust_env=False, timeout=60) as direct,
            Client(streamable_http_client(f"{url}/mcp", http_client=direct)) as client,
        ):
            result = await client.call_tool("run_agent", {"agent_dir": "lab-ops", "input": question})
        return result.structured_content or {"error": str(result.content)}

    workers = Workers()
    app = mcp_server.make_app(mcp_server.make_server([service], workers))
    with serving(Gate(app), listen("127.0.0.1", 0), workers) as url:
        return _output(asyncio.run(ask(url)))


def _output(reply: Json) -> str:
    if "error" in reply:
        raise AgentError(f"The demo failed. {reply['error']}")
    return f"{reply['output']}\n(guardrails: {reply['metadata']['guardrail_status']})"


def over_telegram(service: Service, question: str) -> str:
    unread = [{"update_id": 1, "message": {"chat": {"id": CHAT}, "text": question}}]
    replies: list[str] = []

    async def fake_telegram(request: Request) -> JSONResponse:
        method = request.path_params["method"]
        if method == "sendMessage":
            replies.append((await request.json())["text"])
        result = ([unread.pop()] if unread else []) if method == "getUpdates" else {"username": "demo"}
        return JSONResponse({"ok": True, "result": result})

    app = Starlette(routes=[Route("/{bot}/{method}", fake_telegram, methods=["POST"])])
    with serving(Gate(app), listen("127.0.0.1", 0), Workers()) as url:
        api = BotApi(Settings({"the demo": {TOKEN: "1:demo", "TELEGRAM_API_URL": url}}))
        bot = Bot(service, api, [CHAT], lambda _: None)
        polling = Thread(target=bot.run, daemon=True)
        polling.start()
        try:
            while polling.is_alive() and not replies:
                polling.join(0.05)
        finally:
            bot.stop.set()
            polling.join()
            api.close()
    if not replies:
        raise AgentError("The demo failed: the bot sent no reply.")
    return replies[0]
