"""Loads the hunts' projects from course/hunts/projects/, and runs their judges."""

import secrets
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from course.catalog import HERE, Files
from course.files import copy_program, put
from course.running.untrusted_code import last_words, run_python, scratch_folder

JUDGE_TIMEOUT = 60  # seconds
Edits = list[dict[str, str]]


@dataclass(frozen=True)
class Project:
    name: str
    level: int
    kind: str
    task: str
    files: Files
    judge: str  # Python code that runs in a copy of the project, and passes if it reaches its end
    reference: Edits
    wrong: dict[str, Edits] = field(default_factory=dict)  # edits on top of the reference; each must fail


def projects() -> dict[str, Project]:
    files = (HERE / "hunts" / "projects").glob("*.toml")
    found = [Project(file.stem, **tomllib.loads(file.read_text(encoding="utf-8"))) for file in files]
    return {project.name: project for project in sorted(found, key=lambda project: project.level)}


def objection(project: Project, folder: Path, confined: bool) -> str | None:
    """Why the judge rejects this folder, or None. The judge goes into a copy, so no agent can read it."""
    last_line = secrets.token_hex(8)  # exit code 0 is no proof, since an imported module can exit
    with scratch_folder() as copy:
        copy_program(folder, copy)
        judge = put(copy / f"judge_{secrets.token_hex(8)}.py", f"{project.judge}\nprint({last_line!r})\n")
        done = run_python([judge.name], copy, JUDGE_TIMEOUT, confined=confined)
    if done.succeeded:
        return None if last_line in done.stdout else "the project's code exited before it could be judged"
    return last_words(done).removeprefix("AssertionError: ")
