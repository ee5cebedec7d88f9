import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from course import catalog
from course.cli import commands

from helpers import ROOT, put

FIXTURE = Path(__file__).with_name("fixtures") / "progress_v1.json"
LISTING = "functions/get_files_info.py"


def test_the_first_command_hands_out_an_empty_program(course, folder):
    said = course()
    assert (
        said.code == 0 and "0/24" in said.out and "course tour" in said.out and "first_request.md" in said.out
    )
    assert (folder / "main.py").read_text() == ""
    assert (folder / "calculator/tests.py").is_file()


@pytest.mark.parametrize(
    ("words", "nearest"),
    [
        (["check", "lisitng"], "listing"),
        (["hint", "ratelimit"], "rate_limits"),
        (["reset", "99"], "evals"),
        (["solution", "lop"], "loop"),
        (["run", "--exercise", "link"], "links"),
        (["hunt", "shopp"], "shop"),
        (["verify", "tokns"], "tokens"),
        (["chek"], "check"),
    ],
)
def test_an_unknown_name_exits_2_with_the_nearest(course, folder, words, nearest):
    said = course(*words)
    assert said.code == 2 and f'The nearest is "{nearest}"' in said.err
    assert not folder.exists()


@pytest.mark.parametrize("typed", ["14", "rate-limits", "Rate_Limits", " rate limits "])
def test_an_exercise_is_found_as_people_type_it(typed):
    assert catalog.find(typed).name == "rate_limits"


def test_a_learner_may_start_anywhere_and_moves_on_by_passing(course, solve):
    assert course("check", "listing").code == 1
    solve("listing")
    assert course("check").code == 0
    listed = course("list").out
    assert "done  4  listing" in listed and "next  5  reading" in listed and "1/24" in listed


def test_breaking_an_exercise_takes_its_pass_away(course, solve, folder):
    solve("listing")
    course("check", "listing")
    put(folder, LISTING, "")
    assert course("check", "listing").code == 1
    assert "0/24" in course("list").out


def test_hints_come_one_at_a_time(course):
    hints = catalog.find("loop").hints
    for count in (1, 2, 3, 3):
        out = course("hint", "loop").out
        assert [hint in out for hint in hints] == [number < count for number in range(3)]
    assert "solution loop" in out


def test_solution_shows_the_change_and_touches_nothing(course, folder):
    put(folder, "main.py", "mine")
    assert "+    root = os.path.realpath(working_directory)" in course("solution", "links").out
    assert [path.name for path in folder.iterdir()] == ["main.py"]


@pytest.mark.parametrize("words", [["reset"], ["reset", "loop"], ["solution", "--apply"]])
def test_whatever_is_replaced_is_kept_and_named(course, folder, words):
    put(folder, ".env", "GEMINI_API_KEY=mine")
    for attempt in ("first", "second"):  # within one second, too
        put(folder, "main.py", attempt)
        put(folder, "notes/ideas.txt", attempt)
        backup = Path(course(*words).out.split("kept in ")[1].splitlines()[0])
        assert (backup / "main.py").read_text() == (backup / "notes/ideas.txt").read_text() == attempt
    assert len(list(backup.parent.iterdir())) == 2
    assert (folder / ".env").read_text() == "GEMINI_API_KEY=mine"


def test_a_reset_that_cannot_move_a_file_changes_nothing(course, folder, monkeypatch):
    course()
    put(folder, "main.py", "mine")
    rename = Path.rename

    def refuse_main(path, target):
        if path.name == "main.py":
            raise PermissionError("in use")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refuse_main)
    said = course("reset")
    assert said.code == 1 and "Nothing was changed" in said.err
    assert (folder / "main.py").read_text() == "mine" and (folder / "calculator/main.py").exists()


