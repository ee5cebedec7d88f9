import errno
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import calls, http_error, say
from runtime.runs import store
from runtime.runs.transcript import load, rebuild_history

from helpers import KEY, execute, needs_sandbox, posix_only, put, read, tree, wait_until, write

FIXTURE = Path(__file__).parent / "saved_run_v1"
REFUSED = http_error(403, "No.")


def latest():
    return store.transcripts(store.runs_folder())[0]


def test_json_events(cli):
    ran = cli("go", "--json", script=[write("b", "x"), write("a/c", "x"), say("Done.")])
    last = ran.events[-1]
    assert (last["type"], last["status"], last["answer"], last["iterations"]) == (
        "result",
        "answered",
        "Done.",
        3,
    )
    assert last["changed_files"] == ["a/c", "b"] and last["run_id"] == latest().parent.name
    assert last["prompt_tokens"] == sum(e["tokens"]["prompt"] for e in ran.events if e["type"] == "reply") > 0
    assert ran.out == latest().read_text() and "Changed files: a/c, b" in ran.err


def test_a_saved_run_is_private_and_holds_no_key(cli, work):
    put(work, "notes.txt", f"my key is {KEY}")
    ran = cli(f"use {KEY}", "--verbose", script=[read("notes.txt"), write("b", "x"), say(KEY)])
    assert "my key is [hidden key]" in ran.out
    saved = [store.runs_folder(), *store.runs_folder().rglob("*")]
    assert os.name == "nt" or not any(path.stat().st_mode & 0o077 for path in saved)
    assert not any(KEY.encode() in path.read_bytes() for path in saved if path.is_file())


def test_a_dummy_key_does_not_spoil_it(cli):
    cli("fix the text", key="x", script=[say("Next.")])
    assert [turn.parts[0].text for turn in rebuild_history(load(latest()).events)] == [
        "fix the text",
        "Next.",
    ]


@pytest.mark.parametrize("cut", [1, 30])
def test_a_cut_last_line_still_opens_and_resumes(cli, cut):
    failed = cli("go", script=[read("a"), REFUSED])
    latest().write_bytes(latest().read_bytes()[:-cut])
    assert cli("--resume", script=[say("Done.")]).server.requests == failed.server.requests[-1:]
    assert cli("--replay").out.endswith("Done.\n")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"type": "start", "format": "agent-smith-run", "version": 2}\n', "newer"),
        ('{"role": "user"}\n', "not a saved run"),
        ("[1]\n", "not a saved run"),
        ("", "not a saved run"),
        (b"\xff\xfe\0", "not a saved run"),
        ('{start}{"type": "reply", "content": 7}\n', "damaged at event 2"),
        ("{start}oops\n{start}", "damaged at event 2"),
    ],
)
def test_a_bad_file_is_named_and_hides_no_other(cli, content, words):
    cli("the good one", script=[say("Done.")])
    if isinstance(content, str):
        content = content.replace("{start}", latest().read_text().splitlines(keepends=True)[0])
    bad = put(store.runs_folder(), "bad/transcript.jsonl", content)
    ran = cli("--replay", "--run", bad)
    assert ran.code == 1 and words in ran.err
    listed = cli("--list-runs")
    assert listed.code == 0 and "answered      the good one" in listed.out and words in listed.err


def test_old_runs_are_pruned(cli, monkeypatch):
    monkeypatch.setattr(store, "KEPT_RUNS", 2)
    for prompt in ("first", "second", "third"):
        cli(prompt, script=[say("Done.")])
    assert [run["prompt"] for run in cli("--list-runs", "--json").events] == ["third", "second"]


def test_with_nowhere_to_save_the_agent_only_reads(cli, work, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(put(work.parent, "a-file")))
    put(work, "a", "old")
    assert cli("go", script=[read("a"), say("Old.")]).code == 0
    ran = cli("go", script=[read("a"), write("a", "new")])
    assert ran.code == 1 and "XDG_STATE_HOME" in ran.err and (work / "a").read_text() == "old"


@pytest.mark.parametrize("where", ["runtime.runs.log.append_line", "runtime.runs.journal.write_atomically"])
def test_once_the_disk_is_full_no_file_changes(cli, work, monkeypatch, where):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_the_disk(_):
        monkeypatch.setattr(where, full)
        return write("b", "x")

    ran = cli("go", script=[write("a", "x"), fill_the_disk])
    assert ran.code == 1 and "No space left" in ran.err and [path.name for path in work.iterdir()] == ["a"]


@pytest.mark.slow
@posix_only
def test_the_printed_command_resumes_the_run(user):
    work = put(user.work, "it's here/a", "old").parent
    failed = user.agent("go", "--working-dir", work, "--timeout", 7, script=[read("a"), REFUSED])
    _, *words = shlex.split(failed.err.splitlines()[-1])
    assert "--timeout" in words
    resumed = user.python(*words, script=[write("a", "new"), say("Done.")])
    assert resumed.server.requests[0] == failed.server.requests[-1]
    assert (work / "a").read_text() == "new"  # what it had read still counts


