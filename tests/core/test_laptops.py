"""What local servers and campus networks do. Every server here is scripted."""

import json
import socket
from contextlib import ExitStack

import pytest

from runtime.models import connection
from runtime.models.script import Step, http_error, reply, say

from helpers import linux_only, put, read

pytestmark = pytest.mark.usefixtures("quick_retries")
LOCAL = ("--base-url", "{url}/v1", "--model", "local")


def counted(tokens, path=None, **fields):
    function = {"name": "get_file_content", "arguments": json.dumps({"file_path": path})}
    message = {"tool_calls": [{"id": path, "function": function}]} if path else {"content": "Done."}
    return Step({"choices": [{"message": message | fields}], "usage": {"prompt_tokens": tokens}})


@pytest.mark.parametrize(("count", "is_cut"), [(3250, True), (4090, True), (5300, False), (0, False)])
def test_a_prompt_that_the_server_dropped_is_noticed(cli, work, count, is_cut):
    put(work, "a", "word " * 1900), put(work, "b", "text " * 1900)
    ran = cli("go", *LOCAL, script=[counted(900, "a"), counted(3300, "b"), counted(count), counted(3400)])
    assert ran.code == 0 and ("dropped a part of the request" in ran.err) == is_cut
    assert len(ran.server.requests) == 3 + is_cut
    assert (str(ran.server.requests[-1]).count("word ") < 100) == is_cut


def test_a_prompt_that_cannot_be_shortened_stops_the_run(cli):
    ran = cli("word " * 3000, *LOCAL, script=[counted(4096)])
    assert ran.code == 1 and "OLLAMA_CONTEXT_LENGTH" in ran.err and "Done." not in ran.out


def test_long_runs_of_one_character_are_not_taken_for_dropped_text(cli):
    assert cli(("=" * 79 + "\n" + " " * 60) * 300, *LOCAL, script=[counted(1600)]).code == 0


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (500, "no user query found in messages"),
        (400, "Cannot truncate prompt with n_keep (5120) >= n_ctx (4096)"),
        (400, "Prompt too long"),
        (400, "The prompt is longer than the maximum model length of 4096"),
        (400, "Range of input length should be [1, 30720]"),
    ],
)
def test_each_wording_of_a_full_context(cli, work, status, words):
    put(work, "a", "word " * 1900)
    ran = cli("go", *LOCAL, script=[read("a"), http_error(status, words), say("Done.")])
    assert ran.code == 0 and len(str(ran.server.requests[2])) < len(str(ran.server.requests[1]))


def test_a_calls_letters_go_back_unescaped_so_that_we_count_them_as_the_server_does(cli):
    ran = cli("go", *LOCAL, script=[counted(0, "\u044f"), counted(0)])
    assert "\u044f" in ran.server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"]


def test_reasoning_goes_back(cli):
    ran = cli("go", *LOCAL, script=[counted(0, "a", reasoning="Read it."), counted(0)])
    assert ran.server.requests[1]["messages"][2]["reasoning"] == "Read it."


def test_each_retry_says_what_was_wrong(cli):
    ran = cli("go", script=[reply(), reply(reason="MALFORMED_FUNCTION_CALL"), say("Done.")])
    first, second, third = (str(request["contents"][-1]) for request in ran.server.requests)
    assert ran.code == 0 and "Error" not in first and "empty" in second and "malformed" in third


def test_a_resumed_model_is_told_once_that_it_was_cut_off(cli):
    assert cli("go", script=[reply({"text": "A long"}, reason="MAX_TOKENS")]).code == 1
    assert "cut off" in str(cli("--resume", script=[say("Short.")]).server.requests[0])
    assert str(cli("--resume", "more", script=[say("More.")]).server.requests[0]).count("cut off") == 1


def test_a_temporary_402_is_waited_out(cli):
    busy = Step({"error": {"message": "No room", "metadata": {"reason": "in_flight_budget_exhausted"}}}, 402)
    assert cli("go", *LOCAL, script=[busy, say("Done.")]).code == 0


def test_a_blocked_reply_with_no_message_is_called_blocked(cli):
    ran = cli("go", *LOCAL, "--json", script=[Step({"choices": [{"finish_reason": "content_filter"}]})])
    assert ran.events[-1]["status"] == "blocked"


def test_a_socks_setting_for_other_addresses_is_not_used(monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1/")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    monkeypatch.setenv("no_proxy", "")
    assert connection._proxy_for("https://model.example") == "http://127.0.0.1:2"


@linux_only
def test_all_addresses_of_a_silent_host_share_one_time_limit(cli, monkeypatch):
    limits, set_limit, look_up = [], socket.socket.settimeout, socket.getaddrinfo
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 0.4)
    with ExitStack() as stack:
        hole = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        for _ in range(4):  # once the backlog is full, Linux drops the packets of a new connection
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False), filler.connect_ex(hole.getsockname())
        monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **more: look_up(*args, **more) * 4)
        monkeypatch.setattr(socket.socket, "settimeout", lambda s, t: (limits.append(t), set_limit(s, t)))
        address = f"http://127.0.0.1:{hole.getsockname()[1]}/v1"
        ran = cli("go", "--base-url", address, "--model", "local")
    assert ran.code == 1 and address in ran.err and limits == [0.1] * 4
