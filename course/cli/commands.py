"""The commands that a learner uses every day. Each command returns its exit code."""

import os
import time
from contextlib import suppress
from pathlib import Path

from course import catalog, checks
from course.catalog import CLOSING_LESSON, Exercise
from course.cli.learner import Learner
from course.errors import COMMAND
from course.files import program_files
from course.output import labelled, progress_bar, show
from course.running.program import Program
from course.running.run import Failure

POLL = 0.05  # seconds between two checks for a changed file, in `watch`


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def heading(exercise: Exercise) -> str:
    return f"Exercise {exercise.number}, {exercise.name}: {exercise.title}"


def begin(learner: Learner, exercise: Exercise) -> None:
    if not learner.has_begun:
        learner.start_at(exercise, catalog.handed_out(exercise))
        show(f"Created {shown(learner.folder)}{os.sep}, where your program lives. Git ignores it.\n")


def show_progress(learner: Learner) -> None:
    total = len(catalog.exercises())
    show(progress_bar(total - len(learner.to_do), total))


def show_next(learner: Learner) -> None:
    show_progress(learner)
    if not learner.to_do:
        show("Every exercise is done: you have built a coding agent.", "green")
        if CLOSING_LESSON.stem not in learner.done:
            show(f"One task is left, in the finished agent: {COMMAND} lesson {CLOSING_LESSON.stem}")
        show(f"Give it a real model and a real task: {COMMAND} hunt")
    else:
        show(heading(learner.current), "bold")
        show(f"Read {shown(learner.current.lesson)}, and write your code in {shown(learner.folder)}{os.sep}.")


def status(learner: Learner) -> int:
    begin(learner, learner.current)
    if not learner.done:
        show(f"First, see what you will build, in two minutes: {COMMAND} tour\n", "green")
    show_next(learner)
    show(
        f"\n{COMMAND} COMMAND\n"
        "  lesson       print the lesson\n"
        "  check        check your work (watch: again at every save)\n"
        "  run          run your program, and see its output, requests and responses\n"
        "  hint         one more hint (solution: the whole answer)\n"
        "  list         all the exercises (choose NAME: do that one next; reset NAME: start from our code)"
    )
    return 0


def list_exercises(learner: Learner) -> int:
    for exercise in catalog.exercises():
        state = "done" if exercise.name in learner.done else "next" if exercise == learner.current else ""
        line = f"{state:<5}{exercise.number:>2}  {exercise.name:<15} {exercise.title}"
        show(line, {"done": "green", "next": "bold"}.get(state, ""))
    state = "done" if CLOSING_LESSON.stem in learner.done else ""
    show(f"{state:<9}{CLOSING_LESSON.stem:<15} The last task: your function in our agent", state and "green")
    show_progress(learner)
    return 0


def closing_lesson() -> int:
    show(CLOSING_LESSON.read_text(encoding="utf-8").rstrip())
    return 0


def check_closing_task(learner: Learner) -> int:
    from course.checks.finished_agent import check_finished_agent

    try:
        check_finished_agent(learner.folder.parent)
    except Failure as failure:
        learner.note_closing_task(passed=False)
        show_failure(CLOSING_LESSON.stem, failure)
        show(f"\nThe lesson is {shown(CLOSING_LESSON)}.")
        return 1
    learner.note_closing_task(passed=True)
    show(f"Passed: {CLOSING_LESSON.stem}. The finished agent has called your move_file.", "green")
    return 0


def show_failure(name: str, failure: Failure) -> None:
    show(f"Not yet: {name}", "red")
    for label, text in failure.parts():
        show(labelled(label, text), "yellow" if label == "Hint" else "")


def lesson(learner: Learner, exercise: Exercise) -> int:
    begin(learner, exercise)
    show(exercise.lesson.read_text(encoding="utf-8").rstrip())
    return 0


def check(learner: Learner, exercise: Exercise) -> int:
    begin(learner, exercise)
    return give_verdict(learner, exercise, checks.check(exercise, learner.folder))


