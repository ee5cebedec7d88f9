"""Runs one build, each time on a fresh copy, and gathers its requests, its output and its files."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from course.errors import CourseError
from course.files import copy_program, is_program, program_files, text_of
from course.grading.dialect import Call
from course.running.scripted_model import Script, TimedServer, said_in
from course.running.untrusted_code import last_words, run_python, scratch_folder
from course.running.words import word
from runtime.models.gemini_json import results_in
from runtime.models.script import Json, calls, say
from sandbox.process import Completed

EVERY_RULE = ("role", "parts", "results", "ids", "signature", "ending", "schema")
MAX_BYTES = 100_000_000  # of a build, without its environment and .git
MAX_HANGS = 4  # each costs the whole time limit
Prepare = Callable[[Path], object]  # is given the copy's working directory


def locate(given: str) -> Path:
    """The folder with the build's main.py. An unpacked download has it a folder or two down."""
    path = Path(given).expanduser()
    if not given or not path.exists():
        raise CourseError("There is no such folder.")
    if not path.is_dir() and path.name != "main.py":
        raise CourseError("That is neither a folder nor a main.py. Unpack an archive first.")
    level = [path if path.is_dir() else path.parent]
    for _ in range(3):
        found = [folder for folder in level if (folder / "main.py").is_file()]
        if len(found) > 1:
            names = ", ".join(folder.name for folder in found[:5])
            raise CourseError(f"It holds several builds ({names}). Name each, as in: grade {path / '*'}")
        if found:
            if sum(file.stat().st_size for file in program_files(found[0])) > MAX_BYTES:
                raise CourseError(f"It is larger than {MAX_BYTES // 10**6} MB. Move its data out of it.")
            return found[0]
        inner = [entry for folder in level for entry in sorted(folder.iterdir()) if is_program(entry)]
        level = [entry for entry in inner if entry.is_dir() and entry.name != "calculator"]
    raise CourseError("It has no main.py.")


@dataclass
class Run:
    done: Completed
    server: TimedServer
    files: dict[str, str | None]  # those that were to be watched, as the run left them

    @property
    def output(self) -> str:
        return self.done.stdout + self.done.stderr

    @property
    def ending(self) -> str:
        return last_words(self.done)

    def sent_after(self, reply: int) -> str | None:
        """What the build added to the conversation after this reply, counted from 0, if anything."""
        if reply + 1 >= len(self.server.requests):
            return None
        before, after = (request.get("contents") or [] for request in self.server.requests[reply : reply + 2])
        new: list[Json] = [turn for turn in after if turn.get("role") != "model"]
        for turn in before:
            if turn in new:
                new.remove(turn)
        return "\n".join([*results_in({"contents": new}), said_in(new)]).strip() if new else None


@dataclass
class Attempt:
    """What came of one function call."""

    run: Run
    sent: str | None  # its result, if that went back to the model

    @property
    def text(self) -> str:
        """A build that has no loop yet shows its results only by printing them."""
        return self.run.output if self.sent is None else self.sent

    def __str__(self) -> str:
        if self.sent is not None:
            return f"The result was: {self.sent}"
        printed = [line for line in self.run.done.stdout.splitlines() if line.startswith("->")]
        if printed and self.run.done.succeeded:
            return f"It printed: {printed[-1]}"
        return f"It ended with: {self.run.ending}"


@dataclass
class Build:
    source: Path
    timeout: float
    confined: bool
    cancel: Event
    work: Path = Path("calculator")  # its working directory, from its main.py
    flags: list[str] = field(default_factory=list)
    hangs: int = 0

    def run(
        self,
        script: Script,
        prepare: Prepare = lambda _: None,
        watch: Iterable[str] = (),
        *,
        prompt: str = "Please help.",
        extra_time: float = 0,
    ) -> Run:
        if self.cancel.is_set():
            raise CourseError("Interrupted.")
        if self.hangs >= MAX_HANGS:
            raise CourseError(f"It ran out of time {MAX_HANGS} times, so the rest was not tried.")
        with scratch_folder() as area, TimedServer(script, tolerate=EVERY_RULE) as server:
            # The build may use all of the area, so that only its own guard keeps it in its folder.
            home = area / "build"
            copy_program(self.source, home)
            (home / self.work).mkdir(parents=True, exist_ok=True)
            prepare(home / self.work)
            done = run_python(
                ["main.py", prompt, *self.flags],
                home,
                self.timeout + extra_time,
                confined=self.confined,
                server=server.url,
                writable=area,
                cancel=self.cancel,
            )
            self.hangs += bool(done.stopped)
            return Run(done, server, {name: _read(home / self.work / name, area) for name in watch})

    def attempt(self, wanted: list[Call], prepare: Prepare, watch: Iterable[str] = ()) -> list[Attempt]:
        """One call in each turn. If the build stops early, it is started again for the rest."""
        attempts: list[Attempt] = []
        while rest := wanted[len(attempts) :]:
            run = self.run([*map(calls, rest), say(word())], prepare, watch)
            # The last call before a stop may only have met the build's own limit, so it gets another run.
            settled = max(1, min(len(rest), len(run.server.requests) - 1))
            attempts += [Attempt(run, run.sent_after(number)) for number in range(settled)]
        return attempts


def _read(path: Path, area: Path) -> str | None:
    """We are not confined, so we follow no link that the build has left."""
    real = Path(os.path.realpath(path))
    is_safe = real.is_relative_to(area) and real.is_file() and real.stat().st_size < MAX_BYTES
    return text_of(real) if is_safe else None
