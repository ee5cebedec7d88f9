"""The whole agent with no key: the model is scripted, and the site, browser, server and client are real."""

import asyncio
import json
import re
import secrets
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import httpx  # the A2A client's own
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_data_message
from a2a.types import Role, SendMessageRequest

from extensions.browser_agent.cli.demo_site import Depot
from extensions.browser_agent.json_model import Json
from extensions.browser_agent.options import COMMAND, Options
from extensions.browser_agent.runner import JobRunner
from extensions.browser_agent.safety.credentials import CredentialStore
from extensions.browser_agent.service.dispatch import InProcess
from extensions.browser_agent.service.server import KEY_HEADER, agent_card, make_app
from extensions.common.serving import Gate, listen, serving, url_of
from extensions.common.workers import Workers
from runtime.cli.console import Console
from runtime.models import scripted
from runtime.models.script import Step, call, say
from runtime.models.scripted import ScriptedRequest
from runtime.outcome import AgentError
from runtime.runs.setup import Setup

ROWS = [
    {"name": "North Bakery", "postcode": "01067", "size": "Small", "time": "Morning", "fragile": "yes"},
    {"name": "Harbour Books", "postcode": "20457", "size": "Large", "time": "Afternoon", "fragile": "no"},
    {"name": "Mill & Sons", "postcode": "04109", "size": "Small", "time": "Afternoon", "fragile": ""},
]


def on(label: str, tool: str, **args: object) -> Callable[[ScriptedRequest], Step]:
    """A scripted step that finds its element in the latest snapshot, as a model would."""

    def step(request: ScriptedRequest) -> Step:
        found = re.search(rf"{re.escape(label)}.*?\[ref=(\w+)\]", scripted.last_result(request))
        return call(tool, ref=found[1], **args) if found else call("fail", reason=f"There is no {label}.")

    return step


def count_parcels(request: ScriptedRequest) -> Step:
    found = re.search(r"Parcels waiting: (\d+)", scripted.last_result(request))
    if not found:
        return call("fail", reason="The sign-in did not work.")
    return call("done", summary="Signed in and counted the parcels.", result=f'{{"waiting": {found[1]}}}')


def sign_in_script() -> list[Step | Callable[[ScriptedRequest], Step]]:
    return [
        call("snapshot"),
        on('textbox "User"', "type", text="{{username}}"),
        on('textbox "Password"', "type", text="{{password}}"),
        on('button "Sign in"', "click"),
        count_parcels,
        say("Sign in on the front page.\n\nThe account page then shows the parcels that are waiting."),
    ]


def depot_credentials(depot: Depot, tenant: str) -> CredentialStore:
    credential = {"hosts": ["127.0.0.1"], "values": {"username": depot.user, "password": depot.password}}
    return CredentialStore(json.dumps({"tenants": {tenant: {"depot": credential}}}))


async def ask(url: str, key: str, skill: str, data: Json, progress: Callable[[str], None]) -> Json:
    """Call a skill as another agent would, with the A2A SDK's client, and return its result."""
    message = new_data_message(data, role=Role.ROLE_USER)
    message.metadata["skill"] = skill
    result: Json = {}
    async with httpx.AsyncClient(headers={KEY_HEADER: key}, timeout=None, trust_env=False) as http:
        client = await create_client(url, client_config=ClientConfig(httpx_client=http))
        async for event in client.send_message(SendMessageRequest(message=message)):
            if event.status_update.status.HasField("message"):
                progress(get_message_text(event.status_update.status.message))
            elif event.HasField("artifact_update"):
                result = get_data_parts(event.artifact_update.artifact.parts)[0]
    if result.get("status") != "done":
        raise AgentError(f"{skill} failed: {result.get('summary')}")
    return result


def demo(options: Options, console: Console) -> None:
    console.err("Demo: a scripted model works on a local site, in a real browser, called over A2A.", "yellow")
    depot, key = Depot(), secrets.token_hex()
    model = scripted.ScriptedModel([*sign_in_script(), say('{"notes": "No field depends on another."}')])
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="agent-smith-demo-")))
        options = replace(options, data=scratch / "data", embeddings=None)
        options = replace(options, credentials=depot_credentials(depot, "demo"))
        setup = Setup(model, scripted.NAME, command=COMMAND, saved_in=scratch / "runs")
        runner = JobRunner(options, held.enter_context(options.browser()), setup)
        runner.chromium.start()
        site = held.enter_context(serving(Gate(depot.app), listen("127.0.0.1", 0), Workers()))
        listener, local = listen("127.0.0.1", 0), InProcess(runner, Workers())
        app = make_app(local, {key: "demo"}, agent_card("demo", url_of(listener)), "127.0.0.1")
        url = held.enter_context(serving(app, listener, local.workers))

        def perform(skill: str, **data: object) -> Json:
            console.out(f"\n{skill}", "bold")
            data |= {"allowedHosts": [site.removeprefix("http://")], "credentialId": "depot"}
            return asyncio.run(ask(url, key, skill, data, lambda text: console.out(f"  {text}")))

        intent = "Sign in and count the waiting parcels"
        signed_in = perform("browser-task", intent=intent, url=site)
        console.out(f"  Parcels waiting: {signed_in['result']['waiting']:g}")
        console.out(f"  New skill: {signed_in['learnedSkill']}")
        ref = perform("learn-form-schema", url=f"{site}/pickup")["schemaRef"]
        perform("execute-form-batch", schemaRef=ref, rows=ROWS, successIndicator="#booked")

        console.out("\nThe site received:", "bold")
        for pickup in depot.pickups:
            console.out(f"  {json.dumps(pickup)}")
        files = [path for path in scratch.rglob("*") if path.is_file()]
        leaks = sum(depot.password.encode() in path.read_bytes() for path in files)
        console.out(f"The password is in {leaks} of the {len(files)} files that were saved.")
    console.err("The model was scripted. For a real one, set GEMINI_API_KEY and use run.", "yellow")
