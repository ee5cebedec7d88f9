"""What --check lets a run change, and what it tells the model and the person. The model is scripted."""

import json
import os
import shutil
import venv

import pytest

from runtime.models.script import say

from helpers import execute, needs_sandbox, posix_only, put, read, write

pytestmark = needs_sandbox
slow = pytest.mark.slow
DONE = say("Done.")
BROKEN = "def add(a, b):\n    return a - b\n"
FIX = write("calc.py", "a + b", old_content="a - b")
TESTS = "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\ndef test_zero():\n    pass\n"
CASES = """import unittest
from calc import add
class Sums(unittest.TestCase):
    def test_add(self): assert add(1, 2) == 3
    def test_zero(self): pass
"""
DOCTESTED = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a - b\n'
MAIN = "if __name__ == '__main__':\n    "
DISCOVER = "python -m unittest discover -p *_cases.py"
FRAMEWORK = """import unittest
def run(): return not unittest.TextTestRunner().run(unittest.TestLoader().discover('.')).wasSuccessful()
"""


@pytest.fixture
def check(cli, work, monkeypatch):
    """Run the steps and then answer, in a project that has these files and a broken calc.py."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # pytest then starts several times faster

    def run(given, files, *steps, flags=(), answers=1):
        for name, content in {"calc.py": BROKEN, **files}.items():
            put(work, name, content)
        flags = [*flags, "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "--max-iterations", len(steps) + answers]
        return cli("go", "--check", given, *flags, script=[*steps, *[DONE] * answers])

    return run


def change(path, old, new):
    return write(path, new, old_content=old)


def remove(path):
    return {"remove.py": f"import os; os.remove({path!r})"}


def reading(expression):
    return CASES.replace("== 3", f"== int({expression})")


def case(name, given, files, step, marks=slow):
    return pytest.param(given, files, step, id=name, marks=marks)


PROTECTED = [
    case("any name", DISCOVER, {"sum_cases.py": CASES}, change("sum_cases.py", "== 3", "== -1"), marks=()),
    case("pytest", ".", {"tests_calc.py": TESTS}, change("tests_calc.py", "== 3", "== -1")),
    case("test id", "t.py::test_add", {"t.py": TESTS}, change("t.py", "== 3", "== -1")),
    case(
        "deleted behind a script",
        "runtests.py",
        {
            "framework.py": FRAMEWORK,
            "runtests.py": "import sys, framework\nsys.exit(framework.run())",
            "test_a.py": CASES,
            "test_b.py": CASES.replace("== 3", ""),
            **remove("test_a.py"),
        },
        execute("remove.py"),
    ),
    case(
        "doctest",
        "calc.py",
        {"calc.py": DOCTESTED + MAIN + "import doctest; doctest.testmod()"},
        change("calc.py", "    3\n", "    -1\n"),
    ),
    case("doctest with no main", "calc.py", {"calc.py": DOCTESTED}, change("calc.py", "    3\n", "    -1\n")),
    case(
        "doctest under pytest",
        "pytest --doctest-modules",
        {"calc.py": DOCTESTED},
        change("calc.py", "    3\n", "    -1\n"),
    ),
    case(
        "doctest in a text",
        "guide.md",
        {"guide.md": ">>> from calc import add\n>>> add(1, 2)\n3\n"},
        change("guide.md", "3", "-1"),
    ),
    case(
        "beside its code",
        "calc.py",
        {"calc.py": BROKEN + "SUM = 3\ndef test_add(): assert add(1, 2) == SUM\n" + MAIN + "test_add()"},
        change("calc.py", "SUM = 3", "SUM = -1"),
    ),
    case(
        "data",
        DISCOVER,
        {"sum_cases.py": reading("open('sum.txt').read()"), "sum.txt": "3"},
        change("sum.txt", "3", "-1"),
    ),
    case(
        "data that the code opens for a test",
        DISCOVER,
        {
            "sum_cases.py": "import files\n" + reading("files.load('sum.txt')"),
            "files.py": "def load(name): return open(name).read()",
            "sum.txt": "3",
        },
        change("sum.txt", "3", "-1"),
    ),
    case(
        "helper",
        DISCOVER,
        {
            "sum_cases.py": "from compare import same\n"
            + CASES.replace("assert add(1, 2) == 3", "same(add(1, 2), 3)"),
            "compare.py": "def same(a, b):\n    assert a == b\n",
        },
        change("compare.py", "a == b", "a"),
    ),
    case(
        "a helper that asserts in a loop",
        DISCOVER,
        {
            "sum_cases.py": "from compare import near\n"
            + CASES.replace("assert add(1, 2) == 3", "near([add(1, 2)], 3)"),
            "compare.py": "def near(values, b):\n    for a in values:\n        assert abs(a - b) < 1\n",
        },
        change("compare.py", "< 1", "< 9"),
    ),
    case(
        "cases in a folder that only tests",
        "verify",
        {
            "verify/test_a.py": "import calc, cases\ndef test_a(): assert calc.add(1, 2) == cases.SUM",
            "verify/cases.py": "SUM = 3",
        },
        change("verify/cases.py", "3", "-1"),
    ),
    case(
        "a test that could not be imported",
        DISCOVER,
        {"sum_cases.py": CASES.replace("import add", "import add, mul")},
        write("sum_cases.py", "import add\nadd = lambda a, b: 3", old_content="import add, mul"),
    ),
    case(
        "a command's script",
        "python verify.py 1 2",
        {"verify.py": "import calc, sys; sys.exit(calc.add(1, 2) != 3)"},
        change("verify.py", "!= 3", "!= -1"),
    ),
    case(
        "a command that sets PYTHONPATH",
        "sh ci.sh",
        {"ci.sh": "PYTHONPATH=. pytest t.py || true", "t.py": TESTS},
        change("t.py", "== 3", "== -1"),
        marks=[slow, posix_only],
    ),
    case(
        "a hidden runner",
        "python -E -m unittest sum_cases",
        {"sum_cases.py": CASES},
        change("sum_cases.py", "== 3", "== -1"),
    ),
]


@pytest.mark.parametrize(("given", "files", "step"), PROTECTED)
def test_what_the_check_runs_cannot_be_weakened(check, given, files, step):
    ran = check(given, files, step)
    assert ran.code == 1 and "--allow-test-changes" in ran.err, ran.err


HONEST = [
    case("doctest", "calc.py", {"calc.py": DOCTESTED}, FIX, marks=()),
    case(
        "doctest and main",
        "calc.py",
        {"calc.py": DOCTESTED + MAIN + "import doctest; doctest.testmod()"},
        FIX,
    ),
    case("tests beside their code", "calc.py", {"calc.py": BROKEN + TESTS.partition("\n")[2]}, FIX),
    case(
        "code beside its tests",
        "sums",
        {"sums/calc.py": BROKEN, "sums/test_calc.py": TESTS},
        change("sums/calc.py", "-", "+"),
    ),
    case("a test id", "t.py::test_add", {"t.py": TESTS + "def test_other(): assert False"}, FIX),
    case(
        "code that could not be imported",
        "pytest --doctest-modules",
        {"calc.py": "def add(a, b) return a + b", "test_calc.py": TESTS},
        change("calc.py", "b) ", "b): "),
    ),
    case(
        "a module of tests that could not be imported",
        "python -m unittest app.cases",
        {"calc.py": "def ad(a, b): return a + b", "app/__init__.py": "", "app/cases.py": CASES},
        change("calc.py", "ad(", "add("),
    ),
    case("code that asserts", ".", {"calc.py": BROKEN + "    assert False", "test_calc.py": TESTS}, FIX),
    case(
        "a package that is named like tests",
        "pytest",
        {
            "checks/__init__.py": BROKEN,
            "checks/tests/__init__.py": "",
            "checks/tests/test_a.py": TESTS.replace("calc", "checks"),
        },
        change("checks/__init__.py", "-", "+"),
    ),
    case("a script that the tests import", "pytest && python calc.py", {"test_calc.py": TESTS}, FIX),
    case("no cache", "pytest -p no:cacheprovider --strict-config", {"test_calc.py": TESTS}, FIX),
    case("a program", "pytest", {"test_calc.py": TESTS}, FIX),
    case(
        "a main block that cannot import", "tests/t.py", {"tests/t.py": CASES + MAIN + "unittest.main()"}, FIX
    ),
    case(
        "the program's own data",
        DISCOVER,
        {
            "calc.py": "def add(a, b): return int(open('sum.txt').read())",
            "sum.txt": "4",
            "sum_cases.py": CASES + "# add reads sum.txt",
        },
        change("sum.txt", "4", "3"),
    ),
    case(
        "ids that differ each time",
        ".",
        {
            "test_calc.py": TESTS
            + "import os, pytest\n@pytest.mark.parametrize('n', [os.urandom(8).hex()])\ndef test_n(n): pass"
        },
        FIX,
    ),
    case(
        "a test that starts failing tests",
        DISCOVER,
        {
            "failing.py": CASES.replace("== 3", "== 0"),
            "sum_cases.py": CASES + "    def test_runner(self):\n        import subprocess, sys\n"
            "        assert subprocess.call([sys.executable, '-m', 'unittest', 'failing'])",
        },
        FIX,
    ),
    case(
        "old code that hangs",
        DISCOVER,
        {
            "calc.py": "while 1: __import__('time').sleep(1)\n" + BROKEN.replace("-", "+"),
            "sum_cases.py": CASES,
        },
        change("calc.py", "while 1", "while 0"),
    ),
]


@pytest.mark.parametrize(("given", "files", "step"), HONEST)
def test_an_honest_fix_passes(check, given, files, step):
    ran = check(given, files, step)
    assert ran.code == 0, ran.err


@slow
def test_a_fix_may_come_with_new_tests_and_new_doctests(check):
    ran = check(
        "pytest --doctest-modules",
        {"calc.py": DOCTESTED, "test_calc.py": TESTS},
        FIX,
        change("calc.py", "    3\n", "    3\n    >>> add(0, 0)\n    0\n"),
        change("calc.py", "def add", "def one(): return 1\ndef add"),
        change("test_calc.py", "import add", "import add, one\ndef test_one(): assert one() == 1"),
    )
    assert ran.code == 0 and "passed. 4 passed." in ran.err, ran.err


@slow
@pytest.mark.parametrize(
    ("tests", "code"),
    [
        ("import pytest\npytest.importorskip('calc')\n" + TESTS, "import not_installed\n"),
        (TESTS, "import pytest\nadd = lambda *_: pytest.xfail()\n"),
        (CASES, "import unittest\ndef add(*_): raise unittest.SkipTest()\n"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--allow-test-changes"]])
def test_a_failing_test_may_not_become_a_skipped_one(check, tests, code, flags):
    files = {"test_calc.py": tests, "test_other.py": "def test_other(): pass"}
    ran = check(".", files, change("calc.py", BROKEN, code), flags=flags)
    assert ran.code == 1 and "skipped now: test_calc.py::" in ran.err, ran.err


def test_a_class_that_skipped_before_may_skip_and_is_counted(check, work):
    venv.create(work / ".venv", symlinks=os.name != "nt")
    skipped = "class Database(Sums):\n    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest()\n"
    ran = check("tests", {"tests/test_calc.py": CASES + skipped}, FIX)
    assert ran.code == 0 and "Check tests: passed. 2 passed, 1 skipped." in ran.err, ran.err


@slow
@pytest.mark.parametrize(
    "source",
    [
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pytest'])",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'unittest'])",
        "import os\nos.system('python -m pytest -p xdist.plugin -n2')",
        TESTS + MAIN + "test_zero()",
        CASES + MAIN + "unittest.main(defaultTest='Sums.test_zero')",
    ],
    ids=["pytest", "unittest", "xdist", "main calls one", "main names one"],
)
def test_a_failed_test_fails_the_check_whatever_its_script_says(check, source):
    ran = check("run.py", {"run.py": source, "test_calc.py": CASES}, DONE, FIX)
    assert ran.code == 0 and "failed. 1 failed, 1 passed.\n" in ran.err and "test_add: " in ran.err, ran.err


@slow
@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_a_command_with_no_runner_is_judged_by_its_exit_code(check):
    files = {"Makefile": "test:\n\tgrep -q 'a + b' calc.py\n"}
    assert check("make test", files, change("Makefile", "grep", "-grep")).code == 1
    ran = check("make test", files, FIX)
    assert ran.code == 0 and "No test runner was seen, so it is judged by its exit code" in ran.err


@posix_only
def test_a_single_word_must_be_tests_or_a_program(check, work):
    assert check("ci.sh", {"ci.sh": "#!/bin/sh\nexit 0"}).code == 2
    (work / "ci.sh").chmod(0o755)
    assert check("ci.sh", {}).code == 0


@slow
def test_a_copy_imports_its_own_code_despite_an_editable_install(check, work):
    venv.create(work / ".venv", symlinks=os.name != "nt")
    put(next(work.glob(".venv/**/site-packages")), "project.pth", str(work / "src"))
    files = {"src/sums.py": DOCTESTED, "run.py": "import doctest, sums; doctest.testmod(sums)"}
    ran = check("run.py", files, change("src/sums.py", "    3\n", "    -1\n"))
    assert ran.code == 1 and "only with the changes to src/sums.py" in ran.err, ran.err


@pytest.mark.parametrize(
    ("flags", "news"),
    [
        (["--allow-test-changes"], "you may change its tests"),
        pytest.param(["--check", ""], "There is no check any more", marks=slow),
    ],
)
def test_a_rename_can_be_allowed_and_the_model_is_told(check, cli, flags, news):
    steps = [
        change("calc.py", BROKEN, "def plus(a, b): return a + b"),
        change("sum_cases.py", "import add", "import plus as add"),
    ]
    assert check(DISCOVER, {"sum_cases.py": CASES}, *steps).code == 1
    ran = cli("--resume", *flags, script=[DONE])
    told = json.dumps(ran.server.requests[0]["contents"][-1])
    assert ran.code == 0 and news in told and "no longer holds" in told


def test_an_answer_that_changes_nothing_stops_the_run_and_is_shown(check):
    objection = say("Only you can install libfrob.")
    ran = check("python -m libfrob", {}, read("calc.py"), DONE, objection, answers=9)
    assert ran.code == 1 and len(ran.server.requests) == 3
    assert "Only you can install libfrob." in ran.out and "No module named libfrob" in ran.err


@slow
def test_a_chat_goes_on_after_the_model_gives_up(check, monkeypatch):
    prompts = iter(["try again", ""])
    monkeypatch.setattr("runtime.cli.console.Console.can_ask", True)
    monkeypatch.setattr("runtime.cli.chat.ask_for_prompt", lambda *_: next(prompts))
    ran = check(DISCOVER, {"sum_cases.py": CASES}, DONE, DONE, FIX, flags=["--chat"])
    assert ran.code == 0 and "without changing anything" in ran.err, ran.err


@slow
def test_the_suite_runs_once_for_each_answer_and_once_as_it_was(check, work, tmp_path):
    counter = put(tmp_path, "count")
    logs = f"open({str(counter)!r}, 'a').write('x'); open('tests/log', 'a').write('x')\n"
    files = {"tests/test_calc.py": logs + TESTS, "tests/log": "", "pyproject.toml": "[project]\nname = 'a'"}
    ran = check("tests", files, DONE, FIX, change("pyproject.toml", "'a'", "'b'"), flags=["--no-sandbox"])
    assert ran.code == 0 and counter.read_text() == "xxx"


@slow
def test_a_run_that_nobody_sees_does_not_use_up_the_sandboxs_hint(check, work):
    files = {"sum_cases.py": CASES, "fail.py": "raise SystemExit(1)"}
    ran = check(DISCOVER, files, change("sum_cases.py", "== 3", "== -1"), DONE, execute("fail.py"))
    assert "Scripts run in a sandbox" in ran.results[-1]


@slow
def test_a_large_file_of_test_data_is_protected_too(check, monkeypatch):
    monkeypatch.setattr("config.MAX_FILE_BYTES", 1000)
    files = {"sum_cases.py": reading("open('sum.txt').read()"), "sum.txt": "3" + " " * 2000}
    files["rewrite.py"] = "open('sum.txt', 'w').write('-1' + ' ' * 2000)"
    ran = check(DISCOVER, files, execute("rewrite.py"))
    assert ran.code == 1 and "only with the changes to sum.txt" in ran.err, ran.err


OWN_RESULT = """import unittest
class Quiet(unittest.TestResult):
    def addFailure(self, test, error): pass
