"""How `serve` bears load, against a scripted model that takes 200 ms a reply.

uv run --extra yaml python -m benchmarks.yaml_agent
"""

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
from statistics import median

import psutil

from runtime.models.script import Json, Step, say
from runtime.models.server import ScriptedServer
from sandbox.own_files import ROOT

REPLY_SECONDS, AT_ONCE, REQUESTS, ROUNDS = 0.2, 32, 1000, 11
TIME_TARGET, MEMORY_TARGET = 3.0, 1.1
# One reply for each request, which leaves the least waiting to hide the server's own work behind.
AGENT = "tools: [collect_system_health, search_memory]\n"


def slow_reply(_: Json) -> Step:
    time.sleep(REPLY_SECONDS)
    return say("All is well. " * 20)


@contextmanager
def server() -> Iterator[tuple[int, psutil.Process]]:
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer(itertools.repeat(slow_reply)) as model:
        (Path(scratch) / "agent.yaml").write_text(AGENT)
        command = [
            sys.executable,
            "-m",
            "extensions.yaml_agent",
            "serve",
            "--agent-dir",
            scratch,
            "--port",
            "0",
        ]
        command += ["--base-url", f"{model.url}/v1", "--model", "scripted"]
        env = {**os.environ, "XDG_STATE_HOME": f"{scratch}/state", "AGENT_YAML_HOME": f"{scratch}/home"}
        with subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                line = process.stderr.readline()
                if not line.startswith("Listening on"):
                    sys.exit(line)
                yield int(line.rpartition(":")[2]), psutil.Process(process.pid)
            finally:
                process.terminate()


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


def main() -> int:
    with server() as (port, process), ThreadPoolExecutor(AT_ONCE) as pool:
        timed(pool, port, REQUESTS // 10, remembering=True)
        early = process.memory_info().rss
        timed(pool, port, REQUESTS - REQUESTS // 10, remembering=True)
        late = process.memory_info().rss
        print(
            f"Memory after {REQUESTS} requests / after {REQUESTS // 10}: {late / early:.3f} "
            f"({late / 1e6:.0f} MB, {early / 1e6:.0f} MB; target: under {MEMORY_TARGET})"
        )
        met = late / early < MEMORY_TARGET

        # By now the shelf of saved runs is full, so the requests also pay for pruning it.
        for remembering, label in ((False, "without"), (True, "each with")):
            rounds = [
                [timed(pool, port, count, remembering) for count in (1, AT_ONCE)] for _ in range(ROUNDS)
            ]
            one, many = map(median, zip(*rounds, strict=True))
            print(
                f"{AT_ONCE} at once / one, {label} a conversation_id: {many / one:.2f} "
                f"({many * 1000:.0f} ms, {one * 1000:.0f} ms; target: {TIME_TARGET:g} at most)"
            )
            met &= many / one <= TIME_TARGET
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