def give_verdict(learner: Learner, exercise: Exercise, verdict: checks.Verdict) -> int:
    learner.note(exercise, passed=not verdict.failure)
    if not verdict.failure:
        show(f"Passed: {exercise.name}", "green")
        for advice in verdict.advice:
            show(labelled("Advice", advice), "yellow")
        show()
        if learner.to_do and exercise == catalog.exercises()[-1]:
            show(f"That was the last exercise. The last task: {COMMAND} lesson {CLOSING_LESSON.stem}")
            show("Some earlier exercises are still open.")
        show_next(learner)
        return 0
    show_failure(exercise.name, verdict.failure)
    show(f"\nThe lesson is {shown(exercise.lesson)}. Stuck? {COMMAND} hint {exercise.name}")
    needed = catalog.needed_for(exercise)
    # If a later exercise has passed, the learner has skipped the earlier ones already.
    later = [other.name for other in catalog.exercises()[learner.current.number :]]
    if learner.current in needed and set(later).isdisjoint(learner.done):
        show(
            "It builds on earlier exercises. To skip those, replace my_agent/ with our code (a copy is kept):"
        )
        show(f"{COMMAND} reset {exercise.name}")
    show_progress(learner)
    return 1


def pause() -> None:
    time.sleep(POLL)


def wait_for_a_save(folder: Path, seen: dict[Path, int] | None) -> dict[Path, int]:
    while True:
        pause()
        with suppress(FileNotFoundError):  # an editor is replacing a file: look again
            if (now := {file: file.stat().st_mtime_ns for file in program_files(folder)}) != seen:
                return now


def watch(learner: Learner) -> int:
    begin(learner, learner.current)
    seen = None
    with suppress(KeyboardInterrupt):
        while True:
            with Program() as program, suppress(FileNotFoundError):  # its process starts while we wait
                now = wait_for_a_save(learner.folder, seen)
                learner.load()
                show(f"\n{time.strftime('%H:%M:%S')} {'-' * 60}", "dim")
                give_verdict(
                    learner, learner.current, checks.check_with(program, learner.current, learner.folder)
                )
                if not learner.to_do:
                    break
                show("Watching for your next save. Ctrl-C stops.", "dim")
                seen = now
    return 0


def hint(learner: Learner, exercise: Exercise) -> int:
    count = learner.hints[exercise.name] = min(learner.hints.get(exercise.name, 0) + 1, len(exercise.hints))
    learner.save()
    for number, text in enumerate(exercise.hints[:count], 1):
        show(f"Hint {number} of {len(exercise.hints)}: {text}", "yellow" if number == count else "")
    if count == len(exercise.hints):
        show(f"That was the last hint. For the whole answer: {COMMAND} solution {exercise.name}")
    return 0


def solution(learner: Learner, exercise: Exercise, apply: bool) -> int:
    import difflib

    before, after = catalog.handed_out(exercise), catalog.solved(exercise)
    if apply:
        return replace_program(learner, exercise, after, "the solution of")
    show(
        f"{heading(exercise)}\nWhat our solution adds (+) and removes (-). Your files are not touched.",
        "bold",
    )
    for name, text in after.items():
        old, new = before.get(name, "").splitlines(), text.splitlines()
        if old != new:
            show(f"\nmy_agent/{name}", "bold")
        for line in list(difflib.unified_diff(old, new, lineterm=""))[3:]:
            show("..." if line.startswith("@@") else line, {"+": "green", "-": "red"}.get(line[0], ""))
    return 0


def choose(learner: Learner, exercise: Exercise) -> int:
    begin(learner, exercise)
    learner.choose(exercise)
    show_next(learner)
    return 0


def reset(learner: Learner, exercise: Exercise) -> int:
    return replace_program(learner, exercise, catalog.handed_out(exercise), "the starting point of")


def replace_program(learner: Learner, exercise: Exercise, files: catalog.Files, what: str) -> int:
    if backup := learner.start_at(exercise, files):
        show(f"Your work is kept in {shown(backup)}", "yellow")
    show(f"{shown(learner.folder)}{os.sep} now holds {what} {exercise.name}.\n")
    show_next(learner)
    return 0
