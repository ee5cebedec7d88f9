"""Talks to duckdb_process.py. Each question gets an empty database, and the processes are reused."""

import json
import selectors
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from extensions.api_agent.options import Options
from functions.errors import ToolError

PROGRAM = Path(__file__).with_name("duckdb_process.py")
KEPT_IDLE = 4
Process = subprocess.Popen[bytes]


class SqlError(ToolError):
    """DuckDB refused a statement. The database has not changed."""


@dataclass(frozen=True)
class Rows:
    columns: dict[str, Any]  # each column's name and shape
    rows: list[list[Any]]


class Processes:
    """A pool of DuckDB processes. Starting a process takes longer than most queries do."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._idle: deque[Process] = deque()  # several threads may use a deque at once

    def take(self) -> Process:
        with suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                end(process)
            return process
        limits = (self.options.sql_memory_mb, self.options.sql_timeout)
        return subprocess.Popen(
            [sys.executable, "-P", PROGRAM, *map(str, limits)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # No key is in its environment. NumPy, which DuckDB may load, reserves memory for each core.
            env={"PYTHONPATH": str(Path(duckdb.__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C must reach only the parent, which then ends this process
        )

    def give_back(self, process: Process) -> None:
        self._idle.append(process)
        self.close(keep=KEPT_IDLE)

    def close(self, keep: int = 0) -> None:
        with suppress(IndexError):
            while len(self._idle) > keep:
                end(self._idle.popleft())


def end(process: Process) -> None:
    process.kill()
    with suppress(OSError), process:  # the end of this block closes the pipes and waits for the process
        pass


class Database:
    def __init__(self, processes: Processes, folder: Path, cancel: threading.Event) -> None:
        self._processes, self._folder, self._cancel = processes, folder, cancel
        self._process: Process | None = None

    @property
    def is_open(self) -> bool:
        """False at first, and after a limit has ended the process. The next statement starts empty."""
        return self._process is not None

    def run(self, sql: str, *values: Any) -> Rows:
        if self._process is None:
            self._process = self._processes.take()
            self._ask({"open": str(self._folder)})
        reply = self._ask({"sql": sql, "values": values})
        if "error" in reply:
            raise SqlError(reply["error"].partition("\n\nLINE ")[0].replace(f"{self._folder}/", ""))
        return Rows(**reply)

    def close(self) -> None:
        with suppress(ToolError):
            if process := self._process:
                self._ask({"close": True})
                self._process = None
                self._processes.give_back(process)

    def _ask(self, request: dict[str, Any]) -> Any:
        process, self._process = self._process, None  # we keep the process only if it answers
        assert process and process.stdin and process.stdout
        try:
            with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                selector.register(process.stdout, selectors.EVENT_READ)
                while not selector.select(0.1):
                    if self._cancel.is_set():
                        raise ToolError("Cancelled.")
                reply = json.loads(process.stdout.readline())
                self._process = process
                return reply
        finally:
            if self._process is None:
                end(process)
        options = self._processes.options
        timed_out = process.returncode == -signal.SIGALRM
        limit = f"{options.sql_timeout:g} s" if timed_out else f"{options.sql_memory_mb} MB of memory"
        raise ToolError(f"The SQL was stopped at its limit of {limit}. Filter earlier, or fetch less.")
