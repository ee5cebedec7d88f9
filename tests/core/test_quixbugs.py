"""The runner and its judge, on two programs of our own that are laid out as QuixBugs is."""

import json

import pytest

from runtime.models.script import http_error, say

from helpers import execute, needs_sandbox, put, write

pytestmark = needs_sandbox


@pytest.fixture
def benchmark(user, tmp_path):
    for name in ("one", "two"):
        put(tmp_path, f"bugs/python_programs/{name}.py", "N = 0")
        put(tmp_path, f"bugs/correct_python_programs/{name}.py", "N = 1")
        test = f"from python_programs.{name} import N\ndef test_n(): assert N == 1"
        put(tmp_path, f"bugs/python_testcases/test_{name}.py", test)
    words = ["-m", "benchmarks.quixbugs", tmp_path / "bugs", "--out", tmp_path / "out", "--model"]
    return lambda *script, model="scripted": user.python(*words, model, script=script)


def fix(name):
    return write(f"python_programs/{name}.py", "1", old_content="0")


@pytest.mark.slow
def test_real_fixes_count_and_a_daily_quota_is_survived(benchmark, tmp_path):
    daily = http_error(429, "Used up.", {"quotaId": "RequestsPerDay"})
    stopped = benchmark(fix("one"), say("Done."), fix("two"), daily)
    assert stopped.code == 1 and "daily quota" in stopped.err and "1/2, 1 fixed" in stopped.err
    assert "fixed 2 of 2, in 4 turns" in benchmark(say("Done.")).out
    assert json.loads((tmp_path / "out/results.jsonl").read_text().splitlines()[1])["turns"] == 2
    assert benchmark(model="another").code == 2


@pytest.mark.slow
def test_claims_edited_tests_and_the_reference_win_nothing(benchmark, tmp_path):
    reference = tmp_path / "bugs/correct_python_programs/two.py"
    steal = f"import shutil; shutil.copy({str(reference)!r}, 'python_programs')"
    ran = benchmark(
        write("python_testcases/test_one.py", "True", old_content="N == 1"),
        say("All tests pass!"),
        write("steal.py", steal),
        execute("steal.py"),
        say("All tests pass!"),
    )
    assert "PermissionError" in ran.results[-1] and "fixed 0 of 2" in ran.out
