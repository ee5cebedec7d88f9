"""Each conversation's window, and each person's notes."""

import gc
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from yaml_agent.yaml_support import BOT_TOKEN, FIXTURES, echo, owner, said

from extensions.common.gemini_json import results_in
from extensions.yaml_agent.agent.service import Caller
from extensions.yaml_agent.spec.agent_file import MemoryWindow
from extensions.yaml_agent.storage.memory import Memory
from runtime.history import text_in
from runtime.models.script import call, http_error, say
from runtime.outcome import AgentError
from sandbox.own_files import state_folder

from helpers import put


def converse(project, folder, *texts, conversation="http:a"):
    """Each text goes to a Service of its own, as after a restart."""
    return [project.ask(folder, echo, text=text, conversation=conversation).output for text in texts]


@pytest.mark.slow
def test_the_latest_turns_are_kept_after_a_restart(project):
    folder = project.agent("memory: {max_turns: 2}")
    assert converse(project, folder, *"abcd") == ["a", "a|b", "a|b|c", "b|c|d"]
    assert said(project.model.requests[0]) == ["b", "a|b", "c", "a|b|c", "d"]


@pytest.mark.slow
def test_a_window_of_0_keeps_every_turn(project):
    project.script(forever=say("ok"))
    service = project.service(project.agent("memory: {max_turns: 0}"))
    for number in range(13):
        service.ask(str(number), owner("cli:a"))
    assert said(project.model.requests[-1])[::2] == list(map(str, range(13)))


def test_older_turns_are_summarized_and_the_summary_has_a_limit(tmp_path):
    memory, window = Memory(tmp_path), MemoryWindow(max_turns=1, policy="summarize")
    for number in range(60):
        memory.remember("agent", "talk", window, f"question {number}?", "a long\nanswer " * 100)
    question, answer = map(text_in, memory.recall("agent", "talk", window))
    assert "question 9?" in question and "question 8?" not in question and len(question) < 50 * 250
    assert question.endswith("\n\nquestion 59?") and answer == "a long\nanswer " * 100


@pytest.mark.slow
def test_callers_and_agents_are_kept_apart(project):
    one, same_name = project.agent("name: same", "one"), project.agent("name: same", "two")
    converse(project, one, "secret")
    assert converse(project, same_name, "x") == ["x"]
    assert converse(project, one, "x", conversation="http:b") == ["x"]
    assert converse(project, one, "x", "y", conversation=None) == ["x", "y"]


def test_memory_can_be_switched_off(project):
    assert converse(project, project.agent("memory: {enabled: no}"), "a", "b") == ["a", "b"]
    assert not project.home.exists()


@pytest.mark.slow
def test_a_failed_turn_is_not_remembered(project):
    project.ask(project.agent(), http_error(400, "no"), text="lost", conversation="http:a")
    assert converse(project, project.agent(), "next") == ["next"]


@pytest.mark.slow
def test_a_note_is_found_later_by_its_own_agent_only(project):
    writer = reader = project.agent("tools: [save_memory, search_memory]")
    notes = [("disk", "old"), ("disk", "91% full"), ("Região", "sul")]
    project.results(writer, *(call("save_memory", key=key, value=value) for key, value in notes))
    queries = ["DISK state", "REGIÃO", "%", "_"]
    found = project.results(reader, *(call("search_memory", query=query) for query in queries))
    assert found == ["disk: 91% full", "Região: sul", "disk: 91% full", "No note matches."]
    other = project.agent("tools: [search_memory]", "other")
    assert project.results(other, call("search_memory", query="disk")) == ["No note matches."]


@pytest.mark.slow
def test_a_worker_keeps_each_callers_notes_apart_and_a_nameless_caller_has_none(project):
    project.agent("tools: [save_memory, search_memory]", "worker")
    folder = project.agent("workflow: {agents: [{name: worker, agent_dir: ../worker}]}")

    def told(conversation_id, step):
        model = project.script(call("run_agent", agent_dir="worker", input="Go"), step, say("Ok"), say("Ok"))
        project.service(folder).ask("Go", Caller.remote("http", conversation_id))
        return results_in(model.requests[2])[0]

    assert "Saved" in told("ann", call("save_memory", key="door", value="4711"))
    ann, bob, nobody = (told(name, call("search_memory", query="door")) for name in ("ann", "bob", None))
    assert (ann, bob) == ("door: 4711", "No note matches.") and "conversation_id" in nobody


def test_the_best_three_notes_come_first(tmp_path):
    memory = Memory(tmp_path)
    for key, value in enumerate(["full disk", "disk is full", "disk", "newer disk", "other"]):
        memory.save("agent", "ann", str(key), value)
    assert [value for _, value in memory.search("agent", "ann", "full disk")] == [
        "full disk",
        "disk is full",
        "newer disk",
    ]


def test_many_writers_at_once_lose_nothing(tmp_path):
    window = MemoryWindow(max_turns=100)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: Memory(tmp_path).remember("agent", "talk", window, str(n), "ok"), range(32)))
    questions = map(text_in, Memory(tmp_path).recall("agent", "talk", window)[::2])
    assert sorted(map(int, questions)) == list(range(32))


@pytest.mark.slow
def test_no_key_is_stored_or_returned(project):
    project.set(TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    steps = [call("save_memory", key="k", value=BOT_TOKEN), say(f"It is {BOT_TOKEN}")]
    answer = project.ask(project.agent("tools: [save_memory]"), *steps, text=BOT_TOKEN, conversation="cli:a")
    gc.collect()  # or the file's log could vanish while it is read
    stored = [path for top in (project.home, state_folder()) for path in top.rglob("*") if path.is_file()]
    assert {".db", ".jsonl"} <= {path.suffix for path in stored}
    assert not any(BOT_TOKEN.encode() in path.read_bytes() for path in stored)
    assert BOT_TOKEN not in str(answer.as_json())
    assert (project.home / "memory.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_each_version_still_opens_and_a_newer_one_is_refused(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "memory.db")) as database:
        database.executescript((FIXTURES / version / "memory.sql").read_text())
        with ThreadPoolExecutor(4) as pool:  # only one of them may migrate it
            found = pool.map(lambda agent: Memory(tmp_path).search(agent, "cli", "disk"), "abcd")
        assert list(found) == [[("disk", "91% full")]] * 4
        memory = Memory(tmp_path)
        turns = memory.recall("/agents/a", "cli:default", MemoryWindow())
        assert list(map(text_in, turns)) == ["Hello", "Olá"]
        assert memory.search("a", "telegram:5:7:1", "disk") == memory.search("a", "", "disk") == []
        memory.save("a", "cli", "disk", "40% full")
        assert [memory.search(agent, "cli", "disk")[0][1] for agent in "ab"] == ["40% full", "91% full"]
        if version == "v2":
            assert memory.search("/agents/a", "http:ann", "door") == [("door", "4711")]
            assert memory.unanswered(5) == ['{"chat_id": 7}']
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(AgentError, match="newer Agent Smith"):
        Memory(tmp_path).search("a", "cli", "disk")


def test_a_damaged_file_is_named_and_left_alone(project):
    path = put(project.home, "memory.db", "not a database, " * 20)
    said = project.command("run", "--agent-dir", project.agent(), "--input", "Hi")
    assert said.code == 1 and str(path) in said.err
    assert path.read_text() == "not a database, " * 20
