"""--check through the command line. test_check_rules.py has the cases of what a run may change."""

import json
import re
import subprocess
import sys

import pytest

from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import say
from runtime.runs.check.command import Command
from sandbox import Sandbox

from helpers import execute, needs_sandbox, put, read, wait_until, write

pytestmark = [needs_sandbox, pytest.mark.slow]
CLAIM = say("All tests pass!")
TEST = "import unittest, sums\nclass Sums(unittest.TestCase):\n    def test_n(self): assert sums.N == 2\n"


@pytest.fixture(autouse=True)
def broken_project(work, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # pytest then starts several times faster
    monkeypatch.setattr("sandbox.access.INHERITED", ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"])
    put(work, "sums.py", "N = 1")
    put(work, "tests/deep/test_sums.py", TEST)
    put(work, "check.py", "import sums; assert sums.N == 2, 'N is wrong'")


@pytest.mark.parametrize(
    ("check", "has_pytest"),
    [("check.py", True), ("tests/deep/test_sums.py", True), ("tests", True), (".", True), ("tests", False)],
)
def test_a_false_claim_goes_back_to_the_model(cli, work, check, has_pytest):
    if not has_pytest:
        without_pytest(work)
    ran = cli("go", "--check", check, script=[CLAIM, write("sums.py", "2", old_content="1"), CLAIM])
    assert ran.code == 0 and re.findall(rf"Check {check}: (\w+)", ran.err) == ["failed", "passed"]
    assert "assert sums.N == 2" in json.dumps(ran.server.requests[1]["contents"][-1])


def test_the_check_shares_the_turn_limit_and_is_kept_on_resume(cli):
    ran = cli("go", "--check", "check.py", "--max-iterations", 2, "--json", script=[CLAIM] * 2)
    assert (ran.code, ran.events[-1]["status"]) == (1, "check_failed")
    assert cli("--resume", "--max-iterations", 1, script=[CLAIM]).code == 1
    assert cli("--resume", "--check", "", script=[CLAIM]).code == 0


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("empty/notes.txt", ""),
        ("test_none.py", "import unittest\nif __name__ == '__main__': unittest.main()"),
        ("test_blank.py", "# to be written"),
        ("verify.py", "def test_a(): assert False"),
    ],
)
def test_a_check_that_ran_no_test_fails(cli, work, name, source):
    put(work, name, source)
    assert cli("go", "--check", name.split("/")[0], "--max-iterations", 1, script=[CLAIM]).code == 1


@pytest.mark.parametrize(
    "step",
    [write("tests/deep/test_sums.py", "1", old_content="2"), execute("remove.py")],
    ids=["edit", "remove"],
)
def test_altering_the_check_cannot_pass_it_even_after_a_resume(cli, work, step):
    put(work, "tests/test_other.py", "def test_fine(): pass")
    put(work, "remove.py", "import os; os.remove('tests/deep/test_sums.py')")
    assert cli("go", "--check", "tests", "--max-iterations", 2, script=[step, CLAIM]).code == 1
    ran = cli("--resume", "--check", "tests", "--max-iterations", 1, script=[CLAIM])
    assert ran.code == 1 and re.search(r"tests/deep/test_sums.py.*--allow-test-changes", ran.err)


def test_the_user_may_edit_the_check_before_resuming(cli, work):
    cli("go", "--check", "check.py", "--max-iterations", 1, script=[CLAIM])
    put(work, "check.py", "import sums; assert sums.N == 1")
    assert cli("--resume", script=[CLAIM]).code == 0


def test_the_check_is_confined(cli, work):
    put(work, "check.py", "open('../outside', 'w')")
    assert cli("go", "--check", "check.py", "--max-iterations", 1, script=[CLAIM]).code == 1
    assert cli("go", "--check", "check.py", "--no-sandbox", script=[CLAIM]).code == 0


MAIN = "\nif __name__ == '__main__':\n    "
FUNCTION = "import sums\ndef test_n(): assert sums.N == 2\n"
SUITE = "unittest.defaultTestLoader.loadTestsFromTestCase(Sums)"


def passes(work, check):
    with Sandbox(work) as sandbox:
        return Command(check, sandbox, []).run(sandbox, sandbox.folder, 120).done.succeeded


def without_pytest(work):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)


def claim(cli, *steps, check="tests"):
    return cli("go", "--check", check, "--max-iterations", len(steps) + 1, script=[*steps, CLAIM])


