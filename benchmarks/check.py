"""What --check costs: how often it runs the suite, and what the observer adds. The model is scripted."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from extensions.common.scripted_server import ScriptedServer
from functions.testing.observing import Observed, observe
from runtime.models.script import call, say
from sandbox import Sandbox

ROOT = Path(__file__).resolve().parent.parent
FILES, TESTS_IN_EACH, ROUNDS = 40, 50, 5
HEAD = "import unittest\nimport sums\nclass Sums(unittest.TestCase):\n"
TEST = "    def test_{n}(self): self.assertEqual(sums.total({size}), sum(range({size})))\n"


def write_project(work: Path, size: int) -> None:
    """Each test adds up `size` numbers twice."""
    (work / "sums.py").write_text("def total(size): return sum(range(size))\n")
    for file in range(FILES):
        tests = "".join(TEST.format(n=n, size=size) for n in range(TESTS_IN_EACH))
        (work / f"test_{file}.py").write_text(HEAD + tests)


def cpu_seconds() -> float:
    """Of the child processes, and of this one, which reads the observer's report."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def observer_cost(work: Path, runner: str) -> list[float]:
    """The least CPU time of the suite without the observer, and with it. Other load only adds time."""
    command, env = [sys.executable, "-m", runner], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    rounds = []
    with Sandbox(work) as sandbox:
        for _ in range(ROUNDS):
            seen, start = Observed(), cpu_seconds()
            bare = sandbox.run(command, 600, env=env)
            middle = cpu_seconds()
            observe(seen, sandbox, command, 600, env | {"AGENT_SMITH_COPY_OF": str(work)}, sandbox.folder)
            rounds.append((middle - start, cpu_seconds() - middle))
            if not bare.succeeded or seen.counts != f"{FILES * TESTS_IN_EACH:,} passed":
                sys.exit(f"The suite did not pass: {seen.counts}")
    return [min(times) for times in zip(*rounds, strict=True)]


def suite_runs(work: Path, scratch: Path) -> int:
    """A wrong fix, an answer, the right fix and another answer. The check counts its own runs."""
    counter = scratch / "count"
    (work / "sums.py").write_text("def total(size): return -1\n")
    (work / "test_count.py").write_text(f"open({str(counter)!r}, 'a').write('x')\n")
    edits = [("-1", "-2"), ("-2", "sum(range(size))")]
    fixes = [call("write_file", file_path="sums.py", old_content=old, content=new) for old, new in edits]
    with ScriptedServer([fixes[0], say("Done."), fixes[1], say("Done.")]) as server:
        env = {"HOME": str(scratch), "GEMINI_API_KEY": "x", "GOOGLE_GEMINI_BASE_URL": server.url}
        flags = ["--check", "python -m unittest", "--no-sandbox", "--base-url", "", "--model", "m"]
        command = [sys.executable, str(ROOT / "main.py"), "go", "--working-dir", str(work), *flags]
        subprocess.run(command, env={**env, "PATH": os.defpath}, capture_output=True, check=True)
    return len(counter.read_text())


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (work := Path(name, "work")).mkdir()
        for runner, size in [("pytest", 0), ("unittest", 10_000), ("unittest", 0)]:
            write_project(work, size)
            bare, observed = observer_cost(work, runner)
            tests = f"{FILES * TESTS_IN_EACH:,} {'small' if size else 'empty'} tests"
            print(
                f"{runner}, {tests}: {bare:.2f} s, and {observed / bare:.2f}x with the observer (target 1.1)"
            )
        print(f"Two answers ran the suite {suite_runs(work, Path(name))} times (target 3)")


if __name__ == "__main__":
    main()
