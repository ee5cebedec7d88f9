"""`verify`: proves that each check and each judge rejects what it should, and accepts what it should."""

import re
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from course import catalog
from course.catalog import HERE, Exercise, Files
from course.errors import unknown
from course.files import edited, put_all, text_of
from course.hunts.judge import Edits, Project, objection, projects
from course.output import show
from course.running.examples import EXAMPLES
from course.running.untrusted_code import scratch_folder
from course.verification.workers import Workers

SECTIONS = ["The problem", "The idea", "What to write", "Requests and responses", "In the finished agent"]
SECOND_PROGRAM = HERE / "verification" / "second_program"  # the same exercises, solved in another style
WRONG_ANSWERS = HERE / "verification" / "wrong_answers.toml"
Proof = Callable[[], str | None]  # it returns what is wrong, if anything
Proofs = Iterator[tuple[str, Proof]]


def passes(workers: Workers, exercise: Exercise, files: Files) -> str | None:
    failure = workers.check(exercise, files).failure
    return f"it fails:\n{failure}" if failure else None


def fails(workers: Workers, exercise: Exercise, files: Files) -> str | None:
    return None if workers.check(exercise, files).failure else "it passes"


def is_explained(workers: Workers, exercise: Exercise, answer: dict[str, Any]) -> str | None:
    """A wrong answer must fail with the right words, and with no hint or line that is only a guess."""
    failure = workers.check(exercise, edited(catalog.solved(exercise), answer["edits"])).failure
    if not failure:
        return "it passes"
    for part in ("error", "expected", "got", "hint", "where"):
        if answer.get(part, "") not in getattr(failure, part):
            return f'its {part} lacks "{answer[part]}":\n{failure}'
    if failure.hint and "hint" not in answer:
        return f"it should have no hint:\n{failure}"
    if ", line " in failure.where and "where" not in answer:
        return f"it should name no line:\n{failure}"
    return None


def broken_link(page: str) -> str | None:
    """A link such as [`resolve`](../../functions/paths.py) must lead to a file that defines that name."""
    for name, target in re.findall(r"\[`([\w.]+)`\]\((\.\./[^)#]+)\)", page):
        text = text_of(HERE / "lessons" / target)
        is_defined = re.search(rf"(?m)^ *(def|class) {name}\b|^{name}\b.* = ", text or "")
        if text is None or not (is_defined or target.endswith(f"/{name}")):
            return f"the lesson says that {name} is in {target}, and it is not"
    return None


def is_complete(exercise: Exercise, wrong_answers: int) -> str | None:
    page = text_of(exercise.lesson) or ""
    if re.findall(r"(?m)^## (.+)", page) != SECTIONS:
        return f"{exercise.lesson} needs these sections: {', '.join(SECTIONS)}"
    if not (exercise.hints and wrong_answers and exercise.name in EXAMPLES):
        return "it needs hints, a wrong answer in wrong_answers.toml, and an example in examples.py"
    return broken_link(page)


def exercise_proofs(workers: Workers, exercise: Exercise) -> Proofs:
    wrong = tomllib.loads(WRONG_ANSWERS.read_text(encoding="utf-8")).get(exercise.name, {})
    yield "its parts", partial(is_complete, exercise, len(wrong))
    yield "as handed out", partial(fails, workers, exercise, catalog.handed_out(exercise))
    for case, files in [
        ("solved", catalog.solved(exercise)),
        ("solved in another style", catalog.program_after(exercise.number, SECOND_PROGRAM)),
        ("in the finished program", catalog.solved(catalog.exercises()[-1])),
    ]:
        yield case, partial(passes, workers, exercise, files)
    if exercise.starts_from:
        alone = catalog.program_with([*catalog.needed_for(exercise), exercise])
        yield f"solved straight after {exercise.starts_from}", partial(passes, workers, exercise, alone)
    for name, answer in wrong.items():
        yield f"the wrong answer {name}", partial(is_explained, workers, exercise, answer)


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
    with Workers() as workers:
        hunts = {name: hunt_proofs(project) for name, project in projects().items()}
        everything = hunts | {each.name: exercise_proofs(workers, each) for each in catalog.exercises()}
        for name in set(names) - everything.keys():
            raise unknown("exercise or hunt", name, everything)

        chosen, broken = [name for name in everything if name in names or not names], []
        started = {
            name: [(case, workers.submit(proof)) for case, proof in everything[name]] for name in chosen
        }
        for name, cases in started.items():
            faults = [f"{case}: {fault}" for case, future in cases if (fault := future.result())]
            label = f"hunt {name}" if name in hunts else name
            wrong = sum(case.startswith("the wrong") for case, _ in cases)
            if faults:
                broken.append(name)
                show("\n    ".join([f"BROKEN  {label}", *faults]), "red")
            else:
                show(f"ok      {label:<17} fails as handed out, passes solved, wrong answers caught: {wrong}")
    if broken:
        show(f"Not verified: {', '.join(broken)}", "red")
        return 1
    hunted = len(hunts.keys() & chosen)
    show(f"{hunted} hunts verified\n{len(chosen) - hunted} exercises verified")
    return 0
