"""How long the course's checks take, beside an interpreter's start, an import of the SDK, and each other.

Run with: uv run python -m benchmarks.course
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.timing import medians, medians_of, seconds
from course import catalog, checks
from course.catalog import ROOT, Exercise
from course.cli.learner import Learner
from course.running.program import Program
from course.running.untrusted_code import scratch_folder

PART_ONE = 18  # exercises
WITHOUT_SDK = ("listing", "reading", "writing")
ABOUT_WAITING = ("running",)  # its check waits for a timeout
COMMAND = (
    "import sys, pathlib, course.cli; sys.exit(course.cli.main(sys.argv[2:], pathlib.Path(sys.argv[1])))"
)


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def check_as_watch_does(exercise: Exercise, folder: Path) -> float:
    """From seeing the save to the verdict. The process has started while the learner was typing."""
    with Program() as program:
        time.sleep(0.2)
        start = time.perf_counter()
        if failure := checks.check_with(program, exercise, folder).failure:
            raise failure
        return time.perf_counter() - start


def check_command(exercise: Exercise, folder: Path) -> Callable[[], None]:
    Learner(folder).start_at(exercise, catalog.solved(exercise))
    return partial(python, "-c", COMMAND, str(folder), "check", exercise.name)


def measure(exercise: Exercise, folder: Path) -> str:
    command = check_command(exercise, folder)
    if exercise.name in WITHOUT_SDK:
        empty = partial(python, "-c", "pass")
        rounds = [
            (seconds(empty), check_as_watch_does(exercise, folder), seconds(command)) for _ in range(11)
        ]
        start, alone, whole = medians_of(rounds)
        return (
            f"{alone:5.2f} s  {alone / start:4.1f} x an interpreter's start, in watch (target: about 1)\n"
            f"{'  as a command':<15}{whole:5.2f} s  {whole / start:4.1f} x"
        )
    sdk, whole = medians(2, partial(python, "-c", "from google import genai"), command)
    target = "none, it waits" if exercise.name in ABOUT_WAITING else "at most 3"
    return f"{whole:5.2f} s  {whole / sdk:4.1f} x an import of the SDK (target: {target})"


def compare_the_parts(folder: Path) -> None:
    exercises = catalog.exercises()
    commands = [check_command(exercise, folder / exercise.name) for exercise in exercises]
    times = dict(zip((exercise.name for exercise in exercises), medians(3, *commands), strict=True))
    slowest = max(list(times)[:PART_ONE], key=times.__getitem__)
    for name in list(times)[PART_ONE:]:
        ratio = times[name] / times[slowest]
        print(f"{name:<15}{ratio:4.2f} x {slowest}, the slowest check of part one (target: at most 1)")


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a learner's Python keeps its bytecode
    python("-c", "from google import genai; import course.cli")
    for exercise in catalog.exercises()[:PART_ONE]:
        with scratch_folder() as folder:
            print(f"{exercise.name:<15}{measure(exercise, folder)}", flush=True)
    with scratch_folder() as folder:
        compare_the_parts(folder)


if __name__ == "__main__":
    main()
