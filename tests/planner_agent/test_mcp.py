import asyncio
import json
import signal
import subprocess
import sys

import pytest

pytest.importorskip("tree_sitter")

from planner_agent.fixtures.odd_server import TOOLS
from planner_agent.http_servers import TOKEN, plain_server, sdk_server
from planner_agent.support import is_running, mcp_file, npm_server, odd_server, plain_agent, results_of, use

from extensions.common.scripted_server import ScriptedServer
from extensions.planner_agent import load_combined_tools, load_mcp_tools, load_mcp_tools_sync
from extensions.planner_agent.servers import configs, connection
from extensions.planner_agent.tools.catalog import LEGAL_NAME
from runtime.models.script import call, say
from runtime.outcome import AgentError
from runtime.runs import store

from helpers import put, wait_until

pytestmark = pytest.mark.slow

QUICK = ("Go", "--no-plan", "--no-verify")


def test_the_real_npm_servers_serve_a_run_and_their_changes_are_undone(cli, folder, tmp_path):
    everything = npm_server("everything", "stdio", env={"MY_TOKEN": TOKEN})
    file = mcp_file(tmp_path / "mcp.json", files=npm_server("filesystem", folder), everything=everything)
    steps = [
        call("write_file", path=str(folder / "a.txt"), content="hi"),
        call("files__read_file", path=str(folder / "a.txt")),
        call("get-sum", a=2, b=3),
        call("get-tiny-image"),
        call("get-resource-links", count=1),
        call("get-resource-reference"),
        call("get-env"),
    ]
    ran = cli(*QUICK, "--mcp-config", file, script=[*steps, say("Done.")])
    _, text, total, image, link, resource, environment = ran.results
    assert ran.code == 0 and "outside the sandbox" in ran.err
    assert text == "hi" and "is 5" in total and "[image/png, about" in image
    assert "[A link to the resource" in link and "[The resource" in resource
    assert "MY_TOKEN" in environment and TOKEN not in environment and "GEMINI" not in environment
    assert TOKEN not in store.transcripts(store.runs_folder())[0].read_text()
    assert cli("--undo").code == 0 and not list(folder.iterdir())


@pytest.mark.parametrize("transport", ["streamable_http", "sse"])
def test_a_remote_server_gets_its_headers(transport):
    with sdk_server(transport) as url:
        server = {"transport": transport, "url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        with asyncio.run(load_mcp_tools({"sums": server})) as tools:
            assert use(tools, "add", first=2, second=3) == "5"
        with pytest.raises(AgentError, match=r'"sums" could not be reached') as refusal:
            load_mcp_tools_sync({"sums": {"transport": transport, "url": f"{url}?key={TOKEN}"}})
        assert TOKEN not in str(refusal.value)


def test_an_expired_session_is_renewed():
    with plain_server() as url, load_mcp_tools_sync({"plain": {"url": url}}) as tools:
        assert [json.loads(use(tools, "list"))["tool"] for _ in range(2)] == ["list", "list"]


def test_every_page_is_listed_and_every_name_is_legal_distinct_and_reaches_its_tool():
    with load_mcp_tools_sync({"one": odd_server(), "2 two": odd_server()}) as tools:
        names = [tool.name for tool in tools]
        assert len(set(names)) == 2 * len(TOOLS) and all(map(LEGAL_NAME.fullmatch, names))
        for name, offered in zip(names, TOOLS * 2, strict=True):
            if offered["name"] not in ("pid", "die", "hang", "slow", "fail", "picture"):
                assert json.loads(use(tools, name, **{"1": "x", "self": "y"}))["tool"] == offered["name"]


def test_combined_tools_work_from_async_code(folder):
    async def caller():
        with await load_combined_tools(folder, {"odd": odd_server()}) as tools:
            steps = [call("read_file", path="a"), call("odd__read_file"), call("picture"), call("fail")]
            agent, _ = plain_agent(folder, *steps, say("Done."), tools=tools)
            agent.run("Go")
            return results_of(agent)

    put(folder, "a", "ours")
    ours, theirs, picture, failure = asyncio.run(caller())
    assert (ours, json.loads(theirs)["tool"]) == ("ours", "read_file")
    assert picture.startswith("[image/png, about 3,009 bytes. To see it") and failure.startswith("Error:")


def test_a_server_that_dies_is_an_error_and_is_started_again():
    with load_mcp_tools_sync({"odd": odd_server()}) as tools:
        first = use(tools, "pid")
        assert 'Error: the MCP server "odd" closed the connection' in use(tools, "die")
        assert (second := use(tools, "pid")) != first and is_running(second)
    assert not is_running(second) and "has been closed" in use(tools, "pid")


def test_a_slow_call_keeps_its_server_and_a_hung_server_is_stopped():
    with load_mcp_tools_sync({"odd": odd_server()}, timeout=2) as tools:
        pid = use(tools, "pid")
        assert "no answer within 2 seconds" in use(tools, "slow") and use(tools, "pid") == pid
        assert "starts it again" in use(tools, "hang")
        wait_until(lambda: not is_running(pid))


def test_a_server_that_never_greets_is_given_up_and_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "START_TIMEOUT", 3)
    with pytest.raises(AgentError, match="timed out"):
        load_mcp_tools_sync({"mute": odd_server("mute", tmp_path / "pid")})
    assert not is_running((tmp_path / "pid").read_text())


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program"),
        ({"command": sys.executable, "args": ["-c", "exit('no licence')"]}, "no licence"),
    ],
)
def test_a_server_that_cannot_start_ends_the_run_with_its_reason(cli, tmp_path, server, cause):
    ran = cli("Go", "--mcp-config", mcp_file(tmp_path / "mcp.json", broken=server))
    assert ran.code == 1 and '"broken"' in ran.err and cause in ran.err


