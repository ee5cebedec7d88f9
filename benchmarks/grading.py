"""How long `grade` takes on a class of ten, compared with the released grader on the same builds.

Run with: uv run python -m benchmarks.grading
It takes the released grader from this clone's git history, and takes several minutes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import seconds
from course import catalog
from course.catalog import ROOT
from course.files import put_all
from course.running.untrusted_code import scratch_folder

RELEASE = "81bbbb9"
CLASS = ["loop", "calculator", "fifth_function", "rate_limits", "links"] * 2  # how far each student is


def grade(grader: Path, builds: list[Path]) -> None:
    command = [sys.executable, "-m", "course", "grade", *map(str, builds), "--format", "json"]
    done = subprocess.run(command, cwd=grader, capture_output=True, text=True)
    passed = [build["passed"] for build in json.loads(done.stdout)["builds"]]
    if passed != [True] * len(builds):
        sys.exit(f"The grader in {grader} did not pass every build:\n{done.stdout}")


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a teacher's Python keeps its bytecode
    subprocess.run([sys.executable, "-c", "import google.genai"], check=True)
    with scratch_folder() as folder:
        archive = subprocess.check_output(["git", "archive", "--prefix=release/", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        builds = [folder / f"student{number}" for number in range(len(CLASS))]
        for build, exercise in zip(builds, CLASS, strict=True):
            put_all(build, catalog.solved(catalog.find(exercise)))
        current = seconds(lambda: grade(ROOT, builds))
        released = seconds(lambda: grade(folder / "release", builds))
    print(f"{len(builds)} builds on {os.cpu_count()} cores, with the timeout's trial (scripted model):")
    print(f"{current:.0f} s, and {released:.0f} s with the released grader: {current / released:.2f} x")
    print("Target: at most 0.5 x")


if __name__ == "__main__":
    main()
