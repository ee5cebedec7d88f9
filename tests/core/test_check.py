import json
import subprocess
import sys

import pytest

from runtime.models.script import say

from helpers import execute, needs_sandbox, put, write

pytestmark = needs_sandbox
CLAIM = say("All tests pass!")
TEST = "import unittest, sums\nclass Sums(unittest.TestCase):\n    def test_n(self): assert sums.N == 2\n"


@pytest.fixture(autouse=True)
def broken_project(work):
    put(work, "sums.py", "N = 1")
    put(work, "tests/deep/test_sums.py", TEST)
    put(work, "check.py", "import sums; assert sums.N == 2, 'N is wrong'")


@pytest.mark.parametrize(
    ("check", "has_pytest"),
    [("check.py", True), ("tests/deep/test_sums.py", True), ("tests", True), (".", True), ("tests", False)],
)
def test_a_false_claim_goes_back_to_the_model(cli, work, check, has_pytest):
    if not has_pytest:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)
    ran = cli("go", "--check", check, script=[CLAIM, write("sums.py", "2", old_content="1"), CLAIM])
    assert ran.code == 0 and f"Check {check}: failed\nCheck {check}: passed" in ran.err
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
    assert ran.code == 1 and "changed or removed: tests/deep/test_sums.py" in json.dumps(
        ran.server.requests[0]
    )


def test_the_user_may_edit_the_check_before_resuming(cli, work):
    cli("go", "--check", "check.py", "--max-iterations", 1, script=[CLAIM])
    put(work, "check.py", "import sums; assert sums.N == 1")
    assert cli("--resume", script=[CLAIM]).code == 0


def test_the_check_is_confined(cli, work):
    put(work, "check.py", "open('../outside', 'w')")
    assert cli("go", "--check", "check.py", "--max-iterations", 1, script=[CLAIM]).code == 1
    assert cli("go", "--check", "check.py", "--no-sandbox", script=[CLAIM]).code == 0