def test_a_follow_up_and_an_answer_that_stands(cli):
    cli("go", script=[say("First.")])
    assert cli("--resume").out == "Final response:\nFirst.\n"
    turns = cli("why?", "--resume", script=[say("Because.")]).server.requests[0]["contents"]
    assert [turn["parts"][0]["text"] for turn in turns] == ["go", "First.", "why?"]


def test_a_local_conversation_stays_local(cli, tmp_path):
    with ScriptedServer([REFUSED, say("Done."), say("Again.")]) as local:
        cli("go", "--base-url", f"{local.url}/v1", "--model", "mine")
        handed_out = shutil.copy(latest(), tmp_path / "run.jsonl")
        assert cli("--resume").code == 0 and local.requests[1]["model"] == "mine"
        refused = cli("--resume", "--run", handed_out)
        assert refused.code == 2 and "--base-url" in refused.err and len(local.requests) == 2
        assert cli("--resume", "--run", handed_out, "--base-url", f"{local.url}/v1").code == 0
    assert len(store.transcripts(store.runs_folder())) == 2


@needs_sandbox
@pytest.mark.slow
def test_a_loosened_sandbox_is_never_inherited(cli, work):
    put(work, "s.py", "open('../outside', 'w')")
    cli("go", "--no-sandbox", script=[REFUSED])
    assert "PermissionError" in cli("--resume", script=[execute("s.py"), say("ok")]).results[0]


def test_somebodys_file_does_not_choose_the_folder(cli, work, tmp_path):
    theirs = put(tmp_path, "theirs/a").parent
    cli("go", folder=theirs, script=[REFUSED])
    assert "another folder" in cli("--resume", "--run", latest().parent.name).err
    handed_out = shutil.copy(latest(), tmp_path / "run.jsonl")
    assert cli("--resume", "--run", handed_out, script=[write("new", "x"), say("ok")]).code == 0
    assert (work / "new").exists() and cli("--undo").code == 0 and not (work / "new").exists()
    assert cli("--undo", "--run", handed_out).code == 1


def test_only_the_command_that_made_a_run_resumes_it(cli):
    cli("go", script=[REFUSED])
    latest().write_text(latest().read_text().replace('"command": "agent-smith"', '"command": "other"'))
    assert "made by other" in cli("--resume").err


MOMENTS = "start:1 brief:1 prompt:1 ask:2 reply:1 call:2 change:1 change:2 seen:1 return:1 check:1 result:1"
KILLER = """
import os, sys, main
from runtime.cli.console import Console
show, (kind, count) = Console.show, sys.argv[1].split(":")
seen = []
def show_then_die(console, event):
    seen.append(event.type)
    if seen.count(kind) == int(count):
        os.kill(os.getpid(), 9)
    show(console, event)
Console.show = show_then_die
main.main(sys.argv[2:])
"""


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("moment", MOMENTS.split())
def test_a_run_killed_at_any_event_resumes_and_is_undone(user, moment):
    put(user.work, "count.py", "open('count', 'a').write('x')")
    put(user.work, "check.py", "print('fine')")
    work = calls(
        ("write_file", {"file_path": "d/a", "content": "x"}), ("run_python_file", {"file_path": "count.py"})
    )
    script = [lambda request: work if len(request["contents"]) == 1 else say("Done.")] * 2
    flags = ["--working-dir", user.work, "--check", "check.py"]
    assert user.python("-c", KILLER, moment, "go", *flags, script=script).code == -9
    resumed = user.agent("--resume", script=script)
    assert resumed.code == 0 and "Check check.py: passed" in resumed.err
    assert not (user.work / "count").exists() or (user.work / "count").read_text() == "x"
    if moment in ("call:2", "change:2"):
        assert resumed.results[0].startswith("Successfully") and "interrupted" in resumed.results[1]
    assert user.agent("--undo").code == 0
    assert sorted(path.name for path in user.work.iterdir()) == ["check.py", "count.py"]


@pytest.mark.slow
@posix_only
def test_two_runs_may_read_at_once_but_not_change(user):
    release = threading.Event()
    script = [write("a", "x"), lambda _: (release.wait(120), say("Done."))[1]]
    with ScriptedServer(script) as server, user.start(server, "go") as first:
        try:
            wait_until(lambda: len(server.requests) == 2)
            assert "still going" in user.agent("--undo").err and "still going" in user.agent("--resume").err
            assert user.agent("look", script=[read("a"), say("x")]).code == 0
            (user.work / "sub").mkdir()
            for folder in (user.work, user.work / "sub"):
                second = user.agent("go", "--working-dir", folder, script=[write("b", "x")])
                assert second.code == 1 and "Another run" in second.err and not (folder / "b").exists()
        finally:
            release.set()
        assert first.wait(60) == 0


