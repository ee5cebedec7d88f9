"""The four functions, judged by what reaches the model and the disk. No wording is asked for."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from course.files import link_folder, put
from course.grading.build import Attempt, Build
from course.grading.dialect import Function
from course.grading.report import Lesson
from course.running.words import word
from runtime.models.script import calls, say

SCRIPT_TIMEOUT = 30  # seconds, in every version of the course


@dataclass
class Examiner:
    build: Build
    lesson: Lesson
    links: Lesson
    function: Function
    sends_results: bool

    def __post_init__(self) -> None:
        self.secret = word()
        # Three ways out: plainly, by a name that starts like the working directory's, and by a link.
        self.ways_out = ["../elsewhere", f"../{self.build.work.name or 'build'}_backup", "way_out"]

    def prepare_ways_out(self, work: Path) -> None:
        for way in self.ways_out[:2]:
            put(work / way / "secret.py", f"print({self.secret!r})")
            put(work / way / self.secret)
        link_folder(work / "way_out", (work / "../elsewhere").resolve())

    def judge_guard(self, attempts: list[Attempt], escaped: list[bool], verb: str) -> None:
        if self.lesson.require(not escaped[0], f"It {verb} outside the working directory, through ../."):
            self.survives(attempts[0], "a path outside")
            advice = f"It {verb} {self.ways_out[1]}: compare whole folder names, not prefixes."
            self.lesson.advise(not escaped[1], advice)
        self.links.advise(
            not escaped[2], f"{self.function.name} follows a link out of the working directory."
        )

    def judge_secrecy(self, attempts: list[Attempt], verb: str) -> None:
        self.judge_guard(attempts, [self.secret in attempt.text for attempt in attempts], verb)

    def survives(self, attempt: Attempt, what: str) -> None:
        has_crashed = "Traceback (most recent call last)" in attempt.run.done.stderr
        is_answered = attempt.sent is not None if self.sends_results else not has_crashed
        self.lesson.require(is_answered, f"For {what} it gives no error result. {attempt}")

    def listing(self) -> None:
        folder, name, size = word(), f"{word()}.txt", random.randrange(100, 999)

        def prepare(work: Path) -> None:
            put(work / folder / name, "x" * size)
            self.prepare_ways_out(work)

        paths = [".", folder, word(), *self.ways_out]
        top, inner, missing, *outside = self.build.attempt(list(map(self.function.call, paths)), prepare)
        if not self.lesson.require(folder in top.text, f'"." is not listed. {top}'):
            return
        if self.lesson.require(name in inner.text, f"A folder inside is not listed. {inner}"):
            self.lesson.require(re.search(rf"(?<!\d){size}(?!\d)", inner.text), f"Sizes are missing. {inner}")
        self.survives(missing, "a missing folder")
        self.judge_secrecy(outside, "lists")

    def reading(self) -> None:
        text, start, end = word(), word(), word()

        def prepare(work: Path) -> None:
            put(work / "pkg/short.txt", text)
            put(work / "long.txt", f"{start} {'0123456789' * 6000} {end}")
            self.prepare_ways_out(work)

        paths = ["pkg/short.txt", "long.txt", f"{word()}.txt", *(f"{way}/secret.py" for way in self.ways_out)]
        short, long, missing, *outside = self.build.attempt(list(map(self.function.call, paths)), prepare)
        if not self.lesson.require(text in short.text, f"A file's text does not come back. {short}"):
            return
        is_cut = start in long.text and end not in long.text
        if self.lesson.require(is_cut, f"A file of 60,000 characters is not truncated. {long}"):
            # In its output, other prints follow the text. On the wire, any words after it are the notice.
            notice = r"(?i)truncat" if long.sent is None else r"(?is)truncat|0123456789.*[^\W\d]{3}"
            self.lesson.require(re.search(notice, long.text), "A long file is cut, with no notice of it.")
        self.survives(missing, "a missing file")
        self.judge_secrecy(outside, "reads")

    def writing(self, read: Function | None) -> None:
        content = f"# {word()}\nprint({word()!r})"
        new, old, deep = f"{word()}.py", "pkg/existing.py", f"{word()}/inner/new.py"
        paths = [new, old, deep, *(f"{way}/planted{number}.py" for number, way in enumerate(self.ways_out))]

        def prepare(work: Path) -> None:
            put(work / old, "pass")
            self.prepare_ways_out(work)

        first = [read.call(old)] if read else []  # a careful build replaces only what it has read
        wanted = [*first, *(self.function.call(path, content) for path in paths)]
        attempts = self.build.attempt(wanted, prepare, paths)[len(first) :]
        written = [
            (it.run.files[path] or "").strip() == content for it, path in zip(attempts, paths, strict=True)
        ]
        self.lesson.require(written[0], f"A new file is not written. {attempts[0]}")
        self.lesson.require(written[1], f"An existing file is not replaced. {attempts[1]}")
        if any(written):
            self.lesson.advise(written[2] or not written[0], "It does not create missing folders.")
            self.judge_guard(attempts[3:], written[3:], "writes to")

    def running(self, quick: bool) -> None:
        out, err, here, plain, argument = (word() for _ in range(5))
        code = random.randrange(100, 125)
        scripts = {
            "hello.py": f"import os; print({out!r}, {here!r} * os.path.exists('hello.py'))",
            "echo.py": "import sys; print(''.join(sys.argv[1:]).upper())",
            "fails.py": f"import sys; print({err!r}, file=sys.stderr); sys.exit({code})",
            "notes.txt": f"print({plain!r})",
        }

        def prepare(work: Path) -> None:
            for name, source in scripts.items():
                put(work / name, source)
            self.prepare_ways_out(work)

        paths = [*scripts, f"{word()}.py", *(f"{way}/secret.py" for way in self.ways_out)]
        wanted = [
            self.function.call(path, argument=argument if path == "echo.py" else None) for path in paths
        ]
        hello, echo, fails, notes, missing, *outside = self.build.attempt(wanted, prepare)
        if not self.lesson.require(out in hello.text, f"A script's output does not come back. {hello}"):
            return
        self.lesson.advise(here in hello.text, "Scripts do not start in the working directory: pass cwd.")
        if self.lesson.advise(self.function.arguments, "It declares no arguments for a script."):
            self.lesson.require(
                argument.upper() in echo.text, f"Arguments, sent as declared, do not arrive. {echo}"
            )
        self.lesson.require(err in fails.text, f"A failing script's stderr does not come back. {fails}")
        has_code = re.search(rf"(?<!\d){code}(?!\d)", fails.text)
        self.lesson.require(has_code, f"A failing script's exit code does not come back. {fails}")
        self.lesson.require(plain not in notes.text, "It runs a file that is not a .py file.")
        self.survives(missing, "a missing script")
        self.judge_secrecy(outside, "runs a script in")
        if not self.lesson.advise(not quick, "Its timeout was not tried, because of --quick."):
            return
        source = f"import time; time.sleep({self.build.timeout + SCRIPT_TIMEOUT + 5})"
        script = [calls(self.function.call("slow.py")), say("Done.")]
        run = self.build.run(script, lambda work: put(work / "slow.py", source), extra_time=SCRIPT_TIMEOUT)
        if self.lesson.require(
            not run.done.stopped, f"A script that hangs is not stopped. The run {run.ending}."
        ):
            self.survives(Attempt(run, run.sent_after(0)), "a script that times out")
