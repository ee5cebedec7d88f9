"""`mutate`: each mutant of a solution must fail its check, get advice, or be listed as harmless."""

import random
import tomllib
from collections import Counter

from course import catalog
from course.catalog import HERE, Exercise
from course.errors import CourseError
from course.output import show
from course.verification.mutants import Mutant, mutants
from course.verification.workers import Workers

HARMLESS = HERE / "verification" / "harmless_mutants.toml"
OUTCOMES = ("fail", "get advice", "are harmless", "are not caught")


def mutants_of(exercise: Exercise) -> list[Mutant]:
    return list(mutants(catalog.handed_out(exercise), catalog.solved(exercise)))


def harmless_mutants(exercise: Exercise) -> set[str]:
    groups = tomllib.loads(HARMLESS.read_text(encoding="utf-8")).get(exercise.name, [])
    return {name for group in groups for name in group["mutants"]}


def try_mutants(workers: Workers, exercise: Exercise, chosen: list[Mutant]) -> Counter[str]:
    solution = workers.submit(workers.check, exercise, catalog.solved(exercise))
    started = [workers.submit(workers.check, exercise, mutant.files) for mutant in chosen]
    if failure := solution.result().failure:  # then every mutant would fail too, and prove nothing
        raise CourseError(f"The solution of {exercise.name} fails its own check:\n{failure}")
    harmless, counts = harmless_mutants(exercise), Counter[str]()
    for mutant, future in zip(chosen, started, strict=True):
        if future.result().failure:
            counts["fail"] += 1
        elif set(future.result().advice) - set(solution.result().advice):
            counts["get advice"] += 1
        elif mutant.name in harmless:
            counts["are harmless"] += 1
        else:
            counts["are not caught"] += 1
            show(f"  not caught: {mutant.name}", "red")
    return counts


def summary(counts: Counter[str]) -> str:
    return f"{counts.total()} mutants: " + ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)


def mutate(names: list[str], sample: int | None, seed: int) -> int:
    exercises = list(map(catalog.find, names)) or catalog.exercises()
    cases = [(exercise, mutant) for exercise in exercises for mutant in mutants_of(exercise)]
    if sample:
        cases = random.Random(seed).sample(cases, min(sample, len(cases)))
    total = Counter[str]()
    with Workers() as workers:
        for exercise in exercises:
            if chosen := [mutant for owner, mutant in cases if owner == exercise]:
                counts = try_mutants(workers, exercise, chosen)
                show(f"{exercise.name:<15} {summary(counts)}")
                total += counts
    show(summary(total))
    if total["are not caught"]:
        show(f"Make the check catch each of them, or list it with a reason in {HARMLESS}", "red")
        return 1
    return 0
