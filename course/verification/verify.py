"""`verify`: proves that each check and each judge rejects what it should, and accepts what it should."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from course import catalog, checks
from course.catalog import HERE, Exercise, Files
from course.errors import unknown
from course.files import edited, put_all, text_of
from course.hunts.judge import Edits, Project, objection, projects
from course.output import show
from course.running.examples import EXAMPLES
from course.running.program import Failure
from course.running.untrusted_code import scratch_folder

SECTIONS = ["The problem", "The idea", "What to write", "On the wire", "In the finished agent"]
Proof = Callable[[], str | None]  # it returns what is wrong, if anything
Proofs = Iterator[tuple[str, Proof]]


def failure_of(exercise: Exercise, files: Files) -> Failure | None:
    with scratch_folder() as folder:
        put_all(folder, files)
        return checks.check(exercise, folder)


def passes(exercise: Exercise, files: Files) -> str | None:
    failure = failure_of(exercise, files)
    return f"it fails: {failure}" if failure else None


def fails(exercise: Exercise, files: Files, edits: Edits, hint: str = "") -> str | None:
    failure = failure_of(exercise, edited(files, edits))
    if not failure:
        return "it passes"
    return None if hint in failure.hint else f'its hint lacks "{hint}": {failure.hint}\n{failure}'


def is_complete(exercise: Exercise, wrong_answers: int) -> str | None:
    page = text_of(exercise.lesson) or ""
    if re.findall(r"(?m)^## (.+)", page) != SECTIONS:
        return f"{exercise.lesson} needs these sections: {', '.join(SECTIONS)}"
    for name, target in re.findall(r"\[`([\w.]+)`\]\((\.\./[^)#]+)\)", page):
        if name not in f"{target} {text_of(exercise.lesson.parent / target) or ''}":
            return f"the lesson says that {name} is in {target}, and it is not"
    if not (exercise.hints and wrong_answers and exercise.name in EXAMPLES):
        return "it needs hints, a wrong answer in wrong_answers.toml, and an example in examples.py"
    return None


def exercise_proofs(exercise: Exercise) -> Proofs:
    wrong = tomllib.loads((HERE / "verification" / "wrong_answers.toml").read_text(encoding="utf-8")).get(
        exercise.name, {}
    )
    solved, finished = catalog.solved(exercise), catalog.solved(catalog.exercises()[-1])
    yield "its parts", partial(is_complete, exercise, len(wrong))
    yield "as handed out", partial(fails, exercise, catalog.handed_out(exercise), [])
    yield "solved", partial(passes, exercise, solved)
    yield "in the finished program", partial(passes, exercise, finished)
    for name, answer in wrong.items():
        yield f"the wrong answer {name}", partial(fails, exercise, solved, answer["edits"], answer["hint"])


def is_judged(project: Project, edits: Edits, should_pass: bool) -> str | None:
    with scratch_folder() as folder:
        put_all(folder, edited(project.files, edits))
        fault = objection(project, folder, confined=False)  # all of this code is ours
    if should_pass:
        return f"it fails: {fault}" if fault else None
    return None if fault else "it passes"


def hunt_proofs(project: Project) -> Proofs:
    yield "as handed out", partial(is_judged, project, [], False)
    yield "with the reference change", partial(is_judged, project, project.reference, True)
    for name, edits in project.wrong.items():
        yield f"the wrong answer {name}", partial(is_judged, project, [*project.reference, *edits], False)


def verify(names: list[str]) -> int:
    hunts = {name: hunt_proofs(project) for name, project in projects().items()}
    everything = hunts | {exercise.name: exercise_proofs(exercise) for exercise in catalog.exercises()}
    for name in set(names) - everything.keys():
        raise unknown("exercise or hunt", name, everything)

    pool, broken = ThreadPoolExecutor(min(os.cpu_count() or 1, 8)), []
    chosen = [name for name in everything if name in names or not names]
    try:
        started = {name: [(case, pool.submit(proof)) for case, proof in everything[name]] for name in chosen}
        for name, cases in started.items():
            faults = [f"{case}: {fault}" for case, future in cases if (fault := future.result())]
            label = f"hunt {name}" if name in hunts else name
            wrong = sum(case.startswith("the wrong") for case, _ in cases)
            if faults:
                broken.append(name)
                show("\n    ".join([f"BROKEN  {label}", *faults]), "red")
            else:
                show(f"ok      {label:<17} fails as handed out, passes solved, wrong answers caught: {wrong}")
    finally:
        pool.shutdown(cancel_futures=True)
    if broken:
        show(f"Not verified: {', '.join(broken)}", "red")
        return 1
    hunted = len(hunts.keys() & chosen)
    show(f"{hunted} hunts verified\n{len(chosen) - hunted} exercises verified")
    return 0
