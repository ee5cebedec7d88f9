"""What the planner's tests share."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from google.genai import types

from call_function import call_function
from extensions.common.scripted_server import ScriptedServer
from extensions.planner_agent import Agent
from extensions.planner_agent.__main__ import main
from extensions.planner_agent.session import TaskOptions, open_agent
from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.tools.catalog import choose_tools
from runtime.models.script import call, say
from runtime.models.scripted import ScriptedModel
from runtime.runs.run import Run
from runtime.turn import Turn

from helpers import KEY, Ran

FIXTURES = Path(__file__).with_name("fixtures")
PLAN = say("1. Do it.")
PASS = say('{"reason": "seen", "verified": true}')
FAIL = say('{"reason": "no test was run", "verified": false}')
PNG = b"\x89PNG\r\n\x1a\npixels"


def done(result="Done."):
    return call("attempt_completion", result=result)


def block(old, new):
    return f"------- SEARCH\n{old}\n=======\n{new}\n+++++++ REPLACE\n"


class Recording(ScriptedModel):
    def __init__(self, *script):
        super().__init__(script)
        self.requests = []

    def next_step(self, request):
        self.requests.append(request)
        return super().next_step(request)


def plain_agent(folder, *script, **options):
    """An agent that only acts, and its model."""
    model = Recording(*script)
    return Agent(folder, model=model, enable_planning=False, enable_verification=False, **options), model


def results_of(agent):
    parts = [part.function_response for turn in agent.results["messages"] for part in turn.parts]
    return [next(iter(part.response.values())) for part in parts if part]


def result_text(turn, name, args):
    call_function(types.FunctionCall(name=name, args=args), turn=turn)
    return turn.results[-1].text


def use(tools, name, /, **args):
    return result_text(Turn(tools), name, args)


@contextmanager
def toolbox(folder, setup=None, **choices):
    """Calls the built-in tools as the loop would, each in a turn of its own."""
    setup = setup or make_setup(folder)
    tools = choose_tools(None, folder, setup.network)
    with Run(setup) as run, open_agent(run, TaskOptions(tools, **choices)) as (agent, _):
        turns = iter(range(1000))

        def make(name, /, **args):
            return result_text(Turn(agent.tools, agent.guards, next(turns)), name, args)

        yield make


@contextmanager
def served(monkeypatch, *script):
    """The real SDK talks to this script, which refuses what Gemini refuses."""
    with ScriptedServer(script) as server:
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
        yield server
    assert not server.refusals


def command_line(folder, monkeypatch, capsys):
    def run(*words, script=(), command="run"):
        with served(monkeypatch, *script) as server:
            code = main([command, "--working-dir", str(folder), *map(str, words)])
        return Ran(code, *capsys.readouterr(), server)

    return run


def system_prompt(request):
    return request["systemInstruction"]["parts"][0]["text"]


def odd_server(*args, **more):
    return {"command": sys.executable, "args": ["-I", "-S", str(FIXTURES / "odd_server.py"), *args], **more}


def tracker_server(**more):
    return {"command": sys.executable, "args": [str(FIXTURES / "tracker_server.py")], **more}


def npm_server(name, *args, **more):
    program = Path(os.environ.get("MCP_SERVERS_BIN", "")) / f"mcp-server-{name}"
    if not program.exists():
        pytest.skip("the npm servers are not installed: see .ci/setup/planner.sh")
    return {"command": str(program), "args": list(map(str, args)), **more}


def mcp_file(path, **servers):
    path.write_text(json.dumps({"mcpServers": servers}))
    return path


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True
