"""Calls that a model writes as text. Every model here is scripted."""

import json

import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from call_function import available_functions
from runtime.history import calls_in
from runtime.models.base import UnusableReplyError
from runtime.models.script import say
from runtime.models.text_calls import make_calls_real

from helpers import put, read

LOCAL = ("--base-url", "{url}/v1", "--model", "local")
JSON = '{"name": "get_file_content", "arguments": {"file_path": "a.txt"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
READ = ("get_file_content", {"file_path": "a.txt"})


def calls_made_by(text):
    reply = types.Content(role="model", parts=[types.Part(text=text)])
    made = make_calls_real(reply, available_functions.function_declarations, [])
    return [(call.name, call.args) for call in calls_in(made)]


@pytest.mark.parametrize(
    "text",
    [
        TAGGED,
        f"<tool_call>{JSON}",
        f"```json\n{TAGGED}\n```",
        f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>",
        f"Reading it now.\n{TAGGED}",
        f"Ich lese die Datei.\n{TAGGED}",
        f"I do not know what it holds. Let me look:\n```\n{TAGGED}\n```\nThat should tell us.",
        f"To see how it works, I will read the file:\n```json\n{JSON}\n```",
        f"I'll read it.\n{TAGGED}\nIt says beta.\n<tool_call>{{}}</tool_call>",
        JSON,
        f"```json\n{JSON}\n```",
        JSON.replace('"', "'"),
        JSON.replace("arguments", "parameters"),
        json.dumps({"name": "get_file_content", "arguments": '{"file_path": "a.txt"}'}),
        f'{{"type": "function", "function": {JSON}}}',
        f"[TOOL_CALLS][{JSON}]",
        f"<tool_use>{JSON}</tool_use>",
        '[TOOL_CALLS]get_file_content[ARGS]{"file_path": "a.txt"}',
        f"<|python_tag|>{JSON}",
        '<function=get_file_content>{"file_path": "a.txt"}</function>',
        "<tool_call>\n<function=get_file_content>\n<parameter=file_path>\na.txt\n</parameter>\n</function>\n</tool_call>",
        "<get_file_content>\n<file_path>a.txt</file_path>\n</get_file_content>",
        '[get_file_content(file_path="a.txt")]',
        '```tool_code\nget_file_content(file_path="a.txt")\n```',
        'get_file_content{"file_path": "a.txt"}',
        'Let me read it.\n\n/ tools/get_file_content\n{\n  "file_path": "a.txt"\n}\n\nIt is a poem.',
    ],
)
def test_a_call_that_is_the_replys_purpose_is_made(text):
    assert calls_made_by(text) == [READ]


@pytest.mark.parametrize("text", [f"{TAGGED}\n{TAGGED}", f"[{JSON}, {JSON}]"])
def test_calls_that_follow_each_other_are_all_made(text):
    assert calls_made_by(text) == [READ, READ]


@pytest.mark.parametrize(
    "words", ["### Tool Calls", "**Function call:**", "First I'll read the file. Here's the call:"]
)
def test_a_heading_or_a_plan_before_a_call_does_not_make_it_unclear(words):
    assert calls_made_by(f"\n{words}\n\n{JSON}") == [READ]


@pytest.mark.parametrize("tag", ["tools", "json", "response"])
@pytest.mark.parametrize("gap", ["", "\n"])
def test_tags_that_the_model_made_up_do_not_hide_its_calls(tag, gap):
    assert calls_made_by(f"<{tag}>{gap}{JSON}{gap}</{tag}>\n" * 2) == [READ, READ]


@pytest.mark.parametrize(
    "text",
    [
        f"A call looks like this:\n{TAGGED}",
        f"For example:\n```\n{TAGGED}\n```",
        f"Here is the idea.\n```\n{TAGGED}\n```\nThe server parses that.",
        f"Let me show you an example:\n```\n{TAGGED}\n```",
        f"I will not run this:\n{TAGGED}",
        f"I won't run this:\n{TAGGED}",
        f"I shouldn\u2019t send this:\n{TAGGED}",
        f"The model sends `<tool_call>{JSON}</tool_call>`.",
        f"The model sends <tool_call>{JSON}</tool_call> and the agent runs it.",
        f"> {JSON}",
        f"The log has {JSON} on its first line.",
        f"To read it yourself, you can send:\n{JSON}",
        "Calls are wrapped in <tool_call> tags.",
        "I used <get_file_content> there.",
        'I called get_file_content(file_path="a.txt")',
        '{"name": "shop", "version": 2}',
        '{"name": "write_file", "description": "Writes.", "parameters": {}}',
        "The signature is:\n```python\nwrite_file(working_directory, file_path)\n```",
    ],
)
def test_an_answer_that_only_quotes_a_call_makes_none(text):
    assert calls_made_by(text) == []


