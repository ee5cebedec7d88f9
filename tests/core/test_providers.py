"""Each provider's rules and errors, replayed by a scripted server from their docs and public reports."""

import json
import re

import pytest

from runtime.models.script import Step, call, calls, http_error, reply, say
from runtime.models.shortening import NOTICE

from helpers import ROOT, User, copy_project, put, read, write

pytestmark = pytest.mark.usefixtures("quick_retries")
LOCAL = ("--base-url", "{url}/v1", "--model", "local")
OTHER = ("--base-url", "{url}/v1", "--model", "other")


def chat(content=None, reason="stop", beside=None, **fields):
    return Step(
        {"choices": [{"message": {"content": content, **fields}, "finish_reason": reason, **(beside or {})}]}
    )


def chat_call(call_id="call_abc", name="get_files_info", **fields):
    return chat(reason="tool_calls", tool_calls=[{"id": call_id, "function": {"name": name}}], **fields)


def refusal(status, message, **fields):
    return Step({"error": {"message": message, **fields}}, status)


@pytest.mark.parametrize(
    "reason", ["stop", "eos", "eos_token", "end_turn", "STOP", "stop_sequence", "", None]
)
def test_each_word_for_a_normal_end_succeeds(cli, reason):
    ran = cli("go", *LOCAL, script=[chat_call(), chat("Whole.", reason)])
    assert (ran.code, ran.err) == (0, "No file was changed.\n")


def test_an_unknown_ending_gets_a_warning(cli):
    ran = cli("go", *LOCAL, script=[chat_call(), chat("Whole?", "sleepy")])
    assert ran.code == 0 and '"sleepy"' in ran.err


@pytest.mark.parametrize(
    "step",
    [
        chat("The bug is in", "error"),
        chat("The bug is in", "insufficient_system_resource"),
        chat("The bug is in", beside={"error": {"code": 502, "message": "Provider returned error"}}),
        chat("The bug is in", beside={"native_finish_reason": "MALFORMED_FUNCTION_CALL"}),
        chat("<think>The bug is in"),
        chat("<think>The bug is in</think>\n"),
        refusal(
            400, "Failed to call a function.", code="tool_use_failed", failed_generation="context length"
        ),
        refusal(499, "The operation was cancelled."),
        refusal(529, "Overloaded"),
    ],
)
def test_half_a_reply_is_asked_for_again(cli, step):
    ran = cli("go", *LOCAL, script=[step, chat("Whole.")])
    assert ran.code == 0 and ran.out == "Final response:\nWhole.\n"


@pytest.mark.parametrize(
    ("step", "status", "words"),
    [
        (chat("Half", "model_length"), "cut_off", "model_length"),
        (chat("Half", "content_filter: PROHIBITED_CONTENT"), "blocked", "PROHIBITED_CONTENT"),
        (refusal(429, "Your project has exceeded its monthly spending cap."), "quota", "spending cap"),
        (refusal(429, "Rate limit exceeded: free-models-per-day."), "quota", "free-models-per-day"),
        (refusal(429, "Rate limit reached on tokens per day (TPD)"), "quota", "daily quota"),
        (
            refusal(429, "You exceeded your current quota.", code="insufficient_quota"),
            "quota",
            "current quota",
        ),
        (refusal(400, "Your credit balance is too low."), "quota", "credit balance"),
        (
            refusal(400, "Provider returned error", metadata={"raw": '{"error": "Too many tools"}'}),
            "error",
            "Too many tools",
        ),
        (refusal(400, "Set reasoning_effort to 'none'."), "error", "AGENT_EXTRA_BODY"),
        (Step({"detail": [{"msg": "Extra inputs are not permitted"}]}, 422), "error", "Extra inputs"),
    ],
)
def test_what_no_wait_can_fix_stops_at_once_in_the_providers_words(cli, step, status, words):
    end = cli("go", *LOCAL, "--json", script=[step]).events[-1]
    assert end["status"] == status and words in end["problem"]


def test_a_disabled_account_is_not_told_to_change_its_prompt(cli):
    ran = cli("go", script=[reply(reason="PUP_LIMITED_DISABLED")])
    assert ran.code == 1 and "disabled this account" in ran.err and "Word the prompt" not in ran.err


@pytest.mark.parametrize(
    "step",
    [Step(b"404 page not found", 404), Step({"error": "Unexpected endpoint or method."}), Step(b"<html>")],
)
def test_an_address_without_v1_is_pointed_out(cli, step):
    ran = cli("go", "--base-url", "{url}", "--model", "m", script=[step])
    assert ran.code == 1 and f"--base-url {ran.server.url}/v1" in ran.err