def test_progress_of_version_1_opens(course, folder):
    put(folder, ".course/progress.json", FIXTURE.read_bytes())
    assert "next  4  listing" in course("list").out and "3/24" in course("list").out
    assert "Hint 2 of 3" in course("hint").out


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"version": 2}), "newer release"), ("{", "damaged"), ("[]", "damaged")]
)
def test_progress_that_cannot_be_read_is_refused_and_left_alone(course, folder, text, message):
    record = put(folder, ".course/progress.json", text)
    said = course("hint")
    assert said.code == 1 and message in said.err and record.read_text() == text


def test_watch_checks_again_after_a_save_and_only_then(course, solve, monkeypatch):
    course("reset", "listing")

    def press_ctrl_c():
        raise KeyboardInterrupt

    between_looks = iter([lambda: None, lambda: None, lambda: solve("listing"), lambda: None, press_ctrl_c])
    monkeypatch.setattr(commands, "pause", lambda: next(between_looks)())
    said = course("watch")
    assert said.code == 0
    assert (said.out.count("Not yet: listing"), said.out.count("Passed: listing")) == (1, 1)


def test_run_shows_prints_and_requests_in_order_and_changes_no_file(course, solve, folder):
    course("reset", "injection")
    before = (folder / "calculator/tests.py").read_bytes()
    said = course("run", "My own prompt", "--verbose")
    marks = [
        "User prompt: My own",
        "--> request 1",
        "<-- model",
        "Calling function",
        "--> request 2",
        "Final",
    ]
    places = [said.out.index(mark) for mark in marks]
    assert said.code == 0 and places == sorted(places)
    assert (folder / "calculator/tests.py").read_bytes() == before


@pytest.mark.slow
def test_run_shows_the_requests_to_another_provider(course, solve):
    solve("other_provider")
    said = course("run", "--exercise", "other_provider")
    assert said.code == 0 and "assistant: calls get_files_info({})\n    tool: - lorem.txt" in said.out
    assert "Final response:\nThe tests pass." in said.out


def has_done(folder, count):
    done = [exercise.name for exercise in catalog.exercises()[:count]]
    put(
        folder,
        ".course/progress.json",
        json.dumps({"version": 1, "current": done[-1], "done": done, "hints": {}}),
    )


def test_a_learner_who_has_finished_part_one_goes_on_to_part_two_in_any_order(course, solve, folder):
    has_done(solve("other_provider"), 18)
    before = (folder / "main.py").read_text()
    assert "next 19  chat" in course("list").out
    assert "Exercise 23, mcp" in course("choose", "mcp").out and course("lesson").out.startswith("# 23.")
    assert (folder / "main.py").read_text() == before and "18/24" in course("list").out


def test_after_the_last_exercise_comes_the_task_in_the_finished_agent(course, solve, folder):
    has_done(solve("evals"), 24)
    assert "lesson finished_agent" in course().out
    assert (
        course("lesson").out == course("lesson", "finished_agent").out == catalog.CLOSING_LESSON.read_text()
    )
    said = course("check")
    assert said.code == 1 and "Copy my_agent/functions/move_file.py" in said.out


@pytest.mark.slow
def test_the_last_task_passes_only_when_all_of_its_steps_are_done(course, solve, tmp_path, clone):
    shutil.copytree(clone, tmp_path, dirs_exist_ok=True)
    put(tmp_path, ".env", "AGENT_BASE_URL=http://127.0.0.1:9/v1\nAGENT_MODEL=not-to-be-used")
    mine = (solve("fifth_function") / "functions/move_file.py").read_text()
    put(tmp_path, "functions/move_file.py", mine)
    assert "a declaration of move_file" in course("check", "finished_agent").out

    source = (tmp_path / "call_function.py").read_text()
    for line, added in [
        ("import config\n", "from functions.move_file import move_file, schema_move_file\n"),
        ("  schema_write_file,\n", "schema_move_file,\n"),
        ('"write_file": write_file,\n', '"move_file": move_file,\n'),
    ]:
        source = source.replace(line, line + added)
    put(tmp_path, "call_function.py", source)
    said = course("check", "finished_agent")
    assert said.code == 1 and "resolve_for_writing" in said.out

    put(tmp_path, "functions/move_file.py", mine.replace("resolve", "resolve_for_writing"))
    said = course("check", "finished_agent")
    assert said.code == 0 and "done     finished_agent" in course("list").out, said.out


