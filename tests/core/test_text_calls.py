"""Calls that a model writes as text. Every model here is scripted."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from call_function import FUNCTIONS, READ_ONLY
from runtime.models.reply_schema import EXAMPLES
from runtime.models.script import http_error, say
from runtime.models.text_calls import read_bare_calls

from helpers import put, read

LOCAL = ("--base-url", "{url}/v1", "--model", "local")
JSON = '{"name": "get_file_content", "arguments": {"file_path": "a.txt"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
OFFER = f"Let me know if you want me to run it:\n```json\n{JSON}\n```"
READ = ("get_file_content", {"file_path": "a.txt"})
NO_SCHEMA = http_error(400, "This response_format type is unavailable")


def answer(text):
    return say(json.dumps({"answer": text}))


def calls_in(text):
    return [(call.name, call.args) for call in read_bare_calls(text)]


def schemas_sent(ran):
    return ["response_format" in request for request in ran.server.requests]


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        TAGGED,
        f"<tool_call>{JSON}",
        f"```json\n{TAGGED}\n```",
        f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>",
        f"<tools>{JSON}</tools>",
        f"[TOOL_CALLS][{JSON}]",
        f"<|python_tag|>{JSON.replace('arguments', 'parameters')}",
        json.dumps({"name": "get_file_content", "arguments": '{"file_path": "a.txt"}'}),
    ],
)
def test_a_reply_that_is_nothing_but_a_call_is_read(text):
    assert calls_in(text) == [READ] and calls_in(f"{text}\n{text}") == [READ, READ]


@pytest.mark.parametrize(
    "text",
    [
        OFFER,
        f"I will read it.\n{TAGGED}",
        f"{TAGGED}\nIt says beta.",
        f"> {JSON}",
        "42",
        '"name"',
        '{"name": "shop", "version": 2}',
        '{"name": "write_file", "description": "Writes.", "parameters": {}}',
    ],
)
def test_prose_and_data_hold_no_call(text):
    assert calls_in(text) == []


@given(st.text())
def test_any_content_survives_being_written_as_text(content):
    args = {"file_path": "a.txt", "content": f"{content}</tool_call>\n```"}
    text = f"<tool_call>{json.dumps({'name': 'write_file', 'arguments': args})}</tool_call>"
    assert calls_in(text) == [("write_file", args)]


@pytest.mark.parametrize("text", [OFFER, TAGGED, 'write_file("a", "b")'])
def test_from_gemini_text_is_the_answer(cli, text):
    ran = cli("go", script=[say(text)])
    assert ran.code == 0 and ran.out == f"Final response:\n{text}\n"


def test_the_model_says_under_a_schema_what_it_meant(cli, work):
    put(work, "a.txt", "alpha")
    ran = cli("go", *LOCAL, script=[say(f"I will look.\n{TAGGED}"), say(JSON), answer(OFFER)])
    assert schemas_sent(ran) == [False, True, True] and "tools" not in ran.server.requests[1]
    assert ran.out == f" - Calling function: get_file_content\nFinal response:\n{OFFER}\n"
    call, result = ran.server.requests[2]["messages"][-2:]
    assert call == {"role": "assistant", "content": JSON} and "alpha" in result["content"]


def test_a_server_with_native_calls_gets_the_schema_for_one_reply_only(cli):
    ran = cli("go", *LOCAL, script=[read("b"), say(OFFER), say(JSON), say("Done.")])
    assert ran.code == 0 and schemas_sent(ran) == [False, False, True, False]


@pytest.mark.parametrize("second", [NO_SCHEMA, say(OFFER)], ids=["refused", "ignored"])
def test_without_a_schema_prose_is_the_answer(cli, second):
    assert cli("go", *LOCAL, script=[say(OFFER), second]).out == f"Final response:\n{OFFER}\n"


@pytest.mark.parametrize("second", [NO_SCHEMA, say(TAGGED)], ids=["refused", "ignored"])
def test_without_a_schema_a_bare_call_runs_and_goes_back_as_text(cli, work, second):
    put(work, "a.txt", "alpha")
    ran = cli("go", *LOCAL, script=[say(TAGGED), second, say("Alpha.")])
    assert schemas_sent(ran) == [False, True, False]
    assert ran.server.requests[-1]["messages"][2:] == [
        {"role": "assistant", "content": JSON},
        {"role": "user", "content": "Result of get_file_content:\nalpha"},
    ]


def test_a_setting_starts_with_the_schema_and_its_calls_pass_the_guards(cli, work, monkeypatch):
    path = put(work, "a.txt", "precious")
    text = json.dumps({"name": "write_file", "arguments": {"file_path": "a.txt", "content": "x"}})
    monkeypatch.setenv("AGENT_CALLS", "Schema")
    ran = cli("go", *LOCAL, script=[say(text), answer("Oh.")])
    assert schemas_sent(ran) == [True, True]
    assert path.read_text() == "precious" and "was not replaced" in str(ran.server.requests[-1])
    monkeypatch.setenv("AGENT_CALLS", "yes")
    assert cli("go", *LOCAL).code == 2


def test_a_broken_call_is_never_the_answer(cli):
    broken = say("<tool_call>{oops}</tool_call>")
    fixed = cli("go", *LOCAL, "--max-iterations", 1, script=[broken, NO_SCHEMA, say("Hello.")])
    assert fixed.code == 0 and "not valid JSON" in fixed.server.requests[2]["messages"][-1]["content"]
    hopeless = cli("go", *LOCAL, "--json", script=[broken] * 4)
    assert hopeless.code == 1 and hopeless.events[-1]["status"] == "bad_call"


def test_a_templates_raw_tokens_are_never_shown(cli):
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>"
    call = say(thought + "commentary to=functions.get_files_info <|constrain|>json<|message|>{}<|call|>")
    ran = cli("go", *LOCAL, script=[call, NO_SCHEMA, say(thought + "final<|message|>Empty.<|return|>")])
    assert ran.out == " - Calling function: get_files_info\nFinal response:\nEmpty.\n"


def test_a_resumed_run_stays_under_the_schema(cli):
    cli("go", *LOCAL, script=[say(TAGGED), say(JSON), answer("Gone.")])
    assert schemas_sent(cli("--resume", "Sure?", *LOCAL, script=[answer("Yes.")])) == [True]


@pytest.mark.parametrize(
    ("flags", "shown"),
    [((), set(FUNCTIONS)), (("--read-only",), READ_ONLY)],
    ids=["all", "read-only"],
)
def test_examples_come_before_the_task_and_use_only_the_runs_functions(cli, monkeypatch, flags, shown):
    monkeypatch.setenv("AGENT_CALLS", "schema")
    _, *examples, task = cli("go", *LOCAL, *flags, script=[answer("Hi.")]).server.requests[0]["messages"]
    replies = [json.loads(message["content"]) for message in examples if message["role"] == "assistant"]
    assert {reply["name"] for reply in replies if "name" in reply} == shown
    assert "Those were examples" in task["content"] and "Task: go" in task["content"]


def test_each_example_shows_what_the_real_functions_return(work):
    for example in reversed(json.loads(EXAMPLES.read_bytes())):  # a later one has the file for the search
        for step in example["steps"]:
            if step["name"] == "get_file_content":
                put(work, step["arguments"]["file_path"], step["result"])
            elif step["name"] != "run_python_file":  # that would need the sandbox
                assert FUNCTIONS[step["name"]](work, **step["arguments"]) == step["result"]


def test_a_server_that_ignores_the_schema_shows_no_broken_call_or_raw_answer(cli, monkeypatch):
    monkeypatch.setenv("AGENT_CALLS", "schema")
    broken = say('{"name": "write_file", "arguments": {"content": "print("hi")"}}')
    assert cli("go", *LOCAL, script=[broken, say("Hello.")]).out == "Final response:\nHello.\n"
    assert cli("go", *LOCAL, script=[say('```json\n{"answer": "Hi."}\n```')]).out == "Final response:\nHi.\n"
