import json
import shutil
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

import pytest
from browser_helpers import DONE, LESSON, LOOK, MODULE, Recording, on

from extensions.browser_agent.forms.batch import stored_schema
from extensions.browser_agent.learning.dream import dream
from extensions.browser_agent.learning.embeddings import Embeddings
from extensions.browser_agent.learning.library import Library
from extensions.browser_agent.learning.notes import Note
from extensions.browser_agent.learning.revisions import revisions, undo
from extensions.browser_agent.learning.schedule import dream_once, next_time, start_dreaming
from extensions.browser_agent.safety.audit import recent_tasks
from runtime.models.script import call, say
from runtime.outcome import AgentError
from runtime.runs.setup import Setup

from helpers import put, wait_until

VERSION_1 = Path(__file__).parent / "version1"
ORDER, HOURS = "sites/shop-test/forms/order", "sites/shop.test/hours"
OK = say("That is all.")


@pytest.fixture
def library(tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "data")
    return Library(tmp_path / "data/acme")


def note(name, content):
    return Note(name=name, summary="", content=content)


def save(name, content):
    return call("save", name=name, summary="A summary.", content=content)


def contents(library):
    return {name: store.get(name) for store in library.stores.values() for name in store.names()}


def test_version_1_opens_whole(library):
    for store, name in ((library.skills, ORDER), (library.memories, HOURS)):
        assert store.get(name).as_json() == json.loads(store.path(name).read_text())
    assert (
        stored_schema(library.skills, ORDER).as_json() == library.skills.get(ORDER).resources["schema.json"]
    )
    assert [len(entries) for entries in recent_tasks(library.audit_folder)] == [4]
    list(undo(library))
    assert library.memories.names() == []


def test_a_newer_version_is_refused_and_never_overwritten(library):
    path = put(library.skills.folder, "future.json", '{"version": 2, "body": "orders"}')
    with pytest.raises(AgentError, match=r"not 2\. Upgrade"):
        library.skills.save(note("future", "x"))
    assert "body" in path.read_text()
    assert library.search("order", [])["skills"] == [ORDER]


def test_a_success_is_learned_and_primes_the_next_task_of_that_tenant(agent, site):
    site.pages = {"/": "<a href=/prices>Prices</a>", "/prices": "<p>5"}
    trivial = agent.browse(LOOK, DONE, LESSON, intent="Read the front page")
    failed = agent.browse(LOOK, on("link"), call("fail", reason="No."), LESSON)
    assert "learnedSkill" not in trivial.data | failed.data
    name = agent.browse(LOOK, on("link"), DONE, LESSON, intent="Find the prices").data["learnedSkill"]
    assert name == "sites/127-0-0-1/learned/find-the-prices"
    assert agent.model.requests[-1].declarations == []

    agent.library.memories.save(note("sites/127.0.0.1/vat", "A price includes tax."))
    agent.browse(DONE, intent="Sign in and look up a price", url=None)
    assert agent.model.prompt.startswith(f"Known site knowledge:\n## {name}\nHow it is done.")
    assert "includes tax" in agent.model.prompt
    assert "Bluesky" not in agent.model.prompt
    agent.browse(DONE, intent="Look up a price", url=None, tenant="other")
    assert "Known site knowledge" not in agent.model.prompt


def test_neither_priming_nor_learning_can_fail_a_task(agent, site, monkeypatch):
    site.pages = {"/": "<a href=/prices>Prices</a>", "/prices": "<p>5"}
    monkeypatch.setattr(Library, "search", lambda *_: 1 / 0)
    assert agent.browse(LOOK, on("link"), DONE).status == "done"


def test_the_index_ranks_and_follows_the_files(library):
    library.skills.save(note("sites/shop-test/refund", "Refunds: refund an order from the refunds page."))
    library.skills.save(note("sites/elsewhere-test/refund", "Refund."))
    query, hosts = 'refund AND "order* (shop.test', ["www.shop.test"]
    expected = {"skills": ["sites/shop-test/refund", ORDER], "memories": [HOURS]}
    assert library.search(query, hosts) == expected
    library.skills.path("sites/shop-test/refund").unlink()
    library.memories.save(note(HOURS, "Zebras."))
    assert library.search("zebra refund", []) == {
        "skills": ["sites/elsewhere-test/refund"],
        "memories": [HOURS],
    }