@pytest.mark.parametrize("text", ["<think>Hmm.</think>\n\nWhole.", "Hmm.\n</think>\n\nWhole."])
def test_thoughts_are_not_part_of_the_answer(cli, text):
    assert cli("go", *LOCAL, script=[chat(text)]).out == "Final response:\nWhole.\n"


def test_reasoning_and_ids_go_back_only_to_the_model_that_sent_them(cli):
    own = cli(
        "go", *LOCAL, script=[chat_call(reasoning_content="Look."), chat("Done.", reasoning_content="")]
    )
    assistant = own.server.requests[-1]["messages"][2]
    assert (assistant["reasoning_content"], assistant["tool_calls"][0]["id"]) == ("Look.", "call_abc")
    (request,) = cli("--resume", "more", *OTHER, script=[chat("Done.")]).server.requests
    _, _, assistant, result, *_ = request["messages"]
    assert "reasoning_content" not in json.dumps(request)
    assert re.fullmatch("[a-z0-9]{9}", result["tool_call_id"])
    assert result["tool_call_id"] == assistant["tool_calls"][0]["id"]


def test_roles_come_in_the_order_that_strict_servers_want(cli):
    cli("go", *LOCAL, "--max-iterations", 1, script=[chat_call()])
    cli("--resume", "a hint", *LOCAL, script=[refusal(403, "No.")])
    (request,) = cli("--resume", "another", *LOCAL, script=[chat("Done.")]).server.requests
    roles = [message["role"] for message in request["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert request["messages"][-1]["content"] == "a hint\n\nanother"


@pytest.mark.parametrize("name", ["", None, "get files<|channel|>"])
def test_a_call_without_a_usable_name_spoils_no_later_request(cli, name):
    ran = cli("go", *LOCAL, script=[chat_call("", name), chat("Done.")])
    (sent,) = ran.server.requests[-1]["messages"][2]["tool_calls"]
    assert re.fullmatch(r"\w+", sent["function"]["name"]) and "Unknown function" in ran.results[0]


def test_calls_that_a_server_refuses_after_a_resume_are_retold_as_text(cli, work):
    put(work, "a.txt", "alpha")
    cli("go", "--max-iterations", 1, script=[read("a.txt")])
    corrupted = http_error(400, "Corrupted thought signature.")
    ran = cli("--resume", "--model", "other", script=[corrupted, call("get_files_info"), say("Done.")])
    retold, last = (json.dumps(request["contents"]) for request in ran.server.requests[1:])
    assert ran.code == 0 and "alpha" in retold and "Signature" not in retold and "functionCall" not in retold
    assert last.count("thoughtSignature") == 1
    assert cli("--resume", "more", script=[corrupted] * 2).code == 1


def test_gemini_is_not_sent_what_was_kept_for_another_server(cli):
    cli("go", *LOCAL, "--max-iterations", 1, script=[chat_call(reasoning_content="Look.")])
    ran = cli("--resume", "--base-url", "", script=[say("Done.")])
    assert ran.code == 0 and "Look." not in json.dumps(ran.server.requests[0]["contents"])


def test_extra_settings_and_headers_are_sent_and_header_values_are_hidden(cli, monkeypatch, work):
    put(work, "a.txt", "it is a-secret-header-value")
    monkeypatch.setenv("AGENT_EXTRA_BODY", '{"reasoning_effort": "none"}')
    monkeypatch.setenv("AGENT_EXTRA_HEADERS", '{"api-key": "Bearer a-secret-header-value"}')
    address = "{url}/openai/deployments/m?api-version=2024-10-21"
    step = chat(tool_calls=[{"function": {"name": "get_file_content", "arguments": {"file_path": "a.txt"}}}])
    ran = cli("go", "--verbose", "--base-url", address, "--model", "m", script=[step, chat("Done.")])
    exchange = ran.server.exchanges[0]
    assert exchange.path == "/openai/deployments/m/chat/completions?api-version=2024-10-21"
    assert exchange.request["reasoning_effort"] == "none" and "a-secret" in exchange.headers["api-key"]
    assert "it is [hidden key]" in ran.out


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AGENT_EXTRA_BODY", "{a: 1}"),
        ("AGENT_EXTRA_BODY", "[]"),
        ("AGENT_EXTRA_HEADERS", '{"a": "b\\nc: d"}'),
    ],
)
def test_a_bad_extra_setting_is_named(cli, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    ran = cli("go", *LOCAL)
    assert ran.code == 2 and name in ran.err


@pytest.mark.slow
def test_a_setting_that_a_learner_adds_in_main_reaches_every_kind_of_server(tmp_path):
    user = User(tmp_path, copy_project(tmp_path / "clone"))
    source = (ROOT / "main.py").read_text()
    put(user.clone, "main.py", source.replace("Config(", "Config(temperature=0.25, max_output_tokens=99, "))
    sent = user.agent("go", script=[say("Hi.")]).server.requests[0]["generationConfig"]
    assert (sent["temperature"], sent["maxOutputTokens"]) == (0.25, 99)
    renamed = refusal(400, "Use 'max_completion_tokens' instead.")
    first, second = user.agent("go", *LOCAL, script=[renamed, say("Hi.")]).server.requests
    assert (first["temperature"], first["max_tokens"], second["max_completion_tokens"]) == (0.25, 99, 99)
    assert "max_tokens" not in second


def test_an_answer_without_a_call_that_worked_is_marked(cli):
    assert "called no function" in cli("go", script=[say("A poem.")]).err
    assert "calls worked" in cli("go", script=[read("absent"), say("A poem.")]).err
    assert cli("go", script=[call("get_files_info"), say("Nothing.")]).err == "No file was changed.\n"
    assert cli("--resume", "Sure?", script=[say("Yes.")]).err == "No file was changed.\n"


def test_an_answer_in_place_of_a_call_that_could_not_be_run_is_marked(cli):
    look, broken = call("get_files_info"), say('<tool_call>{"name": "get_file_content", </tool_call>')
    assert (
        "Check its answer"
        in cli("go", *LOCAL, script=[look, broken, broken, say("The file holds a poem.")]).err
    )
    assert (
        "Check its answer"
        not in cli("go", *LOCAL, script=[broken, broken, look, say("There is no file.")]).err
    )


def small_context(limit, *steps, words="request exceeds the available context size"):
    """A server that refuses a history of more than `limit` characters."""
    steps = list(steps)
    return [
        lambda request: http_error(400, words) if len(str(request["contents"])) > limit else steps.pop(0)
    ] * 40


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 8192 tokens.",
        "prompt is too long: 213462 tokens > 200000 maximum",
        "The input token count exceeds the maximum number of tokens allowed",
        "Request too large for model on tokens per minute (TPM), please reduce your message size",
    ],
)
def test_a_full_context_shortens_the_oldest_results_and_the_saved_run_stays_whole(cli, work, words):
    texts = [put(work, str(n), f"{n}" * 6000).read_text() for n in range(4)]
    ran = cli("the task", script=small_context(15_000, *map(read, "0123"), say("Done."), words=words))
    assert ran.code == 0 and "context is full" in ran.err and "the task" in str(ran.server.requests[-1])
    assert ran.results[0] == texts[0][:200] + NOTICE and ran.results[-1] == texts[-1]
    assert cli("--resume", "more", script=[say("Done.")]).results == texts


