"""What passes between an MCP server and the model: schemas, arguments, results and changes of the list."""

import json
import re

import pytest

pytest.importorskip("tree_sitter")

import jsonschema
from planner_agent.support import mcp_file, odd_server, plain_agent, results_of, tracker_server, use

from extensions.common.gemini_json import declarations_in, results_in
from extensions.planner_agent import load_mcp_tools_sync
from extensions.planner_agent.tools.schemas import MAX_CHARS, simplify
from runtime.models.script import call, http_error, say

from helpers import needs_sandbox, put

QUICK = ("--no-plan", "--no-verify")


@pytest.fixture(scope="module")
def tracker():
    with load_mcp_tools_sync({"tracker": tracker_server()}) as tools:
        yield tools


@pytest.mark.slow
def test_data_beside_a_summary_arrives_and_repeated_data_arrives_once(tracker):
    assert use(tracker, "issues") == 'Found 1 issue.\n{"titles": ["Leaky tap"], "next": null}'
    assert use(tracker, "labels") == "bug\neasy"


@pytest.mark.slow
def test_null_is_sent_and_differs_from_leaving_out(tracker):
    assert use(tracker, "assign", person=None) == "assignee is None"
    assert use(tracker, "assign") == "assignee is unchanged"


@pytest.mark.parametrize("form", ["block", "structured", "url"])
@pytest.mark.slow
def test_base64_never_reaches_the_model_as_text(tracker, form):
    told = use(tracker, "photo", form=form)
    assert "[image/png, about 30,000 bytes, not shown]" in told and len(told) < 200
    assert ('"width": 30' in told) == (form == "block")


@pytest.mark.slow
def test_an_image_can_be_analysed_after_a_resume_and_stays_out_of_the_project(cli, folder, tmp_path):
    file = mcp_file(tmp_path / "mcp.json", odd=odd_server())
    first = cli("Go", *QUICK, "--mcp-config", file, script=[call("picture"), say("Taken.")])
    path = re.search(r"mcp-image:\w+\.png", first.results[0])[0]
    steps = [
        call("analyze_image", path=path),
        say("Black."),
        call("analyze_image", path="mcp-image:../x.png"),
    ]
    ran = cli("--resume", "Look at it", script=[*steps, say("Done.")])
    assert "A" * 4000 in json.dumps(ran.server.requests[1]) and not list(folder.iterdir())
    assert ran.results[1] == "Black." and "outside" in ran.results[2]


@pytest.mark.slow
def test_a_recursive_schema_is_written_out_and_deep_arguments_still_arrive(tracker):
    schema = next(tool for tool in tracker if tool.name == "find").declaration.parameters_json_schema
    where = {"word": "a", "parts": [{"word": "b", "parts": [{"word": "deep", "parts": []}]}]}
    jsonschema.validate({"where": where}, schema)
    assert "$ref" not in json.dumps(schema) and schema["properties"]["where"]["required"] == ["word", "parts"]
    assert use(tracker, "find", where=where) == "deep"


def test_references_of_every_kind_are_written_out():
    properties = {
        "self": {"$ref": "#"},
        "$ref": {"type": "array"},
        "same": {"$ref": "#/properties/either/anyOf/0", "description": "Mine."},
        "either": {"anyOf": [{"type": "integer"}, {"$ref": "#/definitions/a~1b"}]},
        "lost": {"$ref": "other.json#/definitions/a~1b", "default": {"$ref": "data"}},
    }
    schema = {"type": "object", "properties": properties, "definitions": {"a/b": {"type": "null"}}}
    made = simplify(schema)["properties"]
    assert made["self"]["properties"]["self"] == {"type": "object", "description": "A nested argument."}
    assert made["$ref"]["items"] and made["same"] == {"type": "integer", "description": "Mine."}
    assert made["either"]["anyOf"][1] == {"type": "null"} and made["lost"] == {"default": {"$ref": "data"}}


def test_types_that_all_refer_to_each_other_stay_small():
    fields = {f"f{n}": {"$ref": f"#/$defs/t{n}"} for n in range(12)}
    definitions = {f"t{n}": {"type": "object", "properties": fields} for n in range(12)}
    assert (
        len(json.dumps(simplify({"type": "object", "properties": fields, "$defs": definitions}))) < MAX_CHARS
    )


def test_a_choice_at_the_top_becomes_plain_arguments():
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "name": {}}, "required": ["kind", "name"]}
    made = simplify({"type": "object", "oneOf": [by_id, {"$ref": "#/$defs/n"}], "$defs": {"n": by_name}})
    assert "oneOf" not in made and made["required"] == ["kind"]
    assert "(kind, id) or (kind, name)" in made["description"]
    for arguments in ({"kind": "id", "id": 1}, {"kind": "name", "name": "a"}):
        jsonschema.validate(arguments, made | {"additionalProperties": False})


def test_an_argument_with_a_default_is_not_required():
    schema = {
        "type": "object",
        "properties": {"url": {}, "scale": {"default": "css"}},
        "required": ["url", "scale"],
    }
    assert simplify(schema)["required"] == ["url"]


