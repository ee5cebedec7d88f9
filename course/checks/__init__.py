"""One function for each exercise. It tries the learner's program in a Program, and raises a Failure."""

from importlib import import_module
from pathlib import Path

from course.catalog import Exercise
from course.running.program import Failure, Program


def check(exercise: Exercise, folder: Path) -> Failure | None:
    with Program(folder) as program:  # first, so that its process starts while we import
        return check_in(program, exercise)


def check_in(program: Program, exercise: Exercise) -> Failure | None:
    function = getattr(import_module(f"course.checks.{exercise.check}"), exercise.name)
    program.take_copy()
    try:
        function(program)
    except Failure as failure:
        return failure
    return None
