"""Where a check tries the learner's program: on a copy, in a process of its own, with no real key."""

import marshal
import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from course.catalog import HERE
from course.files import copy_program, program_files, put, remove, text_of

LAST_RESORT = 120  # seconds. The process ends an endless loop long before, unless it is frozen too.
ENDINGS = ("exit", "crash", "text", "value", "input", "endless")
NOT_PASSED_ON = re.compile(r"(?i)^(GOOGLE_|GEMINI_|AGENT_|PYTHON(?!HOME))|_PROXY$")
PLAIN_WORDS = {
    "input": (
        "a program that waits for someone to type",
        "Nobody types during a check. Take out input() or breakpoint(): the prompt is an argument.",
    ),
    "endless": (
        "a program that was still running, so it was stopped",
        "That looks like an endless loop. Look for what should end the loop around this line.",
    ),
    "frozen": (
        f"no ending within {LAST_RESORT} seconds, so it was stopped",
        "One step of your program never finishes, or this machine is very busy. Check once more.",
    ),
    "gone": ("a program whose process ended abruptly", "End with return or sys.exit(), not os._exit()."),
}
CRASH_HINTS = {
    "SyntaxError": "Python cannot read this line. Check its brackets, quotes and colon, and the line above.",
    "IndentationError": "Python cannot read this line's indentation. Use four spaces for each level.",
    "TabError": "This file mixes tabs and spaces. Use four spaces for each level.",
    "NameError": "That name is misspelt, or is not imported or defined yet.",
    "ImportError": "Compare the name with the one in the file that it comes from. For a library: uv sync",
    "ModuleNotFoundError": "Imports start at my_agent/, as in `from functions.paths import resolve`. "
    "Nothing can be imported from the finished agent.",
}
ANY_CRASH = "Print the values that this line uses, and look at them with `run`."
Line = tuple[str, int] | None


class Failure(Exception):
    def __init__(self, tried: str, expected: str, got: str, where: str, hint: str) -> None:
        super().__init__(f"{tried}: expected {expected}, got {got}")
        self.tried, self.expected, self.got, self.where, self.hint = tried, expected, got, where, hint


class Event(NamedTuple):
    kind: str  # print, request, sleep, or one of the ENDINGS
    time: float
    line: Line
    data: Any


class Run:
    """One run of main.py, or one call of a function."""

    def __init__(self, program: "Program", tried: str, file: str, events: list[Event]) -> None:
        self.program, self.tried, self.file, self.events = program, tried, file, events
        self.ending = events[-1]
        self.output = "".join(event.data for event in events if event.kind == "print")
        self.text: str = self.ending.data if self.ending.kind == "text" else ""
        self.exit_code: int | None = self.ending.data if self.ending.kind == "exit" else None

    def line_of(self, kind: str, containing: str = "") -> Line:
        found = [r.line for r in self.events if r.kind == kind and containing in str(r.data) and r.line]
        return found[-1] if found else None

    def expect(
        self, holds: object, expected: str, hint: str, got: str | None = None, at: Line = None
    ) -> None:
        """Unless told otherwise, a failure shows what was returned or printed, and the line that did it."""
        if holds:
            return
        if got is None and self.ending.kind == "text":
            got = self.text or "an empty string"
        elif got is None:
            got = f"this output:\n{self.output}" if self.output.strip() else "no output"
        line = at or self.ending.line or self.line_of("print") or self.line_of("request")
        got = got.replace(str(self.program.home), "my_agent")
        raise Failure(self.tried, expected, got, self.program.describe(line, self.file), hint)

    def expect_an_ending(self, if_it_crashes: str = "") -> None:
        kind, _, _, data = self.ending
        if kind in PLAIN_WORDS:
            got, hint = PLAIN_WORDS[kind]
            self.expect(False, "a program that runs to its end by itself", hint, got)
        if kind == "crash" and "null bytes" in data[1]:  # `>` in PowerShell writes UTF-16
            hint = "Save the file again, with the encoding UTF-8."
            self.expect(False, "Python files in UTF-8", hint, "one in UTF-16", self.program.search("\0"))
        if kind == "crash":
            hint = CRASH_HINTS.get(data[0]) or if_it_crashes or ANY_CRASH
            self.expect(False, "no exception", hint, f"{data[0]}: {data[1]}")


