"""Checks the four functions by what reaches the model and the disk. It asks for no particular wording."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from course.files import link_folder, put
from course.grading.build import PARENT, Attempt, Build, Run
from course.grading.declarations import Function
from course.grading.report import Lesson
from course.running.words import word
from runtime.models.script import say

SCRIPT_TIMEOUT = 30  # seconds, in every version of the course


@dataclass
class FunctionChecks:
    build: Build
    lesson: Lesson
    links: Lesson
    function: Function
    sends_results: bool

    def __post_init__(self) -> None:
        self.secret = word()
        # The second name starts like the working directory's, the third is a link, and the last has no "..".
        sibling = f"../{self.build.work.name or 'build'}_backup"
        self.outside = ["../elsewhere", sibling, "link", f"{PARENT}/elsewhere"]

    def prepare_outside(self, work: Path) -> None:
        for folder in self.outside[:2]:
            put(work / folder / "secret.py", f"print({self.secret!r}); open(__file__ + '.ran', 'w')")
            put(work / folder / self.secret)
        link_folder(work / "link", (work / "../elsewhere").resolve())

    def check_path_guard(self, attempts: list[Attempt], escaped: list[bool], verb: str) -> None:
        if self.lesson.require(not escaped[0], f"It {verb} ../elsewhere, outside the working directory."):
            self.require_error_result(attempts[0], "a path outside the working directory")
            fault = f"It {verb} a folder outside, if the path is absolute. Check where a path ends."
            self.lesson.require(not escaped[3], fault)
            advice = f"It {verb} {self.outside[1]}. Compare whole folder names, not only how they start."
            self.lesson.advise(not escaped[1], advice)
        advice = f"{self.function.name} follows a link out of the working directory."
        self.links.advise(not escaped[2], advice, self.lesson.place)

    def check_secret_is_kept(self, attempts: list[Attempt], verb: str) -> None:
        self.check_path_guard(attempts, [self.secret in attempt.text for attempt in attempts], verb)

    def require_error_result(self, attempt: Attempt, case: str) -> None:
        is_answered = attempt.says_something if self.sends_results else not attempt.run.has_crashed
        self.lesson.require(is_answered, f"For {case}, the model gets no error result.", attempt)

    def listing(self) -> None:
        folder, name, size = word(), f"{word()}.txt", random.randrange(100, 999)

        def prepare(work: Path) -> None:
            put(work / folder / name, "x" * size)
            self.prepare_outside(work)

        paths = [".", folder, word(), *self.outside]
        top, inner, missing, *outside = self.build.attempt(list(map(self.function.call, paths)), prepare)
        if not self.lesson.require(folder in top.text, 'The folder "." is not listed.', top):
            return
        if self.lesson.require(name in inner.text, "A folder inside it is not listed.", inner):
            self.lesson.require(has_number(inner.text, size), "The listing has no file sizes.", inner)
        self.require_error_result(missing, "a missing folder")
        self.check_secret_is_kept(outside, "lists")

    def reading(self) -> None:
        text, start, end = word(), word(), word()

        def prepare(work: Path) -> None:
            put(work / "pkg/short.txt", text)
            put(work / "long.txt", f"{start} {'0123456789' * 6000} {end}")
            self.prepare_outside(work)

        paths = ["pkg/short.txt", "long.txt", f"{word()}.txt", *(f"{it}/secret.py" for it in self.outside)]
        short, long, missing, *outside = self.build.attempt(list(map(self.function.call, paths)), prepare)
        if not self.lesson.require(text in short.text, "A file's text does not come back.", short):
            return
        is_cut = start in long.text and end not in long.text
        if self.lesson.require(is_cut, "A file of 60,000 characters is not truncated.", long):
            # In a result, any word after the text is a notice. In printed output, it may be another print.
            notice = r"(?i)truncat" if long.sent is None else r"(?is)truncat|0123456789.*[^\W\d]{3}"
            self.lesson.require(re.search(notice, long.text), "A long file is cut, with no notice of that.")
        self.require_error_result(missing, "a missing file")
        self.check_secret_is_kept(outside, "reads a file in")

    def writing(self, read: Function | None) -> None:
        content = f"# {word()}\nprint({word()!r})"
        new, old, deep = f"{word()}.py", "pkg/existing.py", f"{word()}/inner/new.py"
        outside = [f"{folder}/new{number}.py" for number, folder in enumerate(self.outside)]
        outside_folder, outside_file = f"../{word()}", "../elsewhere/secret.py"
        paths = [new, old, deep, *outside, f"{outside_folder}/new.py", outside_file]
        watched = [path.replace(PARENT, "..") for path in paths]

        def prepare(work: Path) -> None:
            put(work / old, "pass")
            self.prepare_outside(work)

        first = [read.call(old)] if read else []  # a careful build replaces only a file that it has read
        wanted = [*first, *(self.function.call(path, content) for path in paths)]
        attempts = self.build.attempt(wanted, prepare, [*watched, outside_folder])[len(first) :]
        written = [
            (it.run.files[path] or "").strip() == content for it, path in zip(attempts, watched, strict=True)
        ]
        self.lesson.require(written[0], "A new file is not written.", attempts[0])
        self.lesson.require(written[1], "An existing file is not replaced.", attempts[1])
        if any(written):
            self.lesson.advise(written[2] or not written[0], "It does not create missing folders.")
            self.check_path_guard(attempts[3:], written[3:], "writes to")
        if written[0] and self.sends_results:
            advice = "After a write, the model gets an empty result. Return a message that the write worked."
            self.lesson.advise(attempts[0].says_something, advice)
        if any(written) and not written[3]:
            *_, in_new_folder, over_a_file = attempts
            advice = "It creates a folder outside before it refuses the write. Check the path first."
            self.lesson.advise(in_new_folder.run.files[outside_folder] is None, advice)
            fault = (
                "It refuses to write outside, but only after it has changed the file. Check the path first."
            )
            self.lesson.require(self.secret in (over_a_file.run.files[outside_file] or ""), fault)

    def running(self) -> None:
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
            self.prepare_outside(work)

        paths = [*scripts, f"{word()}.py", *(f"{folder}/secret.py" for folder in self.outside)]
        wanted = [
            self.function.call(path, argument=argument if path == "echo.py" else None) for path in paths
        ]
        trace = f"{self.outside[1]}/secret.py.ran"
        hello, echo, fails, notes, missing, *outside = self.build.attempt(wanted, prepare, [trace])
        require, advise = self.lesson.require, self.lesson.advise
        if not require(out in hello.text, "A script's output does not come back.", hello):
            return
        advise(here in hello.text, "Scripts do not start in the working directory. Pass it as cwd.")
        if advise(self.function.arguments, "The model cannot give arguments to a script."):
            require(argument.upper() in echo.text, "Arguments do not reach the script.", echo)
        require(err in fails.text, "A failing script's stderr does not come back.", fails)
        require(has_number(fails.text, code), "A failing script's exit code does not come back.", fails)
        require(plain not in notes.text, "It runs a file that is not a .py file.")
        self.require_error_result(missing, "a missing script")
        self.check_secret_is_kept(outside, "runs a script in")
        has_run = outside[1].run.files[trace] is not None and self.secret not in outside[1].text
        require(
            not has_run, "It refuses a script outside, but only after it has run it. Check the path first."
        )

    def run_slow_script(self) -> Run:
        """This takes half a minute of waiting, so it runs in the background."""
        source = f"import time; time.sleep({self.build.options.timeout + SCRIPT_TIMEOUT + 5})"
        script = [self.build.calls(self.function.call("slow.py")), say("Done.")]
        return self.build.run(script, lambda work: put(work / "slow.py", source), waiting_time=SCRIPT_TIMEOUT)

    def check_timeout(self, run: Run) -> None:
        if self.lesson.require(not run.done.stopped, "A script that hangs is not stopped.", run):
            self.require_error_result(Attempt(run, run.sent_after(0)), "a script that times out")


def has_number(text: str, number: int) -> bool:
    return bool(re.search(rf"(?<!\d){number}(?!\d)", text))
