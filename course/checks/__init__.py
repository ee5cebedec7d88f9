"""One function for each exercise. It tries the learner's program in a Lab, and raises a Failure."""

from importlib import import_module
from pathlib import Path

from course.catalog import Exercise
from course.lab import Failure, Lab


def check(exercise: Exercise, folder: Path) -> Failure | None:
    with Lab(folder) as lab:  # first, so that its process starts while we import
        return check_in(lab, exercise)


def check_in(lab: Lab, exercise: Exercise) -> Failure | None:
    function = getattr(import_module(f"course.checks.{exercise.check}"), exercise.name)
    lab.take_copy()
    try:
        function(lab)
    except Failure as failure:
        return failure
    return None
