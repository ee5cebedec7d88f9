"""/diff and /undo, and what the model is told after an undo."""

import pytest

from runtime.cli.changes import diff_last_prompt, undo_last_prompt
from runtime.cli.console import Console
from runtime.models.script import say
from runtime.outcome import Outcome
from runtime.runs.run import Run
from runtime.runs.setup import Setup

from helpers import put, write


class Chat:
    def __init__(self, run, capsys):
        self.run, self.capsys = run, capsys

    def prompt(self, **files):
        """Return what the model is sent, and the changed files that are listed after its answer."""
        self.run.reopen()
        sent = self.run.open_prompt("next")
        for name, text in files.items():
            with self.run.recorder.changing():
                put(self.run.folder, name, text)
        return sent, self.run.finish(Outcome("answered")).changed_files

    def command(self, function):
        function(self.run, Console())
        return "".join(self.capsys.readouterr())


@pytest.fixture
def chat(work, capsys):
    with Run(Setup(model=None, model_name="none", folder=work, chat=True, invocation=("a",))) as run:
        yield Chat(run, capsys)


def texts(work):
    return {path.name: path.read_text() for path in work.iterdir()}


def test_diff_and_undo_keep_earlier_prompts_and_the_users_work(chat, work):
    assert chat.prompt(a="one\n", first="x") == ("next", ["a", "first"])
    put(work, "a", "one\nmine\n"), put(work, "notes", "mine")
    assert chat.prompt(a="two\nmine\n", second="x") == ("next", ["a", "second"])
    diff = chat.command(diff_last_prompt)
    assert "-one\n+two\n mine\n" in diff and "first" not in diff
    assert "restored a\nremoved second\n" in chat.command(undo_last_prompt)
    assert "already undone" in chat.command(undo_last_prompt)
    assert texts(work) == {"a": "one\nmine\n", "first": "x", "notes": "mine"}
    sent, changed = chat.prompt()
    assert "gone: a, second.]" in sent and changed == []
    assert chat.prompt() == ("next", [])


def test_a_prompt_that_changed_nothing_undoes_nothing(chat, work):
    chat.prompt(a="one"), chat.prompt()
    assert all("changed no file" in chat.command(each) for each in (diff_last_prompt, undo_last_prompt))
    assert texts(work) == {"a": "one"} and "undo" in chat.run.finished.commands


def test_the_model_is_not_told_that_a_file_which_was_left_is_gone(chat, work):
    chat.prompt(a="one", b="one")
    put(work, "a", "mine")
    assert "left a" in chat.command(undo_last_prompt) and "gone: b.]" in chat.prompt()[0]


def test_the_whole_run_can_be_undone_after_one_of_its_prompts(cli, work, capsys):
    put(work, "a", "old")
    with Run(Setup(model=None, model_name="none", folder=work)) as run:
        chat = Chat(run, capsys)
        chat.prompt(a="one"), chat.prompt(a="two", b="x"), chat.command(undo_last_prompt), chat.prompt(c="x")
    assert cli("--undo").code == 0 and texts(work) == {"a": "old"}


def test_ctrl_c_as_a_step_begins_does_not_give_it_the_users_later_work(chat, work, monkeypatch):
    def save_then_interrupt(path, data, mode):
        path.write_bytes(data)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("runtime.runs.journal.write_atomically", save_then_interrupt)
        chat.prompt(a="one")
    chat.run.finish(Outcome("interrupted"))
    put(work, "notes", "mine")
    assert chat.prompt() == ("next", []) and not chat.run.recorder.changed_files()


def test_a_follow_up_after_undo_is_told_once_what_is_gone(cli):
    cli("go", script=[write("a.py", "x"), say("Done.")])
    cli("--undo")
    for is_told in (True, False):
        turns = cli("and now?", "--resume", script=[say("Yes.")]).server.requests[0]["contents"]
        assert ("gone: a.py" in turns[-1]["parts"][0]["text"]) == is_told
