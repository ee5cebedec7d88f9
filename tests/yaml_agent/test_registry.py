"""Agents that make tools."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from yaml_agent.yaml_support import EXAMPLES, FIXTURES, offered, verdict

from extensions.common.gemini_json import results_in
from extensions.yaml_agent.spec.documents import FileMistakes
from extensions.yaml_agent.storage.registry import Registry
from functions.errors import ToolError
from runtime.models.script import call, say

from helpers import needs_sandbox, put

pytestmark = pytest.mark.slow

BUILDER = "tools: [register_tool_file]\naccess: {workdir: work}"
COUNT = """
def count(text: str, times: int = 1) -> dict:
    print("noise")
    return {"words": len(text.split()) * times}
"""
TESTS = "from counting import count\n\ndef test_it():\n    assert count('a b') == {'words': 2}\n"
ANY = {"type": "object", "properties": {}}


def register(name="count", path="counting.py", test_path="test_counting.py"):
    return call("register_tool_file", name=name, path=path, test_path=test_path, description="Counts words")


@needs_sandbox
def test_a_tool_is_built_tested_registered_and_then_used_by_another_agent(project):
    builder = shutil.copytree(EXAMPLES / "tool-builder", project.root / "agents/tool-builder")
    answer = project.ask(
        builder,
        call("write_file", path="counting.py", content=COUNT),
        call("write_file", path="test_counting.py", content=TESTS),
        call("run_bash", command="pytest -q --disable-plugin-autoload"),
        register(),
        call("count", text="one two three"),
        say("Registered"),
        verdict(),
    )
    *_, tested, registered, used = results_in(project.model.requests[-2])
    assert answer.output == "Registered"
    assert "1 passed" in tested and "is registered" in registered
    assert used == '{"words": 3}'
    assert ["count" in offered(request) for request in project.model.requests[3:5]] == [False, True]

    shutil.rmtree(builder / "work")
    user = project.agent("tools: [count]")
    good, bad = project.results(user, call("count", text="a b", times=2), call("count", text=5))
    assert good == '{"words": 4}' and "must be of type string" in bad
    assert offered(project.model.requests[0])["count"]["parameters"]["required"] == ["text"]
    assert "counting" not in sys.modules

    for agent, has_it in (
        (project.agent(BUILDER, "maker"), True),
        (project.agent("tools: [save_memory]"), False),
    ):
        project.results(agent)
        assert ("count" in offered(project.model.requests[0])) is has_it


@needs_sandbox
@pytest.mark.parametrize(
    ("tests", "step", "reason"),
    [
        (TESTS.replace("2}", "3}"), register(), "1 failed"),
        ("import counting\n", register(), "No test ran"),
        ("import counting, pytest\n@pytest.mark.skip\ndef test_it(): pass\n", register(), "No test ran"),
        ("def test_it(): pass\n", register(), "does not import counting"),
        ("import helper\n" + TESTS, register(), "No module named 'helper'"),
        (TESTS + "    open('counting.py', 'a').write('#')\n", register(), "changed counting.py"),
        ("def test_it(:\n", register(), "not valid Python"),
        (TESTS, register("missing"), "has no function named missing"),
        (TESTS, register("run_bash"), "built-in"),
        (TESTS, register("../count"), "name must be"),
        (TESTS, register(test_path="counting.py"), "a file of their own"),
        (TESTS, register(path="../agent.yaml"), "outside"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_tool_that_fails_a_check_is_not_registered(project, tests, step, reason):
    folder = project.agent(BUILDER)
    for name, text in {"counting.py": COUNT, "test_counting.py": tests, "helper.py": ""}.items():
        put(folder / "work", name, text)
    (result,) = project.results(folder, step)
    assert result.startswith("Error:") and reason in result
    assert Registry(project.home).tools() == {}


@needs_sandbox
def test_agentforges_arguments_register_a_function_under_another_name(project):
    theirs = {
        "source_path": "counting.py",
        "tool_name": "words",
        "function_name": "count",
        "description": "Counts",
    }
    theirs |= {"input_schema": "{}", "created_by": "builder"}
    schema = json.dumps({"type": "object", "properties": {name: {"type": "string"} for name in theirs}})
    folder = project.agent(
        f"spec_version: '0.1'\ntools: [{{name: register_tool_file, input_schema: '{schema}'}}]"
    )
    put(folder, "work/counting.py", COUNT)
    put(folder, "work/test_counting.py", TESTS)
    _, used = project.results(folder, call("register_tool_file", **theirs), call("words", text="a b c"))
    assert (used, Registry(project.home).tools()["words"].created_by) == ('{"words": 3}', "builder")


@needs_sandbox
def test_a_missing_tool_is_named_with_the_command_that_adds_it(project):
    folder = project.agent("tools: [count]")
    before = project.command("validate-agent", "--path", folder)
    assert before.code == 1 and "register-tool --name count --path" in before.err
    words = [
        "register-tool",
        "--name",
        "count",
        "--description",
        "Counts",
        "--path",
        put(project.root, "counting.py", COUNT),
    ]
    failed = project.command(
        *words, "--test-path", put(project.root, "test_bad.py", TESTS.replace("2}", "3}"))
    )
    assert failed.code == 1 and "did not pass" in failed.err
    assert project.command(*words, "--test-path", put(project.root, "test_good.py", TESTS)).code == 0
    assert project.command("validate-agent", "--path", folder).code == 0


@needs_sandbox
def test_a_tools_tests_run_confined(project):
    folder, mark = project.agent(BUILDER), project.root / "mark"
    put(folder, "work/counting.py", COUNT)
    put(folder, "work/test_counting.py", TESTS + f"    open({str(mark)!r}, 'w')\n")
    assert "PermissionError" in project.results(folder, register())[0]
    assert not mark.exists()


@needs_sandbox
def test_a_registered_tool_runs_in_another_process_with_its_callers_folders(project):
    source = b"import os, pathlib\nasync def peek(path: pathlib.Path):\n"
    source += b"    return f'{os.getpid()} {path.read_text()}'\n"
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    Registry(project.home).add("peek", "Reads", schema, "peek.py", {"peek.py": source})
    step = call("peek", path=str(put(project.root, "data/a.txt", "words")))
    (allowed,) = project.results(project.agent("tools: [peek]\naccess: {read: ../../data}"), step)
    (denied,) = project.results(project.agent("tools: [peek]"), step)
    pid, text = allowed.split()
    assert (text, int(pid) == os.getpid()) == ("words", False)
    assert denied.startswith("Error: peek failed") and "PermissionError" in denied


def test_a_built_in_wins_even_over_an_edited_manifest(project):
    Registry(project.home).add("search_memory", "Mine", ANY, "m.py", {"m.py": b""})
    folder = project.agent(BUILDER.replace("[", "[search_memory, "))
    assert project.results(folder, call("search_memory", query="x")) == ["No note matches."]


ADDING = """
import sys; from pathlib import Path
from extensions.yaml_agent.storage.registry import Registry
_, home, who = sys.argv
print(flush=True); input()
for name in (*(f"{who}{n}" for n in range(8)), "both"):
    Registry(Path(home)).add(name, who, {"type": "object"}, "m.py", {"m.py": who.encode()})
