import asyncio
import subprocess
import sys

import pytest

pytest.importorskip("tree_sitter")

from planner_agent.support import FAIL, PASS, PLAN, Recording, done, plain_agent, results_of, served

from extensions.common.scripted_server import ScriptedServer
from extensions.planner_agent import Agent, create_langchain_tools, run_agentic_task
from runtime.models.script import call, http_error, say
from runtime.outcome import AgentError, UsageError

from helpers import ROOT, put

WRITE = "<write_to_file>\n<path>a.txt</path>\n<content>\n{}\n</content>\n</write_to_file>"


@pytest.mark.slow
def test_a_run_from_async_code_gives_results_and_a_trace(folder, monkeypatch, capsys):
    async def caller():
        return agent.run("Write it")

    write = call("write_to_file", path="a.txt", content="hi")
    with served(monkeypatch, PLAN, done(), FAIL, say("1. Write."), write, done("Written."), PASS) as server:
        agent = Agent(folder, "gemini-x")
        results = asyncio.run(caller())
    assert results is agent.results and "gemini-x" in server.exchanges[0].path
    wanted = {"final_answer": "Written.", "is_verified": True, "plan": "1. Write.", "plan_iteration": 2}
    assert wanted.items() <= results.items() and results["changed_files"] == ["a.txt"]
    assert capsys.readouterr() == ("", "")
    agent.display_trace()
    trace = capsys.readouterr().out
    assert all(text in trace for text in ("Write it", "1. Do it.", "write_to_file", "failed", "Written."))


def test_a_run_that_fails_says_so_even_when_quiet(folder, capsys):
    results = run_agentic_task("Go", folder, model=Recording(PLAN, done()), recursion_limit=2)
    assert (results["status"], results["is_verified"]) == ("unverified", False)
    assert "not verified" in capsys.readouterr().err


def test_a_missing_key_is_raised_only_when_a_model_is_needed(folder):
    agent = Agent(folder)
    assert agent.execute_from_text("<list_files></list_files>").success
    with pytest.raises(AgentError, match="GEMINI_API_KEY"):
        agent.run("Go")


def test_the_users_own_functions_are_tools(folder):
    def add(first: int, second: int = 2) -> dict:
        """Add two numbers."""
        return {"sum": first + second}

    async def shout(text: str):
        return text.upper()

    steps = [call("add", first=1), call("add", first="x"), call("shout", text="a"), say("Done.")]
    agent, model = plain_agent(folder, *steps, tools=["read_file", add, shout])
    agent.run("Go")
    total, mistake, loud = results_of(agent)
    assert (total, loud) == ('{"sum": 3}', "A") and "must be of type integer" in mistake
    assert model.requests[0].declarations[1].description == "Add two numbers."


@pytest.mark.parametrize("tools", [["teleport"], ["read_file", "read_file"], [3], [lambda: 1]])
def test_a_wrong_tool_is_refused_at_once(folder, tools):
    with pytest.raises(UsageError):
        Agent(folder, tools=tools)


@pytest.mark.slow
def test_prompts_are_set_read_previewed_and_reset(folder):
    agent = Agent(folder, model=(model := Recording(PLAN, done(), PASS)))
    defaults = agent.get_system_prompts()
    agent.set_planner_prompt('Reply as {"steps": []}, not {prose}.')
    agent.set_agent_prompt("T={task} P={plan} {{x}} {tool_instructions}")
    agent.set_verifier_prompt("Be strict.")
    agent.set_replan_prompt("{task}|{previous_plan}|{verification_feedback}|{tool_instructions}")
    assert agent.get_prompt_template("verifier") == "Be strict."
    assert agent.get_system_prompts()["replan"].startswith("<task>|<plan>|<feedback>|")

    agent.run("Print {plan} and {{0}}")
    planner, actor, verifier = (request.system_prompt for request in model.requests)
    assert (
        planner.index("Print {plan}")
        < planner.index('{"steps": []}, not {prose}')
        < planner.index("read_file")
    )
    assert actor.startswith("T=Print {plan} and {{0}} P=1. Do it. {x} ")
    assert "Be strict." in verifier
    agent.reset_prompts()
    assert agent.get_prompt_template("agent") is None and agent.get_system_prompts() == defaults


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{task}", "{plan} is missing"),
        ("{task}{plan}{tool_instructions}{paln}", "{paln} is unknown"),
        (None, "reset"),
    ],
)
def test_a_wrong_template_names_its_fault(folder, template, cause):
    with pytest.raises(ValueError, match=cause):
        Agent(folder).set_agent_prompt(template)


