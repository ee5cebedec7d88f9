import json
import threading
from contextlib import suppress
from dataclasses import replace

import pytest
from google.genai import types

import main
from call_function import FUNCTIONS, available_functions, call_function, make_tools
from extensions.common.gemini_json import declarations_in
from functions.actions import Command, Refusal
from functions.errors import errors_as_text
from runtime import events
from runtime.agent import Agent, Turns
from runtime.arguments import check_arguments
from runtime.models.script import call, calls, say
from runtime.models.scripted import ScriptedModel
from runtime.outcome import Outcome
from runtime.runs.transcript import rebuild_history
from runtime.tools import Result, Tool
from runtime.turn import Guard, Turn

from helpers import ROOT, User, copy_project, execute, needs_sandbox, put, read, write


def tool(name, function, schema=None):
    return Tool(types.FunctionDeclaration(name=name, parameters_json_schema=schema), function)


def test_each_request_holds_the_whole_history(cli, work):
    put(work, "a.txt", "alpha")
    ran = cli("what", "is", "here?", script=[call("get_files_info"), read("a.txt"), say("Alpha.")])
    first, second, third = (request["contents"] for request in ran.server.requests)
    assert first == [{"role": "user", "parts": [{"text": "what is here?"}]}]
    assert (second[:1], third[:3], len(third)) == (first, second, 5)
    assert ran.out == (
        " - Calling function: get_files_info\n"
        " - Calling function: get_file_content\n"
        "Final response:\nAlpha.\n"
    )


def test_prompt_and_declarations_are_small_and_hide_the_folder(cli):
    (request,) = cli("hi", script=[say("Hello.")]).server.requests
    declared = json.dumps(declarations_in(request))
    assert len(declared) + len(request["systemInstruction"]["parts"][0]["text"].encode()) < 3500
    assert len(declarations_in(request)) == 4 and "working_directory" not in declared


@pytest.mark.parametrize(("flags", "limit"), [((), 20), (("--max-iterations", 2), 2)])
def test_the_turn_limit(cli, flags, limit):
    ran = cli("go", *flags, script=(read(f"{n}.txt") for n in range(50)))
    assert (ran.code, len(ran.server.requests)) == (1, limit)
    assert ran.out.endswith(f"Maximum iterations ({limit}) reached.\n")


