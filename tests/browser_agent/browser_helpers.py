"""Loopback sites, and a JobRunner with a scripted model, for the browser agent's tests."""

import json
import re
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

for module in ("playwright", "a2a", "aio_pika", "clevercsv", "cronsim", "uvicorn"):
    pytest.importorskip(module)

from extensions.browser_agent.jobs import Job  # noqa: E402
from extensions.browser_agent.options import Options  # noqa: E402
from extensions.browser_agent.runner import JobRunner, Libraries  # noqa: E402
from extensions.browser_agent.safety.credentials import CredentialStore  # noqa: E402
from runtime.models.script import Step, call, say  # noqa: E402
from runtime.models.scripted import ScriptedModel, last_result  # noqa: E402
from runtime.runs.setup import Setup  # noqa: E402

from helpers import wait_until  # noqa: E402

MODULE = ("-m", "extensions.browser_agent")
LOOK, DONE = call("snapshot"), call("done", summary="Finished.")
LESSON = say("How it is done.\n\nFollow the links.")


class Site(ThreadingHTTPServer):
    """`pages` maps "/path" or "POST /path" to HTML, or to a function of the handler."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        self.pages, self.requests, self.posts, self.connections = {}, [], [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verify_request(self, *_):
        self.connections += 1
        return True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.server.requests.append(self.path)
        self.respond(self.path.partition("?")[0])

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        pairs = parse_qsl(self.body)
        self.form = {name: ",".join(v for n, v in pairs if n == name) for name, _ in pairs}
        self.server.posts.append(self.form)
        self.respond(f"POST {self.path}")

    def respond(self, key):
        page = self.server.pages.get(key)
        if callable(page):
            page(self)
        else:
            self.send(page or "Not found", 200 if page else 404)

    def send(self, body, status=200, **headers):
        self.send_response(status)
        data = body.encode()
        defaults = {"Content_Type": "text/html; charset=utf-8", "Content_Length": len(data)}
        for name, value in (defaults | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def confirm_row(handler):
    """Redirect to a page that shows a message of success once, as Django's admin does."""
    once = iter(["<p class=success>Saved</p>"])
    handler.server.pages["/thanks"] = lambda handler: handler.send(next(once, "") + "Thanks")
    redirect("/thanks", 303)(handler)


def redirect(url, status=302):
    return lambda handler: handler.send("", status, Location=url)


def ref_of(label, text):
    return re.search(rf"{re.escape(label)}.*?\[ref=(\w+)\]", text)[1]


def on(label, tool="click", **args):
    return lambda request: call(tool, ref=ref_of(label, last_result(request)), **args)


class Recording(ScriptedModel):
    """A scripted model that keeps what it was sent, and the newest result in each request."""

    def __init__(self, script):
        self.script, self.requests, self.sent, self.results = iter(script), [], [], []

    def next_step(self, request):
        self.requests.append(request)
        self.sent.append(str([request.system_prompt, *(turn.model_dump() for turn in request.history)]))
        if request.history[-1].parts[-1].function_response:
            self.results.append(last_result(request))
        return super().next_step(request)

    @property
    def prompt(self):
        return self.requests[0].history[0].parts[0].text


class BrowserAgent:
    def __init__(self, chromium, site, folder):
        self.chromium, self.site, self.folder = chromium, site, folder
        self.options = Options(data=folder / "data")
        self.progress = []

    def runner(self, model):
        return JobRunner(self.options, self.chromium, Setup(model, "scripted", saved_in=self.folder / "runs"))

    @property
    def library(self):
        return Libraries(self.options).of("acme")

    def give_credential(self, values, hosts=None):
        credential = {"hosts": hosts or [self.site.host], "values": values}
        vault = {"tenants": {"acme": {"login": credential}}}
        self.options = replace(self.options, credentials=CredentialStore(json.dumps(vault)))

    def perform(self, skill, script=(), *, tenant="acme", cancel=None, **given):
        self.model = Recording(script)
        given = {name: v for name, v in ({"allowedHosts": [self.site.host]} | given).items() if v is not None}
        job = Job(id=str(uuid.uuid4()), tenant=tenant, skill=skill, input=given)
        return self.runner(self.model).run(job, self.progress.append, cancel)

    def browse(self, *script, **given):
        return self.perform("browser-task", script, **{"intent": "Do it", "url": self.site.url} | given)

    @property
    def results(self):
        return self.model.results

    def saved(self, pattern="*"):
        files = [path for path in self.folder.rglob(pattern) if path.is_file()]
        return "\n".join(path.read_text("utf-8", "replace") for path in files)


def held_until(event, reached=None, step: Step = DONE):
    """A step of a model that is slow to reply."""

    def reply(_):
        if reached:
            reached.set()
        event.wait(120)
        return step

    return reply


def env_for(user, server, **settings):
    named = {f"BROWSER_AGENT_{name}": str(value) for name, value in settings.items()}
    return user.env(server, BROWSER_AGENT_SANDBOX="off", **named)


@contextmanager
def started(user, env, *words, ready):
    """A long-running command of the agent's, once it has printed a line that matches `ready`."""
    log = user.home / f"{uuid.uuid4().hex}.log"
    with log.open("w") as output:
        command = [sys.executable, *MODULE, *words]
        process = subprocess.Popen(command, cwd=user.clone, env=env, stdout=output, stderr=output)
    process.log = log.read_text
    try:
        wait_until(lambda: re.search(ready, process.log()) or process.poll() is not None, 120)
        process.found = re.search(ready, process.log())
        assert process.found, process.log()
        yield process
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in process.log(), process.log()
