import doctest
import re
import shlex
import subprocess
import sys

import pytest

import config
from course import catalog
from course.files import put_all
from course.verification.verify import broken_link

from helpers import ROOT

EXERCISES = catalog.exercises()


@pytest.mark.slow
@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.name)
def test_the_problem_that_a_lesson_shows_is_what_really_happens(exercise, course, folder, monkeypatch):
    page = exercise.lesson.read_text()
    assert page.startswith(f"# {exercise.number}. {exercise.title}\n")
    kind, block = re.search(r"(?s)## The problem.*?```(console|pycon)\n(.*?)```", page).groups()
    course("reset", exercise.name)
    if kind == "pycon":
        monkeypatch.chdir(folder)
        example = doctest.DocTestParser().get_doctest(block, {}, exercise.name, None, None)
        assert doctest.DocTestRunner().run(example).failed == 0
        return
    command, *lines = block.splitlines()
    out = course(*shlex.split(command.removeprefix("$ uv run python -m course "))).out
    for line in lines:
        assert line.removesuffix(" ...") in out


QUOTES = re.findall(r"(?s)\w+, in `([\w./]+)`:\n\n```python\n(.*?)```", catalog.CLOSING_LESSON.read_text())


def code_lines(text):
    """Without comments, docstrings and empty lines."""
    lines = [line.partition("# ")[0].strip() for line in re.sub(r'(?s)""".*?"""', "", text).splitlines()]
    return "".join(f"{line}\n" for line in lines if line)


@pytest.mark.parametrize(("file", "quote"), QUOTES, ids=[file for file, _ in QUOTES])
def test_the_last_lesson_quotes_both_programs_truly(file, quote):
    yours = catalog.solved(catalog.find("false_success"))
    text = (
        yours[file.removeprefix("my_agent/")] if file.startswith("my_agent/") else (ROOT / file).read_text()
    )
    rest = code_lines(text)
    for passage in code_lines(quote).split("...\n"):
        assert passage in rest, f"Update course/lessons/finished_agent.md: {file} has changed."
        rest = rest.partition(passage)[2]


def test_the_last_lesson_explains_only_code_that_it_quotes():
    page = catalog.CLOSING_LESSON.read_text()
    assert len(QUOTES) == page.count("```python") > 0
    ours = "".join(quote for file, quote in QUOTES if not file.startswith("my_agent/"))
    explained = re.findall(r"(?m)^\|[^|]+\| `([^`]+)` \|", page)
    assert explained and [code for code in explained if code not in ours] == []


def test_every_name_that_a_lesson_points_at_is_still_there():
    pages = [catalog.CLOSING_LESSON, *(exercise.lesson for exercise in EXERCISES)]
    assert [fault for page in pages if (fault := broken_link(page.read_text()))] == []


def test_the_finished_program_is_plain_and_short():
    files = catalog.solved(EXERCISES[-1])
    text = "".join(files.values())
    assert "runtime" not in text and "#:" not in text
    for step, about in [(11, 200), (17, 300)]:  # as docs/course.md says
        lines = "".join(catalog.program_after(step).values()).splitlines()
        assert len([line for line in lines if line.strip()]) == pytest.approx(about, rel=0.1)
    assert {"main.py", "call_function.py", "prompts.py", "config.py", "functions/write_file.py"} <= set(files)


def test_the_learners_constants_are_the_finished_agents():
    theirs = {}
    exec(catalog.handed_out(EXERCISES[0])["config.py"], theirs)
    for name in ("MODEL", "WORKING_DIR", "MAX_CHARS", "TIMEOUT", "MAX_ITERS"):
        assert theirs[name] == getattr(config, name)


def test_no_step_of_the_program_has_an_unused_or_unknown_name(tmp_path):
    pytest.importorskip("ruff")
    for exercise in EXERCISES:
        put_all(tmp_path / exercise.name, catalog.solved(exercise))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_teachers_page_names_every_exercise():
    page = (ROOT / "docs/teachers.md").read_text()
    assert [exercise.name for exercise in EXERCISES if f"`{exercise.name}`" not in page] == []
