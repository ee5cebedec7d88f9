"""How long the course's checks take, beside an interpreter's start and a bare import of the SDK.

Run with: uv run python -m benchmarks.course
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from course import catalog, checks
from course.catalog import ROOT, Exercise
from course.confined import scratch_folder
from course.learner import Learner

WITHOUT_SDK = {"listing": "get_files_info", "reading": "get_file_content", "writing": "write_file"}
ABOUT_WAITING = ("running",)  # its check waits for a timeout of one second
COMMAND = (
    "import sys, pathlib, course.cli; sys.exit(course.cli.main(sys.argv[2:], pathlib.Path(sys.argv[1])))"
)


def python(*arguments: str, cwd: Path = ROOT) -> None:
    subprocess.run([sys.executable, *arguments], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def check_as_watch_does(exercise: Exercise, folder: Path) -> None:
    if failure := checks.check(exercise, folder):
        raise failure


def medians(rounds: int, *sides: Callable[[], None]) -> list[float]:
    """The sides take turns, so that a change in the machine's load falls on all of them."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            side()
            taken.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def measure(exercise: Exercise, folder: Path) -> str:
    Learner(folder).start_at(exercise, catalog.solved(exercise))
    command = partial(python, "-c", COMMAND, str(folder), "check", exercise.name)
    if exercise.name in WITHOUT_SDK:
        bare = partial(python, "-c", "pass")
        theirs = partial(python, "-c", f"import functions.{WITHOUT_SDK[exercise.name]}", cwd=folder)
        in_watch = partial(check_as_watch_does, exercise, folder)
        empty, start, alone, whole = medians(11, bare, theirs, in_watch, command)
        return (
            f"{alone:5.2f} s  {alone / start:4.1f} x an interpreter that starts and imports the function "
            f"(target: about 1), {alone / empty:.1f} x an empty one\n"
            f"{'  as a command':<15}{whole:5.2f} s  {whole / start:4.1f} x, and {whole / empty:.1f} x"
        )
    sdk, whole = medians(2, partial(python, "-c", "from google import genai"), command)
    target = "none, it waits" if exercise.name in ABOUT_WAITING else "at most 3"
    return f"{whole:5.2f} s  {whole / sdk:4.1f} x an import of the SDK (target: {target})"


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a learner's Python keeps its bytecode
    python("-c", "from google import genai; import course.cli")
    for exercise in catalog.exercises():
        with scratch_folder() as folder:
            print(f"{exercise.name:<15}{measure(exercise, folder)}", flush=True)


if __name__ == "__main__":
    main()
