"""What confinement costs: the time to start a script or pytest, and the agent's memory beside gigabytes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from benchmarks.memory import peak_megabytes
from benchmarks.timing import medians
from functions.testing.runners import run_tests
from runtime.models.script import call
from sandbox import Sandbox

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 60


def starting(work: Path) -> None:
    (work / "empty.py").touch()
    own, command = Path(sys.executable), [sys.executable, "empty.py"]
    with Sandbox(work, python=own) as confined, Sandbox(work, confined=False, python=own) as unconfined:
        if not confined.run(command).succeeded:
            sys.exit("The confined script failed.")
        ways: list[Callable[[], object]] = [
            lambda: subprocess.run(command, cwd=work, capture_output=True, check=True),
            lambda: unconfined.run(command),
            lambda: confined.run(command),
        ]
        bare, loose, tight = medians(ROUNDS, *ways)
    print(f"A bare interpreter start takes {bare * 1000:.0f} ms.")
    print(f"A confined script adds {(tight - bare) / bare:.2f} such starts (target 1.5).")
    print(f"With --no-sandbox, it adds {(loose - bare) / bare:.2f}.")


def first_pytest(work: Path) -> None:
    """Each round has a new sandbox, so it pays for the self-test and for asking the project's Python."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", work / ".venv"], check=True)
    packages = next(work.glob(".venv/lib/*/site-packages"))
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):  # no plugin slows the baseline
        for file in metadata.files(name) or []:
            if file.parts[0] != "..":
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                (packages / file).write_bytes(file.read_binary())
    (work / "sums.py").write_text("def add(a, b): return a + b\n")
    tests = (f"def test_{n}(): assert add({n}, 1) == {n + 1}\n" for n in range(20))
    (work / "test_sums.py").write_text("from sums import add\n" + "".join(tests))

    def outside() -> None:
        command = [str(work / ".venv/bin/python"), "-m", "pytest", "--no-header", "test_sums.py"]
        subprocess.run(command, cwd=work, env={"PATH": os.defpath}, capture_output=True, check=True)

    def inside() -> None:
        with Sandbox(work) as sandbox:
            if not run_tests(sandbox, ["test_sums.py"], 60).succeeded:
                sys.exit("The confined tests failed.")

    outside()  # this compiles pytest, as the user's own first run does
    bare, confined = medians(ROUNDS // 3, outside, inside)
    print(f"pytest on a small project takes {bare * 1000:.0f} ms outside.")
    print(f"As a command's first script, it takes {confined / bare:.2f} times that (target 1.3).")


def memory(work: Path) -> None:
    with (work / "huge.txt").open("w") as file:
        file.writelines("x" * 999_999 + "\n" for _ in range(1000))
    (work / "flood.py").write_text("for _ in range(1000): print('x' * 999_999)")
    steps = [call("get_file_content", file_path="huge.txt"), call("run_python_file", file_path="flood.py")]
    peak = peak_megabytes(work, steps, expected="999990000 bytes of output cut")
    print(f"With a 1 GB file read and 1 GB printed, the agent peaks at {peak:.0f} MB (target 100).")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch) / "work"
        work.mkdir()
        starting(work)
        memory(work)
        first_pytest(work)


if __name__ == "__main__":
    main()
