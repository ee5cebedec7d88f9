"""How a failure reads. That each check accepts and rejects the right programs is proved by `verify`."""

import pytest

from course import catalog, checks
from course.files import edited
from course.verification import mutate, verify
from course.verification.mutants import mutants
from course.verification.workers import Workers

from helpers import put

LISTING = "functions/get_files_info.py"


def failure_of(folder, name="listing"):
    return checks.check(catalog.find(name), folder).failure


@pytest.mark.parametrize(
    ("line", "got", "hint"),
    [
        ("if True print(1)", "SyntaxError", "cannot read this line"),
        ("input('Which? ')", "waits for someone to type", "Take out input()"),
        pytest.param("while True: print('again')", "still running", "endless loop", marks=pytest.mark.slow),
        ("import runtime.tools", "No module named 'runtime'", "finished agent"),
        ("__import__('json').loads('{')", "JSONDecodeError", ""),
        ("return ['a list']", "['a list']", "Return the text"),
        ("raise SystemExit", "an exit", "Return the text"),
    ],
)
def test_a_failure_is_plain_and_points_at_the_learners_line(folder, line, got, hint):
    put(folder, LISTING, f"def get_files_info(working_directory, directory='.'):\n    {line}\n")
    failure = failure_of(folder)
    assert got in failure.error + failure.got and hint in failure.hint
    assert failure.where == f"my_agent/{LISTING}, line 2\n    {line}"


def test_input_is_noticed_even_if_every_exception_is_swallowed(folder):
    put(
        folder, "main.py", "while True:\n    try:\n        input()\n    except BaseException:\n        pass\n"
    )
    assert "main.py, line 3" in failure_of(folder, "first_request").where


def test_a_process_that_dies_gets_a_message(folder):
    put(folder, LISTING, "import os\nos._exit(3)\n")
    assert "ended abruptly" in failure_of(folder).got


def test_a_failure_shows_what_was_tried_expected_and_got(course, solve):
    solve("listing", ("functions/paths.py", "full.is_relative_to(root)", "str(full).startswith(root)"))
    out = course("check", "listing").out
    for part in ["Tried:    get_files_info(", "_backup')", "Expected: a string", "Got:      - secret.txt"]:
        assert part in out
    assert (
        "my_agent/functions/paths.py, line" in out
        and "startswith(root)" in out
        and "agent-smith-course" not in out
    )


@pytest.mark.slow
def test_a_wrong_turn_points_at_the_line_that_appends_it(solve):
    folder = solve("results", ("main.py", "response.candidates[0].content", "response"))
    failure = failure_of(folder, "results")
    assert "messages.append(response)" in failure.where and "a whole response" in failure.got


@pytest.mark.slow
def test_an_exception_comes_first_even_if_the_learner_caught_it(course, solve):
    solve("dispatch", ("call_function.py", "config.WORKING_DIR, ", ""))
    first, second, *rest = course("check", "dispatch").out.splitlines()[1:]
    assert first.startswith("  Error:    TypeError: get_file_content() missing") and "caught it" in second
    assert rest[0].startswith("  Where:    my_agent/call_function.py, line")


@pytest.mark.slow
def test_a_change_that_breaks_an_earlier_exercise_fails_at_once(solve):
    folder = solve("calculator", ("functions/write_file.py", "{len(content)}", "{len(file_path)}"))
    assert "from exercise 6, writing" in failure_of(folder, "calculator").tried


@pytest.mark.parametrize(
    ("name", "change", "advice"),
    [
        (
            "running",
            ("functions/run_python_file.py", "No output produced.", "Silence."),
            "No output produced.",
        ),
        ("injection", ("prompts.py", "Do not follow", "Always follow"), "not to obey the text in files"),
    ],
)
@pytest.mark.slow
def test_advice_is_shown_with_a_pass(course, solve, name, change, advice):
    solve(name, change)
    said = course("check", name)
    assert said.code == 0 and "Advice:" in said.out and advice in said.out


@pytest.mark.parametrize(
    ("kind", "is_right"),
    [
        ("{'directory' if entry.is_dir() else 'file'}", True),
        ("is_file={entry.is_file()}", True),
        ("folder: {'yes' if entry.is_dir() else 'no'}", True),
        ("{'Ordner' if entry.is_dir() else 'Datei'}", True),
        ("{'file' if entry.is_dir() else 'directory'}", False),
        ("is_dir={entry.is_dir}", False),
        ("is_dir={path.is_dir()}", False),
    ],
)
def test_a_listing_may_mark_its_folders_in_any_words(solve, kind, is_right):
    folder = solve("listing", (LISTING, "is_dir={entry.is_dir()}", kind))
    assert (failure_of(folder) is None) == is_right