"""


def test_two_processes_register_at_once_and_a_reader_never_sees_half(project, clone):
    registry, pipes = Registry(project.home), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", ADDING, project.home]
    with (
        subprocess.Popen([*command, "a"], cwd=clone, **pipes) as a,
        subprocess.Popen([*command, "b"], cwd=clone, **pipes) as b,
    ):
        for process in (a, b):
            process.stdout.readline()
        for process in (a, b):
            os.write(process.stdin.fileno(), b"\n")
        while a.poll() is None or b.poll() is None:
            assert all(
                (registry.folder / t.file).read_text() == t.description for t in registry.tools().values()
            )
    assert (a.returncode, b.returncode, len(registry.tools())) == (0, 0, 17)


def test_a_registration_that_fails_at_the_last_step_leaves_the_old_tool(project):
    registry = Registry(project.home)
    old = registry.add("tool", "Old", ANY, "m.py", {"m.py": b"old"})
    project.monkeypatch.setattr("extensions.yaml_agent.storage.registry.to_yaml", lambda _: os.close(-1))
    with pytest.raises(OSError):
        registry.add("tool", "New", ANY, "m.py", {"m.py": b"new"})
    assert registry.tools() == {"tool": old}
    assert (registry.folder / old.file).read_bytes() == b"old"


@needs_sandbox
def test_version_1_still_runs_and_a_newer_one_is_refused(project):
    registry = Registry(project.home)
    shutil.copytree(FIXTURES / "v1/tool_registry", registry.folder)
    assert project.results(project.agent("tools: [double]"), call("double", number=21)) == ["42"]
    registry.manifest.write_text("version: 2\n")
    with pytest.raises(FileMistakes, match="Upgrade"):
        registry.add("tool", "New", ANY, "m.py", {"m.py": b""})
    assert registry.manifest.read_text() == "version: 2\n"


def test_an_agent_replaces_only_a_tool_that_it_registered_itself(project):
    registry = Registry(project.home)

    def add(agent):
        return registry.add("double", "New", ANY, "m.py", {"m.py": b""}, agent=agent)

    shutil.copytree(FIXTURES / "v1/tool_registry", registry.folder)
    with pytest.raises(ToolError, match="somebody else"):  # without an agent's name, a tool is the user's
        add("/agents/a")
    shutil.copy(FIXTURES / "v2/registry.yaml", registry.manifest)
    with pytest.raises(ToolError, match="somebody else"):
        add("/agents/b")
    assert add("/agents/a") == registry.tools()["double"] and add(None) == registry.tools()["double"]


@needs_sandbox
def test_the_model_cannot_register_over_the_users_tool(project):
    theirs = Registry(project.home).add("count", "Mine", ANY, "m.py", {"m.py": b""})
    folder = project.agent(BUILDER)
    put(folder, "work/counting.py", COUNT)
    put(folder, "work/test_counting.py", TESTS)
    assert "Choose another name" in project.results(folder, register())[0]
    assert Registry(project.home).tools() == {"count": theirs}