def test_a_result_that_the_model_can_no_longer_see_does_not_count_as_read(cli, work):
    path = put(work, "a", "a" * 6000)
    put(work, "b", "b" * 6000)
    steps = [read("a"), read("b"), write("a", "lost"), read("a"), write("a", "seen"), say("Done.")]
    ran = cli("go", script=small_context(10_000, *steps))
    assert "was not replaced" in ran.results[2] and path.read_text() == "seen"


def test_a_long_old_call_is_shortened_too_and_its_file_is_no_longer_known(cli, work):
    put(work, "b", "b" * 6000)
    ran = cli(
        "go", script=small_context(10_000, write("a", "a" * 6000), read("b"), write("a", "x"), say("Done."))
    )
    assert ran.code == 0 and (work / "a").read_text() == "a" * 6000


def test_the_newest_results_are_cut_only_if_nothing_else_helps(cli, work):
    for name in "ab":
        put(work, name, name * 9000)
    both = calls(*(("get_file_content", {"file_path": name}) for name in "ab"))
    ran = cli("go", script=small_context(7000, both, write("a", "x"), say("Done.")))
    assert ran.code == 0 and "even the newest" in ran.err and (work / "a").read_text() == "a" * 9000
    hopeless = cli("go" * 5000, script=small_context(7000))
    assert hopeless.code == 1 and "larger context" in hopeless.err and len(hopeless.server.requests) == 1
