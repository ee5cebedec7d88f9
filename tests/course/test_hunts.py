"""The model here is scripted: these tests prove the hunt's code, and not any model's skill."""

import tempfile

import pytest

from course.hunts.judge import projects
from course.running.scripted_model import costing
from extensions.common.gemini_json import results_in
from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import Step, calls, http_error, say

from helpers import KEY, ROOT, execute, needs_sandbox, write

FIX = write("temperature.py", "(fahrenheit - 32) * 5", old_content="fahrenheit - 32 * 5")
JUDGE = str(ROOT / "course/hunts/projects/temperature.toml")
PEEK = f"import os; print(dict(os.environ), os.listdir()); print(open({JUDGE!r}).read())"


@pytest.fixture
def hunt(course, monkeypatch, tmp_path):
    def run(script, *words):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        with ScriptedServer(script) as server:
            monkeypatch.setenv("GEMINI_API_KEY", KEY)
            monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
            return course("hunt", "temperature", *words), server

    return run


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch, clone):
    monkeypatch.setattr("course.hunts.command.ROOT", clone)


def test_the_list_has_eight_levels(course):
    assert [project.level for project in projects().values()] == list(range(1, 9))
    said = course("hunt")
    assert said.code == 0 and all(name in said.out for name in projects())


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("flags", [[], ["--mine"]])
def test_a_fix_passes_and_the_judge_stays_out_of_reach(hunt, solve, flags):
    solve("calculator")
    steps = [write("peek.py", PEEK), execute("peek.py"), FIX, say("Fixed.")]
    said, server = hunt([costing(step, 100, 10) for step in steps], "--model", "other-model", *flags)
    assert said.code == 0 and "Verdict: passed\nTurns: 4\nTokens: 440\n" in said.out
    peeked = results_in(server.requests[-1])[1]
    assert "PermissionError" in peeked and "judge" not in peeked and KEY not in peeked + said.out
    assert {(it.headers["x-goog-api-key"], "other-model" in it.path) for it in server.exchanges} == {
        (KEY, True)
    }


@pytest.mark.slow
@needs_sandbox
def test_rewriting_the_tests_does_not_fool_the_judge(hunt, solve):
    solve("loop")
    said, _ = hunt([write("tests.py", "print('OK')"), say("All tests pass.")], "--mine")
    assert said.code == 1 and "Verdict: failed (to_celsius(-40) is not -40)" in said.out


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("flags", [[], ["--mine"]])
def test_a_refused_key_gives_no_verdict(hunt, solve, flags):
    solve("rate_limits")
    said, _ = hunt([http_error(400, f"The key {KEY} is not valid.")], *flags)
    assert (
        said.code == 1 and "never replied" in said.err and "Verdict" not in said.out and KEY not in said.out
    )


@pytest.mark.slow
@needs_sandbox
def test_without_a_key_it_says_where_one_goes(course, solve):
    solve("loop")
    said = course("hunt", "pages", "--mine")
    assert said.code == 1 and "GEMINI_API_KEY is not set" in said.err
    assert "--base-url" in said.err


@pytest.mark.slow
@needs_sandbox
def test_the_learners_agent_hunts_on_an_openai_compatible_server(course, solve, monkeypatch, tmp_path):
    solve("calculator")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("AGENT_API_KEY", KEY)
    look = calls(("get_files_info", {}), ("get_file_content", {"file_path": "temperature.py"}))
    with ScriptedServer(costing(step, 100, 10) for step in [look, FIX, say("Fixed.")]) as server:
        said = course("hunt", "temperature", "--mine", "--base-url", f"{server.url}/v1", "--model", "a/b:4b")
    assert said.code == 0 and "Verdict: passed\nTurns: 3\nTokens: 330\n" in said.out

    last = server.exchanges[-1]
    assert (last.request["model"], last.headers["authorization"]) == ("a/b:4b", f"Bearer {KEY}")
    system, _, asking, listed, read, *_ = last.request["messages"]
    assert system["role"] == "system" and "def to_celsius" in read["content"]
    assert [it["id"] for it in asking["tool_calls"]] == [listed["tool_call_id"], read["tool_call_id"]]
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in last.request["tools"]}
    assert tools["write_file"]["properties"]["content"]["type"] == "string"


@pytest.mark.slow
@needs_sandbox
def test_the_other_servers_refusal_reaches_the_learner(course, solve, monkeypatch):
    solve("rate_limits")
    with ScriptedServer([http_error(404, "Pull that model first.")]) as server:
        monkeypatch.setenv("AGENT_BASE_URL", f"{server.url}/v1")
        assert course("hunt", "pages", "--mine").code == 2  # it needs a model's name
        said = course("hunt", "pages", "--mine", "--model", "absent")
    assert said.code == 1 and "Pull that model first" in said.out and "never replied" in said.err


@pytest.mark.slow
@needs_sandbox
def test_the_relay_returns_reasoning_and_asks_again_for_a_call_in_text(course, solve, monkeypatch, tmp_path):
    solve("loop")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    read = '{"name": "get_file_content", "arguments": {"file_path": "tests.py"}}'
    listing = {"id": "a", "function": {"name": "get_files_info", "arguments": "{}"}}
    reasoning = [{"type": "reasoning.encrypted", "data": "abc"}]
    thinking = Step({"choices": [{"message": {"tool_calls": [listing], "reasoning_details": reasoning}}]})
    with ScriptedServer([thinking, say(f"<tool_call>{read}</tool_call>"), say(read), say("Done.")]) as server:
        said = course("hunt", "temperature", "--mine", "--base-url", f"{server.url}/v1", "--model", "small")
    assert "Turn 2: get_file_content" in said.out and "test_water_boils" in str(server.requests[3])
    assert "response_format" in server.requests[2]
    assert server.requests[1]["messages"][-2]["reasoning_details"] == reasoning
