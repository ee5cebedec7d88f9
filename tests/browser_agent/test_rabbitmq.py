"""`serve` and two `worker`s, each a process of its own, around a real RabbitMQ on loopback."""

import asyncio
import os
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from browser_helpers import DONE, MODULE, BrowserAgent, confirm_row, env_for, held_until, started

# isort: split
from a2a_helpers import Caller, news, result, state

from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.service.bus import BusMessage, Link, parse
from extensions.browser_agent.service.dispatch import InProcess
from extensions.browser_agent.service.gateway import Gateway
from extensions.browser_agent.service.worker import Worker
from extensions.common.scripted_server import ScriptedServer
from extensions.common.workers import Workers

from helpers import put, wait_until

ROOT = os.environ.get("RABBITMQ_ROOT")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not ROOT, reason="RABBITMQ_ROOT is not set: see .ci/setup/browser.sh"),
]
FORM = "<form method=post><input name=name><button>Send</button></form>"
BATCH = {"skill": "execute-form-batch"}


async def nothing(*_):
    pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def amqp_url(tmp_path_factory):
    folder, port, erlang = tmp_path_factory.mktemp("rabbitmq"), free_port(), f"{ROOT}/usr/lib/erlang/bin"
    env = {
        "PATH": f"{erlang}:{os.environ['PATH']}",
        "HOME": folder,
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "test@localhost",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-sname test@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONFIG_FILE": put(folder, "rabbitmq.conf", f"listeners.tcp.1 = 127.0.0.1:{port}\n"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": put(folder, "plugins", "[].\n"),
        "RABBITMQ_MNESIA_BASE": folder / "db",
        "RABBITMQ_LOG_BASE": folder / "log",
    }
    (server,) = Path(ROOT).glob("usr/lib/rabbitmq/lib/*/sbin/rabbitmq-server")
    with ExitStack() as held, (folder / "output").open("w") as output:
        for program in (f"{erlang}/epmd", server):
            process = subprocess.Popen(
                [program], cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
            )
            held.callback(process.wait)
            held.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_until(
            lambda: "completed with" in (folder / "output").read_text() or process.poll() is not None, 180
        )
        assert process.poll() is None, (folder / "output").read_text()
        yield f"amqp://guest:guest@127.0.0.1:{port}/"


def test_a_server_and_two_workers(user, site, amqp_url, chromium):
    """One story, since the processes are slow to start."""
    thinking, release = [threading.Event(), threading.Event()], threading.Event()
    reached = {name: threading.Event() for name in ("killed", "stopped")}

    def answer(handler):
        if event := reached.get(handler.form["name"]):
            event.set()
            release.wait(120)
        confirm_row(handler)

    site.pages = {"/": FORM, "POST /": answer}
    hosts = {"allowedHosts": [site.host]}
    with ExitStack() as held:
        model = held.enter_context(ScriptedServer([*(held_until(release, e) for e in thinking), DONE]))
        held.callback(release.set)
        env = env_for(user, model, AMQP_URL=amqp_url, KEYS="acme=acme-key", DATA=user.work)
        keyless = {name: value for name, value in env.items() if name != "GEMINI_API_KEY"}
        server = held.enter_context(
            started(user, keyless, "serve", "--port", "0", ready=r"Listening on (\S+)")
        )
        caller = Caller(server.found[1])

        # Cancelled while no worker exists: it must not run when one comes.
        early = caller.start(hosts | {"intent": "Never", "url": f"{site.url}/never"})
        assert state(caller.cancel(early)) == "canceled"
        workers = []
        for number in range(2):
            own = env | {"XDG_STATE_HOME": str(user.home / str(number))}  # only the data folder is shared
            workers.append(
                held.enter_context(started(user, own, "worker", "--max-tasks", "1", ready="Taking"))
            )

        def worker_of(task_id):
            return wait_until(lambda: next((w for w in workers if f"{task_id}: started" in w.log()), None))

        # Both work at once, and a cancel reaches the right one.
        slow = [caller.start(hosts | {"intent": "Wait"}) for _ in thinking]
        assert all(event.wait(60) for event in thinking)
        assert worker_of(slow[0]) is not worker_of(slow[1])
        assert result(caller.cancel(slow[0]))["status"] == "cancelled"
        learned = caller.finish(hosts | {"url": site.url}, metadata={"skill": "learn-form-schema"})
        assert not caller.ended(slow[1])
        assert state(caller.cancel(slow[1])) == "canceled"

        def batch(*names):
            rows = [{"name": name} for name in names]
            return hosts | {"schemaRef": result(learned)["schemaRef"], "rows": rows, "maxRowSeconds": 120}

        # A worker dies in the middle of a row. The other hears of it, and sends nothing again.
        doomed = caller.start(batch("a", "killed", "never"), metadata=BATCH)
        assert reached["killed"].wait(60)
        worker_of(doomed).kill()
        report = result(wait_until(lambda: caller.ended(doomed), 60))
        assert (report["status"], report["lastProgress"]) == ("interrupted", "Row 1 of 3: submitted")

        # After this, each of the two has used the schema that one of them learned.
        events = caller.send(batch("b"), metadata=BATCH)
        assert news(events)[-2:] == ["Row 1 of 1: submitted", "Of 1 rows: 1 submitted."]
        assert state(caller.finish(hosts | {"intent": "Finish"})) == "completed"

        # A worker that is shut down still reports on each row.
        last = caller.start(batch("stopped", "never"), metadata=BATCH)
        assert reached["stopped"].wait(60)
        worker_of(last).terminate()
        report = result(wait_until(lambda: caller.ended(last), 60))
        assert report["status"] == "interrupted"
        assert [row["status"] for row in report["rows"]] == ["unknown", "skipped"]
        assert worker_of(last).wait(60) == 0
    assert [post["name"] for post in site.posts] == ["a", "killed", "b", "stopped"]
    assert "/never" not in site.requests
    assert [path.name for path in user.work.iterdir()] == ["acme"]


