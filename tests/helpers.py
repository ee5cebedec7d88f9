"""Runs the project as a user would: in its own process, with its own home, against a scripted server."""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from extensions.common.gemini_json import results_in
from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import call
from sandbox import Sandbox

ROOT = Path(__file__).resolve().parent.parent
KEY = "made-up-key-for-tests"


def _sandbox_problem():
    with Sandbox(ROOT / "calculator") as sandbox:
        return sandbox.problem


needs_sandbox = pytest.mark.skipif(bool(_sandbox_problem()), reason="there is no sandbox on this machine")
posix_only = pytest.mark.skipif(os.name == "nt", reason="another platform's test")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="another platform's test")


@dataclass
class Ran:
    code: int
    out: str
    err: str
    server: ScriptedServer

    @property
    def results(self):
        """Each function result, as the model last got them."""
        return results_in(self.server.requests[-1])

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]


class User:
    """Someone with a clone of this project, an empty home, and a project folder of their own, `work`."""

    def __init__(self, scratch, clone):
        self.clone = clone
        self.home, self.work = scratch / "home", scratch / "work"
        self.home.mkdir()
        self.work.mkdir(exist_ok=True)

    def env(self, server, **changes):
        """A value of None removes a variable."""
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),  # these two are for Windows
            "SYSTEMROOT": os.environ.get("SYSTEMROOT"),
            "LANG": "C.UTF-8",
            "GEMINI_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": server.url,
            **changes,
        }
        return {name: value.replace("{url}", server.url) for name, value in env.items() if value is not None}

    def python(self, *words, script=(), env=None, cwd=None, timeout=120):
        """Run `python WORDS`. A traceback, a shown key or a request that Gemini refuses fails the test."""
        with ScriptedServer(script) as server:
            done = subprocess.run(
                [sys.executable, *(str(word).replace("{url}", server.url) for word in words)],
                cwd=cwd or self.clone,
                env=self.env(server, **env or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout,
            )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert not server.refusals, (server.refusals, done.stderr)
        assert KEY not in done.stdout + done.stderr
        return Ran(done.returncode, done.stdout, done.stderr, server)

    def agent(self, *words, **options):
        return self.python(self.clone / "main.py", "--working-dir", self.work, *words, **options)

    def start(self, server, *words, **options):
        """The agent in the background. It hears signals even if the test runner was told to ignore them."""
        hear = "import os, signal, sys; [signal.signal(n, signal.SIG_DFL) for n in (1, 2)]; "
        hear += "os.execv(sys.argv[1], sys.argv[1:])"
        command = [sys.executable, "-c", hear, sys.executable, "main.py", "--working-dir", self.work, *words]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        defaults = {"cwd": self.clone, "env": self.env(server), "text": True, **streams}
        return subprocess.Popen(command, **defaults | options)


def copy_project(destination):
    """The project without its .env, whose real key and server no test may use, or a learner's work."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "my_agent", "dist", "venv")
    shutil.copytree(ROOT, destination, ignore=ignored)
    for name in (".env.example", ".gitignore"):
        shutil.copy(ROOT / name, destination)
    return destination


def put(folder, name, content=""):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def tree(folder):
    """Each path under the folder, with its mode and its content."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[path.relative_to(folder).as_posix()] = (stat.filemode(path.lstat().st_mode), content)
    return found


def read(path, **more):
    return call("get_file_content", file_path=path, **more)


def write(path, content, **more):
    return call("write_file", file_path=path, content=content, **more)


def execute(path, **more):
    return call("run_python_file", file_path=path, **more)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
