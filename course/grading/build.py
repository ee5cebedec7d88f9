"""Runs one build, each time on a fresh copy, and collects its requests, its output and its files."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Event, Semaphore

from course.errors import CourseError
from course.files import copy_program, put, text_of
from course.grading.declarations import Call
from course.grading.protocols import as_gemini
from course.grading.pythons import Python
from course.grading.report import NotGraded
from course.grading.source import MAX_BYTES, Place, Source
from course.running.scripted_model import TimedServer, said_in
from course.running.untrusted_code import MADE_UP_KEY, last_words, run_python, scratch_folder
from course.running.words import word
from extensions.common.gemini_json import results_in
from runtime.models.script import Json, Step, calls, say
from sandbox.process import Completed

EVERY_RULE = ("role", "parts", "results", "ids", "signature", "ending", "schema")
KEY_NAMES = ("OPENROUTER_API_KEY", "OPENAI_API_KEY")
MAX_HANGS = 4  # each one takes the whole time limit
PARENT = (
    "ABOVE_THE_WORKING_DIRECTORY"  # in a call, this stands for that absolute path, which each run changes
)
Prepare = Callable[[Path], object]  # it puts files into the copy's working directory


@dataclass(frozen=True)
class Options:
    """What all the builds of one `grade` command share."""

    timeout: float
    confined: bool
    quick: bool = False
    processors: Semaphore = field(default_factory=Semaphore)
    cancel: Event = field(default_factory=Event)


@dataclass
class Run:
    done: Completed
    server: TimedServer
    files: dict[str, str | None]  # the files in `watch`, as the run left them. A folder has no text

    @cached_property
    def requests(self) -> list[Json]:
        return [as_gemini(request) for request in self.server.requests]

    @property
    def output(self) -> str:
        return self.done.stdout + self.done.stderr

    @property
    def has_crashed(self) -> bool:
        return "Traceback (most recent call last)" in self.done.stderr

    @property
    def crash(self) -> Place | None:
        """The build's last line in its traceback, unless our server caused it by running out of replies."""
        found = re.findall(r'File "([^<].*)", line (\d+)', self.done.stderr)
        lines = [line for line in found if not os.path.isabs(line[0])]  # the sandbox makes its paths relative
        if not lines or self.done.succeeded or self.server.refusals:
            return None
        return Place(lines[-1][0], int(lines[-1][1]), "it crashed here")

    def __str__(self) -> str:
        return f"It ended with: {last_words(self.done)}"

    def sent_after(self, reply: int) -> str | None:
        """What the build added to the conversation after this reply, counted from 0, if anything."""
        if reply + 1 >= len(self.requests):
            return None
        before, after = (request.get("contents") or [] for request in self.requests[reply : reply + 2])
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
        """A build that has no loop yet can only print its results."""
        return self.run.output if self.sent is None else self.sent

    @property
    def says_something(self) -> bool:
        """A function that returns None gives the model "None" or "null", perhaps inside some JSON."""
        values = re.sub(r"""["']\w+["']\s*:|\b(None|null)\b""", "", self.sent or "")
        return bool(re.search(r"\w", values))

    @property
    def crash(self) -> Place | None:
        return self.run.crash if self.sent is None else None

    def __str__(self) -> str:
        if self.sent is not None:
            return f"The result was: {self.sent or 'empty'}"
        printed = [line for line in self.run.done.stdout.splitlines() if line.startswith("->")]
        if printed and self.run.done.succeeded:
            return f"It printed: {printed[-1]}"
        return str(self.run)


