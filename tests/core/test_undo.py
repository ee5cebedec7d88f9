import errno
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import config
from extensions.common.scripted_server import ScriptedServer
from runtime.cli.console import Console
from runtime.models.script import say
from runtime.outcome import AgentError
from runtime.runs import store
from runtime.runs.files import is_locked, lock_for_changes
from runtime.runs.journal import Journal
from runtime.runs.review import diffs
from runtime.runs.snapshots import snapshot
from runtime.runs.undo import Undo
from sandbox import process

from helpers import execute, needs_sandbox, posix_only, put, read, tree, wait_until, write


@pytest.fixture
def without_copies_of_large_files(monkeypatch):
    """Each file of over 1,000 bytes is too large to copy, and the user agrees to run scripts anyway."""
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr("config.MAX_UNDO_BYTES", 1000)
    monkeypatch.setattr(Console, "can_ask", True)
    monkeypatch.setattr(Console, "ask", lambda *_: "y")


@pytest.fixture
def script(cli, work):
    """A run in which this source is run as a script. It is not confined, so it can change packages too."""

    def run(source):
        put(work, "s.py", f"import os, shutil\n{source}")
        before = tree(work)
        ran = cli("go", "--no-sandbox", script=[execute("s.py"), say("Done.")])
        assert ran.results == ["No output produced."]
        return before

    return run


@posix_only
def test_all_that_a_script_did_is_shown_and_taken_back_once(cli, work, script):
    for name in ("edit", "delete", "rename", "mode", "dir/inner", "to_link/x"):
        put(work, name, f"{name}\r\n")
    (work / "empty").mkdir(), (work / "link").symlink_to("edit")
    before = script("""
open("edit", "w").write("edited\\n"); os.remove("delete"); os.rename("rename", "renamed")
os.chmod("mode", 0o700); shutil.rmtree("dir"); open("dir", "wb").write(b"\\0"); os.rmdir("empty")
os.remove("link"); os.symlink("mode", "link"); shutil.rmtree("to_link"); os.symlink("..", "to_link")
os.makedirs("new/locked"); open("new/locked/f", "w"); os.chmod("new/locked", 0o500)
""")
    diff = cli("--diff").out
    for line in [
        "-edit\r\n+edited",
        "--- a/delete",
        "rename from rename\nrename to renamed",
        "mode 700",
        "Binary file dir",
        "link to mode",
    ]:
        assert line in diff
    put(work, "new/__pycache__/f.pyc")
    undone = cli("--undo")
    assert undone.code == 0 and tree(work) == before and "restored edit\n" in undone.out
    assert (Path(undone.out.split()[-1]) / "edit").read_text() == "edited\n"
    put(work, "edit", "edited\n")
    assert "already undone" in cli("--undo").err and (work / "edit").read_text() == "edited\n"
    assert cli("--diff").out == diff


def test_what_the_user_wrote_since_is_left_and_the_rest_is_restored(cli, work):
    put(work, "a", "old")
    cli("go", script=[read("a"), write("a", "model's"), write("new/b", "x"), write("c", "x"), say("Done.")])
    put(work, "a", "mine"), put(work, "new/mine", "mine")
    ran = cli("--undo")
    assert ran.code == 1 and "left a: it has changed since" in ran.out and "left new:" in ran.out
    assert sorted(tree(work)) == ["a", "new", "new/mine"] and (work / "a").read_text() == "mine"
    assert (Path(re.search(r"\S+original", ran.out)[0]) / "a").read_text() == "old"


def test_what_the_user_wrote_between_two_steps_is_left(cli, work):
    def after_the_users_edit(_):
        put(work, "a", "one mine")
        return write("a", "two", old_content="one")

    cli("go", script=[write("a", "one"), after_the_users_edit, say("Done.")])
    assert "between two steps" in cli("--undo").out and (work / "a").read_text() == "two mine"


@pytest.mark.parametrize(
    ("skipped", "source"),
    [
        ("big", "open('copy', 'wb').write(open('big', 'rb').read(7)); os.remove('big')"),
        ("big", "open('copy', 'wb').write(open('big', 'rb').read(7)); open('big', 'w')"),
        ("node_modules/x", "os.rename('node_modules/x', 'copy')"),
        (".git/x", "os.rename('.git/x', 'copy')"),
    ],
)
@pytest.mark.usefixtures("without_copies_of_large_files")
@pytest.mark.slow
def test_what_may_be_the_only_copy_is_left(cli, work, script, skipped, source):
    put(work, skipped, "private" + " " * config.MAX_FILE_BYTES * (skipped == "big"))
    script(source)
    ran = cli("--undo")
    assert ran.code == 1 and "left copy: it may be the only copy" in ran.out
    assert (work / "copy").read_text().startswith("private")


