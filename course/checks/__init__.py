"""One function for each exercise. It runs the learner's program, and raises a Failure if that is wrong."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from course import catalog
from course.catalog import Exercise
from course.checks.path_guard import blame_the_guard
from course.running.program import Program
from course.running.run import Failure


class Verdict(NamedTuple):
    failure: Failure | None
    advice: list[str]  # about what a check cannot judge, such as wording


def check(exercise: Exercise, folder: Path) -> Verdict:
    with Program() as program:  # first, so that its process starts while we import the check
        return check_with(program, exercise, folder)


def check_with(program: Program, exercise: Exercise, folder: Path) -> Verdict:
    failure = failure_of(program, exercise, folder)
    verdict = Verdict(failure, [] if failure else program.advice)
    if failure and (failure.error or failure.hint):  # the cause is known
        return verdict
    # This exercise's changes may have broken an earlier one. If so, the learner should hear of it now.
    for earlier in map(catalog.find, exercise.also_checks):
        if failure := failure_of(program, earlier, folder):
            failure.tried += f"\nThis is from exercise {earlier.number}, {earlier.name}. It must still pass."
            return Verdict(failure, [])
    return verdict


def failure_of(program: Program, exercise: Exercise, folder: Path) -> Failure | None:
    function = getattr(import_module(f"course.checks.{exercise.check}"), exercise.name)
    program.take_copy(folder)
    try:
        function(program)
    except Failure as failure:
        return blame_the_guard(program, failure)
    return None