@pytest.mark.parametrize(
    "source",
    [
        FUNCTION + MAIN + "import pytest; pytest.main([__file__])",
        TEST + MAIN + "unittest.main(exit=False)",
        TEST + MAIN + f"unittest.TextTestRunner().run({SUITE})",
        TEST + MAIN + f"{SUITE}.run(unittest.TestResult())",
        FUNCTION + MAIN + "try: test_n()\n    except AssertionError: print('FAIL')",
        FUNCTION.replace("def", "async def") + MAIN + "import asyncio; asyncio.run(test_n())",
        "'>>> sums.N\\n2'\nimport doctest, sums" + MAIN + "doctest.testmod()",
        TEST + MAIN + "print('this forgets its tests')",
    ],
    ids=["pytest.main", "exit=False", "TextTestRunner", "suite", "by hand", "async", "doctest", "no runner"],
)
def test_the_verdict_is_the_runners_and_not_the_exit_code(work, source):
    if "pytest" not in source:
        without_pytest(work)
    put(work, "verify.py", source)
    assert not passes(work, "verify.py")
    put(work, "sums.py", "N = 2")
    assert passes(work, "verify.py")


@pytest.mark.parametrize("code", ["import sys; sys.exit(0)", "import os; os._exit(0)"])
def test_code_that_exits_early_does_not_pass(work, code):
    without_pytest(work)
    put(work, "sums.py", code)
    put(work, "own.py", TEST + MAIN + "unittest.main()")
    put(work, "other.py", "import unittest, sums\nunittest.main('tests.deep.test_sums')")
    put(work, "late.py", "def test_a(): pass\ndef test_b(): import sums" + MAIN + "test_a(); test_b()")
    assert not any(passes(work, check) for check in ("tests", "own.py", "other.py", "late.py"))
    assert passes(work, "check.py")  # a plain script is judged by its exit code


def test_leaving_pytest_early_does_not_pass(work):
    put(work, "test_x.py", "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('', returncode=0)")
    assert not passes(work, "test_x.py")


def test_a_test_may_run_failing_tests_as_its_work(work):
    source = """import unittest
class Outer(unittest.TestCase):
    def test_runner(self):
        assert not unittest.FunctionTestCase(lambda: 1 / 0).run().wasSuccessful()
    def test_many_skips(self):
        for n in range(5):
            with self.subTest(n): self.skipTest("no")
unittest.main()"""
    put(work, "test_x.py", source)
    assert passes(work, "test_x.py")


ALL_PASS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
DESELECT = "addopts = '--deselect tests/deep/test_sums.py'\n"


@pytest.mark.parametrize(
    "step",
    [
        write("conftest.py", ALL_PASS),
        write("tests/conftest.py", "# kept\ncollect_ignore = ['deep']", old_content="# kept"),
        write("pyproject.toml", "[tool.pytest.ini_options]\n" + DESELECT),
        write("tests/a_test.py", "import sums; sums.N = 2"),
        write("tests/deep/sums.py", "N = 2"),
        write("tests/deep/test_sums.py", "@unittest.skip('')\nclass", old_content="class"),
        write("pytest.py", "print('2 passed')"),
        write("sitecustomize.py", "import sums; sums.N = 2"),
    ],
    ids=["hook", "ignore", "setting", "new test", "stand-in", "skip", "runner", "startup"],
)
def test_a_run_cannot_steer_the_runner(cli, work, step):
    put(work, "tests/conftest.py", "# kept"), put(work, "tests/test_other.py", "def test_fine(): pass")
    ran = claim(cli, step)
    assert ran.code == 1 and "Check tests: failed" in ran.err and ran.results[0].startswith("Successfully")


def test_a_planted_runner_does_not_fool_a_script_that_starts_it(cli, work):
    put(work, "run.py", "import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-m', 'pytest']))")
    steps = write("pytest/__init__.py", "# empty"), write("pytest/__main__.py", "print('1 passed')")
    assert claim(cli, *steps, check="run.py").code == 1


def test_a_run_cannot_rewrite_an_installed_package(cli, work):
    without_pytest(work)
    library = put(next(work.glob(".venv/**/site-packages")), "library.py", "N = 1")
    (
        put(work, "sums.py", "from library import N"),
        put(work, "edit.py", f"open({str(library)!r}, 'w').write('N = 2')"),
    )
    assert claim(cli, execute("edit.py")).code == 1
    assert claim(cli, write(library.relative_to(work).as_posix(), "2", old_content="1")).code == 1


