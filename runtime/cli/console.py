"""Turns events into lines for a person, or into JSON for a program."""

import signal
import sys
import threading
from typing import Any, Self

from functions.report import plural
from runtime import events
from runtime.cli import keyboard, terminal
from runtime.cli.progress import CallProgress
from runtime.diffs import short_list
from runtime.history import calls_in, text_in
from runtime.outcome import EXIT_CODES, outcome_of
from runtime.settings import hide
from sandbox.interrupts import STOP_SIGNALS

NEXT_STEPS = {"follow_up": "Ask a follow-up:", "diff": "See the changes:", "undo": "Take them back:"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Console:
    """In a `with` block, it also turns an error into a message and an `exit_code`, with no traceback."""

    def __init__(self, *, verbose: bool = False, json: bool = False) -> None:
        self.verbose, self.json = verbose, json
        self.secrets: tuple[str, ...] = ()
        self.finished: events.Finished | None = None
        self.is_chatting = False  # if so, the commands to paste are shown only when the chat ends
        self.has_folder = False
        self.lost_output = ""  # why stdout could not be saved
        self.call = CallProgress()
        self.spinner = terminal.Spinner()
        self.handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        terminal.prepare()
        if threading.current_thread() is threading.main_thread():
            heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
            self.handlers = {number: signal.getsignal(number) for number in heard}
        self.listen_for_signals()
        return self

    def listen_for_signals(self) -> None:
        for number in self.handlers:
            signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        self._ignore_signals()
        self.is_chatting &= number == signal.SIGINT  # any other signal ends a chat too
        raise KeyboardInterrupt

    def _ignore_signals(self) -> None:
        """While we are stopping, a second Ctrl-C must not cut the tidying short."""
        for number in self.handlers:
            signal.signal(number, signal.SIG_IGN)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._ignore_signals()
        self.spinner.stop()
        outcome = outcome_of(error)
        if outcome and self.finished is None:
            self.show(events.Finished(outcome.status, outcome.answer, outcome.problem))
        elif outcome and self.finished and outcome.status != self.finished.status:
            self.err(outcome.problem, "red")
            self.finished = events.Finished(outcome.status)
        if self.lost_output:
            self.err(f"The output was not saved ({self.lost_output}). Free some space, and try again.", "red")
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        return outcome is not None

    @property
    def exit_code(self) -> int:
        code = EXIT_CODES.get(self.finished.status, 1) if self.finished else 0
        return code or int(bool(self.lost_output))

    @property
    def can_ask(self) -> bool:
        return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))

    def out(self, text: str, colour: str = "") -> None:
        """Print to stdout. With --json, print to stderr instead, because stdout must hold only JSON."""
        self.err(text, colour) if self.json else self.to_stdout(text, colour)

    def to_stdout(self, text: str, colour: str = "", end: str = "\n") -> None:
        problem = terminal.write(sys.stdout, hide(text, self.secrets), colour, end)
        self.lost_output = self.lost_output or problem

    def err(self, text: str, colour: str = "") -> None:
        terminal.write(sys.stderr, hide(text, self.secrets), colour)

    def json_line(self, line: str) -> None:
        self.to_stdout(line)

    def diff(self, text: str, *, to_stderr: bool = False) -> None:
        for line in text.removesuffix("\n").split("\n"):
            (self.err if to_stderr else self.out)(line, DIFF_COLOURS.get(line[:1], ""))

    def ask(self, question: str, subject: str = "") -> str:
        if subject:
            self.diff(subject, to_stderr=True)
        terminal.write(sys.stderr, hide(question, self.secrets), "bold", end="")
        try:
            return keyboard.read_plain_line().strip()
        except EOFError:  # Ctrl-D, or the terminal is gone
            raise KeyboardInterrupt from None

    def show(self, event: events.Event) -> None:
        was_waiting = self.spinner.thread is not None
        self.spinner.stop()
        if isinstance(event, events.Finished):
            self.finished = event
        if self.json:
            self.json_line(events.to_json(event))
        else:
            self._show_on_stdout(event)
        self._show_on_stderr(event)
        if isinstance(event, events.Asking) or (was_waiting and isinstance(event, events.Notice)):
            self.spinner.start()

    def _show_on_stdout(self, event: events.Event) -> None:
        """Course checkers look for exactly these lines, so they must not change."""
        match event:
            case events.Prompted(content) if self.verbose:
                self.out(f"User prompt: {text_in(content)}")
            case events.Replied(content, tokens) if self.verbose:
                self.out(f"Prompt tokens: {tokens.prompt}\nResponse tokens: {tokens.response}", "dim")
                if calls_in(content) and text_in(content).strip():
                    self.out(text_in(content).strip())
            case events.Calling(call):
                arguments = f"({call.args or {}})" if self.verbose else ""
                self.out(f" - Calling function: {call.name}{arguments}", "cyan")
            case events.Returned(text=text) if self.verbose:
                self.out(f"-> {text}")
            case events.Finished(status, answer, problem):
                if answer or status == "answered":
                    self.out("Final response:" if status == "answered" else "Response so far:", "bold")
                    self.out(answer)
                if status == "limit":
                    self.out(problem, "red")

    def _show_on_stderr(self, event: events.Event) -> None:
        """These lines are shown with or without --json."""
        match event:
            case events.Started(folder=folder):
                self.has_folder = bool(folder)
            case events.Notice(text):
                self.err(text, "yellow")
            case events.Calling(call):
                self.call = CallProgress(call.args or {})
            case events.Changed():
                self.call.change = event
            case events.Returned() if terminal.is_terminal(sys.stderr):
                line, went_well = self.call.describe(event)
                self.err(f"   {line}", "dim" if went_well else "red")
                self.call = CallProgress()
            case events.Checking(path) if terminal.is_terminal(sys.stderr):
                self.err(f"Running the check {path} ...", "dim")
            case events.Checked(path, passed, _, summary):
                verdict = f"Check {path}: {'passed' if passed else 'failed'}"
                self.err(f"{verdict}. {summary}" if summary else verdict, "green" if passed else "red")
            case events.Finished():
                self._show_ending(event)

    def _show_ending(self, end: events.Finished) -> None:
        on_terminal = terminal.is_terminal(sys.stderr)
        if end.changed_files:
            self.err(f"Changed files: {short_list(end.changed_files)}")
        elif self.has_folder and end.iterations:  # an answer may only promise a change
            self.err("No file was changed.")
        if on_terminal and end.iterations:
            tokens = end.prompt_tokens + end.response_tokens + end.thought_tokens
            self.err(f"{plural(end.iterations, 'turn')}, {tokens:,} tokens, {end.seconds:.1f} s", "dim")
        if end.problem and end.status != "limit":
            self.err(end.problem, "red")
        if not self.is_chatting:
            self.show_next_steps(end)

    def show_next_steps(self, end: events.Finished) -> None:
        on_terminal = terminal.is_terminal(sys.stderr)
        labels = {"resume": "Continue this run with:", **(NEXT_STEPS if on_terminal else {})}
        for name, label in labels.items():
            if name in end.commands:
                self.err(label, "dim")
                self.err(end.commands[name])