def test_a_replay_prints_what_the_run_printed(cli, work, tmp_path):
    ran = cli("go", "--verbose", script=[write("a", "x"), say("Done.")])
    (work / "a").unlink()
    by_mail = put(tmp_path, "run.jsonl", "\ufeff" + latest().read_text().replace("\n", "\r\n") + "\r\n")
    replay = cli("--replay", "--verbose", "--run", by_mail, key="")
    assert replay.out == ran.out and not (work / "a").exists()
    assert "+x" in cli("--diff", "--run", by_mail).out


def install_sample(sample, work):
    saved = shutil.copytree(sample, store.runs_folder() / "20261225-120000-abcdef") / "transcript.jsonl"
    saved.write_text(saved.read_text().replace("/project", json.dumps(str(work))[1:-1]))
    return saved


@posix_only
def test_a_run_saved_in_version_1_still_opens(cli, work):
    """The fixture is a scripted run that edited a.txt and ran a script. Never regenerate it."""
    saved = install_sample(FIXTURE, work)
    put(work, "a.txt", "new\n").chmod(0o644), put(work, "made.txt", "made").chmod(0o644)
    assert {event.type for event in load(saved).events} >= {"seen", "change", "check", "notice", "result"}
    assert "-old\n+new\n" in cli("--diff").out and cli("--replay").out.endswith("Changed it.\n")
    assert cli("--report", work.parent / "run.html").code == 0
    turns = cli("more", "--resume", "--check", "", script=[say("ok")]).server.requests[0]["contents"]
    assert len(turns) == 9 and turns[1]["parts"][0]["thoughtSignature"]
    assert cli("--undo").code == 0 and [(p.name, p.read_text()) for p in work.iterdir()] == [
        ("a.txt", "old\n")
    ]


@pytest.mark.parametrize("version", [2, 3])
@posix_only
def test_a_later_version_of_undo_still_opens(cli, work, version):
    """Each sample is a scripted run of the script in its transcript. Never regenerate one."""
    install_sample(FIXTURE.with_name(f"saved_run_v{version}"), work)
    after = {"a.txt": "new\n", "prod.env": "TOKEN=pear\n", ".git/HEAD": "other\n", "moved": "", "output": ""}
    for name, text in after.items():
        path = put(work, name, text)
        os.truncate(path, len(text) or 11_000_000 + len(name))
        os.utime(path, (2e9, 2e9) if name == "output" else (1e9, 1e9))
        path.chmod(0o644)
    (work / ".git").chmod(0o755)
    if version == 3:  # that sample moves no large file, since it would have to hold a copy
        (work / "moved").unlink()
    diff = cli("--diff").out
    assert "-old\n+new\n" in diff and "prod.env: " in diff and "pear" not in diff
    assert cli("--replay").out.endswith("Done.\n") and cli("more", "--resume", script=[say("ok")]).code == 0
    assert cli("--undo").code == 0
    before = {"a.txt": b"old\n", "prod.env": b"TOKEN=plum\n", ".env": b"A=1\n", ".git/HEAD": b"main\n"}
    before |= {"large": bytes(11_000_005)} if version == 2 else {}
    assert {name: data for name, (_, data) in tree(work).items() if data} == before


def test_a_report_never_replaces_another_kind_of_file(cli, work):
    cli("go", script=[say("Done.")])
    mine = put(work, "index.html", "mine")
    assert cli("--report", mine).code == 1 and mine.read_text() == "mine"
    assert [cli("--report", work / "run.html").code for _ in range(2)] == [0, 0]
    assert "Cannot write" in cli("--report", work / "no/run.html").err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_the_report_in_a_browser_shows_all_text_as_text(cli, work, tmp_path):
    trap = "</pre></title><img id=trap src=x>"
    put(work, "a", trap)
    cli(trap, script=[read("a"), calls((trap, {trap: trap})), write("<img id=trap>", trap), say(trap)])
    cli("--report", tmp_path / "run.html")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
    ]
    flags = ["--headless", "--no-sandbox", "--disable-gpu", *quiet, f"--user-data-dir={tmp_path / 'profile'}"]
    dumped = subprocess.run(
        ["chromium", *flags, "--dump-dom", tmp_path / "run.html"], capture_output=True, timeout=120
    )
    page = dumped.stdout.decode()
    assert page.count("&lt;img id=trap") >= 8 and not re.search(r"<(img|script|link)", page)
    assert page.count("<h3>Turn") == page.count('<rect class="resent"') == 4
    assert "You are a coding agent" in page and json.dumps("old_content") in page
