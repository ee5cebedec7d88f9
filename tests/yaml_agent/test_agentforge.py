"""Files in AgentForge's form. The sample is our own, and has every key that AgentForge's format defines."""

import json

import pytest
from yaml_agent.yaml_support import BOT_TOKEN, FIXTURES, echo, offered, owner, said, verdict

from extensions.yaml_agent.agent.loading import load
from runtime.models.script import call, say
from runtime.settings import Settings

from helpers import put

pytestmark = pytest.mark.slow

EVERY_KEY = (FIXTURES / "agentforge-0.1/every_key.yaml").read_text()


def test_each_key_has_its_meaning(project):
    folder = project.agent(EVERY_KEY)
    put(folder, "eval_dataset.yaml", "cases: [{input: Hello}]")
    project.script(say("Welcome"), verdict(), say('{"scores": [90]}'))
    assert project.command("eval", "--agent-dir", folder).code == 0
    request, _, scoring = project.model.requests
    told = ["You are Museum Guide.", "Shows visitors around.", "warm", "brief", "curious", "markdown"]
    told += ["You must:\n- greet", "You must not:\n- guess", "You may:\n- joke"]
    assert all(text in request["messages"][0]["content"] for text in told)
    description = offered(request)["search_memory"]["description"]
    assert all(
        text in description for text in ("Finds exhibits.", "lookup", "experimental", "a list of notes")
    )
    assert (request["model"], scoring["model"]) == ("big", "strict")
    assert "For children." in said(scoring)[0]
    spec = load(folder, Settings.load()).spec
    assert (spec.name, spec.description, spec.deployment.fallback_model) == (
        "guide",
        "Shows visitors around.",
        "small",
    )
    assert (spec.memory.enabled, spec.memory.max_turns, spec.memory.policy) == (True, 2, "summarize")


def test_a_key_without_effect_gets_one_notice_with_its_line(project):
    project.script(say("Welcome"), verdict())
    ran = project.command("run", "--agent-dir", project.agent(EVERY_KEY), "--input", "Hi")
    channel, score = ran.err.splitlines()
    assert "agent.yaml:4: channel has no effect" in channel and "user_score_enabled has no effect" in score
    assert (json.loads(ran.out)["agent_id"], json.loads(ran.out)["metadata"]["notices"]) == ("guide", [])


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("purpose:", "purpos:", "agent.yaml:2: unknown key 'purpos'. Did you mean \"purpose\"?"),
        ("fallback_model:", "fallback:", 'Did you mean "fallback_model"?'),
        ("policy: summarize", "policy: sumarize", 'Did you mean "summarize"?'),
        ("{provider: ollama}", "{model: other}", "default_model and deployment.model mean the same thing"),
    ],
)
def test_a_mistake_is_still_an_error(project, old, new, advice):
    ran = project.command("validate-agent", "--path", project.agent(EVERY_KEY.replace(old, new)))
    assert ran.code == 1 and advice in ran.err


@pytest.mark.parametrize(
    ("text", "in_this_process", "after_a_restart"),
    [
        ("memory: {type: session_summary}", "b", "c"),
        ("memory: {type: session_summary, enabled: true}", "a|b", "a|b|c"),
        ("memory: {type: none, enabled: true}", "b", "c"),
        ("memory: {enabled: true}\nworkflow: {multi_turn: false}", "b", "c"),
        ("memory: {enabled: false}\nworkflow: {multi_turn: true}", "a|b", "c"),
    ],
)
def test_what_is_remembered(project, text, in_this_process, after_a_restart):
    project.script(forever=echo)
    folder = project.agent(f"spec_version: 0.1\n{text}")
    service = project.service(folder)
    service.ask("a", owner("http:1"))
    assert service.ask("b", owner("http:1")).output == in_this_process
    assert project.service(folder).ask("c", owner("http:1")).output == after_a_restart


def test_tools_get_default_folders_and_a_notice_names_them(project):
    logs = put(project.root, "var-log/syslog", "booted").parent
    project.monkeypatch.setattr("extensions.yaml_agent.agent.access.SYSTEM_LOGS", str(logs))
    folder = project.agent("spec_version: '0.1'\ntools: [read_log_tail, write_file]")
    write = call("write_file", path="a.txt", content="a")
    assert project.results(folder, call("read_log_tail"), write)[0] == "booted"
    assert (folder / "work/a.txt").exists()
    project.set(AGENT_WORKDIR=project.root / "chosen")
    project.results(folder, write)
    assert (project.root / "chosen/a.txt").exists()
    notices = project.command("validate-agent", "--path", folder).err
    assert f"can read {logs}" in notices and f"work in {project.root / 'chosen'}" in notices


def test_no_host_or_chat_is_reached_until_the_file_names_it(project):
    site = project.web(lambda _: (200, {"ok": True}))
    project.set(TELEGRAM_API_URL=site.url, TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    text = "spec_version: '0.1'\ntools: [http_get, send_claudio]\n"
    ran = project.command("validate-agent", "--path", project.agent(text))
    assert ran.code == 0 and "Add access.hosts" in ran.err and "Add access.chats" in ran.err
    steps = [call("http_get", url=site.url), call("send_claudio", message="Hi")]
    fetched, sent = project.results(project.agent(text), *steps)
    assert "access.hosts" in fetched and "access.chats" in sent and not site.seen
    project.results(project.agent(text + "access: {chats: 7}"), steps[1])
    assert site.seen == [("sendMessage", {"chat_id": 7, "text": "Hi"})]
