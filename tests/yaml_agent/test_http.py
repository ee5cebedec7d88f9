"""The HTTP channel."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import httpx2
import pytest
from yaml_agent.yaml_support import echo, verdict

from extensions.common.serving import listen, serving
from extensions.common.workers import Workers
from extensions.yaml_agent.channels.http import AgentGate, make_app
from runtime.models.script import call, http_error, say
from runtime.runs.store import runs_folder, transcripts

from helpers import put, wait_until

pytestmark = pytest.mark.slow


def serve(project, text="name: served", cap=32):
    workers = Workers(cap)
    gate = AgentGate(make_app(project.service(project.agent(text)), workers))
    url = project.cleanup.enter_context(serving(gate, listen("127.0.0.1", 0), workers))
    return project.cleanup.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))


def test_it_remembers_only_under_a_conversation_id(project):
    project.script(forever=echo)
    client = serve(project)
    project.command("run", "--agent-dir", project.root / "agents/helper", "--input", "on the command line")

    def ask(text, **more):
        return client.post("/run", json={"input": text, **more}).json()["output"]

    assert [ask("a"), ask("b")] == ["a", "b"]
    assert [ask("c", conversation_id="7"), ask("d", conversation_id=7)] == ["c", "c|d"]
    assert [ask("e", conversation_id=name) for name in ("8", "default", "cli:default")] == ["e"] * 3
    reply = client.post("/run", content='{"input": "é"}'.encode("utf-8-sig")).json()
    assert (list(reply)[:2], reply["metadata"]["agent"]) == (["output", "metadata"], "served")
    assert client.get("/health").json()["status"] == "ok"
    assert len(transcripts(runs_folder())) == 1


def test_an_agentforge_client_sends_metadata_and_finds_its_fields(project):
    project.script(call("search_memory", query="x"), say("Nothing"), say("Hello"))
    client = serve(project, "agent: {id: ops, name: Ops Agent}\ntools: [search_memory]")
    body = {"input": "a", "conversation_id": 1, "metadata": {"ticket": 7, "status": "forged"}}
    reply = client.post("/run", json=body).json()
    assert (reply["metadata"]["ticket"], reply["metadata"]["status"]) == (7, "answered")
    about = {"agent_id": "ops", "provider": "ollama", "model": "qwen3.5:9b"}
    assert about.items() <= reply.items() and isinstance(reply["latency_ms"], int)
    assert reply["tool_calls_log"] == [
        {"tool": "search_memory", "args": {"query": "x"}, "result": "No note matches.", "cycle": 0}
    ]
    assert client.post("/run", json={"input": "a", "metadata": None}).json()["tool_calls_log"] is None
    assert client.get("/health").json() == {"status": "ok", "agent_name": "Ops Agent", **about}


def test_a_caller_gets_no_text_that_the_guardrails_did_not_check(project):
    worker = project.agent(
        "tools: [read_log_tail]\naccess: {read: .}\nguardrails: {must_not: leak}", "worker"
    )
    put(worker, "syslog", "password hunter2")
    task = call("run_agent", agent_dir="worker", input="Find hunter2")
    steps = [task, call("read_log_tail", filter="hunter2"), say("One login."), verdict(), say("Done")]
    project.script(*steps * 2)
    client = serve(project, "workflow: {agents: [{name: worker, agent_dir: ../worker}]}")
    reply = client.post("/run", json={"input": "Any errors?"})
    assert reply.json()["tool_calls_log"][0]["tool"] == "run_agent" and "hunter2" not in reply.text
    assert "hunter2" in project.command("run", "--agent-dir", worker.parent / "helper", "--input", "Go").out


def test_bad_input_gets_a_4xx_and_costs_no_request(project):
    client = serve(project)
    bodies = [
        b"",
        b"{",
        b"[]",
        b"{}",
        b"\xff",
        b'{"input": 5}',
        b'{"input": " "}',
        b'{"input": "\\ud800"}',
        b"[" * 9999,
    ]
    bodies += [b'{"input": "a", "conversationId": "b"}', b'{"input": "a", "conversation_id": ""}']
    for body in bodies:
        response = client.post("/run", content=body)
        assert (response.status_code, "Send JSON such as" in response.json()["error"]) == (400, True), body
    assert (client.get("/run").status_code, client.post("/other").status_code) == (405, 404)
    assert client.post("/run", json={"input": "a"}, headers={"Origin": "http://a.test"}).status_code == 403
    assert not project.model.requests


def test_a_models_failure_is_a_502(project):
    project.script(http_error(400, "out of order"))
    response = serve(project).post("/run", json={"input": "a"})
    assert response.status_code == 502 and "out of order" in response.json()["error"]


def test_32_requests_run_at_once_and_the_next_gets_busy(project):
    all_in, release = Barrier(33), Event()
    project.script(forever=lambda request: (all_in.wait(60), release.wait(60), echo(request))[-1])
    client = serve(project)
    with ThreadPoolExecutor(32) as pool:
        asked = [
            pool.submit(client.post, "/run", json={"input": str(n), "conversation_id": n}) for n in range(32)
        ]
        all_in.wait(60)
        extra = client.post("/run", json={"input": "more"})
        release.set()
    assert extra.status_code == 503 and "busy" in extra.json()["error"]
    assert [reply.result().json()["output"] for reply in asked] == [str(n) for n in range(32)]


def test_a_caller_that_hangs_up_cancels_its_run(project):
    project.script(http_error(429, "wait", {"retryDelay": "200s"}))
    url, body = serve(project).base_url, '{"input": "a"}'
    with socket.create_connection((url.host, url.port)) as caller:
        caller.sendall(
            f"POST /run HTTP/1.1\r\nHost: {url.host}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        wait_until(lambda: project.model.requests)
    (saved,) = transcripts(runs_folder("yaml"))
    wait_until(lambda: '"status": "cancelled"' in saved.read_text())


def test_odd_arguments_from_the_model_still_make_strict_json(project):
    project.script(call("search_memory", query=float("nan")), say("Done"))
    response = serve(project, "tools: [search_memory]").post("/run", json={"input": "a"})
    assert json.loads(response.text, parse_constant=pytest.fail)["output"] == "Done"


def test_another_address_needs_a_key(project):
    said = project.command("serve", "--agent-dir", project.agent(), "--host", "host.invalid")
    assert said.code == 2 and "AGENT_SERVER_KEY" in said.err


def test_the_command_asks_for_its_key_and_stops_without_waiting_for_the_model(project, clone):
    release = Event()
    project.cleanup.callback(release.set)
    project.script(say("Hello"), lambda _: release.wait(100) and say("Late"))
    project.set(AGENT_SERVER_KEY="a-made-up-server-key")
    with project.process(clone, "serve", "--agent-dir", project.agent(), "--port", 0) as server:
        url = server.stderr.readline().split()[-1]

        def ask(key="a-made-up-server-key"):
            headers = {"Authorization": f"Bearer {key}"}
            return httpx2.post(
                f"{url}/run", json={"input": "a"}, headers=headers, trust_env=False, timeout=60
            )

        assert (ask("wrong").status_code, ask().json()["output"]) == (401, "Hello")
        assert httpx2.get(f"{url}/health", trust_env=False).json() == {"status": "ok"}
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(ask)
            wait_until(lambda: len(project.model.requests) == 2)
            server.terminate()
            assert server.wait(30) == 0
        assert waiting.result().status_code == 503
        assert "Traceback" not in server.stderr.read()