@pytest.mark.parametrize(
    ("name", "args", "advice"),
    [
        ("rm", {}, "Unknown function: rm. Use one of: get_files_info,"),
        ("write_file", {"file_path": "a.txt"}, '"content" is missing'),
        ("write_file", {"file_path": "a.txt", "content": None}, '"content" must be of type string'),
        ("write_file", {"file_path": "a.txt", "content": ["x"]}, '"content" must be of type string'),
        ("write_file", {"file_path": "a.txt", "content": "x", "mode": "a"}, 'no argument "mode"'),
        ("get_files_info", {"working_directory": "/"}, 'no argument "working_directory"'),
        ("run_python_file", {"file_path": "a.py", "sandbox": 0}, 'no argument "sandbox"'),
        ("run_python_file", {"file_path": "a.py", "arguments": [1]}, 'each item of "arguments"'),
        ("get_file_content", {"file_path": "a.txt", "offset": 1.5}, "must be of type integer"),
        ("get_file_content", {"file_path": "a.txt", "offset": True}, "must be of type integer"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(cli, work, name, args, advice):
    put(work, "a.txt", "alpha")
    ran = cli("go", script=[calls((name, args), ("get_file_content", {"file_path": "a.txt"})), say("Oh.")])
    wrong, right = (
        p["functionResponse"]["response"] for p in ran.server.requests[1]["contents"][-1]["parts"]
    )
    assert wrong["error"].startswith("Error: ") and advice in wrong["error"]
    assert right == {"result": "alpha"}


@needs_sandbox
def test_harmless_looseness_in_arguments_is_accepted(results, work):
    put(work, "a.py", "import sys; print(sys.argv[1:])")
    page, listing, output = results(
        read("a.py", offset=7.0), call("get_files_info", directory=None), execute("a.py", args=["x"])
    )
    assert page.startswith("sys;") and listing.startswith("- a.py") and output == "STDOUT:\n['x']\n"


def test_a_stop_answers_the_remaining_calls_without_running_them():
    ran, history, seen = [], [], []
    done = Outcome("answered", "finished by a tool")
    tools = [tool("finish", lambda: Result("ok", stop=done)), tool("later", lambda: ran.append(1))]
    agent = Agent(ScriptedModel([calls(("finish", {}), ("later", {}))]), "", tools, emit=seen.append)
    assert main.run_agent(agent, history, "go") == done and not ran
    assert "not run" in history[-1].parts[1].function_response.response["error"]
    assert rebuild_history(seen) == history


def test_a_cancel_is_heard_before_the_next_call():
    cancel, history = threading.Event(), []
    tools = [tool("cancel", cancel.set), tool("later", lambda: pytest.fail("it ran"))]
    agent = Agent(ScriptedModel([calls(("cancel", {}), ("later", {}))]), "", tools, cancel=cancel)
    assert main.run_agent(agent, history, "go").status == "cancelled"
    assert len(history[-1].parts) == 2


def test_nested_budgets_spend_from_their_parent():
    budget = Turns(3)
    agent = Agent(ScriptedModel(call("nothing") for _ in range(9)), "", turns=Turns(2, within=budget))
    assert main.run_agent(agent, [], "go").status == "limit" and budget.used == 2
    main.run_agent(replace(agent, turns=Turns(5, within=budget)), [], "go")
    assert (budget.used, budget.left) == (3, 0)


def test_a_tool_that_raises_is_news_for_the_model():
    history = []
    agent = Agent(ScriptedModel([call("broken"), say("I see.")]), "", [tool("broken", lambda: 1 / 0)])
    assert main.run_agent(agent, history, "go").answered
    assert "ZeroDivisionError" in history[2].parts[0].function_response.response["result"]


def test_a_json_schema_may_allow_further_arguments():
    got = []
    schema = {
        "type": "object",
        "properties": {"a": {"type": ["string", "null"]}},
        "additionalProperties": True,
    }
    agent = Agent(
        ScriptedModel([call("t", a="x", b=2), say("ok")]), "", [tool("t", lambda **a: got.append(a), schema)]
    )
    main.run_agent(agent, [], "go")
    assert got == [{"a": "x", "b": 2}]


@pytest.mark.parametrize(
    ("declared", "sent", "received"),
    [
        ({"type": "integer"}, "6", {"a": 6}),
        ({"type": "number"}, " 1.5", {"a": 1.5}),
        ({"type": "boolean"}, "true", {"a": True}),
        ({"type": "boolean"}, "False", {"a": False}),
        ({"type": "array", "items": {"type": "string"}}, '["one two", "3"]', {"a": ["one two", "3"]}),
        ({"type": "array", "items": {"type": "string"}}, "['-x']", {"a": ["-x"]}),
        ({"type": "object"}, '{"b": 1}', {"a": {"b": 1}}),
        ({"type": "string"}, "6", {"a": "6"}),
        ({"type": "string"}, None, {}),
        ({"type": ["string", "null"]}, None, {"a": None}),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, None, {"a": None}),
        ({"type": "string", "nullable": True}, None, {"a": None}),
    ],
)
def test_an_argument_whose_meaning_is_plain_is_understood(declared, sent, received):
    schema = {"type": "object", "properties": {"a": declared}}
    assert check_arguments(tool("t", print, schema).declaration, {"a": sent}) == received


def test_arguments_under_a_top_level_one_of_are_let_through():
    schema = {"type": "object", "properties": {}, "oneOf": [{"properties": {"a": {"type": "string"}}}]}
    assert check_arguments(tool("t", print, schema).declaration, {"a": "x"}) == {"a": "x"}


def test_a_json_files_content_may_come_as_an_object(results, work):
    _, refused = results(write("a.json", {"name": "café"}), write("a.py", {"name": "café"}))
    assert (work / "a.json").read_text(
        "utf-8"
    ) == '{\n  "name": "café"\n}\n' and "must be of type string" in refused


def test_the_loop_itself_prints_nothing(work, capsys):
    seen = []
    agent = Agent(
        ScriptedModel([call("get_files_info"), say("Empty.")]), "", make_tools(work), emit=seen.append
    )
    main.run_agent(agent, [], "go")
    assert [event.type for event in seen] == [
        "brief",
        "prompt",
        "ask",
        "reply",
        "call",
        "return",
        "ask",
        "reply",
    ]
    assert seen[5] == events.Returned("get_files_info", '"." is empty.', False)
    assert capsys.readouterr() == ("", "")


def test_repeats_are_pointed_out_and_then_stopped(cli):
    ran = cli("go", script=[step for _ in range(9) for step in (read("a"), read("b"))])
    assert ran.code == 1 and len(ran.server.requests) == 9 and "repeated" in ran.err
    assert ["repeating" in result for result in ran.results] == [False] * 4 + [True] * 4


@needs_sandbox
def test_durations_do_not_hide_a_repeat(results, work):
    put(work, "t.py", "import random; print(f'Ran 1 test in {random.random():.6f}s')")
    assert "repeating" in results(*[execute("t.py")] * 3)[-1]


@needs_sandbox
def test_a_change_by_a_write_or_a_script_is_a_fresh_start(results, work):
    put(work, "grow.py", "open('log', 'a').write('x')")
    steps = [s for n in range(3) for s in (read("x"), read("x"), write("n", str(n)))]
    steps += [s for _ in range(3) for s in (read("x"), read("x"), execute("grow.py"))]
    assert not any("repeating" in result for result in results(*steps))


def test_writing_the_same_text_again_is_a_repeat(cli):
    assert cli("go", script=[write("a", "same")] * 6).code == 1


def test_call_function_is_the_form_that_courses_use(capsys):
    done = call_function(types.FunctionCall(name="get_file_content", args={"file_path": "tests.py"}), True)
    assert done.role == "tool" and "unittest" in done.parts[0].function_response.response["result"]
    assert capsys.readouterr().out == " - Calling function: get_file_content({'file_path': 'tests.py'})\n"
    unknown = call_function(types.FunctionCall(name="nope")).parts[0].function_response.response
    assert (
        "Unknown function: nope" in unknown["error"] and len(available_functions.function_declarations) == 4
    )


@pytest.mark.parametrize("wrap", [lambda function: function, errors_as_text])
def test_a_function_cannot_swallow_a_guards_refusal(wrap):
    class Strict(Guard):
        def before(self, call, action):
            raise Refusal("no.")

    def careless(*, announce):
        with suppress(Exception):
            announce(Command(["rm"]))
        return "it ran"

    turn = Turn([tool("careless", wrap(careless))], [Strict()])
    call_function(types.FunctionCall(name="careless"), turn=turn)
    assert turn.results == [Result("Error: no.", refused=True)]


def test_a_declaration_without_a_function_is_named(cli, monkeypatch):
    monkeypatch.delitem(FUNCTIONS, "write_file")
    ran = cli("go")
    assert ran.code == 1 and "write_file is in available_functions, but not in FUNCTIONS" in ran.err


def test_the_fifth_function_of_the_docs_reaches_the_command_line(tmp_path):
    page = (ROOT / "docs/walkthrough.md").read_text().split("## A fifth function")[1]
    module, additions = (block.split("```")[0] for block in page.split("```python\n")[1:3])
    import_line, declaration, entry = filter(str.strip, additions.splitlines())
    user = User(tmp_path, copy_project(tmp_path / "clone"))
    put(user.clone, "functions/count_lines.py", module)
    source = (user.clone / "call_function.py").read_text()
    for after, line in [("import config", import_line), ("declarations=[", declaration), ("]] = {", entry)]:
        source = source.replace(f"{after}\n", f"{after}\n{line}\n")
    put(user.clone, "call_function.py", source)
    put(user.work, "a.txt", "1\n2\n3\n")
    assert user.agent("go", script=[call("count_lines", file_path="a.txt"), say("3")]).results == ["3 lines"]