@pytest.mark.parametrize("name", ["main", "config"])
def test_a_callers_own_module_that_would_shadow_ours_is_named_and_not_run(tmp_path, name):
    theirs = put(tmp_path, f"{name}.py", "print('theirs was run')")
    script = put(tmp_path, "use.py", "from extensions.planner_agent import Agent")
    ran = subprocess.run(
        [sys.executable, script], env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert f"{theirs} shadows" in ran.stderr and not ran.stdout


def test_tagged_calls_drive_a_server_that_has_no_function_calling(folder):
    content = "<b>if a < b</b> </content> & </write_to_file>"
    read = "<read_file><path>a.txt</path><limit>1</limit></read_file>"
    steps = [
        f"I write.\n{WRITE.format(content)}",
        read,
        "<read_file><path>a.txt",
        "I used <read_file> there.",
    ]
    with ScriptedServer(map(say, steps)) as server:
        options = {"base_url": f"{server.url}/v1", "tagged_calls": True, "enable_verification": False}
        results = Agent(folder, "local", enable_planning=False, **options).run("Go")
    assert results["final_answer"] == steps[-1] and (folder / "a.txt").read_text() == f"{content}\n"
    request = server.requests[-1]
    system, *messages = request["messages"]
    assert "tools" not in request and "## read_file" in system["content"]
    assert [message["role"] for message in messages] == ["user", "assistant"] * 3 + ["user"]
    assert content in messages[4]["content"] and "do not pair up" in messages[6]["content"]


def test_execute_from_text_keeps_the_guards_and_can_be_undone(folder, cli):
    agent = Agent(folder)
    put(folder, "a.txt", "Error: only text\ntwo\n")
    assert "not replaced" in agent.execute_from_text(WRITE.format("new")).error
    first = agent.execute_from_text("<read_file><path>a.txt</path><limit>1</limit></read_file>")
    assert first.success and first.output.startswith("Error: only text")
    agent.execute_from_text("<read_file><path>a.txt</path><offset>1</offset></read_file>")
    assert agent.execute_from_text(WRITE.format("new")).success
    assert (folder / "a.txt").read_text() == "new\n"
    assert cli("--undo").code == 0 and (folder / "a.txt").read_text() == "Error: only text\ntwo\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hello", "no call"),
        ("<think><list_files></list_files></think>", "no call"),
        ("<read_file><path>a</read_file>", "do not pair up"),
        ("<read_file></read_file>", '"path" is missing'),
        ("<read_file><path>a</path><size>1</size></read_file>", 'no argument "size"'),
        ("<read_file><path>../a</path></read_file>", "outside"),
        ("<search_files><regex>(</regex></search_files>", "invalid"),
    ],
)
def test_execute_from_text_says_why_it_failed(folder, text, cause):
    result = Agent(folder).execute_from_text(text)
    assert not result.success and cause in result.error


@pytest.mark.slow
def test_langchain_gets_the_tools_with_their_guards(folder):
    pytest.importorskip("langchain_core")
    read, write = create_langchain_tools(folder, ["read_file", "write_file"])
    assert "Successfully" in write.invoke({"path": "a.txt", "content": "hi"})
    assert asyncio.run(read.ainvoke({"path": "a.txt"})) == "hi"
    assert "outside" in read.invoke({"path": "../a"}) and "must be of type" in read.invoke({"path": 1})


def test_langchain_tools_serve_our_agent_too(folder, tmp_path):
    langchain = pytest.importorskip("langchain_core.tools")

    @langchain.tool
    def double(number: int) -> int:
        """Double it."""
        return number * 2

    tools = [*create_langchain_tools(folder, ["write_to_file"]), double]
    steps = [call("write_to_file", path="a", content=""), call("double", number=2), http_error(400, "no")]
    agent, _ = plain_agent(folder, *steps, tools=tools)
    assert agent.run("Go")["changed_files"] == ["a"] and results_of(agent)[1] == "4"
    with pytest.raises(UsageError, match="same cwd"):
        Agent(put(tmp_path, "other/a").parent, tools=tools)


def test_a_read_and_a_write_in_one_text_do_not_replace_an_unseen_file(folder):
    path = put(folder, "a.txt", "old")
    result = Agent(folder).execute_from_text(
        f"<read_file><path>a.txt</path></read_file>{WRITE.format('new')}"
    )
    assert "not replaced" in result.error and path.read_text() == result.output == "old"


def test_the_planner_and_the_actor_are_told_the_projects_files(folder):
    put(folder, "shop/basket.py", "TAX = 0.2\n")
    prompts = Agent(folder).get_system_prompts()
    assert {node for node in prompts if "shop/basket.py" in prompts[node]} == {"planner", "agent", "replan"}
    assert "basket" not in str(Agent(folder, tools=["write_todo_list"]).get_system_prompts())
