"""agent.yaml: which files are accepted, and how mistakes are reported."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yaml_agent.yaml_support import EXAMPLES, FIXTURES

from extensions.yaml_agent.agent.loading import load
from extensions.yaml_agent.spec.agent_file import AgentSpec
from extensions.yaml_agent.spec.documents import Document, FileMistakes
from runtime.settings import Settings

from helpers import put

LAB_OPS = (EXAMPLES / "lab-ops/agent.yaml").read_text()
# Every key and form that the examples in AgentForge's README use.
AGENTFORGE = """
# agent.yaml
tools:
  - name: collect_system_health
    description: "Measures the machine"
    when_to_use: "For its state"
    when_not_to_use: "For logs"
  - name: search_memory
    description: Looks in shared_memory.
    input_schema: '{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}'
workflow:
  mode: respond_or_tool
  max_tool_cycles: 8
  reflection_rounds: 2
  agents:
    - name: lab-ops
      agent_dir: agents/lab-ops
      description: Health and logs
guardrails:
  must:
    - measure first
  must_not:
    - make figures up
eval:
  judge_model: "gemma4:e4b"
  criteria:
    - true to the data
deployment:
  provider: mock
"""


def parse(path):
    return Document.read(path).parse(AgentSpec)


def test_agentforges_keys_are_accepted_and_its_worker_paths_found_from_any_folder(project):
    worker = project.agent(name="lab-ops")
    agent = load(project.agent(AGENTFORGE), Settings.load())
    assert (agent.name, agent.spec.version) == ("helper", 1)
    assert agent.spec.tools[1].input_schema["required"] == ["query"]
    assert agent.workers["agents/lab-ops"].folder == worker


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("name: a\ngaurdrails: {}", 2, 'Did you mean "guardrails"?'),
        ("workflow:\n  Max_Tool_Cycles: 3", 2, 'Did you mean "max_tool_cycles"?'),
        ("name: a\nzzz:", 2, "Use one of: version, name"),
        ("guardrails:\nmust_not: [lie]", 2, 'It goes under "guardrails:"'),
        ("tools:\n  - name: search_memory\n    when_to_us: x", 3, 'Did you mean "when_to_use"?'),
        ("name: a\n\nname: b", 3, '"name" is given twice'),
        ("memory:\n  enabled: true\n  enabled: false", 3, '"enabled" is given twice'),
        ("deployment:\n  provider: olama", 2, 'Did you mean "ollama"?'),
        ("deployment:\n  provider: openai", 1, "Add both model and base_url"),
        ("deployment:\n  base_url: localhost:11434", 1, "http://localhost:11434/v1"),
        ("workflow:\n  max_tool_cycles: 0", 2, "greater than or equal to 1"),
        ("workflow:\n  max_tool_cycles: many", 2, "valid integer"),
        ("workflow:\n  agents:\n    - name: a", 3, "agent_dir is missing"),
        ("guardrails:\n  must:\n    - fine\n    - say: hello", 4, "Put quotes around it"),
        ("name: a\nversion: 2\nnovelty: 1", 2, "Upgrade Agent Smith"),
        ("memory:\n\tenabled: true", 2, "has a tab"),
        ("name: a\ndescription: note: this", 2, "put quotes around"),
        ('name: "open\ndescription: b', 1, "not valid YAML"),
        ('name: a\ndescription: "C:\\Users"', 2, "Use single quotes"),
        ("```yaml\nname: a\n```", 1, "code fence"),
        ("version: '1'", 1, "without quotes"),
        ("guardrails:\n  must:\n    \u2013 a\n    \u2013 b", 2, "plain hyphen"),
        ("guardrails:\n  must:\n    -a\n    -b", 2, "and a space"),
        ("# nothing yet", 1, "the file is empty"),
        ("- a list", 1, "key: value"),
        ("tools:\n  - search_memory\n  - colect_system_health", 3, 'Did you mean "collect_system_health"?'),
        ("tools:\n  - search_memory\n  - search_memory", 3, "listed twice"),
        ("tools:\n  - run_bash", 2, "Add access.workdir"),
        ("tools:\n  - run_agent", 2, "Add workflow.agents"),
        ("tools: [search_memory]\nworkflow:\n  mode: respond", 3, "respond_or_tool"),
        ("tools:\n  - name: search_memory\n    input_schema: '{oops'", 3, "not valid JSON"),
        ("tools:\n  - name: search_memory\n    input_schema: {type: thing}", 3, "not a JSON Schema"),
        (
            "tools:\n  - name: search_memory\n    input_schema: {type: object}",
            3,
            'needs the argument "query"',
        ),
        ("access:\n  hosts: [https://example.test/x]", 2, "is not a host"),
        ("access:\n  workdir: .", 2, "could rewrite an agent.yaml"),
        ("access:\n  read:\n    - agent.yaml", 3, "is a file"),
        ("access:\n  workdir: ../../../yaml-home/tool_registry", 2, "registered tools"),
        ("workflow:\n  agents:\n    - name: me\n      agent_dir: .", 4, "cycle: helper -> helper"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_its_file_its_line_and_a_suggestion(project, text, line, advice):
    path = project.agent(text) / "agent.yaml"
    said = project.command("validate-agent", "--path", path)
    assert said.code == 1
    assert said.err.startswith(f"{path}:{line}: ")
    assert advice in said.err


def test_a_folder_that_holds_the_home_folder_is_refused(project):
    project.set(HOME=put(project.root, "people/me/notes.txt").parent)
    folder = project.agent("access:\n  read: ../../people")
    assert "holds your home folder" in project.command("validate-agent", "--path", folder).err


def test_an_agent_cannot_be_given_its_workers_file_to_change(project):
    project.agent(name="worker")
    folder = project.agent("access: {workdir: ../worker}\nworkflow: {agents: [{name: w, agent_dir: worker}]}")
    assert "could rewrite an agent.yaml" in project.command("validate-agent", "--path", folder).err


def test_all_format_mistakes_are_reported_together_in_order(project):
    said = project.command(
        "validate-agent", "--path", project.agent("toolz: []\nmemory: {max_turns: x}\nnme: a")
    )
    assert [line.split(":")[1] for line in said.err.splitlines()] == ["1", "2", "3"]


@pytest.mark.parametrize(
    "saved",
    [
        LAB_OPS.replace("\n", "\r\n").encode("utf-8-sig"),
        LAB_OPS.replace(" ", "\u00a0").encode(),
        LAB_OPS.replace("provider: ollama", "provider: Ollama").encode(),
        LAB_OPS.replace("[logs]", "logs").replace("version: 1\n", "").encode(),
        f"---\n{LAB_OPS}\nmemory:\n\n".encode(),
    ],
    ids=["notepad", "no-break spaces", "capital", "one for a list, no version", "empty section"],
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, saved):
    assert parse(put(tmp_path, "agent.yaml", saved)) == parse(EXAMPLES / "lab-ops/agent.yaml")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    with pytest.raises(FileMistakes, match="UTF-8"):
        parse(put(tmp_path, "agent.yaml", "name: a\ndescription: café\n".encode(encoding)))


def test_a_misnamed_file_is_pointed_out(project):
    put(project.root, "a/agent.yaml.txt", "name: a")
    assert (
        "Rename agent.yaml.txt"
        in project.command("run", "--agent-dir", project.root / "a", "--input", "x").err
    )


PIECES = [*AgentSpec.model_fields, *":-[]{}'\"?!|1 \n\t", "&a", "*a", "<<:", "1.5"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, ": ", "\n  ", "- ", "2026-13-45", "null"]), max_size=14))
@pytest.mark.slow
def test_no_text_gets_a_traceback(tmp_path_factory, pieces):
    path = put(tmp_path_factory.getbasetemp(), "fuzzed/agent.yaml", "".join(pieces))
    try:
        assert parse(path).version == 1
    except FileMistakes as error:
        assert str(error).startswith(f"{path}:")


def test_what_is_absent_is_a_warning_for_one_file_and_a_mistake_for_a_project_or_a_run(project):
    folder = project.agent("access:\n  read: [logs]\nworkflow:\n  agents:\n    - {name: w, agent_dir: ../w}")
    alone = project.command("validate-agent", "--path", folder / "agent.yaml")
    assert (alone.code, alone.err.count("Warning")) == (0, 2)
    for words in (["validate", "--root", project.root], ["run", "--agent-dir", folder, "--input", "x"]):
        said = project.command(*words)
        assert said.code == 1
        assert "agent.yaml:2: there is no folder" in said.err
        assert "agent.yaml:5: there is no agent.yaml" in said.err


def test_validate_fails_where_there_is_nothing_to_check(project):
    assert project.command("validate", "--root", project.root).code == 1


def test_every_example_and_its_dataset_is_valid(project):
    said = project.command("validate", "--root", EXAMPLES)
    assert (said.code, said.out.splitlines()[-1]) == (0, "12 of 12 files are valid.")


def test_the_published_schema_is_current_and_agrees_with_the_reader(project):
    from jsonschema import Draft202012Validator

    schema = json.loads((EXAMPLES.parent / "agent.schema.json").read_text())
    assert json.loads(project.command("schema").out) == schema
    validator = Draft202012Validator(schema)
    for path in [*EXAMPLES.glob("*/agent.yaml"), project.agent(AGENTFORGE) / "agent.yaml"]:
        validator.validate(Document.read(path).data)
    assert not validator.is_valid({"workflow": {"max_cycles": 3}})


def test_version_1_still_opens_whole():
    path = Path(FIXTURES / "v1/every_key.yaml")
    written = json.loads(json.dumps(Document.read(path).data))
    assert parse(path).model_dump(exclude_unset=True) == written