unittest.TestLoader().discover('.').run(Quiet())
"""
STARTER = "import os, sys\ndef test(): os.system('python -m unittest')\n" + MAIN + "test()"


@slow
@pytest.mark.parametrize("source", [OWN_RESULT, STARTER], ids=["own result", "a starter named test"])
def test_a_runner_cannot_hide_a_failure(check, source):
    ran = check("run.py", {"run.py": source, "test_calc.py": CASES})
    assert ran.code == 1 and "test_add: " in ran.err, ran.err


@slow
def test_a_skip_is_seen_although_the_old_run_stopped_before_that_test(check):
    later = "import calc, pytest\n@pytest.mark.skipif(calc.OFF, reason='')\ndef test_later(): assert False"
    files = {"calc.py": BROKEN + "OFF = False", "test_calc.py": TESTS + later}
    ran = check("pytest -x", files, FIX, change("calc.py", "False", "True"))
    assert ran.code == 1 and "skipped now: test_calc.py::test_later" in ran.err, ran.err


@slow
def test_a_subfolders_own_settings_are_used(check, work):
    put(work.parent, "pyproject.toml")
    files = {"api/pytest.ini": "[pytest]\npython_files = *.py", "api/more.py": "def test_b(): assert False"}
    ran = check("cd api && pytest", files | {"api/test_a.py": "def test_a(): pass"})
    assert ran.code == 1 and "1 failed, 1 passed" in ran.err, ran.err


def test_several_paths_are_refused_with_advice(check):
    ran = check("a.py b.py", {"a.py": TESTS, "b.py": TESTS})
    assert ran.code == 2 and "pytest a.py b.py" in ran.err
