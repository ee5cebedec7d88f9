"""The browser agent's speed and memory, each as a ratio measured in one run. The model is scripted.

uv run --extra browser python -m benchmarks.browser [batch] [parallel] [memory]
"""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from playwright.async_api import Browser
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from benchmarks.timing import medians
from extensions.browser_agent.cli.demo import ask, depot_credentials, sign_in_script
from extensions.browser_agent.cli.demo_site import Depot
from extensions.browser_agent.options import Options
from extensions.browser_agent.runner import JobRunner
from extensions.browser_agent.service.dispatch import InProcess
from extensions.browser_agent.service.server import agent_card, make_app
from extensions.common.serving import Gate, listen, serving, url_of
from extensions.common.workers import Workers
from runtime.events import ignore
from runtime.models import scripted
from runtime.models.script import Step, call, say
from runtime.models.scripted import ScriptedRequest
from runtime.runs.setup import Setup
from runtime.settings import Settings

ROWS, AT_ONCE, MEMORY_TASKS, REPLY_SECONDS = 100, 8, 200, 0.5


class ByTurn(scripted.ScriptedModel):
    """A scripted model that can serve many tasks at once, since the history's length picks its reply."""

    def __init__(self) -> None:
        self.steps, self.delay = sign_in_script(), 0.0

    def next_step(self, request: ScriptedRequest) -> Step:
        time.sleep(self.delay)
        step = self.steps[len(request.history) // 2] if request.declarations else say('{"notes": ""}')
        return step if isinstance(step, Step) else step(request)


class ConfirmingDepot(Depot):
    """Shows a message of success once after each row, so that a batch needs no successIndicator."""

    confirmed = 0

    async def answer(self, request: Request) -> Response:
        if request.url.path == "/booked" and self.confirmed < len(self.pickups):
            self.confirmed += 1
            return HTMLResponse('<p id="booked" class="success">The pickup was added.</p>')
        return await super().answer(request)


class RunningAgent:
    """The whole agent, called over A2A as in the demo."""

    def __init__(self, held: ExitStack) -> None:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        self.depot, self.model, self.key = ConfirmingDepot(), ByTurn(), secrets.token_hex()
        self.chromium = held.enter_context(Options.load(Settings.load()).browser())
        self.chromium.start()
        options = Options(scratch / "data", credentials=depot_credentials(self.depot, "benchmark"))
        setup = Setup(self.model, scripted.NAME, saved_in=scratch / "runs")
        local = InProcess(JobRunner(options, self.chromium, setup), Workers())
        listener = listen("127.0.0.1", 0)
        app = make_app(local, {self.key: "benchmark"}, agent_card("benchmark", url_of(listener)), "127.0.0.1")
        self.url = held.enter_context(serving(app, listener, local.workers))
        self.site = held.enter_context(serving(Gate(self.depot.app), listen("127.0.0.1", 0), Workers()))

    def ask(self, skill: str, count: int = 1, **data: Any) -> list[dict[str, Any]]:
        async def all_at_once() -> list[dict[str, Any]]:
            given = data | {"allowedHosts": [self.site.removeprefix("http://")]}
            return await asyncio.gather(
                *(ask(self.url, self.key, skill, given, ignore) for _ in range(count))
            )

        return asyncio.run(all_at_once())


async def by_hand(browser: Browser, url: str, depot: Depot, rows: list[dict[str, str]]) -> None:
    context = await browser.new_context(proxy={"server": "http://127.0.0.1", "bypass": "*"})  # no proxy
    page = await context.new_page()
    await page.goto(url)
    await page.fill("[name=user]", depot.user)
    await page.fill("[name=password]", depot.password)
    await page.click("button")
    for row in rows:
        await page.goto(url)
        await page.fill("[name=name]", row["name"])
        await page.fill("[name=postcode]", row["postcode"])
        await page.select_option("[name=size]", row["size"])
        await page.check(f"[name=time][value={row['time']}]")
        await page.set_checked("[name=fragile]", row["fragile"] == "yes")
        await page.click("button")
        await page.wait_for_selector("#booked")
    await context.close()


def batch(agent: RunningAgent) -> None:
    rows = [
        {"name": f"Shop {n}", "postcode": f"{n:05}", "size": "sl"[n % 2], "time": "pm", "fragile": "yes"}
        for n in range(ROWS)
    ]
    url, browser = f"{agent.site}/pickup", agent.chromium.browser
    ref = agent.ask("learn-form-schema", url=url, credentialId="depot")[0]["schemaRef"]
    task: dict[str, Any] = {"schemaRef": ref, "rows": rows, "credentialId": "depot"}
    marked, theirs, unmarked = medians(
        1,  # each side is a hundred rows long already
        lambda: agent.ask("execute-form-batch", **task, successIndicator="#booked"),
        lambda: agent.chromium.background.call(by_hand, browser, url, agent.depot, rows),
        lambda: agent.ask("execute-form-batch", **task),
    )
    if agent.depot.pickups != 3 * agent.depot.pickups[:ROWS]:
        sys.exit("The three sides did not send the same rows.")
    print(f"{ROWS} rows after a sign-in, by hand: {theirs:.1f} s")
    for name, ours in (("With", marked), ("Without", unmarked)):
        print(f"{name} a successIndicator: {ours:.1f} s, {ours / theirs:.2f}x (target: 1.5x at most)")


def parallel(agent: RunningAgent) -> None:
    agent.model.delay = REPLY_SECONDS
    # A task that inherited a cookie would find no sign-in form at this address, and fail.
    task: dict[str, Any] = {
        "intent": "Count parcels",
        "url": f"{agent.site}/account",
        "credentialId": "depot",
    }
    one, many = medians(
        2,
        lambda: agent.ask("browser-task", **task),
        lambda: agent.ask("browser-task", AT_ONCE, **task),
    )
    tasks = 2 * (1 + AT_ONCE)
    print(f"{AT_ONCE} tasks at once: {many:.1f} s, one {one:.1f} s: {many / one:.2f}x (target: 4x at most)")
    print(f"Separate sessions on the site: {len(agent.depot.sessions)} for {tasks} tasks (target: the same)")


def resident_megabytes() -> float:
    """Of this process, Playwright's driver and all of Chromium."""
    table = subprocess.check_output(["ps", "-axo", "pid=,ppid=,rss="], text=True)
    processes = [tuple(map(int, line.split())) for line in table.splitlines()]
    family, size = {os.getpid()}, 0
    while size < len(family):
        size = len(family)
        family |= {pid for pid, parent, _ in processes if parent in family}
    return sum(rss for pid, _, rss in processes if pid in family) / 1024


def memory(agent: RunningAgent) -> None:
    agent.model.steps = [call("snapshot"), call("done", summary="Read it.")]
    sizes = []
    for tenths in (1, 9):
        for _ in range(tenths * MEMORY_TASKS // 10 // 4):
            agent.ask("browser-task", 4, intent="Read the page", url=agent.site)
        time.sleep(1)  # for the closed pages' processes to end
        sizes.append(resident_megabytes())
    change = f"{sizes[0]:.0f} to {sizes[1]:.0f} MB: {sizes[1] / sizes[0] - 1:+.1%}"
    print(f"Memory over {MEMORY_TASKS} tasks, after the first tenth: {change} (target: under 10%)")


if __name__ == "__main__":
    for measure in (batch, parallel, memory):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            with ExitStack() as stack:
                measure(RunningAgent(stack))
