"""Measures `serve` under load, and the memory that a search of a 1 GB log needs. The models are scripted.

uv run --extra yaml python -m benchmarks.yaml_agent [serve|search]
"""

import argparse
import http.client
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.timing import medians_of
from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import Json, Step, call, say
from sandbox.own_files import ROOT

REPLY_SECONDS, AT_ONCE, REQUESTS, ROUNDS = 0.2, 32, 1000, 11
TIME_TARGET, MEMORY_TARGET = 3.0, 1.1
LOG_MB, SEARCH_TARGET_MB = 1000, 150


@contextmanager
def start(folder: Path, model: ScriptedServer, *words: str) -> Iterator[subprocess.Popen[str]]:
    """Start a command on the agent in `folder`. Its saved runs and its memory stay in that folder."""
    command = [sys.executable, "-m", "extensions.yaml_agent", *words, "--agent-dir", str(folder)]
    command += ["--base-url", f"{model.url}/v1", "--model", "scripted"]
    env = {**os.environ, "XDG_STATE_HOME": f"{folder}/state", "AGENT_YAML_HOME": f"{folder}/home"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def slow_reply(_: Json) -> Step:
    """Each request gets only one reply. More replies would hide the server's own work behind the waiting."""
    time.sleep(REPLY_SECONDS)
    return say("All is well. " * 20)


@contextmanager
def server(folder: Path) -> Iterator[tuple[int, psutil.Process]]:
    (folder / "agent.yaml").write_text("tools: [collect_system_health, search_memory]\n")
    with (
        ScriptedServer(itertools.repeat(slow_reply)) as model,
        start(folder, model, "serve", "--port", "0") as process,
    ):
        assert process.stderr
        line = process.stderr.readline()
        if not line.startswith("Listening on"):
            sys.exit(line)
        yield int(line.rpartition(":")[2]), psutil.Process(process.pid)


def ask(port: int, conversation: str | None) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(
            "POST", "/run", json.dumps({"input": "How is it?", "conversation_id": conversation})
        )
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        sys.exit(f"{response.status}: {body!r}")


def timed(pool: ThreadPoolExecutor, port: int, count: int, remembering: bool) -> float:
    conversations = [os.urandom(8).hex() if remembering else None for _ in range(count)]
    began = time.perf_counter()
    list(pool.map(ask, itertools.repeat(port), conversations))
    return time.perf_counter() - began


def measure_serving(folder: Path) -> bool:
    with server(folder) as (port, process), ThreadPoolExecutor(AT_ONCE) as pool:
        timed(pool, port, REQUESTS // 10, remembering=True)
        early = process.memory_info().rss
        timed(pool, port, REQUESTS - REQUESTS // 10, remembering=True)
        late = process.memory_info().rss
        print(
            f"Memory after {REQUESTS} requests / after {REQUESTS // 10}: {late / early:.3f} "
            f"({late / 1e6:.0f} MB, {early / 1e6:.0f} MB; target: under {MEMORY_TARGET})"
        )
        met: bool = late / early < MEMORY_TARGET

        # The limit of saved runs has been reached, so these times include deleting old runs.
        for remembering, label in ((False, "without"), (True, "each with")):
            rounds = [
                [timed(pool, port, count, remembering) for count in (1, AT_ONCE)] for _ in range(ROUNDS)
            ]
            one, many = medians_of(rounds)
            print(
                f"{AT_ONCE} at once / one, {label} a conversation_id: {many / one:.2f} "
                f"({many * 1000:.0f} ms, {one * 1000:.0f} ms; target: {TIME_TARGET:g} at most)"
            )
            met &= many / one <= TIME_TARGET
    return met


def peak_mb_of_search(folder: Path, log_mb: int) -> float:
    """Return the peak memory of one `run` in which both log tools look for the log's last line."""
    with (folder / "logs/app.log").open("w") as log:
        for _ in range(log_mb):
            log.write(f"{'INFO a request was served':<99}\n" * 10_000)
        log.write("ERROR the disk is full\n")
    steps = [
        call("scan_directory", containing="ERROR"),
        call("read_log_tail", path="app.log", filter="error"),
        say("Done."),
    ]
    with ScriptedServer(steps) as model, start(folder, model, "run", "--input", "Any errors?") as process:
        assert process.stdout
        calls = json.load(process.stdout)["tool_calls_log"]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    if ["the disk is full" in one["result"] for one in calls] != [True, True]:
        sys.exit(f"A search missed the last line: {calls}")
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure_search(folder: Path) -> bool:
    (folder / "agent.yaml").write_text("tools: [scan_directory, read_log_tail]\naccess: {read: logs}\n")
    (folder / "logs").mkdir()
    small, large = peak_mb_of_search(folder, 1), peak_mb_of_search(folder, LOG_MB)
    print(
        f"Peak memory to search {LOG_MB} MB of log / 1 MB: {large / small:.2f} "
        f"({large:.0f} MB, {small:.0f} MB; target: under {SEARCH_TARGET_MB} MB)"
    )
    return large < SEARCH_TARGET_MB


def main() -> int:
    parts = {"search": measure_search, "serve": measure_serving}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: both")
    chosen = parser.parse_args().part
    met = True
    for name in [chosen] if chosen else parts:
        with tempfile.TemporaryDirectory() as folder:
            met &= parts[name](Path(folder))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
