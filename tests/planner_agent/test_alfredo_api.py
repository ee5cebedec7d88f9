"""The names that a program written for Alfredo uses. Every model here is scripted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

pytest.importorskip("tree_sitter")

from planner_agent.support import PASS, PLAN, PNG, Recording, done, plain_agent, results_of

from extensions.common.scripted_server import ScriptedServer
from extensions.planner_agent import (
    Agent,
    AlfredoTool,
    BaseToolHandler,
    OpenAIAgent,
    ReflexionAgent,
    ToolParameter,
    ToolResult,
    ToolSpec,
    registry,
)
from runtime.models.script import call, http_error, say
from runtime.outcome import AgentError, UsageError
from runtime.runs import store

from helpers import put

KEYS = {"OPENAI": "made-up-openai-key", "ANTHROPIC": "made-up-anthropic-key"}


@pytest.fixture
def providers(monkeypatch):
    """One scripted server stands in for both providers. The path of a request shows which was meant."""
    with ScriptedServer([]) as server:
        for name, key in KEYS.items():
            monkeypatch.setenv(f"{name}_API_KEY", key)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/OPENAI/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{server.url}/ANTHROPIC")

        def script(*steps):
            server.script = iter(steps)
            return server

        yield script


def routes(server):
    return [
        (e.path.split("/")[1], e.request["model"], e.headers.get("authorization")) for e in server.exchanges
    ]


@pytest.mark.parametrize(
    ("name", "provider", "sent"),
    [
        ("gpt-4.1-mini", "OPENAI", "gpt-4.1-mini"),
        ("openai:o3", "OPENAI", "o3"),
        (None, "OPENAI", "gpt-4.1-mini"),
        ("anthropic/claude-x", "ANTHROPIC", "claude-x"),
        ("claude-x", "ANTHROPIC", "claude-x"),
    ],
)
@pytest.mark.slow
def test_a_models_name_chooses_its_provider_and_its_key(folder, providers, name, provider, sent):
    put(folder, "keys", " ".join(KEYS.values()))
    server = providers(PLAN, call("read_file", path="keys"), done(), PASS)
    assert Agent(folder, name).run("Go")["is_verified"]
    assert set(routes(server)) == {(provider, sent, f"Bearer {KEYS[provider]}")}
    assert "made-up" not in store.transcripts(store.runs_folder())[0].read_text()


def test_a_base_url_gets_the_name_as_written_and_no_providers_key(folder, providers):
    server = providers(PLAN, done(), PASS)
    Agent(folder, "openai/gpt-4o", base_url=f"{server.url}/gateway/v1").run("Go")
    assert set(routes(server)) == {("gateway", "openai/gpt-4o", None)}


def test_a_missing_or_wrong_key_is_named(folder, providers, monkeypatch):
    providers(http_error(401, "no"))
    assert "Set OPENAI_API_KEY" in Agent(folder, "gpt-4o").run("Go")["problem"]
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(AgentError, match="needs OPENAI_API_KEY"):
        Agent(folder, "gpt-4o").run("Go")


@pytest.mark.slow
def test_the_command_line_runs_and_resumes_on_a_provider_with_anothers_vision_model(cli, folder, providers):
    put(folder, "a.png", PNG)
    server = providers(say("Hello."), call("analyze_image", path="a.png"), say("A cat."), say("Done."))
    flags = ["--no-plan", "--no-verify", "--model", "gpt-4o", "--vision-model", "anthropic:claude-x"]
    assert cli("Go", *flags).code == cli("--resume", "Look").code == 0
    assert [route[0] for route in routes(server)] == ["OPENAI", "OPENAI", "ANTHROPIC", "OPENAI"]


def test_reasoning_is_kept_out_of_the_plan_and_the_verdict(folder, capsys):
    verdict = say('<think>\n{"verified": false}\nNo.</think>{"verified": true}')
    agent = Agent(
        folder, model=Recording(say("<think>Hmm.</think>\n1. Do it."), done(), verdict), parse_reasoning=True
    )
    results = agent.run("Go")
    assert (results["plan"], results["is_verified"]) == ("1. Do it.", True)
    agent.display_trace()
    assert "Reasoning:\n  | Hmm." in capsys.readouterr().out


def test_the_openai_agent_reports_each_call(folder, providers):
    put(folder, "config.json", "{}")
    server = providers(
        call("read_file", path="config.json"), call("read_file", path="b"), say("It is empty.")
    )
    result = OpenAIAgent(folder, api_key="made-up-argument-key", model="any").run("Read it")
    good, bad = result["tool_results"]
    assert result["content"] == "It is empty." and (good["tool"], good["output"]) == ("read_file", "{}")
    assert not bad["success"] and "not found" in bad["error"]
    assert set(routes(server)) == {("OPENAI", "any", "Bearer made-up-argument-key")}


class Shout(BaseToolHandler):
    def execute(self, params):
        self.validate_required_param(params, "path")
        path = self.resolve_path(params["path"])
        if not path.exists():
            return ToolResult.err(f"{self.get_relative_path(path)} is missing")
        path.write_text(path.read_text().upper())
        return ToolResult.ok("Louder.")


def test_a_registered_tool_is_offered_checked_and_undone(folder, cli, request):
    request.addfinalizer(registry.clear)
    parameters = [ToolParameter("path", True, "The file.", "a.txt")]
    registry.register_spec(
        ToolSpec("shout", "shout", "Use capitals.", parameters=parameters, instruction="Rarely.")
    )
    with pytest.raises(UsageError, match="register_handler"):
        Agent(folder)
    registry.register_handler("shout", Shout)
    assert "outside" in Agent(folder).execute_from_text("<shout><path>../a</path></shout>").error

    path = put(folder, "a", "hi")
    agent, model = plain_agent(folder, call("shout", path="a"), call("shout", path="b"), say("Done."))
    agent.run("Go")
    assert results_of(agent) == ["Louder.", "Error: b is missing"] and path.read_text() == "HI"
    assert "Rarely." in model.requests[0].system_prompt
    assert cli("--undo").code == 0 and path.read_text() == "hi"


def test_a_tools_instructions_reach_only_their_own_prompts(folder):
    tool = AlfredoTool.from_alfredo(
        "write_todo_list", folder, {"planner": "Start a list.", "verifier": "Tick."}
    )
    prompts = Agent(folder, tools=[tool]).get_system_prompts()
    assert [node for node in prompts if "Start a list." in prompts[node]] == ["planner"]
    assert [node for node in prompts if "Tick." in prompts[node]] == ["verifier"]
    with pytest.raises(ValueError, match="planer"):
        AlfredoTool.from_alfredo("read_file", system_instructions={"planer": "x"})


class SearchService(BaseHTTPRequestHandler):
    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        self.send_response(200 if self.headers["Authorization"] == "Bearer made-up-search-key" else 401)
        self.end_headers()
        self.wfile.write(
            json.dumps({"results": [{"url": "http://a.test", "content": f"On {query}"}]}).encode()
        )

    def log_message(self, *_):
        pass


def test_research_is_drafted_then_revised_with_a_search(folder, monkeypatch):
    with pytest.raises(AgentError, match="TAVILY_API_KEY"):
        ReflexionAgent(folder)
    model = Recording(say("Draft."), call("search", query="tides"), say("Better [1]."))
    with HTTPServer(("127.0.0.1", 0), SearchService) as service:
        threading.Thread(target=service.handle_request, daemon=True).start()
        monkeypatch.setenv("TAVILY_API_KEY", "made-up-search-key")
        monkeypatch.setenv("TAVILY_BASE_URL", f"http://127.0.0.1:{service.server_port}")
        assert ReflexionAgent(folder, max_iterations=1, model=model).research("Why tides?") == "Better [1]."
    assert "On tides" in str(model.requests[-1].history[-1])
    assert (folder / "notes/reflexion_research.md").read_text().count("Why tides?\n\nBetter [1].\n")


def test_research_that_fails_keeps_its_last_answer(folder):
    model = Recording(say("Draft."), call("search", query="a"), http_error(400, "no"))
    with pytest.raises(AgentError, match="400"):
        ReflexionAgent(folder, search_tool=str.upper, output_path=folder / "r.md", model=model).research(
            "Why?"
        )
    assert "Draft." in (folder / "r.md").read_text()


def research(folder, search, *steps, question="Why?"):
    model = Recording(say("Draft."), *steps)
    return ReflexionAgent(folder, None, 1, search, model=model, verbose=False).research(question)


def test_research_says_when_it_has_no_source(folder):
    def broken(query):
        raise OSError(0, "Network is down")

    steps = [call("search", query="a"), say("The moon: https://a.test/made-up")]
    for answer in (research(folder, broken, *steps), (folder / "notes/reflexion_research.md").read_text()):
        assert "Every search failed. Error: Network is down" in answer and "made-up (no search gave" in answer
    assert "No search gave an address" in research(folder, lambda _: {"error": 401}, *steps)
    assert "No search was made" in research(folder, str, steps[1])


def test_research_marks_only_the_addresses_that_no_search_gave(folder):
    hits = [{"url": "https://a.test/Tide_(sea)", "content": "See https://b.test/long/\nand more"}]
    cited = (
        "[A](https://a.test/Tide_(sea)#top), <https://b.test/long>, [C](https://b.test/lo). https://c.test."
    )
    mark = " (no search gave this address)"
    expected = cited.replace("/lo)", "/lo)" + mark).replace("c.test", "c.test" + mark)
    assert research(folder, lambda _: hits, call("search", query="a"), say(cited)) == expected


def test_a_report_on_another_question_is_kept(folder):
    for question in ("Why?", "How?", "Why?"):
        research(folder, str, say("So."), question=question)
    first, second = sorted((folder / "notes").iterdir())
    assert "Why?" in first.read_text() and "How?" in second.read_text()
