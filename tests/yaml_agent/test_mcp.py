"""The MCP channel, tested through the official client."""

import asyncio
import json
import os

import pytest
from yaml_agent.yaml_support import echo

from runtime.models.script import http_error, say

from helpers import put

pytestmark = pytest.mark.slow

mcp = pytest.importorskip("mcp")
TOOLS = {"collect_system_health", "read_log_tail", "scan_directory", "run_agent"}


def talk(server, *calls, **options):
    async def session():
        async with mcp.Client(server, **options) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(session())


def stdio(project, clone, *words):
    command, *args = project.words("mcp", *words)
    return mcp.StdioServerParameters(command=command, args=args, cwd=clone, env=dict(os.environ))


def in_process(project, *folders):
    from extensions.common.workers import Workers
    from extensions.yaml_agent.channels.mcp_server import make_server

    return make_server([project.service(folder) for folder in folders], Workers())


@pytest.fixture
def agents(project):
    folders = [project.agent("access: {read: logs}", name) for name in ("one", "two", "stranger")]
    for folder in folders:
        put(folder, f"logs/{folder.name}.log", f"first\nlast of {folder.name}\n")
    return folders


def use_all_four(server, two, **options):
    health, tail, scan, *answers = talk(
        server,
        ("collect_system_health", {}),
        ("read_log_tail", {"path": "logs/two.log", "lines": 1}),
        ("scan_directory", {}),
        ("run_agent", {"agent_dir": "one", "input": "a", "conversation_id": "c"}),
        ("run_agent", {"agent_dir": "one", "input": "b", "conversation_id": "c"}),
        ("run_agent", {"agent_dir": str(two), "input": "c"}),
        **options,
    )
    assert json.loads(health.content[0].text)["cpu"]["cores"] == os.cpu_count()
    assert tail.content[0].text == "last of two"
    assert "one.log" in scan.content[0].text and "stranger" not in scan.content[0].text
    assert [answer.content[0].text for answer in answers] == ["a", "a|b", "c"]
    assert answers[2].structured_content["metadata"]["agent"] == "two"


def test_over_stdio_to_an_older_client(project, clone, agents):
    project.script(forever=echo)
    use_all_four(
        stdio(project, clone, "--agent-dir", agents[0], "--agent-dir", agents[1]), agents[1], mode="legacy"
    )


def test_over_http(project, clone, agents):
    project.script(forever=echo)
    words = ["mcp", "--transport", "http", "--port", 0, "--agent-dir", agents[0], "--agent-dir", agents[1]]
    with project.process(clone, *words) as server:
        url = server.stderr.readline().split()[-1] + "/mcp"
        use_all_four(url, agents[1])
        assert len(talk(url, mode="legacy")) == 0
        server.terminate()
        assert server.wait(30) == 0


def test_agentforges_argument_names_work(project, agents):
    project.script(forever=echo)
    put(agents[0], "logs/other.log")
    tail, filtered, scan, by_default, by_path = talk(
        in_process(project, agents[0]),
        ("read_log_tail", {"log_path": str(agents[0] / "logs/one.log"), "lines": 1}),
        ("read_log_tail", {"log_path": "one.log", "filter": "FIRST"}),
        ("scan_directory", {"directory": "logs", "max_files": 1}),
        ("run_agent", {"input": "a"}),
        ("run_agent", {"input": "b", "agent_dir": "agents/one"}),
    )
    texts = [result.content[0].text for result in (tail, filtered, by_default, by_path)]
    assert texts == ["last of one", "first", "a", "b"]
    assert "one.log" in scan.content[0].text and "other.log" not in scan.content[0].text
    (unclear,) = talk(in_process(project, *agents[:2]), ("run_agent", {"input": "a"}))
    assert unclear.is_error and "one, two" in unclear.content[0].text


def test_with_no_agent_it_reaches_nothing_but_health(project, clone, agents):
    results = talk(
        stdio(project, clone),
        ("collect_system_health", {}),
        ("scan_directory", {"path": "."}),
        ("run_agent", {"agent_dir": str(agents[0]), "input": "a"}),
    )
    assert [result.is_error for result in results] == [False, True, True]
    assert all("--agent-dir" in result.content[0].text for result in results[1:])


def test_other_agents_and_their_folders_are_out_of_reach(project, agents):
    stranger = agents[2]
    results = talk(
        in_process(project, agents[0]),
        ("run_agent", {"agent_dir": str(stranger), "input": "a"}),
        ("run_agent", {"agent_dir": "one", "input": " "}),
        ("read_log_tail", {"path": str(stranger / "logs/stranger.log")}),
        ("read_log_tail", {"path": "../stranger/logs/stranger.log"}),
        ("scan_directory", {"path": str(stranger)}),
    )
    assert all(result.is_error and "last of" not in result.content[0].text for result in results)
    assert not project.model.requests


def test_a_failure_and_an_unchecked_answer_are_told(project):
    project.script(http_error(400, "out of order"), say("Hello"), say("Hmm"))
    ask = ("run_agent", {"agent_dir": "helper", "input": "a"})
    failed, unchecked = talk(in_process(project, project.agent("guardrails: {must_not: lie}")), ask, ask)
    assert failed.is_error and "out of order" in failed.content[0].text
    assert unchecked.content[0].text.startswith("Hello\n[Guardrails: this answer is unchecked")


def test_sigterm_ends_the_stdio_server_while_its_input_is_open(project, clone):
    with project.process(clone, "mcp") as server:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.terminate()
        assert server.wait(20) == 0
        assert "Traceback" not in server.stderr.read()