@pytest.mark.parametrize(
    ("skipped", "source"),
    [
        ("big", "open('big', 'a').write('a line')"),
        ("big", "os.remove('big')"),
        ("node_modules", "os.remove('node_modules/deep/x')"),
        ("node_modules", "open('node_modules/deep/x', 'w').write('spoilt')"),
    ],
)
@pytest.mark.usefixtures("without_copies_of_large_files")
@pytest.mark.slow
def test_a_change_to_what_has_no_copy_is_named_and_blocks_nothing_else(cli, work, script, skipped, source):
    os.truncate(put(work, "big"), config.MAX_FILE_BYTES + 1)
    put(work, "node_modules/deep/x", "x"), put(work, "a", "old")
    script(f"{source}; open('a', 'w').write('new'); open('made', 'w').write('made')")
    assert f"--undo cannot restore what just changed in {skipped}:" in cli("--replay").err
    ran = cli("--undo")
    assert ran.code == 1 and f"left {skipped}: " in ran.out and (work / "a").read_text() == "old"
    assert (work / "made").exists() == ("os.remove" in source)  # it may have been made from what is gone


@pytest.mark.usefixtures("without_copies_of_large_files")
def test_what_has_no_copy_is_moved_back_or_put_aside(cli, work, script):
    os.truncate(put(work, "app/big"), config.MAX_FILE_BYTES + 1)
    put(work, "app/node_modules/x", "x")
    before = script("os.rename('app', 'src'); open('output', 'w').truncate(11_000_000)")
    ran = cli("--undo")
    assert ran.code == 0 and tree(work) == before and "cannot restore" not in cli("--replay").err
    assert Path(ran.out.split()[-1], "output").stat().st_size == 11_000_000


def test_hard_links_stay_in_step_and_a_new_one_spoils_nothing(cli, work, script):
    os.link(put(work, "shared", "old"), outside := work.parent / "outside")
    put(work, "a", "a"), put(work, "b", "b")
    before = script("open('shared', 'w').write('new'); os.remove('b'); os.link('a', 'b')")
    assert cli("--undo").code == 0 and tree(work) == before and outside.read_text() == "old"


def saved_with(text):
    state = store.runs_folder().parents[1]
    return [path for path in state.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "source",
    [
        "os.remove('.env')",
        "open('.env', 'a').write('DEBUG=1')",
        "os.rename('.env', 'copy')",
        "shutil.copyfile('.env', 'copy'); open('.env', 'w')",
    ],
)
def test_an_env_file_is_restored_never_shown_and_removed_with_the_run(cli, work, script, source):
    put(work, ".env", "PASSWORD=plum\n").chmod(0o640)
    before = script(source)
    ran = [cli("--diff"), cli("--replay", "--json"), cli("--report", work.parent / "run.html"), cli("--undo")]
    assert ran[-1].code == 0 and tree(work) == before and ".env: " in ran[0].out
    assert "plum" not in "".join(r.out + r.err for r in ran) + (work.parent / "run.html").read_text()
    assert saved_with("plum")
    for copy in saved_with("plum"):
        assert copy.is_relative_to(store.runs_folder())
        assert copy.stat().st_mode & 0o777 == 0o600 or os.name == "nt"


@needs_sandbox
def test_an_env_file_that_no_script_changed_has_no_copy_once_the_script_ends(cli, work):
    put(work, ".env", "PASSWORD=plum\n"), put(work, "s.py", "open('made', 'w')")
    assert cli("go", script=[execute("s.py"), lambda _: say(f"{saved_with('plum')}")]).out.endswith("[]\n")


def test_the_text_of_an_env_file_stays_hidden_as_scripts_pass_it_on(work, tmp_path):
    put(work, ".env", "PASSWORD=plum\n")
    for step in (lambda: (work / ".env").rename(work / "copy"), lambda: put(work, "copy", "plum\nmore\n")):
        journal = Journal(tmp_path / "run", work)
        journal.begin_step(None)
        step()
        changes = journal.finish_step()
        assert changes and "plum" not in str([*diffs(changes + journal.changes(), journal.copies)])