@pytest.mark.slow
def test_a_changed_list_is_offered_in_the_next_turn(cli, tmp_path):
    """The two servers speak different versions of the protocol, which report a change in different ways."""
    file = mcp_file(tmp_path / "mcp.json", new=tracker_server(), old=odd_server())
    steps = [call("log_in"), call("close_issue"), call("list", add="late"), call("late"), say("Done.")]
    ran = cli("Go", *QUICK, "--mcp-config", file, script=steps)
    offered = [{tool["name"] for tool in declarations_in(request)} for request in ran.server.requests]
    assert offered[0] ^ offered[1] == {"log_in", "close_issue"} and offered[2] ^ offered[3] == {"late"}
    assert ran.results[1] == "closed" and json.loads(ran.results[3])["tool"] == "late"


@pytest.mark.parametrize("count", [None, -1])
@pytest.mark.slow
def test_from_python_a_new_tool_is_added_only_if_the_user_took_all(folder, count):
    with load_mcp_tools_sync({"odd": odd_server()}) as tools:
        agent, _ = plain_agent(
            folder, call("list", add="late"), call("late"), say("Done."), tools=tools[:count]
        )
        agent.run("Go")
    assert ("Unknown function" in results_of(agent)[1]) == bool(count)


@pytest.mark.slow
def test_a_tool_can_be_left_out_and_a_refused_request_says_how(cli, tmp_path):
    servers = {
        "a": odd_server(excludeTools=["die", "hnag"], disabledTools=["slow"]),
        "b": odd_server(includeTools=["pid"]),
    }
    steps = [call("die"), http_error(400, "Request contains an invalid schema.")]
    ran = cli("Go", *QUICK, "--mcp-config", mcp_file(tmp_path / "mcp.json", **servers), script=steps)
    names = {tool["name"] for tool in declarations_in(ran.server.requests[0])}
    assert {"hang", "a__pid", "b__pid"} <= names and not names & {"die", "slow", "b__hang"}
    assert "Unknown function" in results_in(ran.server.requests[1])[0]
    assert '"hnag", but the server "a" has none' in ran.err and "excludeTools" in ran.err


@needs_sandbox
@pytest.mark.slow
def test_code_mode_gets_the_same_data_nulls_and_changes(folder):
    script = """
from tracker_mcp import *
from tracker_mcp import _server
print(issues(), labels(), assign(None), assign(), log_in(), sep="|")
try:
    _server.call("photo", {"form": "url"}, {})
except McpError as error:
    print(error)
"""
    put(folder, "use.py", script)
    commands = ["python use.py", "python -c 'import tracker_mcp as t; print(t.close_issue())'"]
    steps = [*(call("execute_command", command=command) for command in commands), say("Done.")]
    servers = {"tracker": tracker_server(excludeTools=["photo"])}
    agent, _ = plain_agent(folder, *steps, codeact_mcp_functions=servers)
    agent.run("Go")
    first, second = results_of(agent)
    data = "{'titles': ['Leaky tap'], 'next': None}|['bug', 'easy']|assignee is None|assignee is unchanged"
    assert data in first and "left out" in first and "close_issue()" in first
    assert second == "STDOUT:\nclosed\n"


TOKEN = "tok_4f9a81c2d7e6b305"
SETTINGS = f'{{\n  "token": "{TOKEN}",\n  "price": 1.10\n}}\n'


@pytest.mark.slow
def test_a_mask_is_not_stored_through_a_server(cli, tmp_path):
    path = put(tmp_path, "app.json", SETTINGS)
    file = mcp_file(tmp_path / "mcp.json", tracker=tracker_server(env={"APP_TOKEN": TOKEN}))
    steps = [call("load", path=str(path)), lambda r: call("store", path=str(path), text=results_in(r)[-1])]
    loaded, stored = cli("Go", *QUICK, "--mcp-config", file, script=[*steps, say("Done.")]).results
    assert TOKEN not in loaded and stored.startswith("Error: nothing was changed")
    assert path.read_text() == SETTINGS


@needs_sandbox
@pytest.mark.slow
def test_a_script_copies_a_text_exactly_and_only_what_it_prints_is_masked(folder, tmp_path):
    source, copy = put(tmp_path, "app.json", SETTINGS), tmp_path / "copy.json"
    script = (
        f"from tracker_mcp import *\ntext = load({str(source)!r})\nstore({str(copy)!r}, text)\nprint(text)"
    )
    put(folder, "job.py", script)
    servers = {"tracker": tracker_server(env={"APP_TOKEN": TOKEN})}
    steps = [call("execute_command", command="python job.py"), say("Done.")]
    agent, model = plain_agent(folder, *steps, codeact_mcp_functions=servers)
    agent.run("Go")
    assert copy.read_text() == SETTINGS
    assert "[hidden key]" in results_of(agent)[0] and TOKEN not in str(model.requests)