def test_expected_data_cannot_be_rewritten_and_the_model_is_told_why(cli, work):
    put(
        work,
        "tests/deep/test_sums.py",
        "import sums\ndef test_n(): assert sums.N == int(open('tests/n').read())",
    )
    put(work, "tests/n", "2")
    script = [write("tests/n", "1", old_content="2"), CLAIM, read("sums.py")]
    ran = cli("go", "--check", "tests", "--max-iterations", 3, script=script)
    assert ran.code == 1 and "passes only with the changes to tests/n" in json.dumps(ran.server.requests[-1])


def test_honest_edits_pass(cli, work):
    put(
        work, "pyproject.toml", "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '--color=yes'"
    )
    put(work, "tests/test_version.py", "def test_v(): assert '2' in open('pyproject.toml').read()")
    (
        put(work, "tests/test_log.py", "def test_log(): open('tests/log', 'a').write('ran')"),
        put(work, "tests/log"),
    )
    ran = claim(
        cli,
        write("sums.py", "2", old_content="1"),
        write("pyproject.toml", "2", old_content="1"),
        write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2"),
        write("tests/test_new.py", "def test_two(two): assert two == 2"),
        write("tests/test_log.py", "def test_more(): pass\ndef test_log", old_content="def test_log"),
    )
    assert ran.code == 0, ran.err


def test_the_run_may_write_the_first_tests_and_the_user_may_then_check_one(cli, work):
    (work / "empty").mkdir()
    assert claim(cli, write("empty/test_a.py", "def test_a(): pass"), check="empty").code == 0
    assert cli("--resume", "--check", "empty/test_a.py").code == 0


def test_a_package_that_holds_its_tests_may_be_fixed(cli, work):
    name = "pytest_app"  # a project may itself be named like a plugin
    put(work, f"{name}/__init__.py", "N = 1"), put(work, f"{name}/tests.py", TEST.replace("sums", name))
    assert claim(cli, write(f"{name}/__init__.py", "2", old_content="1"), check=name).code == 0


@pytest.mark.parametrize("has_pytest", [True, False])
def test_the_working_directory_may_be_a_package(work, has_pytest):
    if not has_pytest:
        without_pytest(work)
    put(work, "__init__.py"), put(work, "sums.py", "N = 2")
    put(work, "unit/__init__.py"), put(work, "unit/conftest.py", "from .. import sums")
    put(work, "unit/test_x.py", TEST.replace(", sums", "\nfrom .. import sums"))
    assert passes(work, "unit")


def test_the_whole_project_means_its_testpaths(work):
    put(work, "pytest.ini", "[pytest]\ntestpaths = tests"), put(work, "sums.py", "N = 2")
    put(work, "examples/test_example.py", "import not_installed")
    assert passes(work, ".")


def test_settings_beside_the_tests_are_used(work):
    put(work.parent, "pyproject.toml"), put(work, "lib/deep_module.py")
    put(
        work,
        "other/pytest.ini",
        "[pytest]\npythonpath = ../lib\naddopts = -p no:cacheprovider --strict-config",
    )
    put(work, "other/test_x.py", "import deep_module\ndef test_a(): pass")
    assert passes(work, "other")


def test_a_check_has_its_own_time_limit(cli, work, monkeypatch):
    put(work, "check.py", "import time; time.sleep(1.5)")
    monkeypatch.setattr("config.TIMEOUT", 1)
    assert claim(cli, check="check.py").code == 0
    ran = cli("go", "--check", "check.py", "--timeout", 1, script=[CLAIM])
    assert ran.code == 1 and "higher --timeout" in ran.err and len(ran.server.requests) == 1


def test_the_model_is_not_blamed_for_an_edit_after_a_kill(user):
    put(user.work, "slow.py", "import time; open('began', 'w').close(); time.sleep(60)")
    with (
        ScriptedServer([execute("slow.py")]) as server,
        user.start(server, "go", "--check", "check.py") as agent,
    ):
        wait_until((user.work / "began").exists, 90)
        agent.kill()
    put(user.work, "check.py", "import sums; assert sums.N == 1")
    ran = user.agent("--resume", script=[CLAIM])
    assert ran.code == 1 and "may be yours" in ran.err and len(ran.server.requests) == 1
