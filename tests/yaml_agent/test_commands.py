"""wizard, generate, run, the providers, and the demo."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from yaml_agent.yaml_support import echo, offered, owner, verdict

from extensions.yaml_agent.agent.loading import load
from extensions.yaml_agent.agent.providers import Choice, choose, choose_judge
from extensions.yaml_agent.spec.agent_file import AgentSpec, Deployment
from runtime.models.script import call, http_error, say
from runtime.settings import Settings

from helpers import KEY, put

pytestmark = pytest.mark.slow

ARTIFACTS = ["system_prompt.md", "runtime.yaml", "tools.yaml", "eval.yaml", "README.md"]
OLLAMA = "http://localhost:11434/v1"


def wizard(project, *lines):
    with put(project.home, "typed", "\n".join([*lines, ""])).open() as typed:
        project.monkeypatch.setattr(sys, "stdin", typed)
        return project.command("wizard", "--root", project.root)


def test_the_wizard_asks_again_after_a_typo_and_writes_an_agent_that_runs(project):
    taken = project.agent(name="taken")
    said = wizard(
        project,
        *("../up", "taken", "scribe", "Notes: short ones", "", "dry"),
        *("write_fil", "Write_File, http_get", "", "http://x.test", "x.test", "three", "3"),
        *("be brief", "", "say: never # ever", "", "mock"),
    )
    assert said.code == 0
    assert 'Did you mean "write_file"?' in said.err
    assert (taken / "agent.yaml").read_text() == "description: A test agent"
    spec = load(project.root / "agents/scribe", Settings.load()).spec
    assert (spec.description, spec.memory.max_turns) == ("Notes: short ones", 3)
    assert (spec.access.workdir, spec.access.hosts) == ("work", ["x.test"])
    assert spec.guardrails.must_not == ["say: never # ever"]
    assert (project.root / "agents/agent.schema.json").exists()
    project.set(AGENT_BASE_URL="")
    ran = project.command("run", "--agent-dir", project.root / "agents/scribe", "--input", "Hi")
    assert json.loads(ran.out)["output"] == "[mock] Hi"


def test_the_wizard_asks_again_for_whatever_run_would_refuse(project):
    said = wizard(
        project,
        *("shop", "", "", ""),
        *("write_file", ".", "read_file", "none", "read_file", "$NOT_SET", "none"),
        *("", "", ""),
        *("", "", "localhost:11434", "", "", "http://a.test:port", "gemini", "qwen3.5:9b", "mock"),
    )
    assert (said.code, said.err.count("questions again")) == (0, 6)
    assert load(project.root / "agents/shop", Settings.load()).spec.deployment.provider == "mock"


def test_the_cores_env_file_gets_no_data_and_gives_no_key(project):
    local, hosted = project.script(say("Local"), say("Local")), project.web(lambda _: (400, {}))
    project.set(AGENT_BASE_URL="")
    folder = project.agent(f"deployment: {{model: mine, base_url: '{local.url}'}}")
    for server in (hosted, local):
        lines = f"AGENT_BASE_URL={server.url}/v1\nAGENT_MODEL=other\nAGENT_API_KEY={KEY}"
        put(Path(os.environ["XDG_CONFIG_HOME"]), "agent-smith/.env", lines)
        assert project.command("run", "--agent-dir", folder, "--input", "Hi").code == 0
    sent = [(each.request["model"], each.headers.get("authorization")) for each in local.exchanges]
    assert sent == [("mine", None), ("mine", f"Bearer {KEY}")] and not hosted.seen


def test_an_interrupted_wizard_writes_nothing(project):
    assert wizard(project, "half").code == 130
    assert not list(project.root.iterdir())


def test_generate_follows_the_file_and_keeps_what_a_person_wrote(project):
    folder = project.agent("persona: A first role.\ntools: [search_memory]")
    put(folder, "README.md", "My own notes")
    assert project.command("generate", "--path", folder / "agent.yaml").code == 0
    assert {path.name for path in folder.iterdir()} == {"agent.yaml", *ARTIFACTS}
    edited = (folder / "eval.yaml").read_text() + "# mine\n"
    put(folder, "eval.yaml", edited)
    put(folder, "tools.yaml", (folder / "tools.yaml").read_text().replace("\n", "\r\n"))

    project.agent("persona: A second role.\ntools: [save_memory]")
    said = project.command("generate", "--path", folder / "agent.yaml")
    assert [line.split()[0] for line in said.out.splitlines()] == ["wrote", "wrote", "wrote", "kept", "kept"]
    assert ((folder / "README.md").read_text(), (folder / "eval.yaml").read_text()) == (
        "My own notes",
        edited,
    )
    assert "save_memory" in (folder / "tools.yaml").read_text()
    project.ask(folder, say("Hi"))
    sent = project.model.requests[0]["messages"][0]["content"]
    assert (folder / "system_prompt.md").read_text().partition("\n")[2] == f"{sent}\n"


def test_the_persona_the_rules_and_the_hints_reach_the_model(project):
    folder = project.agent("""
        persona: {role: You are Q., tone: dry, style: lists, instructions: Count twice.}
        guardrails: {must: [cite]}
        tools:
          - {name: search_memory, description: Finds., when_to_use: Often, when_not_to_use: At night}
    """)
    project.ask(folder, say("Hi"), verdict())
    request = project.model.requests[0]
    system = request["messages"][0]["content"]
    assert all(text in system for text in ("You are Q.", "dry", "lists", "Count twice.", "You must:\n- cite"))
    described = offered(request)["search_memory"]["description"]
    assert described == "Finds.\nWhen to use: Often\nWhen not to use: At night"


def test_run_prints_json_or_text_and_continues_its_conversation(project):
    project.script(forever=echo)
    ask = ["run", "--agent-dir", project.agent(), "--input"]
    raw = json.loads(project.command(*ask, "one").out)
    assert (raw["output"], raw["metadata"]["status"]) == ("one", "answered")
    assert project.command(*ask, "two", "--mode", "pretty").out == "one|two\n"
    assert project.command(*ask, "three", "--mode", "pretty", "--conversation", "other").out == "three\n"
    assert project.command(*ask, "four", "--mode", "pretty", "--reset").out == "four\n"


def test_a_failed_run_exits_1_with_json_and_the_cause(project):
    project.script(http_error(404, "no such model"))
    said = project.command("run", "--agent-dir", project.agent(), "--input", "Hi")
    assert (said.code, json.loads(said.out)["metadata"]["status"]) == (1, "error")
    assert "no such model" in said.err


@pytest.mark.parametrize("words", [[], ["fly"], ["run"], ["run", "--agent-dir", ".", "--input", " "]])
def test_bad_usage_exits_2(project, words):
    assert project.command(*words).code == 2


def test_the_core_can_undo_what_a_run_wrote(project):
    from main import main

    folder = project.agent("tools: [write_file]\naccess: {workdir: work}")
    project.script(call("write_file", path="a.txt", content="new"), say("Done"))
    project.command("run", "--agent-dir", folder, "--input", "Write")
    assert (folder / "work/a.txt").read_text() == "new"
    assert main(["--undo", "--working-dir", str(folder / "work")]) == 0
    assert not (folder / "work/a.txt").exists()


@pytest.mark.parametrize(
    ("deployment", "settings", "expected"),
    [
        ({}, {}, Choice("ollama", "qwen3.5:9b", OLLAMA)),
        (
            {"base_url": "http://box.test:11434/"},
            {},
            Choice("ollama", "qwen3.5:9b", "http://box.test:11434/v1"),
        ),
        ({"model": "a"}, {"AGENT_MODEL": "b"}, Choice("ollama", "b", OLLAMA)),
        ({"provider": "gemini", "model": "gemini-x"}, {}, Choice("gemini", "gemini-x")),
        (
            {"provider": "mock", "model": "a"},
            {"AGENT_BASE_URL": "http://b.test"},
            Choice("openai", "a", "http://b.test"),
        ),
    ],
)
def test_the_settings_override_the_file(deployment, settings, expected):
    assert choose(Deployment(**deployment), Settings({"test": settings})) == expected


def test_a_judge_is_on_gemini_or_beside_the_agent():
    def judge(name, **deployment):
        return choose_judge(AgentSpec(eval={"judge_model": name}, deployment=deployment), Settings({}))

    assert judge("gemini-x") == Choice("gemini", "gemini-x")
    assert judge("gemma4:e4b", base_url="http://a.test/v1") == Choice(
        "ollama", "gemma4:e4b", "http://a.test/v1"
    )
    assert judge("gemma4:e4b", provider="gemini") == Choice("ollama", "gemma4:e4b", OLLAMA)
    assert judge("gemini-x", provider="mock").provider == "mock"


@pytest.mark.parametrize(("provider", "effort"), [("ollama", "none"), ("openai", None)])
def test_only_ollama_is_asked_not_to_think(project, provider, effort):
    model = project.script(say("Hi"))
    project.set(AGENT_BASE_URL="", AGENT_MODEL="from-settings")
    folder = project.agent(f"deployment: {{provider: {provider}, model: m, base_url: '{model.url}/v1'}}")
    project.command("run", "--agent-dir", folder, "--input", "Hi", "--model", "from-flag")
    assert (model.requests[0]["model"], model.requests[0].get("reasoning_effort")) == ("from-flag", effort)


def test_the_whole_pipeline_keeps_geminis_rules(project):
    folder = project.agent("""
        deployment: {provider: gemini}
        tools: [search_memory]
        workflow: {max_tool_cycles: 1, reflection_rounds: 1}
        guardrails: {must_not: [lie]}
    """)
    turn = [call("search_memory", query="x"), say("a"), say("b"), say('{"violations": [1]}'), say("c")]
    model = project.script(*[*turn, say('{"violations": []}')] * 2)
    project.set(AGENT_BASE_URL="", GEMINI_API_KEY=KEY)
    service = project.service(folder)
    assert [service.ask("Go", owner("cli:a")).output for _ in range(2)] == ["c", "c"]
    assert not model.refusals
    assert all("generateContent" in exchange.path for exchange in model.exchanges)


def test_the_mock_makes_the_call_that_it_is_given_and_judges_nothing(project):
    folder = project.agent("""
        deployment: {provider: mock}
        tools: [search_memory]
        workflow: {reflection_rounds: 1}
        guardrails: {must_not: [lie]}
    """)
    project.set(AGENT_BASE_URL="")
    answer = project.service(folder).ask('search_memory {"query": "x"}', owner())
    assert (answer.output, answer.metadata["guardrail_status"]) == ("[mock] No note matches.", "unchecked")


def test_the_demo_answers_on_four_channels_and_leaves_nothing(user):
    ran = user.python("-m", "extensions.yaml_agent", "demo")
    assert ran.code == 0
    cli, http, mcp, telegram = ran.out.strip().split("\n\n", 3)
    assert "In use: cpu" in cli and "In use: cpu" in mcp
    assert "no space left on device" in http
    assert "was corrected" in telegram and "41 degrees" not in telegram
    assert "scripted" in ran.err
    assert not list(user.home.iterdir())


def test_without_the_extra_it_says_how_to_install_it(clone):
    code = "import sys, installed; sys.modules['tqdm'] = None; installed.yaml()"
    done = subprocess.run([sys.executable, "-c", code], cwd=clone, capture_output=True, text=True)
    assert done.returncode == 1
    assert "--extra yaml" in done.stderr and "Traceback" not in done.stderr