def test_a_step_that_version_1_left_open_is_undone(work, tmp_path):
    put(work, ".git/HEAD", "main"), put(work, ".env", "A=1"), put(work, ".venv/x"), put(work, "made", "x")
    skipped = {".git": ["skipped", 0o755, ""], ".venv": ["skipped", 0o755, ""], ".env": ["skipped", 0, "3:1"]}
    step = {"version": 1, "names": None, "before": skipped, "expected": None}
    put(tmp_path, "run/pending.json", json.dumps(step))
    undo = Undo(Journal(tmp_path / "run", work), tmp_path / "kept")
    undo.perform()
    assert list(undo.left) == ["made"] and undo.is_finished


@posix_only
def test_undo_never_acts_through_a_link(cli, work):
    put(work, "d/a", "old")
    cli(
        "go",
        script=[write("d/a", "new", old_content="old"), write("d/b", "x"), write("c", "x"), say("Done.")],
    )
    moved = (work / "d").rename(work.parent / "moved")
    (work / "d").symlink_to(moved)
    before = tree(moved)
    ran = cli("--undo")
    assert ran.code == 1 and "now a link" in ran.out and tree(moved) == before and not (work / "c").exists()


def test_a_lost_copy_stops_only_its_own_file(cli, work):
    put(work, "a", "old a"), put(work, "b", "old b")
    cli("go", script=[*(write(name, "new", old_content="old") for name in "ab"), say("Done.")])
    next(p for p in store.runs_folder().glob("*/copies/*") if p.read_text() == "old a").write_text("damaged")
    assert cli("--undo").code == 1 and [(work / name).read_text() for name in "ab"] == ["new a", "old b"]


def test_an_undo_that_fails_for_one_file_can_be_run_again(cli, work, script, monkeypatch):
    def full_for_b(draft, path):
        if path.name == "b":
            raise OSError(errno.ENOSPC, "No space left on device")
        draft.replace(path)

    put(work, "a", "old a"), put(work, "locked/b", "old b").parent.chmod(0o500)
    before = script("os.remove('a'); os.chmod('locked', 0o700); shutil.rmtree('locked')")
    with monkeypatch.context() as patch:
        patch.setattr("runtime.runs.files.put_in_place", full_for_b)
        failed = cli("--undo")
    assert failed.code == 1 and "restored a" in failed.out and "safe to run it again" in failed.err
    assert "gone: a.]" in str(cli("well?", "--resume", script=[say("ok")]).server.requests[0])
    assert cli("--undo").code == 0 and tree(work) == before and "already undone" in cli("--undo").err


@pytest.mark.skipif(os.name != "nt", reason="another platform's test")
def test_on_windows_an_open_file_is_restored_once_it_is_closed(cli, work):
    path = put(work, "a", "old")
    cli("go", script=[write("a", "new", old_content="old"), say("Done.")])
    with path.open():
        assert "left a: it could not be put back" in cli("--undo").out
    assert cli("--undo").code == 0 and [file.read_text() for file in work.iterdir()] == ["old"]


def test_read_only_files_and_a_repository_of_them_come_back(cli, work, script):
    for name in ("edited", f".git/objects/ab/{'c' * 38}"):
        put(work, name, "old").chmod(0o444)
    before = script("""
os.chmod("edited", 0o644); open("edited", "w").write("new"); os.chmod("edited", 0o444)
shutil.copy("edited", "made"); shutil.copy("edited", ".git/objects/ab/" + "d" * 38)
""")
    assert cli("--undo").code == 0 and tree(work) == before


def test_a_folder_is_locked_with_those_above_and_below_it(work):
    inner, beside = put(work, "inner/a").parent, put(work, "beside/a").parent
    for held, wanted in [(work, work), (work, inner), (inner, work)]:
        with lock_for_changes(held), pytest.raises(AgentError), lock_for_changes(wanted):
            pass
    with lock_for_changes(inner), lock_for_changes(beside):
        assert is_locked(inner)
    assert not is_locked(inner)


def test_nothing_to_undo_and_another_folder(cli, work, tmp_path):
    assert "no saved run" in cli("--undo").err
    cli("go", script=[read("a"), say("Done.")])
    assert "changed no file" in cli("--undo").err and not list(store.runs_folder().glob("*/copies"))
    other = put(tmp_path, "other/a").parent
    run_id = cli("go", "--json", folder=other, script=[write("b", "x"), say("Done.")]).events[-1]["run_id"]
    ran = cli("--undo", "--run", run_id)
    assert ran.code == 1 and "another folder" in ran.err and (other / "b").exists()


def test_a_run_resumed_after_its_undo_can_be_undone_again(cli, work):
    cli("go", script=[write("a", "x"), say("Done.")])
    cli("--undo")
    cli("again", "--resume", script=[write("b", "x"), say("Done.")])
    assert cli("--undo").out.startswith("removed b\n") and not tree(work)


