"""Undo in a real git repository."""

import errno
import os
import shutil
import subprocess

import pytest

from runtime.runs.journal import Journal
from runtime.runs.review import diffs
from runtime.runs.undo import Undo

from helpers import put, tree

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def shell(folder, commands):
    names = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **dict.fromkeys(names, "someone")}
    return subprocess.check_output(["sh", "-ec", commands], cwd=folder, env=env, text=True)


def state(folder):
    return shell(folder, "git fsck --no-dangling; git log --all --oneline; git stash list; git status -sb")


@pytest.fixture
def journal(work, tmp_path):
    put(work, "a.py", "first\n"), put(work, "pkg/b.py", "b\n")
    shell(work, "git init -q; git add .; git commit -qm 'Not pushed'; echo more >> a.py; git add a.py")
    return Journal(tmp_path / "run", work)


def run(journal, commands):
    journal.begin_step(None)
    shell(journal.folder, commands)
    journal.finish_step()
    journal.close()


def undo(journal):
    undoing = Undo(Journal(journal.run_folder, journal.folder), journal.run_folder.parent / "kept")
    undoing.perform()
    return undoing


@pytest.mark.parametrize(
    "commands",
    [
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "git mv pkg src",
        "git commit -qm 'By the script'",
        "git reset -q --hard",
        "git stash -q; git checkout -qb node_modules/x",
        "git commit -q --amend -m Other; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git init -q pkg",
    ],
)
@pytest.mark.slow
def test_the_repository_comes_back_even_after_a_git_status(journal, work, commands):
    before = state(work)
    run(journal, commands)
    shell(work, "touch -t 202001010000 a.py; git --git-dir .git status 2>&1 || true")
    assert not undo(journal).left and state(work) == before and not (work / "pkg/.git").exists()


def test_across_file_systems_the_objects_are_copied(journal, work, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    before = tree(work)
    run(journal, "git commit -qm 'By the script'; git gc -q")
    assert not undo(journal).left and tree(work) == before


@pytest.mark.parametrize("init", ["git init -q", "git init -q --object-format=sha256"])
@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.slow
def test_new_times_in_the_index_are_no_change(journal, work, init, version):
    for length in range(1, 10):
        put(work, f"pkg/{'n' * length}")
    shell(work, f"rm -rf .git; {init}; git add pkg; git update-index --index-version {version}")
    shell(work, "git add --intent-to-add a.py" if version > 2 else "true")
    index = (work / ".git/index").read_bytes()
    run(journal, "touch -t 202001010000 pkg/*; git status")
    assert (work / ".git/index").read_bytes() != index and not journal.changes()
    assert not os.listdir(journal.copies.folder)
    run(journal, "git update-index --chmod=+x pkg/nnnnnnnnn")
    assert [change.path for change in journal.changes()] == [".git"]


@pytest.mark.parametrize("commands", ["git mv pkg src", "git commit -qm Script", "rm -rf .git; git init -q"])
def test_a_commit_that_the_user_made_since_stays(journal, work, commands):
    run(journal, commands)
    shell(work, "git commit -q --allow-empty -m Mine")
    mine = tree(work / ".git")
    undone = undo(journal)
    assert list(undone.left) == [".git"] and tree(work / ".git") == mine and (work / "pkg/b.py").exists()
    assert "Not pushed" in state(undone.kept / "original")


def test_a_commit_that_undo_takes_back_is_in_the_copy(journal):
    run(journal, "git commit -qm 'By the script'")
    assert "By the script" in state(undo(journal).kept / "replaced")


def test_a_damaged_object_leaves_the_whole_repository_as_it_is(journal, work):
    run(journal, "git commit -qm 'By the script'; git gc -q --prune=now")
    (change,) = journal.changes()  # the copies also hold the new repository's objects, which undo never needs
    old = next(entry for entry in journal.copies.listing(change.before).values() if entry.kind == "object")
    damaged = journal.copies.folder / old.copy_name
    damaged.chmod(0o600), damaged.write_text("x")
    before = tree(work)
    undone = undo(journal)
    assert "damaged" in undone.left[".git"] and not undone.is_finished and tree(work) == before


@pytest.mark.parametrize(
    ("commands", "line"),
    [
        ("mkdir -p .git/hooks; echo ruff > .git/hooks/pre-commit", ".git/hooks/pre-commit: new hook"),
        ("git config core.hooksPath plum", "These differ: core.hooksPath\n"),
        ("git config url.https://plum@example.com/.insteadOf plum:", "These differ: url.insteadOf\n"),
        ("git init -q pkg; git -C pkg config core.fsmonitor plum", "core.fsmonitor"),
    ],
)
def test_the_diff_names_what_git_will_run_and_shows_no_value(journal, commands, line):
    run(journal, commands)
    shown = "".join(file.text for file in diffs(journal.changes(), journal.copies))
    assert line in shown and "plum" not in shown and ".sample" not in shown
