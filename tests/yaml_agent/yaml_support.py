"""A project with agents in it, and a scripted model served over HTTP for them to talk to."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent
from threading import Thread

import pytest

for module in ("jsonschema", "mcp", "psutil", "ruamel.yaml", "tqdm", "uvicorn"):
    pytest.importorskip(module)

from extensions.common.gemini_json import results_in  # noqa: E402
from extensions.common.scripted_server import ScriptedServer  # noqa: E402
from extensions.yaml_agent.__main__ import main  # noqa: E402
from extensions.yaml_agent.agent.service import Caller, Service  # noqa: E402
from runtime.models.script import say  # noqa: E402
from runtime.settings import Settings  # noqa: E402

from helpers import ROOT, put  # noqa: E402

EXAMPLES = ROOT / "extensions/yaml_agent/examples"
FIXTURES = Path(__file__).with_name("fixtures")
BOT_TOKEN = "123456:made-up-token-for-tests"


@dataclass
class CommandResult:
    code: int
    out: str
    err: str


class Project:
    def __init__(self, root, monkeypatch, capsys):
        self.root, self.home = root / "project", root / "yaml-home"
        self.monkeypatch, self.capsys, self.cleanup = monkeypatch, capsys, ExitStack()
        self.root.mkdir()
        for name in ("TELEGRAM_BOT_TOKEN", "AGENT_SERVER_KEY", "AGENT_WORKDIR"):
            monkeypatch.delenv(name, raising=False)
        self.script()
        # No test may reach a default address by accident.
        self.set(AGENT_YAML_HOME=self.home, TELEGRAM_API_URL=self.web(lambda _: (404, {})).url)

    def set(self, **settings):
        for name, value in settings.items():
            self.monkeypatch.setenv(name, str(value))

    def script(self, *steps, forever=None):
        self.model = self.cleanup.enter_context(
            ScriptedServer(iter(lambda: forever, None) if forever else steps)
        )
        self.set(AGENT_BASE_URL=f"{self.model.url}/v1", GOOGLE_GEMINI_BASE_URL=self.model.url)
        return self.model

    def web(self, respond):
        return self.cleanup.enter_context(web_server(respond))

    def agent(self, text="description: A test agent", name="helper"):
        return put(self.root, f"agents/{name}/agent.yaml", dedent(text).lstrip("\n")).parent

    def service(self, folder):
        return Service(folder, Settings.load())

    def ask(self, folder, *steps, text="Go", conversation=None):
        self.script(*steps)
        answer = self.service(folder).ask(text, owner(conversation))
        assert not self.model.refusals
        return answer

    def results(self, folder, *steps):
        """What the tools told the model, when it made these calls."""
        self.ask(folder, *steps, say("Done"))
        return results_in(self.model.requests[-1])

    def command(self, *words):
        self.capsys.readouterr()
        return CommandResult(main([str(word) for word in words]), *self.capsys.readouterr())

    def words(self, *words):
        return [sys.executable, "-m", "extensions.yaml_agent", *map(str, words)]

    @contextmanager
    def process(self, clone, *words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(self.words(*words), cwd=clone, env=os.environ, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


def owner(conversation=None):
    return Caller(conversation, "cli", is_owner=True)


def review(improved=""):
    return say(json.dumps({"answer_is_good": not improved, "improved_answer": improved}))


def verdict(*numbers):
    return say(json.dumps({"violations": numbers}))


def said(request):
    return [message["content"] for message in request["messages"] if message["role"] != "system"]


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request.get("tools", [])}


def echo(request):
    """A step that shows all that the user has said in this conversation."""
    return say("|".join(message["content"] for message in request["messages"] if message["role"] == "user"))


@contextmanager
def web_server(respond):
    """`respond(request)` gives (status, body) or (status, body, headers)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.json = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
            server.seen.append((self.path.rpartition("/")[2], self.json))
            status, body, *headers = respond(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for header in {"Content-Length": str(len(body)), **dict(*headers)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that has read enough hangs up
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