@pytest.mark.slow
@needs_sandbox
def test_what_changed_during_a_killed_script_is_left(user):
    put(user.work, "s.py", "import time; open('unsure', 'w'); time.sleep(100)")
    with ScriptedServer([write("sure", "x"), execute("s.py")]) as server, user.start(server, "go") as agent:
        wait_until((user.work / "unsure").exists)
        agent.kill()
    ran = user.agent("--undo")
    assert ran.code == 1 and "left unsure" in ran.out and sorted(tree(user.work)) == ["s.py", "unsure"]


def test_only_copies_of_what_changed_outlast_the_run(work, script):
    put(work, "same", "same"), put(work, "a", "old")
    script("open('a', 'w').write('new')")
    assert sorted(path.read_text() for path in store.runs_folder().glob("*/copies/*")) == ["new", "old"]


@posix_only
def test_a_later_snapshot_reads_only_what_changed(work, tmp_path, monkeypatch):
    same, edited = put(work, "same", "same"), put(work, "edited", "old")
    wait_until(lambda: snapshot._has_settled(edited.stat()))
    snapshots, reads = snapshot.Snapshots(work, tmp_path), []
    first = snapshots.take()
    times = edited.stat()
    edited.write_text("new")
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    monkeypatch.setattr(snapshot, "content_of", lambda _, data: reads.append(data) or "digest")
    assert snapshots.take()[same.name] == first[same.name] and reads == [b"new"]


SPECIAL_NAMES = [".env", "node_modules", "node_modules/a"]
NAMES = st.sampled_from(["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a-b", *SPECIAL_NAMES])
OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["write", "write", "delete", "mkdir", "rename", "link", "chmod"]), NAMES, NAMES
    ),
    max_size=5,
)


def apply(work, operations, label):
    for number, (operation, name, other) in enumerate(operations):
        path = work / name
        if any(parent.is_symlink() for place in (path, work / other) for parent in place.parents):
            continue
        with suppress(OSError):
            if operation == "link":
                path.symlink_to(other)
            elif operation == "rename":
                path.rename(work / other)
            elif operation == "delete":
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            elif path.is_symlink():
                continue
            elif operation == "write":
                put(work, name, f"{label} {number}")
            elif operation == "mkdir":
                path.mkdir(parents=True)
            else:
                path.chmod(0o700 + len(other))


@pytest.mark.slow
@posix_only
@settings(max_examples=400)
@given(OPERATIONS, st.lists(OPERATIONS, min_size=1, max_size=3), st.one_of(st.just([]), OPERATIONS))
def test_undo_restores_the_tree_or_names_what_it_left(start, steps, since):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        work = put(scratch, "work/always", "there").parent
        apply(work, start, "start")
        before, journal = tree(work), Journal(scratch / "run", work)
        for number, step in enumerate(steps):
            journal.begin_step(None)
            apply(work, step, f"step {number}")
            journal.finish_step()
        after_run = tree(work)
        apply(work, since, "user")
        before_undo = tree(work)
        undo = Undo(Journal(scratch / "run", work), scratch / "kept")
        undo.perform()
        now, kept = tree(work), tree(undo.kept / "replaced") | tree(undo.kept_secrets / "replaced")

    for path in before.keys() | before_undo.keys() | now.keys():
        if before_undo.get(path) != after_run.get(path) and path in before_undo:
            assert now.get(path) == before_undo[path], "the user's work stays"
        elif not path.startswith("node_modules/") and before_undo.get(path) == after_run.get(path):
            assert now.get(path) == before.get(path) or path in undo.left
        if before_undo.get(path, ("", False))[1]:
            content = before_undo[path][1]
            was_moved_back = content in [found for name, (_, found) in now.items() if "node_modules" in name]
            is_kept = content in [side[path][1] for side in (now, kept) if path in side]
            assert is_kept or was_moved_back, "no content is lost"
    uses_skipped = any("node_modules" in "".join(op) for ops in (start, *steps) for op in ops)
    assert uses_skipped or since or (now == before and not undo.left)


@posix_only
def test_ctrl_c_as_a_script_starts_ends_the_script(work, monkeypatch):
    started = []

    def start_then_interrupt(*args, **kwargs):
        started.append(subprocess.Popen(*args, **kwargs))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(process, "Popen", start_then_interrupt)
    with Console() as console:
        process.run_process(["sleep", "20"], work, os.environ, timeout=30)
    assert console.exit_code == 130 and started[0].returncode in (-signal.SIGTERM, -signal.SIGKILL)
