"""What one run of the learner's code did, and the failure that a check makes from it.

A failure says what was tried, what was expected and what came. It has a hint or a line only if
the run proves the mistake, because a wrong guess sends the learner to code that is correct.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from course.running.source import Line, Source, nearly

STOPPED = {  # for each way in which a run can be cut short: what happened, and the hint
    "input": (
        "a program that waits for someone to type",
        "Nobody types during a check. Take out input() or breakpoint(). The prompt is an argument.",
    ),
    "endless": (
        "a program that was still running, so it was stopped",
        "It was at this line when it was stopped. Look for an endless loop, or a wait that never ends.",
    ),
    "frozen": (
        "a program that stopped responding, so it was ended",
        "One step of your program never finishes, or this machine is very busy. Check once more.",
    ),
    "gone": ("a program whose process ended abruptly", ""),
}
CRASH_HINTS = {  # each key is a part of "TheException: its message"
    "SyntaxError": "Python cannot read this line. Check its brackets, quotes and colon, and the line above.",
    "IndentationError": "Python cannot read this line's indentation. Use four spaces for each level.",
    "TabError": "This file mixes tabs and spaces. Use four spaces for each level.",
    "NameError": "That name is misspelt, or it is not imported or defined yet.",
    "No module named 'runtime'": "Your program cannot import from the finished agent.",
    "ModuleNotFoundError": "Python looked in my_agent/ and in the installed libraries. "
    "Name your own file from my_agent/, as in `from functions.paths import resolve`.",
    "'ascii' codec": 'Pass encoding="utf-8". The default encoding is not the same on every computer.',
}
# No program raises these on purpose.
BUGS = ("NameError", "UnboundLocalError", "AttributeError", "TypeError", "UnicodeEncodeError")
MISSING_NAME = r"^(?:NameError: name|\w+Error:.* (?:no attribute|import name|module named)) '(?:\w+\.)*(\w+)'"
MISSING_F = "This string needs an f before its opening quote. Without it, Python does not fill in the { }."


@dataclass
class Failure(Exception):
    tried: str
    expected: str
    got: str = ""
    where: str = ""
    hint: str = ""
    error: str = ""  # the learner's own exception. If there is one, `where` is its line.

    def parts(self) -> list[tuple[str, str]]:
        """The labels and texts, in the order in which the learner reads them."""
        facts = [("Tried", self.tried), ("Expected", self.expected), ("Got", self.got)]
        where = ("Where", self.where)
        parts = [("Error", self.error), where, *facts] if self.error else [*facts, where]
        return [(label, text) for label, text in [*parts, ("Hint", self.hint)] if text]

    def __str__(self) -> str:
        return "\n".join(f"{label}: {text}" for label, text in self.parts())


class Clue(NamedTuple):
    """A well-known mistake. Its hint is given only if the check fails and one line matches the pattern."""

    pattern: str
    hint: str


class Event(NamedTuple):
    kind: str
    time: float
    line: Line | None
    data: Any


class Run:
    """One run of a program, or one call of a function. `file` is the function's file."""

    def __init__(self, source: Source, tried: str, events: list[Event], file: str = "") -> None:
        self.source, self.tried, self.events, self.file = source, tried, events, file
        self.ending = events[-1]
        self.output = "".join(event.data for event in self.events_of("print"))
        self.text: str = self.ending.data if self.ending.kind == "text" else ""
        self.exit_code: int | None = self.ending.data if self.ending.kind == "exit" else None

    def events_of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    def line_that_printed(self, text: str) -> Line | None:
        return next((event.line for event in self.events_of("print") if text in event.data), None)

    def expect(
        self,
        holds: object,
        expected: str,
        got: str | None = None,
        *,
        hint: str = "",
        at: Line | str | None = None,
        clue: Clue | None = None,
    ) -> None:
        """Fail unless `holds`. By default, `got` is what the code returned or printed."""
        if holds:
            return
        if got is None and self.ending.kind == "text":
            got = self.text or "an empty string"
        elif got is None:
            got = f"this output:\n{self.output}" if self.output.strip() else "no output"
        self.expect_no_missing_f(got)
        if caught := self.hidden_exception(got):
            error = "{}: {}".format(*caught.data)
            hint = self.hint_at_a_name(error) or hint_for(error)
            self.fail(expected, got, caught.line, hint, f"{error}\n(Your code caught it.)")
        files = [self.file, "functions/paths.py"] if self.file else []
        if clue and (line := self.source.only_line_with(clue.pattern, *files)):
            hint, at = clue.hint, line
        self.fail(expected, got, at or self.file, hint)

    def fail(
        self, expected: str, got: str, at: Line | str | None = None, hint: str = "", error: str = ""
    ) -> NoReturn:
        where = self.source.describe(at) if at else ""
        texts = (self.tried, expected, got, where, hint, error)
        raise Failure(*(text.replace(str(self.source.home), "my_agent") for text in texts))

    def hidden_exception(self, got: str) -> Event | None:
        """An exception that the learner's code caught, if it is a bug or its message is in the result."""
        for event in self.events_of("exception"):
            name, message = event.data
            reason = re.sub(r"^\[\w+ \d+\] ([^:]+).*", r"\1", message)  # of an OSError, only its strerror
            if name in BUGS or (reason and reason in got):
                return event
        return None

    def hint_at_a_name(self, error: str) -> str:
        """For a name that Python did not find: the learner's name that is nearly the same."""
        if not (missing := re.search(MISSING_NAME, error)):
            return ""
        modules = [file.stem for file in self.source.files()]
        yours = nearly(missing[1], [*filter(str.isidentifier, self.source.names()), *modules])
        return f"This line uses {missing[1]}. The nearest name in your code is {yours}." if yours else ""

    def expect_no_missing_f(self, text: str) -> None:
        if line := self.source.string_without_f(text):
            self.fail("text with values in place of the { }", text, line, MISSING_F)

    def expect_an_ending(self, expected: str = "", crash_hints: Mapping[str, str] | None = None) -> None:
        kind, _, line, data = self.ending
        if kind == "input" and self.events_of("typed"):
            got = "a program that kept asking after the input had ended"
            self.fail("a program that stops asking at the end of the input", got, line)
        if kind in STOPPED:
            got, hint = STOPPED[kind]
            self.fail("a program that runs to its end by itself", got, line, hint)
        if kind != "crash":
            return
        error = "{}: {}".format(*data)
        if "null bytes" in error:  # `>` in PowerShell writes UTF-16
            hint = "Save the file again, with the encoding UTF-8."
            self.fail("Python files in UTF-8", "a file in UTF-16", self.source.lines_with("\0")[0], hint)
        if string := self.source.string_without_f(error):
            self.fail("no exception", "", string, MISSING_F, error)
        hint = (line and self.hint_at_a_name(error)) or hint_for(error, crash_hints)
        self.fail(expected or "no exception", "", line or self.file, hint, error)


def hint_for(error: str, more_hints: Mapping[str, str] | None = None) -> str:
    hints = {**CRASH_HINTS, **(more_hints or {})}
    return next((hint for evidence, hint in hints.items() if evidence in error), "")