def test_an_interrupted_command_leaves_no_server_running(user, tmp_path):
    file = mcp_file(tmp_path / "mcp.json", odd=odd_server())
    words = [
        "-m",
        "extensions.planner_agent",
        "run",
        *QUICK,
        "--working-dir",
        user.work,
        "--mcp-config",
        file,
    ]
    with ScriptedServer([call("pid"), call("hang")]) as server:
        start = {
            "cwd": user.clone,
            "env": user.env(server),
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        with subprocess.Popen([sys.executable, *words], text=True, **start) as agent:
            next(line for line in agent.stdout if "hang" in line)
            agent.send_signal(signal.SIGTERM)
            errors = agent.communicate(timeout=60)[1]
    pid = server.requests[1]["contents"][-1]["parts"][0]["functionResponse"]["response"]["result"]
    assert agent.returncode == 130 and "Traceback" not in errors and f"--mcp-config {file}" in errors
    assert not is_running(pid)


def test_a_program_that_never_closes_its_tools_leaves_no_server_running(user):
    load = f"tools = load_mcp_tools_sync({ {'odd': odd_server()} }); print(tools[0].function())"
    ran = user.python("-c", f"from extensions.planner_agent import load_mcp_tools_sync; {load}")
    assert (ran.code, ran.err) == (0, "") and not is_running(ran.out)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"mcpServers": {', "line 1"),
        ("[]", "must be an object"),
        ('{"mcpServers": {"a": 1}}', '"a" must be an object'),
        ('{"mcpServers": {"a": {}}}', '"command" or a "url"'),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', '"args"'),
        ('{"mcpServers": {"a": {"command": "x", "env": {"A": []}}}}', '"env"'),
        ('{"mcpServers": {"a": {"command": "x", "type": "pigeon"}}}', "pigeon"),
        ('{"mcpServers": {"a": {"command": "${NOT_SET_ANYWHERE}"}}}', "NOT_SET_ANYWHERE"),
        ('{"mcpServers": {"a": {"url": "localhost"}}}', "http://"),
    ],
)
def test_a_malformed_file_exits_2_and_is_named(cli, tmp_path, content, cause):
    ran = cli("Go", "--mcp-config", put(tmp_path, "mcp.json", content))
    assert ran.code == 2 and "mcp.json" in ran.err and cause in ran.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_of_other_clients_are_read(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    servers = {
        "a": {"type": "http", "url": "http://a.test/mcp", "headers": {"X-Key": "${env:MY_TOKEN}"}},
        "b": {"url": "http://b.test/sse"},
        "c": {"command": "x", "args": [8, "${UNSET_HERE:-d}"], "env": {"DEBUG": True}, "autoApprove": []},
        "d": {"command": "x", "disabled": True},
    }
    a, b, c = configs.read_file(put(tmp_path, "mcp.json", json.dumps({"servers": servers}).encode(encoding)))
    assert (a.transport, a.secrets, b.transport) == ("http", (TOKEN,), "sse") and TOKEN not in repr(a)
    assert (c.words, c.env) == (("x", "8", "d"), {"DEBUG": "true"})