def test_the_tour_shows_the_history_growing_and_needs_no_folder(course, folder):
    said = course("tour")
    assert re.findall(r"The history has (\d) turn", said.out) == list("13579")
    assert said.code == 0 and "model: The tests pass." in said.out and not folder.exists()


@pytest.mark.slow
def test_run_shows_what_is_new_first_and_the_whole_json_on_demand(course, solve):
    solve("loop")
    second = course("run", "--exercise", "loop").out.split("--> request 2 ")[1].splitlines()
    assert second[1] == "    model: calls get_files_info()" and "result of get_files_info" in second[2]
    assert second[3] == "    (sent again: 1 earlier turn, the system prompt, the tools)"
    out = course("run", "--exercise", "loop", "--verbose", "--json").out
    last = json.loads(re.findall(r"(?s)--> request \d: POST \S+(.*?)<-- 200", out)[-1])
    assert len(last["contents"]) == 5 and last["tools"] and "Prompt tokens" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags", "cured"),
    [
        ("chat", ["--history", "chat.json"], "It has 5 words."),
        ("chat", ["--chat"], "It has 5 words."),
        ("approval", ["--confirm"], "Changed in the copy of the calculator: notes.txt\n"),
        ("compaction", [], "The only error is in logs/sat.txt"),
        ("subagent", [], "holds 53 characters"),
        ("mcp", ["--mcp", "TRACKER"], "Bug 9: there is no %."),
        ("evals", [], "short.txt total: 2/6\ncareful.txt modulo: 2/3"),
    ],
)
def test_each_solution_of_part_two_cures_the_problem_that_its_lesson_shows(course, solve, name, flags, cured):
    assert " ".join(["course run", *flags]) in catalog.find(name).lesson.read_text()
    solve(name)
    said = course("run", "--exercise", name, *flags)
    assert said.code == 0 and cured in said.out


def test_run_calls_a_function_that_no_model_can_call_yet(course, solve):
    solve("listing", (LISTING, "    lines = []", "    lines = []\n    print('looking at', directory)"))
    said = course("run", "--exercise", "listing", "pkg")
    assert said.code == 0 and "looking at pkg\n- calculator.py: file_size=" in said.out


WITHOUT_UNIX = """
import os, signal, sys
for name in ("fcntl", "resource", "termios", "pwd", "grp", "pty", "tty"):
    sys.modules[name] = None
del os.killpg, os.getuid, signal.SIGHUP, signal.SIGALRM
import course.cli, course.grading, course.hunts.command
import course.cli.run_command, course.verification.verify, pathlib
for words in (["solution", "links", "--apply"], ["check", "links"], ["check", "loop"], ["tour"]):
    assert course.cli.main(words, pathlib.Path(sys.argv[1])) == 0
assert "google.genai" not in sys.modules
"""


@pytest.mark.slow
def test_checks_need_no_unix_module_no_uv_and_no_key(folder):
    env = {"PATH": "", "GOOGLE_GENAI_USE_VERTEXAI": "1"}
    env["PYTHONIOENCODING"] = "ascii"
    command = [sys.executable, "-c", WITHOUT_UNIX, folder]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_command_works_in_a_clone(tmp_path, clone):
    for name in ("course", "runtime", "sandbox", "calculator"):
        shutil.copytree(clone / name, tmp_path / name)
    shutil.copy(clone / "config.py", tmp_path)
    done = subprocess.run([sys.executable, "-m", "course"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Created my_agent/" in done.stdout
    assert "/my_agent/" in (ROOT / ".gitignore").read_text().split()