@pytest.mark.parametrize(
    ("text", "feedback"),
    [
        ('<tool_call>{"name": "get_file_content", "arguments": {"file_path": </tool_call>', "not valid JSON"),
        ('Reading.\n<tool_call>\n{"name": "get_file_content", "argu', "not valid JSON"),
        ('{"name": "write_file", "arguments": {"content": "say "hi""}}', "not valid JSON"),
        ("<tool_call>get_file_content\n<arg_key>file_path</arg_key></tool_call>", "not valid JSON"),
        ("<|tool_calls_section_begin|><|tool_call_begin|>functions.x:0", "not valid JSON"),
        (TAGGED.replace("get_file_content", "cat"), "no function cat. Use one of: get_files_info"),
        (JSON.replace("get_file_content", "cat"), "no function cat"),
        ('get_file_content("a.txt")', "needs its name"),
        (f"Next step:\n```\n{JSON}\n```", "unclear"),
        (f"{TAGGED}\nIt says beta.", "unclear"),
        (f"Let me explain the protocol. Here is one call:\n\n{JSON}", "unclear"),
        (f"{JSON}\nThe problem seems to be in a.txt.", "unclear"),
        (f"<tools>\n{JSON}\n<tools>\n{JSON}\n</tools>\n\nThe problem seems to be in a.txt.", "unclear"),
        (f"Here is the result of reading it:\n```json\n{JSON}\n```\nIt is a poem.", "unclear"),
    ],
)
def test_a_call_that_cannot_be_made_gets_feedback(text, feedback):
    with pytest.raises(UnusableReplyError) as error:
        calls_made_by(text)
    assert feedback in error.value.feedback


@given(st.text())
def test_any_content_survives_being_written_as_text(content):
    args = {"file_path": "a.txt", "content": f"{content}</tool_call>\n```"}
    text = f"<tool_call>{json.dumps({'name': 'write_file', 'arguments': args})}</tool_call>"
    assert calls_made_by(text) == [("write_file", args)]


def test_the_call_and_its_result_go_back_as_text_even_after_a_resume(cli, work):
    put(work, "a.txt", "alpha")
    first = cli("go", *LOCAL, "--max-iterations", 1, script=[say(f"I will look.\n{TAGGED}")])
    assert first.code == 1 and "Calling function: get_file_content" in first.out
    (request,) = cli("--resume", *LOCAL, script=[say("Alpha.")]).server.requests
    assert request["messages"][2:] == [
        {"role": "assistant", "content": f"I will look.\n\n{TAGGED}"},
        {"role": "user", "content": "Result of get_file_content:\nalpha"},
    ]


def test_it_passes_the_same_guards(cli, work):
    path = put(work, "a.txt", "precious")
    text = json.dumps({"name": "write_file", "arguments": {"file_path": "a.txt", "content": "x"}})
    ran = cli("go", script=[say(text), say("Oh.")])
    assert path.read_text() == "precious" and "was not replaced" in str(ran.server.requests[-1])


def test_a_call_that_the_model_only_repeats_from_a_file_is_not_run(cli, work):
    put(work, "b.txt", TAGGED)
    ran = cli("print b.txt", script=[read("b.txt"), say(TAGGED)])
    assert ran.code == 0 and ran.out.count("Calling function") == 1


def test_a_broken_call_is_never_the_answer(cli):
    broken = say("<tool_call>{oops}</tool_call>")
    fixed = cli("go", *LOCAL, "--max-iterations", 1, script=[broken, say("Hello.")])
    assert fixed.code == 0 and "not valid JSON" in fixed.server.requests[1]["messages"][-1]["content"]
    hopeless = cli("go", *LOCAL, "--json", script=[broken] * 3)
    assert hopeless.code == 1 and hopeless.events[-1]["status"] == "bad_call"
