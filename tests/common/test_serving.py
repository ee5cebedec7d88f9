import http.client
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

pytest.importorskip("starlette")
pytest.importorskip("uvicorn")

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from extensions.common import serving
from extensions.common.workers import BusyError, Workers
from runtime.outcome import AgentError, UsageError

from helpers import ROOT, wait_until

WITH_KEY = {"Authorization": "Bearer right"}


def post(url, path="/", body=b"", headers=WITH_KEY):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture
def server():
    workers, started, release = Workers(cap=1), threading.Event(), threading.Event()

    async def echo(request):
        body = await request.body()
        try:
            await workers.run(lambda _: body == b"hold" and (started.set(), release.wait(60)))
        except BusyError as error:
            return PlainTextResponse(str(error), 503)
        return PlainTextResponse(body)

    gate = serving.Gate(Starlette(routes=[Route("/", echo, methods=["POST"])]), keys=["right"])
    with serving.serving(gate, serving.listen("127.0.0.1", 0), workers) as url:
        yield url, started, release


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (WITH_KEY, 200),
        ({}, 401),
        ({"Authorization": "Bearer wrong\xe9"}, 401),
        (WITH_KEY | {"Host": "rebound.example"}, 403),
        (WITH_KEY | {"Origin": "http://site.example"}, 403),
        (WITH_KEY | {"Origin": "null"}, 403),
        (WITH_KEY | {"Host": "[oops"}, 400),
    ],
)
def test_who_gets_in(server, headers, status):
    assert post(server[0], headers=headers)[0] == status


def test_health_and_the_size_limit(server, monkeypatch):
    monkeypatch.setattr(serving, "MAX_REQUEST_BYTES", 5)
    assert post(server[0], "/health", headers={}) == (200, '{"status":"ok"}')
    assert post(server[0], body=b"12345") == (200, "12345") and post(server[0], body=b"123456")[0] == 413


def test_past_the_cap_the_server_says_busy(server):
    url, started, release = server
    with ThreadPoolExecutor() as pool:
        held = pool.submit(post, url, body=b"hold")
        wait_until(started.is_set)
        status, text = post(url)
        release.set()
    assert (status, held.result()[0], post(url)[0]) == (503, 200, 200) and "busy" in text


def test_binding():
    serving.require_key_beyond_loopback("::1", [], "KEY")
    with pytest.raises(UsageError, match="Set KEY"):
        serving.require_key_beyond_loopback("0.0.0.0", [""], "KEY")
    with serving.listen("127.0.0.1", 0) as taken, pytest.raises(AgentError, match="--port"):
        serving.listen(*taken.getsockname())


STUCK_SERVER = """
import time
from extensions.common.serving import Gate, listen, serve
from extensions.common.workers import Workers
from runtime.cli.console import Console

def job(cancel):
    print("working", flush=True)
    print("cancelled", cancel.wait(600), flush=True)
    time.sleep(600)  # as if a model were slow to reply

async def app(scope, receive, send):
    if scope["type"] == "http":
        await workers.run(job)

with Console():
    serve(Gate(app), listen("127.0.0.1", 0), workers := Workers())
"""


@pytest.mark.slow
def test_sigterm_cancels_runs_and_does_not_wait_for_them():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", STUCK_SERVER], cwd=ROOT, **pipes) as process:
        url = process.stdout.readline().split()[-1]
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(post, url)
            assert process.stdout.readline() == "working\n"
            process.send_signal(signal.SIGTERM)
            output = process.communicate(timeout=60)[0]
    assert process.returncode == 0 and "cancelled True" in output and "Traceback" not in output
    assert reply.result()[0] == 503
