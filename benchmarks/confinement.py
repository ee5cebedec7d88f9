"""What confinement costs: the time to start a script, and the agent's memory beside gigabytes of data."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from runtime.models.script import call, say
from runtime.models.server import ScriptedServer
from sandbox import Sandbox

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 60


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def starting(work: Path) -> None:
    (work / "empty.py").touch()
    command = [sys.executable, "empty.py"]
    with Sandbox(work) as confined, Sandbox(work, confined=False) as unconfined:
        if not confined.run(command).succeeded:
            sys.exit("The confined script failed.")
        ways: list[Callable[[], object]] = [
            lambda: subprocess.run(command, cwd=work, capture_output=True, check=True),
            lambda: unconfined.run(command),
            lambda: confined.run(command),
        ]
        rounds = [[seconds(way) for way in ways] for _ in range(ROUNDS)]
    bare, loose, tight = map(statistics.median, zip(*rounds, strict=True))
    print(f"A bare interpreter start takes {bare * 1000:.0f} ms.")
    print(f"A confined script adds {(tight - bare) / bare:.2f} such starts (target 1.5).")
    print(f"With --no-sandbox, it adds {(loose - bare) / bare:.2f}.")


def memory(work: Path) -> None:
    with (work / "huge.txt").open("w") as file:
        file.writelines("x" * 999_999 + "\n" for _ in range(1000))
    (work / "flood.py").write_text("for _ in range(1000): print('x' * 999_999)")
    steps = [call("get_file_content", file_path="huge.txt"), call("run_python_file", file_path="flood.py")]
    with ScriptedServer([*steps, say("Done.")]) as server:
        env = {"HOME": str(work.parent), "GEMINI_API_KEY": "x", "GOOGLE_GEMINI_BASE_URL": server.url}
        command = [sys.executable, str(ROOT / "main.py"), "go", "--working-dir", str(work), "--base-url", ""]
        process = subprocess.Popen([*command, "--model", "m"], env=env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status or "999990000 bytes of output cut" not in str(server.requests[-1]):
        sys.exit("The run did not get through its gigabyte.")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"With a 1 GB file read and 1 GB printed, the agent peaks at {peak:.0f} MB (target 100).")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch) / "work"
        work.mkdir()
        starting(work)
        memory(work)


if __name__ == "__main__":
    main()
