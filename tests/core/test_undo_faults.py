"""Injects Ctrl-C, a kill or a full disk at each point of a run and of its undo, and then looks for losses.

Each attempt runs in a forked process. The script is a function in that process, so faults hit it too.
"""

import errno
import itertools
import json
import os
import random
import re
import shutil
import signal
import sys
import traceback
from pathlib import Path

import pytest
from google.genai import types

import config
import main
from call_function import call_function, make_tools
from runtime.cli.changes import undo_last_prompt
from runtime.cli.console import Console
from runtime.outcome import Outcome
from runtime.runs import store
from runtime.runs.run import Run
from runtime.runs.setup import Setup
from runtime.tools import Tool
from runtime.turn import Turn

from helpers import ROOT, put, tree

resource = pytest.importorskip("resource", reason="another platform's test: it forks")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]

SECRET = "PASSWORD=plum-4417\n"
DATABASE = "SQLite format 3\0"
OBJECT = f".git/objects/ab/{'c' * 38}"
NEEDS_SPACE = {"os.mkdir", "os.link", "os.symlink"}
CHANGES_THE_DISK = NEEDS_SPACE | {"os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime"}
NO_FAULT, REACHED, CRASHED = 0, 3, 4
LINES_APART = 150  # on average, for the faults that strike at a line


def make_project(work):
    work.mkdir()
    for name in ("edited", "folder/inner", "linked", OBJECT, ".git/HEAD"):
        put(work, name, f"the first version of {name}\n")
    put(work, ".env", SECRET), put(work, "large", "x" * 200), put(work, "data", "d" * 300)
    put(work, "app.db", DATABASE + "old"), put(work, "app.db-shm", "old")
    os.link(work / "linked", work / "linked too")


def script(work):
    put(work, "edited", "changed by the script"), put(work, "linked", "changed under both names")
    shutil.rmtree(work / "folder"), (work / "folder").symlink_to("edited")
    (work / "large").rename(work / "moved"), (work / ".env").unlink()
    (work / OBJECT).unlink(), put(work, ".git/HEAD", "another branch")
    put(work, "data", "D" * 300), (work / "app.db-shm").unlink()
    put(work, "app.db", DATABASE + "new"), put(work, "app.db-wal", "new")
    return "done"


def run(work):
    tools = [*make_tools(work), Tool(types.FunctionDeclaration(name="script"), lambda: script(work))]
    calls = [
        types.FunctionCall(name="write_file", args={"file_path": "new/file", "content": "new"}),
        types.FunctionCall(
            name="write_file", args={"file_path": "edited", "content": "2nd", "old_content": "first"}
        ),
        types.FunctionCall(name="script"),
    ]
    with Console(), Run(Setup(model=None, model_name="none", folder=work)) as saved:
        turn = Turn(tools, saved.guards(), emit=saved.emit)
        for call in calls:
            if call.name != "write_file" or call is calls[0]:
                saved.open_prompt("next")
            call_function(call, turn=turn)
        saved.finish(Outcome("answered"))


def undo_in_a_chat(work):
    with Console() as console, Run(Setup(None, "none", work, resumed=latest(work))) as resumed:
        undo_last_prompt(resumed, console)


def latest(work):
    return store.find_run(store.runs_folder(), None, work)


def undo(work):
    return main.main(["--undo", "--working-dir", str(work)])


class Fault:
    """Strikes at the change to the disk that has this number, or at the line of our code that has it."""

    def __init__(self, kind, number):
        self.kind, self.countdown, self.has_struck = kind, number, False
        self.room = random.Random(number).randrange(15)  # bytes that a file may still have

    def arm(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if self.kind == "interrupt at a line":
            sys.settrace(self.on_line)
        else:
            sys.addaudithook(self.on_event)

    def on_line(self, frame, event, _):
        if not frame.f_code.co_filename.startswith((f"{ROOT}/runtime/runs", f"{ROOT}/runtime/turn")):
            return None
        if event == "line":
            self.count()
        return self.on_line

    def on_event(self, event, args):
        is_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if event in CHANGES_THE_DISK or is_write:
            self.count()
        if self.has_struck and self.kind == "full disk" and event in NEEDS_SPACE:
            raise OSError(errno.ENOSPC, "No space left on device")

    def count(self):
        self.countdown -= 1
        if self.countdown != -1:
            return
        self.has_struck = True
        if self.kind.startswith("interrupt"):
            signal.raise_signal(signal.SIGINT)
        elif self.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        else:  # the system cuts the next write short, and then refuses it or ends the process
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN if self.kind == "full disk" else signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.room, self.room))


