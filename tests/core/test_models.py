import json
import socket
import threading

import pytest
from google.genai import types

from extensions.common.gemini_json import broken_rules
from extensions.common.scripted_server import ScriptedServer
from main import run_agent
from runtime.agent import Agent
from runtime.history import user_turn
from runtime.models.base import TransientError
from runtime.models.gemini import Gemini
from runtime.models.openai_compatible import OpenAICompatible
from runtime.models.script import Step, call, calls, http_error, reply, say

from helpers import KEY, put, read, write

pytestmark = pytest.mark.usefixtures("quick_retries")
LOCAL = ("--base-url", "{url}/v1", "--model", "local")


def quota(*ids, delay="31s", message="Quota exceeded, limit: 15"):
    return http_error(
        429, message, {"violations": [{"quotaId": name} for name in ids]}, {"retryDelay": delay}
    )


def chat(message, reason="stop"):
    return Step({"choices": [{"message": message, "finish_reason": reason}]})


def chat_call(arguments, **more):
    return chat({"tool_calls": [{"function": {"name": "get_file_content", "arguments": arguments}, **more}]})


class Waits(threading.Event):
    """Notes each wait, in place of sitting through it."""

    def __init__(self):
        super().__init__()
        self.seconds = []

    def wait(self, timeout=None):
        self.seconds.append(timeout)


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound and not listening, so that nobody else can be there
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_what_is_sent_to_gemini(cli, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "a-weaker-key")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    ran = cli("go", script=[say("Hi.")])
    (exchange,) = ran.server.exchanges
    assert exchange.path == "/v1beta/models/gemini-3.5-flash-lite:generateContent"
    assert exchange.headers["x-goog-api-key"] == KEY and "key" not in ran.err.lower()
    assert list(exchange.request["generationConfig"]) == ["thinkingConfig"]
    assert "MEDIUM" in json.dumps(exchange.request["generationConfig"])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (quota("RequestsPerMinute", "RequestsPerDay"), "daily quota of gemini-3.5-flash-lite is used up"),
        (quota("RequestsPerDay", message="limit: 0, model: x"), "not available on this key"),
        (http_error(402, "Pay up."), "--model"),
        (http_error(429, "Your prepayment credits are depleted."), "not available on this key"),
        (http_error(400, "Bad.", {"reason": "API_KEY_INVALID"}), "GEMINI_API_KEY"),
        (http_error(401, f"{KEY} is wrong"), "GEMINI_API_KEY"),
        (
            http_error(404, "That model has retired."),
            "That model has retired. Check the address, or change --model",
        ),
        (http_error(403, f"No access for {KEY}."), "(403): No access for [hidden key]."),
        (Step(b"<html><h1>Teapot</h1></html>", 418), "(418): Teapot."),
        (Step({"error": "plain words"}, 400), "(400): plain words."),
        (Step(b"", 302, {"Location": "/elsewhere"}), "redirects"),
        (Step({"promptFeedback": {"blockReason": "SAFETY"}}), "blocked (SAFETY)"),
        (reply({"text": "x"}, reason="RECITATION"), "RECITATION"),
        (reply({"text": "x"}, reason="A_NEW_REASON"), "A_NEW_REASON"),
        (quota("PerMinute", delay="9000s"), "a wait of 9001 s"),
    ],
)
def test_what_cannot_be_waited_out_stops_at_once(cli, step, words):
    ran = cli("go", script=[step])
    assert ran.code == 1 and words in ran.err and "{" not in ran.err


@pytest.mark.parametrize(
    ("step", "tries"),
    [
        (http_error(503, "Unavailable."), 5),
        (http_error(503, "This model is experiencing high demand."), 10),
        (http_error(429, "Slow down."), 5),
        (Step(None), 5),
        (Step(b"<html>Welcome to the hotel's network</html>"), 5),
        (Step(b"\xff\xfe\xfd", 500), 5),
        (Step({"candidates": 7}), 5),
        (Step({}), 3),
        (reply({"text": "hmm", "thought": True}), 3),
        (reply(reason="OTHER"), 3),
        (reply({"text": "x"}, reason="MALFORMED_FUNCTION_CALL"), 3),
        (reply(reason="MALFORMED_RESPONSE"), 3),
        (reply(reason="UNEXPECTED_TOOL_CALL"), 3),
    ],
)
def test_passing_faults_are_retried_a_bounded_number_of_times(cli, step, tries):
    fixed = cli("go", "--max-iterations", 1, script=[*[step] * (tries - 1), say("At last.")])
    was_told_why = fixed.server.requests[0] != fixed.server.requests[-1]
    assert fixed.code == 0 and was_told_why == (tries == 3)
    hopeless = cli("go", script=[step] * tries)
    assert hopeless.code == 1 and f"Gave up after {tries} tries" in hopeless.err


