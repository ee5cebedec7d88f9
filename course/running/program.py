"""The learner's program, as a check runs it: on a copy, in a process of its own, with no real key."""

import marshal
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from course.files import copy_program, put, remove, text_of
from course.running.run import STOPPED, Event, Failure, Run
from course.running.source import Source, nearly

LAST_RESORT = 120  # seconds. The child process ends an endless loop long before, unless it is frozen too.
ENDINGS = ("exit", "crash", "text", "path", "value", *STOPPED)
NOT_PASSED_ON = re.compile(r"(?i)^(GOOGLE_|GEMINI_|AGENT_|PYTHON(?!HOME))|_PROXY$")


class Program:
    """It can check one copy after another, so its process imports the SDK only once."""

    def __enter__(self) -> Self:
        self.scratch = Path(tempfile.mkdtemp(prefix="agent-smith-course-")).resolve()
        self.home = self.scratch / "my_agent"
        self.home.mkdir()
        self.start_process()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_process()
        remove(self.scratch)

    def start_process(self) -> None:
        env = {name: value for name, value in os.environ.items() if not NOT_PASSED_ON.search(name)}
        self.process = subprocess.Popen(
            # UTF-8 mode is off, because it would hide a missing encoding="utf-8".
            [sys.executable, "-X", "utf8=0", str(Path(__file__).with_name("child_process.py"))],
            cwd=self.home,
            env=env | {"NO_PROXY": "*"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def stop_process(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()

    def take_copy(self, folder: Path) -> None:
        """Start again with a new copy of the learner's folder."""
        for entry in self.home.iterdir():
            if entry.is_dir() and entry.resolve() == entry:
                remove(entry)
            else:  # a file or a link
                entry.unlink()
        copy_program(folder, self.home)
        self.work = self.home / "calculator"  # the working directory
        self.ascii_locale = False  # if set, the code runs as on a computer whose default is not UTF-8
        self.advice: list[str] = []  # for the learner to read; it does not fail the check
        self.last_keywords: dict[str, Any] = {}

    @property
    def source(self) -> Source:
        return Source(self.home, self.work)

    def configure(self, file: str = "config.py", **values: object) -> None:
        """Change constants in the copy. We append them, so every line keeps its number."""
        for name in values:
            self.expect_the_name(name, file)
        lines = "".join(f"\n{name} = {value!r}\n" for name, value in values.items())
        put(self.home / file, (text_of(self.home / file) or "") + lines)

    def expect_the_name(self, wanted: str, *files: str) -> None:
        """Fail if the code lacks a name that the lesson gives, and has one that is nearly the same."""
        names = self.source.names(*files)
        if yours := nearly(wanted, names):
            hint = f"You have {yours}. The lesson's name for it is {wanted}."
            raise Failure(
                "reading your code", f"the name {wanted}", yours, self.source.describe(names[yours]), hint
            )

    def require(self, file: str, tried: str) -> None:
        if not (self.home / file).is_file():
            hint = f"Create my_agent/{file}, as the lesson describes."
            if yours := nearly(file, self.source.own_files()):
                hint = f"You have my_agent/{yours}. The lesson's name for it is my_agent/{file}."
            raise Failure(tried, f"a file {file}", "no such file", hint=hint)

    def main(
        self, file: str, arguments: list[str], env: dict[str, str], typed: Sequence[str] | None = None
    ) -> Run:
        """The user types the `typed` lines, and then the input ends. With None, the program must not ask."""
        words = ["python" if word == sys.executable else word for word in (sys.executable, file, *arguments)]
        tried = subprocess.list2cmdline(words)
        self.require(file, tried)
        self.last_keywords = {}
        lines = None if typed is None else list(typed)
        return Run(self.source, tried, self._send(("main", self.ascii_locale, file, arguments, env, lines)))

    def try_call(self, name: str, *arguments: object, module: str = "", **keywords: object) -> Run:
        """Call the function of this name in functions/NAME.py, with the working directory first."""
        given, module = [f"./{self.work.name}", *arguments], module or name
        shown = [*map(repr, given), *(f"{key}={value!r}" for key, value in keywords.items())]
        tried, file = f"{name}({', '.join(shown)})", f"functions/{module}.py"
        self.require(file, tried)
        self.last_keywords = keywords
        events = self._send(("call", self.ascii_locale, module, name, given, keywords))
        return Run(self.source, tried, events, file)

    def call(
        self,
        name: str,
        *,
        setting: str = "",
        expected: str = "a string",
        crash_hints: Mapping[str, str] | None = None,
        **keywords: Any,
    ) -> Run:
        """A call that must return a string. `setting` tells the learner what the check has prepared.

        The arguments go by name, as the model's will, so a wrong name fails in the function's own exercise.
        """
        run = self.try_call(name, **keywords)
        run.tried += f"\n{setting}" if setting else ""
        if run.ending.kind == "crash" and not run.ending.line:  # the function did not even start
            expected = f"a function {name}, with the parameters that the lesson names"
            for wanted in (name, *keywords):
                self.expect_the_name(wanted, run.file)
        run.expect_an_ending(expected, crash_hints)
        if run.ending.kind != "text":
            got = "an exit" if run.ending.kind == "exit" else run.ending.data
            hint = "Return the text in every case. The model gets only what a function returns"
            hint += ", and never sees what it prints." if run.output else "."
            run.expect(False, "a string", got, hint=hint, at=run.ending.line)
        run.expect_no_missing_f(run.text)
        return run

    def compare_wording(self, text: str, lessons_text: str) -> None:
        """A model understands other words too, so other words get advice and do not fail."""
        if "".join(lessons_text.split()) not in "".join(text.split()):
            self.advice.append(f"Your own wording is accepted. The lesson's is:\n{lessons_text}")

    def _send(self, command: tuple[Any, ...]) -> list[Event]:
        assert self.process.stdin and self.process.stdout
        events: list[Event] = []
        timer = threading.Timer(LAST_RESORT, self.process.kill)
        timer.start()
        try:
            marshal.dump(command, self.process.stdin)
            self.process.stdin.flush()
            while not events or events[-1].kind not in ENDINGS:
                events.append(Event(*marshal.load(self.process.stdout)))
        except (EOFError, OSError):
            events.append(Event("frozen" if timer.finished.is_set() else "gone", float("inf"), None, None))
        finally:
            timer.cancel()
        if events[-1].kind in STOPPED:
            self.stop_process()
            self.start_process()
        return events