def strikes(fault, action, work):
    """Do the action in a child process. Return False if it ended before the fault's turn came."""
    if (child := os.fork()) == 0:
        code = CRASHED
        try:
            fault.arm()
            action(work)
            code = REACHED if fault.has_struck else NO_FAULT
        except KeyboardInterrupt:
            code = REACHED
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(code)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code != CRASHED
    return code != NO_FAULT


def numbers(kind):
    if kind != "interrupt at a line":
        return itertools.count()
    steps = random.Random(15)
    return itertools.accumulate(steps.randrange(1, 2 * LINES_APART) for _ in itertools.count())


@pytest.fixture
def attempts(tmp_path, monkeypatch):
    """A new project, and a new place for saved runs, for each point at which a fault can strike."""
    monkeypatch.setattr(config, "MAX_FILE_BYTES", 100)

    def each(kind, every=1):
        for number in itertools.islice(numbers(kind), 0, None, every):
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"state{number}"))
            make_project(work := tmp_path.resolve() / f"work{number}")
            yield Fault(kind, number), work

    return each


KINDS = ["interrupt", "interrupt at a line", "kill", "kill inside a write", "full disk"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_at_any_point_of_a_run_loses_nothing(attempts, capsys, kind):
    tried = 0
    for fault, work in attempts(kind):
        before = tree(work)
        if not strikes(fault, run, work):
            break
        tried += 1
        open_steps = [json.loads(path.read_text()) for path in store.runs_folder().glob("*/pending.json")]
        was_killed_in_the_script = kind.startswith("kill") and any(not step["names"] for step in open_steps)
        undo(work)
        said = capsys.readouterr().out
        if was_killed_in_the_script:  # nobody knows who changed the files since, so undo must leave them
            assert_named_and_copied(before, tree(work), said)
        else:
            assert tree(work) == before, (work, said)
        assert "plum" not in said
    assert tried > 25


def database(work):
    return {path.name: path.read_text() for path in work.glob("app.db*")}


def assert_named_and_copied(before, now, said):
    originals = {}
    for place in re.findall(r"What was left is in (\S+)", said):
        originals |= tree(Path(place))
    for path in before.keys() | now.keys():
        if before.get(path) != now.get(path):
            assert f"left {'.git' if path.startswith('.git/') else path}: " in said
            if content := before.get(path, ("", False))[1]:
                assert originals[path][1] == content, (path, said)


@pytest.mark.parametrize("kind", KINDS)
def test_an_undo_that_meets_a_fault_at_any_point_can_be_run_again(attempts, capsys, kind):
    tried = 0
    for fault, work in attempts(kind):
        before, old_repository = tree(work), tree(work / ".git")
        old_database = database(work)
        run(work)
        new_repository, new_database = tree(work / ".git"), database(work)
        if not strikes(fault, undo, work):
            break
        tried += 1
        is_between_two_renames = kind == "kill" and not (work / ".git").exists()
        assert tree(work / ".git") in (old_repository, new_repository) or is_between_two_renames
        is_between_two_renames = kind == "kill" and any(work.glob(".agent-smith-*"))
        assert database(work) in (old_database, new_database) or is_between_two_renames
        assert undo(work) == 0 and tree(work) == before, (work, capsys.readouterr())
        assert (work / "linked").samefile(work / "linked too")
        kept = {path.read_bytes() for path in store.runs_folder().parents[1].glob("undone/*/*/edited")}
        assert b"changed by the script" in kept
    assert tried > 25


@pytest.mark.parametrize("kind", ["interrupt", "full disk"])
def test_after_a_fault_in_the_undo_of_a_prompt_the_run_can_still_be_undone(attempts, capsys, kind):
    tried = 0
    for fault, work in attempts(kind, every=5):
        before = tree(work)
        run(work)
        if not strikes(fault, undo_in_a_chat, work):
            break
        tried += 1
        assert (work / "new/file").exists()
        undo_in_a_chat(work)
        assert (work / "edited").read_text() == "the 2nd version of edited\n" and (work / ".env").exists()
        assert undo(work) == 0 and tree(work) == before, (work, capsys.readouterr())
    assert tried > 10
