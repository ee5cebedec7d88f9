"""The agent on a real pseudo-terminal."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import say

from helpers import execute, needs_sandbox, put, read, wait_until, write

pty = pytest.importorskip("pty", reason="another platform's test", exc_type=ImportError)
pytestmark = pytest.mark.slow


class Screen:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.text, self.position = descriptor, process, "", 0
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        with suppress(OSError):
            while data := os.read(self.descriptor, 4096):
                self.text += data.decode(errors="replace")

    def expect(self, words):
        wait_until(lambda: words in self.text[self.position :], 60)
        self.position = self.text.index(words, self.position) + len(words)

    def answer(self, question, line):
        self.expect(question)
        os.write(self.descriptor, line.encode())

    def send(self, number):
        """Python misses a signal that comes just before it starts to wait for a key, so we let it start."""
        ps = ["ps", "-o", "stat=", "-p", str(self.process.pid)]
        wait_until(lambda: subprocess.check_output(ps).strip().startswith((b"S", b"I")))
        self.process.send_signal(number)

    def end(self):
        code = self.process.wait(60)
        self.reader.join(10)
        assert "Traceback" not in self.text
        return code


@pytest.fixture
def terminal(user):
    @contextmanager
    def start(*words, script, **env):
        ours, theirs = pty.openpty()
        with ScriptedServer(script) as server:
            streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
            process = user.start(server, *words, env=user.env(server, TERM="xterm", **env), **streams)
            os.close(theirs)
            try:
                yield Screen(ours, process), server
            finally:
                process.kill()
                process.wait()
                os.close(ours)

    return start


@pytest.mark.parametrize("no_color", [None, "1"])
def test_colour_a_live_sign_and_a_closing_line(terminal, no_color):
    seen = threading.Event()
    script = [lambda _: (seen.wait(60), write("a", "x"))[1], say("Done.")]
    with terminal("go", script=script, NO_COLOR=no_color) as (screen, _):
        screen.expect("Waiting for the model")
        seen.set()
        assert screen.end() == 0
    assert ("\x1b[" in screen.text) == (no_color is None)
    for words in ("2 turns, ", " tokens, ", "--resume 'your next prompt'", "--diff", "--undo"):
        assert words in screen.text


@needs_sandbox
def test_confirm_takes_yes_no_and_all(terminal, user):
    put(user.work, "a", "old\n"), put(user.work, "s.py", "open('ran', 'w')")
    edit = write("a", "new", old_content="old")
    script = [edit, edit, execute("s.py", arguments=["two words"]), write("b", "x"), say("Done.")]
    with terminal("go", "--confirm", script=script) as (screen, server):
        screen.expect("\x1b[31m-old")
        screen.answer("Allow?", "\n")
        screen.answer("Type y, n or a", "N\n")
        assert (user.work / "a").read_text() == "old\n"
        screen.answer("why", "not yet\n")
        screen.answer("Allow?", "y\n")
        screen.expect("$ python s.py 'two words'")
        assert not (user.work / "ran").exists()
        screen.answer("Allow?", "all\n")
        assert screen.end() == 0
    assert "refused this call. not yet" in str(server.requests[1])
    assert (
        (user.work / "a").read_text() == "new\n"
        and (user.work / "ran").exists()
        and (user.work / "b").exists()
    )


def test_a_file_saved_while_the_question_waits_is_not_overwritten(terminal, user):
    with terminal("go", "--confirm", script=[write("a", "the model's"), say("Done.")]) as (screen, server):
        screen.expect("Allow?")
        put(user.work, "a", "mine")
        screen.answer("", "y\n")
        assert screen.end() == 0
    assert (user.work / "a").read_text() == "mine" and "changed while" in str(server.requests[1])


@pytest.mark.parametrize("key", ["Ctrl-C", "Ctrl-D"])
def test_leaving_at_the_question_changes_nothing(terminal, user, key):
    with terminal("go", "--confirm", script=[write("a", "x")]) as (screen, _):
        screen.answer("Allow?", "\x04" if key == "Ctrl-D" else "")
        if key == "Ctrl-C":
            screen.send(signal.SIGINT)
        assert screen.end() == 130
    assert "--resume" in screen.text and not (user.work / "a").exists()


@needs_sandbox
def test_each_call_gets_a_line_that_says_how_it_went(terminal, user):
    put(user.work, "test_a.py", "def test_a():\n    assert 0\n")
    steps = [read("absent.py"), execute("test_a.py"), write("test_a.py", "1\n    pass", old_content="0")]
    with terminal("go", script=[*steps, say("Done.")], NO_COLOR="1") as (screen, _):
        assert screen.end() == 0
    for line in ("absent.py: File not found", "test_a.py: 1 failed", "test_a.py: +2 -1"):
        assert f"\n   {line}" in screen.text


def test_a_chat_is_one_run_and_each_prompt_has_its_own_turns(terminal, user):
    script = [write("a", "x"), say("First answer."), read("a"), say("Second answer.")]
    with terminal("--chat", "--max-iterations", "2", script=script) as (screen, server):
        screen.answer("> ", "one\n")
        screen.expect("First answer.")
        screen.answer("> ", "\n")
        screen.answer("> ", "wo\x01t\n")  # Ctrl-A moves to the start of the line
        screen.expect("Second answer.")
        screen.answer("> ", "\x04")
        assert screen.end() == 0
    assert server.requests[-1]["contents"][4]["parts"] == [{"text": "two"}]
    assert screen.text.count("2 turns") == 2 and screen.text.count("--undo") == 1
    assert [run["prompt"] for run in user.agent("--list-runs", "--json").events] == ["one"]


def prompts(server):
    turns = [turn for turn in server.requests[-1]["contents"] if turn["role"] == "user"]
    return [part["text"] for turn in turns for part in turn["parts"] if "text" in part]


@pytest.mark.parametrize("flags", [(), ("--json",)], ids=["line editing", "plain"])
def test_a_paste_is_one_prompt_and_no_command_is_sent(terminal, flags):
    pasted = "Why?\n\n\tFile a.py\n" + "a long line of a traceback\n" * 40 + "KeyError"
    with terminal("--chat", *flags, script=[say("Because.")]) as (screen, server):
        screen.answer("> ", "/nothing\n")
        screen.expect("/undo  takes")
        screen.answer("> ", pasted.replace("\n", "\r"))
        screen.answer("KeyError", "\r")
        screen.expect("Because.")
        screen.answer("> ", "Quit\n")
        assert screen.end() == 0
    assert prompts(server) == [pasted]


@needs_sandbox
def test_ctrl_c_stops_a_script_a_reply_or_a_line_and_the_chat_goes_on(terminal, user):
    put(user.work, "s.py", "import time; open('began', 'w'); time.sleep(600)")
    released = threading.Event()
    script = [execute("s.py"), lambda _: (released.wait(60), say("Late."))[1], say("Third.")]
    with terminal("one", "--chat", script=script) as (screen, server):
        wait_until((user.work / "began").exists)
        screen.send(signal.SIGINT)
        screen.expect("Interrupted.")
        screen.answer("> ", "/undo\n")
        screen.expect("began")
        screen.answer("> ", "two\n")
        wait_until(lambda: len(server.requests) == 2)
        screen.send(signal.SIGINT)
        screen.expect("Interrupted.")
        released.set()
        screen.answer("> ", "half")
        screen.expect("half")
        screen.send(signal.SIGINT)
        screen.expect("To leave")
        screen.answer("> ", "three\n")
        screen.expect("Third.")
        screen.expect("> ")
        screen.send(signal.SIGTERM)
        assert screen.end() == 130
    assert prompts(server)[-1] == "three" and not (user.work / "began").exists()