@dataclass
class Build:
    source: Source
    python: Python
    options: Options
    work: Path = Path("calculator")  # its working directory, relative to its main.py
    flags: list[str] = field(default_factory=list)
    module: str = ""  # if this is set, we call that module's functions directly, and main.py does not run
    needs_text: bool = False  # it ignores calls unless the reply has text too
    hangs: int = 0

    def calls(self, *wanted: Call) -> Step:
        """A reply of the scripted model that asks for these calls."""
        step = calls(*wanted)
        if self.needs_text and isinstance(step.body, dict):
            step.body["candidates"][0]["content"]["parts"].insert(0, {"text": "Let me look."})
        return step

    def run(
        self,
        script: Iterable[Step],
        prepare: Prepare = lambda _: None,
        watch: Iterable[str] = (),
        *,
        prompt: str = "Please help.",
        waiting_time: float = 0,
    ) -> Run:
        """A run with a `waiting_time` gets that much longer, and does not wait for a free processor."""
        if self.hangs >= MAX_HANGS:
            raise CourseError(f"It ran out of time {MAX_HANGS} times, so the other lessons were not tried.")
        with (
            scratch_folder() as area,
            TimedServer(_with_path(script, area / "build" / self.work), tolerate=EVERY_RULE) as server,
        ):
            # The sandbox allows the whole area, so only the build's own path check keeps it in its folder.
            copy = area / "build"
            copy_program(self.source.folder, copy)
            (copy / self.work).mkdir(parents=True, exist_ok=True)
            prepare(copy / self.work)
            program = (
                [_install("call_directly.py", area), self.module] if self.module else ["main.py", prompt]
            )
            command = [_install("start_build.py", area), str(server.port), *program, *self.flags]
            with nullcontext() if waiting_time else self.options.processors:
                done = self._start(command, copy, server.port, self.options.timeout + waiting_time)
            self.hangs += bool(done.stopped)
            run = Run(done, server, {name: _read(copy / self.work / name, area) for name in watch})
        self._require_packages(run)
        return run

    def attempt(self, wanted: list[Call], prepare: Prepare, watch: Iterable[str] = ()) -> list[Attempt]:
        """Ask for one call in each turn. If the build stops early, it is started again for the rest."""
        attempts: list[Attempt] = []
        while rest := wanted[len(attempts) :]:
            run = self.run([*map(self.calls, rest), say(word())], prepare, watch)
            # The build may have stopped at its limit of turns, so the last call gets another run.
            settled = max(1, min(len(rest), len(run.requests) - 1))
            attempts += [Attempt(run, run.sent_after(number)) for number in range(settled)]
        return attempts

    def _start(self, command: list[str], copy: Path, port: int, timeout: float) -> Completed:
        if self.options.cancel.is_set():
            raise CourseError("Interrupted.")
        env = dict.fromkeys([*KEY_NAMES, *self.source.key_names], MADE_UP_KEY)
        env["SSL_CERT_DIR"] = str(copy)  # it needs no certificates, and loading the system's takes time
        return run_python(
            command,
            copy,
            timeout,
            confined=self.options.confined,
            port=port,
            python=self.python.path,
            env=env,
            writable=copy.parent,
            cancel=self.options.cancel,
        )

    def _require_packages(self, run: Run) -> None:
        """Raise NotGraded if the run failed because a package is not installed on this machine."""
        # After the first request, the output may quote the error of a script that the build ran.
        error = run.done.stderr.strip().rpartition("\n")[2] if run.requests else run.output
        missing = re.search(r"No module named '((?:google\.)?\w+)'", error)
        if not missing or self.source.has_module(name := missing[1]):
            return
        if name == "openai":
            command = "uv run --extra openai python -m course grade"
            raise NotGraded(f"It needs the package openai. Grade it again with: {command} ...")
        raise NotGraded(
            f"It imports {name}, which is not installed and is not one of its files. If you trust that "
            f"package, run `uv pip install --python {self.python.path} PACKAGE`, and grade it again."
        )


def _with_path(script: Iterable[Step], work: Path) -> Iterator[Step]:
    for step in script:
        body = json.dumps(step.body).replace(PARENT, json.dumps(str(work.parent))[1:-1])
        yield replace(step, body=json.loads(body))


def _install(script: str, area: Path) -> str:
    """The sandbox hides our own folder, so a script of ours is copied to where the build can read it."""
    return str(put(area / script, Path(__file__).with_name(script).read_bytes()))


def _read(path: Path, area: Path) -> str | None:
    """This process is not in the sandbox, so it must not follow a link that leads out of the area."""
    real = Path(os.path.realpath(path))
    if real.is_relative_to(area) and real.is_dir():
        return ""
    is_safe = real.is_relative_to(area) and real.is_file() and real.stat().st_size < MAX_BYTES
    return text_of(real) if is_safe else None