def test_the_server_gives_up_on_no_worker_a_silent_one_and_a_lost_broker(amqp_url):
    async def story():
        def run(name):
            return gateway.run(Job(id=name, tenant="acme", skill="x", input={}), nothing, asyncio.Event())

        gateway = Gateway(amqp_url, "lonely", queue_seconds=0.2, silence=0.2)
        unwanted = await run("unwanted")
        gateway.queue_seconds = 60
        link = await Link.open(amqp_url, "lonely", nothing)

        async def claim_and_go_quiet(message):
            task = parse(message).task
            if task == "cut-off":
                await gateway.close()
            await link.answer(message.reply_to, BusMessage(kind="claim", task=task))

        await link.tasks.consume(claim_and_go_quiet, no_ack=True)
        reports = [unwanted, await run("cut-off"), await run("silent")]  # the last needs a new connection
        await gateway.close()
        await link.connection.close()
        return reports

    unwanted, cut_off, silent = asyncio.run(story())
    assert unwanted.status == "no_worker"
    assert "the connection to RabbitMQ was lost" in cut_off.summary
    assert "its worker went silent" in silent.summary


def test_a_worker_that_loses_the_broker_comes_back(amqp_url, site, tmp_path, monkeypatch):
    links, open_link = [], Link.open

    async def remembered(*words):
        links.append(await open_link(*words))
        return links[-1]

    async def story():
        local = InProcess(BrowserAgent(None, site, tmp_path).runner(None), Workers())
        working = asyncio.create_task(Worker(amqp_url, "again", local).work())
        while not links:
            await asyncio.sleep(0.02)
        await links[0].connection.close()
        gateway, job = Gateway(amqp_url, "again"), Job(id="1", tenant="acme", skill="x", input={})
        report = await asyncio.wait_for(gateway.run(job, nothing, asyncio.Event()), 60)
        await gateway.close()
        working.cancel()
        return report

    monkeypatch.setattr(Link, "open", remembered)
    assert asyncio.run(story()).status == "unknown_skill"


class HeldJobs:
    """Stands in for a worker's browser. A job whose name starts with "long" never ends."""

    def __init__(self):
        self.workers, self.started = Workers(1), asyncio.Queue()

    async def run(self, job, tell, stop):
        self.started.put_nowait(job.id)
        if job.id.startswith("long"):
            await stop.wait()
        return Report(status="done", summary="")


def play(story):
    """A real worker stops on a signal. These are cancelled, and asyncio.run may wait for that for ever."""

    async def cancel_the_rest():
        for _ in range(50):
            if not (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                return
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)

    with closing(asyncio.new_event_loop()) as loop:
        try:
            return loop.run_until_complete(asyncio.wait_for(story(), 60))
        finally:
            loop.run_until_complete(cancel_the_rest())


def send(gateway, name):
    job = Job(id=name, tenant="acme", skill="x", input={})
    return asyncio.create_task(gateway.run(job, nothing, asyncio.Event()))


def test_a_worker_creates_its_deleted_queue_again(amqp_url, caplog):
    async def story():
        gateway = Gateway(amqp_url, "deleted")
        working = asyncio.create_task(Worker(amqp_url, "deleted", HeldJobs()).work())
        await send(gateway, "before")
        tasks = (await gateway.link()).tasks
        while not (await tasks.declare()).consumer_count:
            await asyncio.sleep(0.02)
        await tasks.delete(if_unused=False)
        while (report := (await asyncio.gather(send(gateway, "after"), return_exceptions=True))[0]) != done:
            assert report.outcome.status == "broker"  # until the queue is back
        working.cancel()
        await gateway.close()

    done = Report(status="done", summary="")
    play(story)
    assert "agent.task.deleted was deleted" in caplog.text


def test_a_full_worker_leaves_a_task_to_a_free_one(amqp_url, monkeypatch):
    monkeypatch.setattr("extensions.browser_agent.service.worker.HOLD_SECONDS", 0)  # as after ten minutes

    async def story():
        gateway, full, free = Gateway(amqp_url, "full"), HeldJobs(), HeldJobs()
        running = [asyncio.create_task(Worker(amqp_url, "full", full).work()), send(gateway, "long")]
        await full.started.get()
        waiting = send(gateway, "short")
        await asyncio.sleep(0.5)  # time for the full worker to take it, if it would
        running.append(asyncio.create_task(Worker(amqp_url, "full", free).work()))
        await waiting
        for task in running:
            task.cancel()
        await gateway.close()
        return free.started.get_nowait()

    assert play(story) == "short"


def test_a_wrong_password_is_not_shown(user, amqp_url):
    env = {"BROWSER_AGENT_KEYS": "a=k", "BROWSER_AGENT_AMQP_URL": amqp_url.replace(":guest", ":wkjplm")}
    ran = user.python(*MODULE, "serve", "--port", "0", env=env)
    assert (ran.code, "Cannot use RabbitMQ" in ran.err, "wkjplm" in ran.err) == (1, True, False)
