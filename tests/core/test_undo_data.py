"""Undo of large files and of databases, and beside a user who goes on working."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import config
from runtime.models.script import say
from runtime.runs.journal import Journal
from runtime.runs.snapshots import copies, snapshot
from runtime.runs.undo import Undo

from helpers import execute, put, tree, write


@pytest.fixture
def journal(work, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 1000)
    return Journal(tmp_path / "run", work)


@contextmanager
def step(journal, by_check=False):
    journal.begin_step(None, by_check)
    yield
    journal.finish_step()


def undo(journal, name="kept", last_prompt=False):
    undoing = Undo(Journal(journal.run_folder, journal.folder), journal.run_folder.parent / name)
    undoing.perform(last_prompt)
    return undoing


@pytest.mark.parametrize("name", ["data.csv", "prod.env"])
@pytest.mark.parametrize("new", ["", "B" * 2000, None], ids=["emptied", "same size", "deleted"])
def test_a_large_file_comes_back(journal, work, name, new):
    path = put(work, name, "a" * 2000)
    before = tree(work)
    with step(journal):
        path.unlink() if new is None else path.write_text(new)
    journal.close()
    assert not undo(journal).left and tree(work) == before


def test_a_large_file_is_copied_once_and_only_versions_that_undo_needs_are_kept(journal, work, monkeypatch):
    cloned = []
    monkeypatch.setattr(copies, "clone", lambda old, new: cloned.append(shutil.copy(old, new).read_text()[0]))
    monkeypatch.setattr(snapshot, "_has_settled", lambda _: True)
    put(work, "same", "s" * 2000), put(work, "data", "0" * 2000)
    for number in range(1, 6):
        if number == 4:
            journal.mark_prompt()
        with step(journal):
            put(work, "data", str(number) * (2000 + number))
    assert cloned.count("s") == 1
    assert sorted(path.read_text()[0] for path in journal.copies.folder.glob("*.large")) == ["0", "3", "s"]
    assert not undo(journal, last_prompt=True).left and (work / "data").read_text()[0] == "3"
    assert not undo(journal, "second").left and (work / "data").read_text()[0] == "0"


@pytest.mark.parametrize("cause", ["too large", "no room"])
def test_with_nobody_to_ask_no_script_runs_beside_a_file_that_has_no_copy(cli, work, monkeypatch, cause):
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 1000)
    if cause == "too large":
        monkeypatch.setattr("config.MAX_UNDO_BYTES", 1500)
    else:
        nearly_full = shutil.disk_usage(work)._replace(free=3000)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    data, _ = put(work, "data.csv", "a" * 2000), put(work, "s.py", "open('data.csv', 'w')")
    ran = cli("go", script=[write("notes", "x"), execute("s.py")])
    assert ran.code == 1 and "no copy of data.csv" in ran.err and data.stat().st_size == 2000
    assert cli("--undo").out.startswith("removed notes")


APP = """
import os, sqlite3, sys
db = sqlite3.connect("app.db", isolation_level=None)
db.executescript(sys.argv[1])
print(flush=True)
os._exit(0) if sys.stdin.read() == "crash" else db.close()
"""


@contextmanager
def app(work, statements="select count(*) from t", ending=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-ISc", APP, statements], cwd=work, text=True, **pipes) as process:
        assert process.stdout.readline()
        try:
            yield
        finally:
            process.communicate(ending)


def sql(folder, statements=""):
    """Run the statements, and return how many rows there are then."""
    with closing(sqlite3.connect(folder / "app.db")) as db:
        db.executescript(f"pragma synchronous = off; {statements}")
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        return db.execute("select count(*) from t").fetchone()[0]


def make_database(work, mode="wal"):
    sql(work, f"pragma journal_mode = {mode}; create table t(x); insert into t values (1), (2), (3)")


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_waits_until_the_app_has_stopped(journal, work, mode):
    make_database(work, mode)
    with step(journal):
        sql(work, "delete from t"), put(work, "made")
    with app(work):
        first = undo(journal)
    assert "has this database open" in first.left["app.db"] and not first.is_finished
    assert sql(work) == 0 and not (work / "made").exists()
    assert not undo(journal, "second").left and sql(work) == 3


def test_a_database_is_restored_with_its_log(journal, work):
    make_database(work)
    with app(work, "insert into t values (4)", "crash"):
        pass
    with step(journal):
        sql(work, "delete from t; vacuum")
    assert not undo(journal).left and (work / "app.db-wal").exists() and sql(work) == 4


def test_a_log_that_was_written_since_keeps_its_database(journal, work):
    make_database(work)
    with step(journal):
        sql(work, "delete from t; vacuum")
    with app(work, "insert into t values (4)", "crash"):
        pass
    assert "database has changed" in undo(journal).left["app.db"] and sql(work) == 1


def test_a_change_that_has_moved_from_the_log_into_the_database_is_not_called_undone(journal, work):
    make_database(work)
    with step(journal), app(work, "delete from t", "crash"):
        pass
    assert "app.db" not in [change.path for change in journal.changes()] and sql(work) == 0
    undone = undo(journal)
    assert "database has changed" in undone.left["app.db"] and sql(undone.kept / "original") == 3


def test_what_changes_during_a_check_is_left_and_named(journal, work):
    put(work, "notes", "old"), put(work, "calc.py", "old")
    with step(journal):
        put(work, "calc.py", "the model's")
    with step(journal, by_check=True):
        put(work, "notes", "mine"), put(work, "new notes", "mine")
    undone = undo(journal)
    assert list(undone.left) == ["new notes", "notes"] and "while the check ran" in undone.left["notes"]
    assert [(work / name).read_text() for name in ("calc.py", "notes", "new notes")] == [
        "old",
        "mine",
        "mine",
    ]


@pytest.mark.parametrize("old_place_is_used_again", [False, True])
def test_a_run_is_undone_in_its_renamed_folder(cli, work, tmp_path, old_place_is_used_again):
    run_id = cli("go", "--json", script=[write("a", "x"), say("Done.")]).events[-1]["run_id"]
    moved, other = work.rename(work.with_name("moved")), put(tmp_path, "other/a", "mine").parent
    if old_place_is_used_again:
        work.mkdir()
    else:
        assert f"--run {run_id} --undo" in cli("--undo", folder=moved).err and (moved / "a").exists()
    assert "another folder" in cli("--undo", "--run", run_id, folder=other).err
    assert cli("--undo", "--run", run_id, folder=moved).code == 0 and not tree(moved)


@pytest.mark.parametrize("flag", ["--undo", "--diff"])
def test_after_a_run_that_changed_nothing_the_command_for_the_last_change_is_printed(cli, work, flag):
    run_id = cli("go", "--json", script=[write("a", "x"), say("Done.")]).events[-1]["run_id"]
    cli("why?", script=[say("Because.")])
    ran = cli(flag)
    assert ran.err.endswith(f"--run {run_id} {flag}\n") and not ran.out and (work / "a").exists()


def test_a_database_comes_back_after_its_idle_program_has_closed_it(journal, work, monkeypatch):
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 10_000_000)
    with closing(sqlite3.connect(work / "a.db", isolation_level=None)) as first:
        first.executescript("pragma journal_mode=wal; create table t(n); insert into t values (1)")
    with step(journal):  # it ends without closing, so its change stays in the log
        code = "import os,sqlite3; (d := sqlite3.connect('a.db')).executescript('delete from t'); os._exit(0)"
        subprocess.run([sys.executable, "-c", code], cwd=work, check=True)
    with closing(sqlite3.connect(work / "a.db")) as app:
        assert app.execute("select * from t").fetchall() == []
    assert not undo(journal).left
    with closing(sqlite3.connect(work / "a.db")) as app:
        assert app.execute("select * from t").fetchall() == [(1,)]


def test_the_old_files_of_an_archive_are_removed(journal, work):
    with step(journal):
        os.utime(put(work, "unpacked.csv", "a,b"), (0, 0))
    assert undo(journal).done == {"unpacked.csv": "removed"}