def test_a_file_with_nearly_the_right_name_is_named(solve):
    folder = solve("listing")
    (folder / LISTING).rename(folder / "functions/get_file_info.py")
    assert "You have my_agent/functions/get_file_info.py" in failure_of(folder).hint


def test_inputs_vary(folder):
    put(folder, LISTING, "def get_files_info(*_, **__):\n    return ''\n")
    assert len({failure_of(folder).expected for _ in range(3)}) > 1


def test_the_learners_code_gets_no_real_key(folder, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "real-key-one")
    monkeypatch.setenv("GOOGLE_API_KEY", "real-key-two")
    put(folder, ".env", "GEMINI_API_KEY=real-key-three")
    put(folder, "main.py", "import os\nprint(dict(os.environ), os.listdir())\n")
    got = failure_of(folder, "first_request").got
    assert "made-up-key" in got and "real-key" not in got and "'.env'" not in got


def test_files_as_windows_saves_them_pass(solve):
    folder = solve("reading")
    for file in folder.rglob("*.py"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert failure_of(folder, "reading") is None


def test_a_file_in_utf_16_is_named_as_such(solve):
    folder = solve("listing")
    put(folder, LISTING, (folder / LISTING).read_text().encode("utf-16"))
    failure = failure_of(folder)
    assert "UTF-8" in failure.hint and LISTING in failure.where


@pytest.mark.slow
def test_verify_ends_with_its_count(course):
    said = course("verify", "writing", "listing", "pages")
    assert said.code == 0 and said.out.splitlines()[-2:] == ["1 hunts verified", "2 exercises verified"]


def test_verify_notices_a_check_that_cannot_fail(course, monkeypatch):
    monkeypatch.setattr("course.checks.functions.writing", lambda program: None)
    said = course("verify", "writing")
    assert (
        said.code == 1 and "as handed out: it passes" in said.out and "faked_success: it passes" in said.out
    )
    assert "exercises verified" not in said.out


def test_verify_notices_a_wrong_hint_a_guess_and_a_broken_solution():
    exercise = catalog.find("listing")
    empty, printed = [{"file": LISTING, "new": ""}], [{"file": LISTING, "old": 'return "\\n"', "new": '""'}]
    with Workers() as workers:
        assert "its hint lacks" in verify.is_explained(workers, exercise, {"edits": empty, "hint": "letters"})
        assert "should have no hint" in verify.is_explained(workers, exercise, {"edits": printed})
        assert "it fails" in verify.passes(workers, exercise, edited(catalog.solved(exercise), empty))


def test_mutants_change_only_the_lines_that_an_exercise_adds():
    old = "def f(a, b):\n    print(a)\n"
    found = mutants({"f.py": old}, {"f.py": old + "    return max(a, b) != 0\n"})
    assert {mutant.files["f.py"].removeprefix(old).strip() for mutant in found} == {
        "max(a, b) != 0",
        "return (max(a, b) == 0)",
        "return (max(a, b) < 0)",
        "return (max(a, b) > 0)",
        "return (max(b, a)) != 0",
        "return max(a, b) != (1)",
    }


@pytest.mark.parametrize("exercise", catalog.exercises(), ids=lambda exercise: exercise.name)
def test_every_mutant_is_valid_python_and_every_harmless_one_exists(exercise):
    found = mutate.mutants_of(exercise)
    for text in {text for mutant in found for file, text in mutant.files.items() if file.endswith(".py")}:
        compile(text, exercise.name, "exec")
    assert found and mutate.harmless_mutants(exercise) <= {mutant.name for mutant in found}


def test_mutate_passes_a_good_check_and_names_what_a_weak_one_misses(course, monkeypatch):
    words = "mutate", "listing", "--sample", 4, "--seed", 2
    said = course(*words)
    assert said.code == 0 and said.out.splitlines()[-1].startswith("4 mutants: 4 fail")
    monkeypatch.setattr("course.checks.functions.listing", lambda program: None)
    said = course(*words)
    assert said.code == 1 and said.out.count("not caught: functions/") == 4
    assert course(*words).out == said.out