def test_the_wait_is_the_one_that_the_server_names():
    waits, told = Waits(), []
    script = [quota("RequestsPerMinute", delay="24s"), Step({}, 429, {"Retry-After": "7"}), say("Hi.")]
    with ScriptedServer(script) as server:
        agent = Agent(Gemini("m", KEY, address=server.url), "", emit=told.append, cancel=waits)
        assert run_agent(agent, [], "go").answer == "Hi."
    assert waits.seconds == [25, 7] and "Waiting 25 s (try 2 of 5)" in str(told)


def test_a_cancel_ends_a_wait():
    cancel = threading.Event()

    def cancel_at_the_wait(event):
        if event.type == "notice":
            cancel.set()

    with ScriptedServer([quota("PerMinute", delay="200s")]) as server:
        agent = Agent(Gemini("m", KEY, address=server.url), "", emit=cancel_at_the_wait, cancel=cancel)
        assert run_agent(agent, [], "go").status == "cancelled" and len(server.requests) == 1


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "CONTINUATION"])
def test_a_cut_off_reply_is_shown_and_not_acted_on(cli, work, reason):
    parts = write("a.txt", "half").body["candidates"][0]["content"]["parts"]
    ran = cli("go", script=[reply({"text": "So far"}, *parts, reason=reason)])
    assert ran.code == 1 and "So far" in ran.out and reason in ran.err and not list(work.iterdir())


@pytest.mark.parametrize(
    "message", ["Thinking level is not supported.", "Request contains an invalid argument."]
)
def test_a_refused_thinking_level_is_dropped_for_the_rest_of_the_run(cli, message):
    ran = cli("go", script=[http_error(400, message), read("a"), say("Hi.")])
    assert ["thinkingConfig" in json.dumps(request) for request in ran.server.requests] == [
        True,
        False,
        False,
    ]


def test_odd_parts_do_not_spoil_the_history(cli):
    step = reply({"aNewKindOfPart": {"x": 1}}, {"functionCall": {"name": "get_files_info"}})
    del step.body["candidates"][0]["content"]["role"]
    assert cli("go", script=[step, read("\ud800"), say("Hi \ud800")]).code == 0


def test_a_wrong_address_stops_at_once(cli, closed_port):
    ran = cli("go", "--base-url", closed_port, "--model", "m")
    assert ran.code == 1 and f"Cannot reach {closed_port}" in ran.err and "Waiting" not in ran.err


@pytest.mark.parametrize(("has_replied", "waits"), [(False, 0), (True, 4)])
def test_gemini_is_waited_for_only_once_it_has_replied(closed_port, has_replied, waits):
    clock = Waits()
    model = Gemini("m", KEY, address=closed_port)
    model.connection.has_replied = has_replied
    assert f"Cannot reach {closed_port}" in run_agent(Agent(model, "", cancel=clock), [], "go").problem
    assert len(clock.seconds) == waits


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for model in (Gemini("m", KEY, address=url, timeout=0.2), OpenAICompatible("m", url, timeout=0.2)):
            with pytest.raises(TransientError, match="timed out"):
                model.generate_content(
                    model="m", contents=[user_turn("go")], config=types.GenerateContentConfig()
                )
        assert (Gemini("m", KEY, address=url).connection.timeout, OpenAICompatible("m", url).timeout) == (
            120,
            600,
        )


@pytest.mark.parametrize("flags", [(), LOCAL])
def test_a_proxy_is_not_used_for_this_machine(cli, monkeypatch, closed_port, flags):
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, closed_port)
    assert cli("go", *flags, script=[say("Hi.")]).code == 0


