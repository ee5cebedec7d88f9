import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from browser_helpers import DONE, LOOK, Recording, held_until

# isort: split
import httpx
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.utils.errors import TaskNotFoundError, UnsupportedOperationError
from a2a_helpers import Caller, news, result, state

from extensions.browser_agent.service.dispatch import InProcess
from extensions.browser_agent.service.server import RecentTasks, agent_card, make_app
from extensions.common.serving import listen, serving, url_of
from extensions.common.workers import Workers
from runtime.models.script import call

from helpers import wait_until


@pytest.fixture
def serve(agent, site):
    site.pages["/"] = "<h1>Front page</h1>"

    def start(*script, cap=8):
        agent.model = Recording(script)
        listener, local = listen("127.0.0.1", 0), InProcess(agent.runner(agent.model), Workers(cap))
        keys, card = {"acme-key": "acme", "other-key": "other"}, agent_card("browser", url_of(listener))
        app = make_app(local, keys, card, "127.0.0.1")
        return Caller(held.enter_context(serving(app, listener, local.workers)))

    with ExitStack() as held:
        yield start


@pytest.fixture
def task(site):
    return {"intent": "Read the page", "allowedHosts": [site.host], "url": site.url}


def test_only_the_card_and_health_need_no_key(serve):
    with httpx.Client(base_url=serve().url, trust_env=False) as http:
        card = http.get("/.well-known/agent-card.json").json()
        assert http.get("/health").status_code == 200
        assert http.post("/", json={}).status_code == 401
        assert http.post("/", json={}, headers={"X-Api-Key": "wrong"}).status_code == 401
    assert [skill["id"] for skill in card["skills"]] == [
        "browser-task",
        "learn-form-schema",
        "execute-form-batch",
    ]
    assert [interface["protocolVersion"] for interface in card["supportedInterfaces"]] == ["1.0", "0.3"]


def test_progress_is_streamed_and_the_key_decides_the_tenant(serve, task, agent):
    caller = serve(LOOK, DONE)
    events = caller.send(task | {"maxSteps": 5}, metadata={"skill": "browser-task", "tenant": "other"})
    assert news(events) == ["", "Step 1: snapshot", "Finished."]
    finished = caller.get(events[0].task.id)
    assert (state(finished), result(finished)["status"]) == ("completed", "done")
    assert [path.name for path in agent.options.data.iterdir()] == ["acme"]
    for method in (Caller.get, Caller.cancel):
        with pytest.raises(TaskNotFoundError):
            method(Caller(caller.url, "other-key"), finished.id)


def test_where_the_input_comes_from(serve, agent):
    caller, hosts = serve(*[DONE] * 4), {"allowedHosts": ["a.test"]}
    caller.finish(hosts | {"intent": "from data"}, json.dumps({"intent": "from JSON"}))
    caller.finish(text=json.dumps(hosts | {"intent": "from JSON"}))
    caller.finish(
        hosts | {"intent": "from data"}, metadata={"intent": "from metadata", "allowedHosts": "b,c"}
    )
    caller.finish(hosts, "from text")
    assert [request.history[0].parts[0].text.splitlines()[:2] for request in agent.model.requests] == [
        ["Task: from data", "Allowed hosts: a.test"],
        ["Task: from JSON", "Allowed hosts: a.test"],
        ["Task: from metadata", "Allowed hosts: b, c"],
        ["Task: from text", "Allowed hosts: a.test"],
    ]


def test_bad_requests_fail_the_task_by_name(serve, task, site):
    caller = serve()
    for finished, named in [
        (caller.finish(task, metadata={"skill": "post-to-site"}), 'no skill "post-to-site"'),
        (caller.finish(text="Just do it"), "allowedHosts is missing"),
        (caller.finish(text="{allowedHosts: ['*']}"), "not valid JSON"),
        (caller.finish([1]), "JSON object"),
        (caller.finish(task, metadata={"maxSteps": "151"}), "maxSteps"),
    ]:
        assert state(finished) == "failed"
        assert named in result(finished)["summary"]
    assert site.connections == 0


@pytest.mark.parametrize("method", ["message/send", "message/stream"])
def test_protocol_0_3(serve, task, method):
    message = {"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "data", "data": task}]}
    message["metadata"] = {"skill": "browser-task"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}
    headers = {"X-Api-Key": "acme-key"}
    response = httpx.post(serve(DONE).url, json=body, headers=headers, timeout=120, trust_env=False)
    last = json.loads(response.text.strip().splitlines()[-1].removeprefix("data:"))
    assert last["result"]["status"]["state"] == "completed"


def test_cancelling_closes_the_page_while_the_model_is_still_thinking(serve, task, agent):
    thinking, release = threading.Event(), threading.Event()
    caller = serve(held_until(release, thinking), DONE, cap=1)
    task_id = caller.start(task)
    assert thinking.wait(60)
    (context,) = agent.chromium.browser.contexts
    (page,) = context.pages
    assert result(caller.finish(task))["status"] == "busy"
    cancelled = caller.cancel(task_id)
    assert (state(cancelled), result(cancelled)["status"], page.is_closed()) == (
        "canceled",
        "cancelled",
        True,
    )
    assert state(caller.finish(task)) == "completed"
    release.set()


def test_a_stream_outlasts_the_timeout_of_the_sdks_default_client(serve, task):
    caller = serve(lambda _: time.sleep(6) or DONE)
    caller.timeout = httpx.Client().timeout
    assert news(caller.send(task))[-1] == "Finished."


def test_a_further_message_does_not_run_a_task_again(serve, task, agent):
    thinking, release = threading.Event(), threading.Event()
    caller = serve(held_until(release, thinking), DONE)
    task_id = caller.start(task)
    assert thinking.wait(60)
    with pytest.raises(UnsupportedOperationError, match="new task"):
        caller.finish(task, task_id=task_id)
    release.set()
    assert state(wait_until(lambda: caller.ended(task_id))) == "completed"
    assert len(agent.model.requests) == 1


def test_a_message_that_arrives_twice_runs_once_and_long_ids_keep_their_digits(serve, task, agent):
    def send(url, message_id="m", key="acme-key"):
        message = {"messageId": message_id, "role": "ROLE_USER", "parts": [{"data": task}]}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        headers = {"X-Api-Key": key, "A2A-Version": "1.0"}
        reply = httpx.post(url, json=body, headers=headers, timeout=120, trust_env=False).json()
        return reply["result"]["task"]["artifacts"][0]["parts"][0]["data"]

    url = serve(*[call("done", summary="Read.", result="[9007199254740993, 7]")] * 3).url
    with ThreadPoolExecutor() as pool:
        results = [*pool.map(send, [url, url]), send(url)]
    assert (results, len(agent.model.requests)) == ([results[0]] * 3, 1)
    assert results[0]["result"] == ["9007199254740993", 7]
    assert len({results[0]["runId"], send(url, "n")["runId"], send(url, key="other-key")["runId"]}) == 3
    assert send(serve().url)["status"] == "duplicate"  # as after a restart


def test_old_finished_tasks_are_forgotten():
    async def kept():
        store, context = RecentTasks(kept=2), ServerCallContext()
        for number, stage in enumerate(["WORKING", "FAILED", "COMPLETED", "COMPLETED"]):
            await store.save(types.Task(id=str(number), status={"state": f"TASK_STATE_{stage}"}), context)
        return [number for number in "0123" if await store.get(number, context)]

    assert asyncio.run(kept()) == ["0", "2", "3"]