def test_embeddings_join_in_when_they_can(library, site):
    asked = []

    def embed(handler):
        asked.append(json.loads(handler.body)["input"])
        assert handler.headers["authorization"] == "Bearer k"
        vectors = [[1, 0] if "noon" in text or "midday" in text else [0, 1] for text in asked[-1]]
        handler.send(json.dumps({"data": [{"embedding": vector} for vector in vectors]}))

    assert library.search("midday", [])["memories"] == []
    site.pages["POST /v1/embeddings"] = embed
    joined = Library(library.folder, Embeddings(f"{site.url}/v1", "scripted", "k"))
    assert joined.search("midday", []) == joined.search("midday", []) == {"skills": [], "memories": [HOURS]}
    assert list(map(len, asked)) == [2, 2, 1, 1]  # each note is embedded once
    site.pages.clear()
    assert joined.search("noon", [])["memories"] == [HOURS]


def test_primers_are_seeded_only_when_absent(agent, tmp_path):
    put(tmp_path, "primers/sites/shop.test/login.md", "\ufeff# Sign in\r\n\r\nUse the top link.")
    agent.options = replace(agent.options, primers=tmp_path / "primers")
    skills = agent.library.skills
    assert skills.names() == ["sites/bsky-app/login", "sites/shop-test/login"]
    assert skills.get("sites/shop-test/login").summary == "Sign in"
    skills.save(note("sites/shop-test/login", "Improved."))
    assert agent.library.skills.get("sites/shop-test/login").content == "Improved."


def test_five_passes_keep_schemas_and_can_be_taken_back(library):
    library.skills.save(note("sites/shop-test/learned/twin", "A duplicate."))
    before = contents(library)
    model = Recording(
        [
            *(save(HOURS, "Closes at 12."), OK),
            *(call("delete", name=ORDER), save(ORDER, "Better."), save("../escape", "x")),
            *(call("delete", name="sites/shop-test/learned/twin"), OK),
            *(save("sites/shop-test/learned/gap", "Order before noon."), OK),
            OK,
            *(save("sites/shop.test/zip", "Zip has five digits."), OK),
        ]
    )
    lines = list(dream(library, Setup(model, "scripted"), Event()))
    names = ["dream", "skill-optimize", "skill-gap", "sequence-skill", "memory-mining"]
    assert all(line.partition(":")[0].endswith(name) for line, name in zip(lines, names, strict=True))
    assert "so it must stay" in model.results[1]
    assert "not a valid name" in model.results[3]
    assert "Orders are closed" in model.sent[-1]
    order = library.skills.get(ORDER)
    assert (order.content, order.resources) == ("Better.", before[ORDER].resources)
    assert library.skills.names() == [ORDER, "sites/shop-test/learned/gap"]

    optimize = lines[1].partition(":")[0]
    list(undo(library, optimize))
    assert library.skills.get(ORDER) == before[ORDER]
    assert library.memories.get(HOURS).content == "Closes at 12."
    list(undo(library, optimize.removesuffix("-2-skill-optimize")))
    assert contents(library) == before


def test_a_pass_that_fails_changes_nothing(library):
    before = contents(library)
    with pytest.raises(AgentError, match="The dream pass changed nothing"):
        list(dream(library, Setup(Recording([call("delete", name=HOURS)]), "scripted"), Event()))
    assert contents(library) == before


def test_undo_keeps_what_was_written_since(library):
    library.memories.save(note(HOURS, "Newer."))
    with pytest.raises(AgentError, match="has changed again"):
        list(undo(library))
    assert library.memories.get(HOURS).content == "Newer."


@pytest.mark.slow
def test_a_schedule_dreams_and_only_one_worker_takes_each_time(library):
    model, due = Recording([OK] * 10), datetime(2026, 1, 1, 3, tzinfo=UTC)
    for _ in range(2):
        dream_once(library, Setup(model, "scripted"), due, Event())
    assert len(model.requests) == 5
    setup = Setup(Recording([save("new", "x"), OK]), "scripted")
    with ExitStack() as held:
        held.callback(start_dreaming("* * * * * *", lambda: [library], setup).set)
        wait_until(lambda: len(revisions(library)) == 2)
    with pytest.raises(AgentError, match="BROWSER_AGENT_DREAM_CRON"):
        next_time("daily")


@pytest.mark.slow
def test_the_dream_command(user, library):
    env = {"BROWSER_AGENT_DATA": str(library.folder.parent)}
    ran = user.python(*MODULE, "dream", script=[call("delete", name=HOURS), *[OK] * 5], env=env)
    assert f"-1-dream: deleted {HOURS}" in ran.out
    assert "Took back" in user.python(*MODULE, "dream", "--undo", env=env).out
    assert library.memories.names() == [HOURS]