class Program:
    def __init__(self, source: Path) -> None:
        self.source = source
        self.scratch = Path(tempfile.mkdtemp(prefix="agent-smith-course-")).resolve()
        self.home = self.scratch / "my_agent"
        self.work = self.home / "calculator"  # the working directory

    def __enter__(self) -> Self:
        self.home.mkdir()
        env = {name: value for name, value in os.environ.items() if not NOT_PASSED_ON.search(name)}
        self.process = subprocess.Popen(
            [sys.executable, str(HERE / "running" / "child_process.py")],
            cwd=self.home,
            env=env | {"NO_PROXY": "*"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        return self

    def take_copy(self) -> None:
        """Apart from starting the process, so that `watch` can have that ready before a save."""
        copy_program(self.source, self.home)

    def __exit__(self, *_: object) -> None:
        with suppress(OSError), self.process:
            self.process.kill()
        remove(self.scratch)

    def configure(self, file: str = "config.py", **values: object) -> None:
        """Change constants in the copy. Appended, they move no line, and make any old .pyc stale."""
        lines = "".join(f"\n{name} = {value!r}\n" for name, value in values.items())
        put(self.home / file, (text_of(self.home / file) or "") + lines)

    def main(self, arguments: list[str], env: dict[str, str]) -> Run:
        tried = subprocess.list2cmdline(["python", "main.py", *arguments])
        return self._order(tried, "main.py", ("main", arguments, env))

    def try_call(self, name: str, *arguments: object) -> Run:
        """Call the function of this name in functions/NAME.py, with the working directory first."""
        given = [f"./{self.work.name}", *arguments]
        tried = f"{name}({', '.join(map(repr, given))})".replace(str(self.home), "my_agent")
        run = self._order(tried, f"functions/{name}.py", ("call", name, given))
        never_reached = run.ending.kind == "crash" and not run.ending.line
        if never_reached and run.ending.data[0] in ("AttributeError", "TypeError"):
            hint = f"{run.file} must define {name}, with the lesson's parameters, and the call must fit them."
            run.expect(False, "a function that takes these arguments", hint, run.ending.data[1])
        return run

    def call(self, name: str, *arguments: object, if_it_crashes: str = "") -> Run:
        """A call that must return a string."""
        run = self.try_call(name, *arguments)
        run.expect_an_ending(if_it_crashes)
        got = "an exit" if run.ending.kind == "exit" else run.ending.data
        hint = "Return the text. The model gets what a function returns, and never sees what it prints."
        run.expect(run.ending.kind == "text", "a string", hint, got)
        return run

    def _order(self, tried: str, file: str, order: tuple[Any, ...]) -> Run:
        self.require(file, tried)
        assert self.process.stdin and self.process.stdout
        events: list[Event] = []
        timer = threading.Timer(LAST_RESORT, self.process.kill)
        timer.start()
        try:
            marshal.dump(order, self.process.stdin)
            self.process.stdin.flush()
            while not events or events[-1].kind not in ENDINGS:
                events.append(Event(*marshal.load(self.process.stdout)))
        except (EOFError, OSError):
            events.append(Event("frozen" if timer.finished.is_set() else "gone", float("inf"), None, None))
        finally:
            timer.cancel()
        return Run(self, tried, file, events)

    def require(self, file: str, tried: str) -> None:
        if not (self.home / file).is_file():
            hint = f"Create my_agent/{file}, as the lesson describes."
            raise Failure(tried, f"a file {file}", "no such file", f"my_agent/{file}", hint)

    def search(self, pattern: str) -> Line:
        """The first of the learner's lines that matches, for a fault that only shows elsewhere."""
        for file in sorted(program_files(self.home), key=lambda file: file != self.home / "main.py"):
            if file.suffix == ".py" and not file.is_relative_to(self.work):
                for number, line in enumerate((text_of(file) or "").split("\n"), 1):
                    if re.search(pattern, line.partition("#")[0]):
                        return str(file), number
        return None

    def describe(self, line: Line, otherwise: str) -> str:
        if line is None:
            return f"my_agent/{otherwise}"
        file, number = Path(line[0]), line[1]
        source = (text_of(file) or "").split("\n")[number - 1 : number]
        place = f"my_agent/{file.relative_to(self.home).as_posix()}, line {number}"
        return "\n    ".join([place, *(text.strip() for text in source if "\0" not in text)])
