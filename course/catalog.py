"""The exercises in their order, and the one program from which every solution is made.

In course/program/, a line `#: loop` says that what follows belongs to the program from the exercise
`loop` on, and `#: results..loop` that it belongs from `results` until `loop` replaces it.
"""

import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from course.errors import CourseError, unknown

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CLOSING_LESSON = HERE / "lessons" / "finished_agent.md"  # its task is in the clone, and not in my_agent/
Files = dict[str, str]  # text by relative path


class Exercise(NamedTuple):
    number: int
    name: str
    title: str
    check: str  # the module of course/checks/ that has a function of this exercise's name
    hints: list[str]
    also_checks: Sequence[str] = ()  # earlier exercises whose code this one changes or depends on
    starts_from: str = ""  # the exercise whose program it needs, if that is not simply the one before it

    @property
    def lesson(self) -> Path:
        return HERE / "lessons" / f"{self.name}.md"


@cache
def exercises() -> tuple[Exercise, ...]:
    tables = tomllib.loads((HERE / "exercises.toml").read_text(encoding="utf-8"))
    return tuple(Exercise(number, name, **table) for number, (name, table) in enumerate(tables.items(), 1))


def find(given: str) -> Exercise:
    """By name or by number."""
    wanted = given.strip().lower().replace("-", "_").replace(" ", "_")
    for exercise in exercises():
        if wanted.lstrip("0") in (exercise.name, str(exercise.number)):
            return exercise
    if wanted.isdecimal():
        last = exercises()[-1]
        raise unknown("exercise", given, [last.name if int(wanted) else exercises()[0].name])
    raise unknown("exercise", wanted, [exercise.name for exercise in exercises()])


def handed_out(exercise: Exercise) -> Files:
    return program_after(exercise.number - 1)


def solved(exercise: Exercise) -> Files:
    return program_after(exercise.number)


def needed_for(exercise: Exercise) -> tuple[Exercise, ...]:
    return exercises()[: find(exercise.starts_from).number if exercise.starts_from else exercise.number - 1]


def program_after(step: int, folder: Path = HERE / "program") -> Files:
    return program_with(exercises()[:step], folder)


def program_with(solved_exercises: Iterable[Exercise], folder: Path = HERE / "program") -> Files:
    done = {"start", *(exercise.name for exercise in solved_exercises)}
    known = {"start", *(exercise.name for exercise in exercises())}
    files: Files = {}
    for source in sorted(folder.rglob("*.txt")):
        name, wanted = source.relative_to(folder).as_posix().removesuffix(".txt"), False
        for line in source.read_text(encoding="utf-8").splitlines(keepends=True):
            if line.startswith("#: "):
                first, _, end = line[3:].strip().partition("..")
                if unknown_names := {first, end or first} - known:
                    raise CourseError(
                        f"{source} names {unknown_names.pop()}, which is not in exercises.toml."
                    )
                wanted = first in done and end not in done
                if wanted:
                    files.setdefault(name, "")
            elif wanted:
                files[name] += line
    return files