def test_a_missing_certificate_file_is_named(cli, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such/file")
    assert "SSL_CERT_FILE" in cli("go").err


def test_an_openai_compatible_server_gets_its_own_format_and_key(cli, work, monkeypatch):
    put(work, "a.txt", "alpha")
    monkeypatch.setenv("AGENT_API_KEY", "the-other-key")
    ran = cli(
        "go", *LOCAL, script=[calls(("get_file_content", {"file_path": "a.txt"}), ("x", {})), say("Hi.")]
    )
    last = ran.server.exchanges[-1]
    assert last.headers["authorization"] == "Bearer the-other-key" and KEY not in str(last.headers)
    messages = last.request["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [c["id"] for c in messages[2]["tool_calls"]] == [m["tool_call_id"] for m in messages[3:]]
    arguments = last.request["tools"][3]["function"]["parameters"]["properties"]["arguments"]
    assert (arguments["type"], arguments["items"]) == ("array", {"type": "string"}) and ran.results[
        0
    ] == "alpha"


def test_the_habits_of_local_servers(cli, work):
    put(work, "a.txt", "alpha")
    signed = chat_call({"file_path": "a.txt"}, extra_content={"signature": "s"})
    ran = cli(
        "go", *LOCAL, script=[chat_call('{"file_pa'), chat_call("[1]"), signed, chat({"content": "Hi."})]
    )
    assert ["valid JSON" in result for result in ran.results] == [True, True, False]
    sent = [c for message in ran.server.requests[-1]["messages"] for c in message.get("tool_calls", [])]
    assert all(c["id"] and isinstance(json.loads(c["function"]["arguments"]), dict) for c in sent)
    assert sent[2]["extra_content"] == {"signature": "s"}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (chat({"content": ""}, "length"), "cut off"),
        (chat({"content": None}, "content_filter"), "refused"),
        (http_error(400, "tiny does not support tools"), "does not support tools"),
        (http_error(401, "No."), "AGENT_API_KEY"),
        (Step({"error": {"code": 402, "message": "No credit"}}), "not available on this key"),
        (Step(b"", 307, {"Location": "/v2/chat/completions"}), "redirects"),
    ],
)
def test_errors_of_openai_compatible_servers(cli, step, words):
    ran = cli("go", *LOCAL, script=[step])
    assert ran.code == 1 and words in ran.err


@pytest.mark.parametrize("step", [Step(None), Step(b"<html>"), Step(b"[]"), Step({"choices": []}), chat({})])
def test_their_passing_faults_are_retried_too(cli, step):
    assert cli("go", *LOCAL, script=[step, say("Hi.")]).code == 0


def test_an_image_is_converted_at_the_edge():
    parts = [types.Part(text="What?"), types.Part.from_bytes(data=b"abc", mime_type="image/png")]
    with ScriptedServer([say("A cat.")]) as server:
        run_agent(
            Agent(OpenAICompatible("m", f"{server.url}/v1"), ""), [types.Content(role="user", parts=parts)]
        )
    (request,) = server.requests
    assert request["messages"][0]["content"][1]["image_url"]["url"] == "data:image/png;base64,YWJj"
    assert "tools" not in request


def test_test_model_makes_a_round_trip(cli):
    works = cli("--test-model", script=[call("get_word_of_the_day"), say("It is lantern.")])
    assert works.code == 0 and works.results == ["lantern"] and "works" in works.out
    chatty = cli("--test-model", script=[say("I would rather not.")])
    assert chatty.code == 1 and "no function call" in chatty.err


USER = {"role": "user", "parts": [{"text": "go"}]}
CALL = {"id": "1", "name": "f"}
SIGNED = {"role": "model", "parts": [{"functionCall": CALL, "thoughtSignature": "YQ=="}]}
ANSWER = {"role": "user", "parts": [{"functionResponse": CALL}]}


@pytest.mark.parametrize(
    ("turns", "rules"),
    [
        ([USER, SIGNED, ANSWER, USER], []),
        ([USER, SIGNED, ANSWER | {"role": "tool"}], ["role"]),
        ([USER, SIGNED], ["ending"]),
        ([USER, SIGNED, USER], ["results"]),
        ([USER, SIGNED, {"role": "user", "parts": [{"functionResponse": {"name": "f"}}]}], ["ids"]),
        ([USER, {"role": "model", "parts": [{"functionCall": CALL}]}, ANSWER], ["signature"]),
        ([{"role": "user", "parts": [{}]}], ["parts"]),
    ],
)
def test_the_scripted_server_refuses_what_gemini_refuses(turns, rules):
    assert list(broken_rules({"contents": turns}, {json.dumps(CALL): {b"a"}})) == rules
