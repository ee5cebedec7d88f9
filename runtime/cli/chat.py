"""--chat: the further prompts, the commands such as /undo, and a Ctrl-C that does not end the chat."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.genai import types

from runtime.cli.changes import diff_last_prompt, undo_last_prompt
from runtime.cli.console import Console
from runtime.cli.user_input import ask_for_prompt
from runtime.outcome import INTERRUPTED
from runtime.runs.run import Run
from runtime.runs.transcript import missing_results


def user_prompts(run: Run, console: Console) -> Iterator[str | types.Content]:
    """The first prompt and, with --chat, each one that the user types after an answer."""
    with one_prompt(run, console):
        yield run.with_images(run.first_prompt())
    commands = {
        "/undo": lambda: undo_last_prompt(run, console),
        "/diff": lambda: diff_last_prompt(run, console),
    }
    while console.is_chatting and (prompt := ask_for_prompt(console, commands)):
        run.reopen()
        with one_prompt(run, console):
            yield run.open_prompt(prompt)
    if console.is_chatting and console.finished:
        console.show_next_steps(console.finished)


@contextmanager
def one_prompt(run: Run, console: Console) -> Iterator[None]:
    """In a chat, Ctrl-C stops only the work inside this block."""
    try:
        yield
    except KeyboardInterrupt:
        if not console.is_chatting:
            raise
        console.err("")  # the terminal has shown ^C
        for result in missing_results(run.events):  # the next request needs a result for every call
            run.emit(result)
        run.finish(INTERRUPTED)
        console.listen_for_signals()
