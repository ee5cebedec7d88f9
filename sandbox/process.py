"""Runs a child process with no input, bounded output and a time limit."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from threading import Event, Thread
from typing import IO, Any

import config
from sandbox.interrupts import delay_interrupts
from sandbox.output import Output

POLL = 0.02  # seconds between looks at a running process
GRACE = 5  # seconds for a process to end, and for its last output to arrive
CREATE_NO_WINDOW = 0x08000000
AWAY_FROM_THE_TERMINAL: dict[str, Any] = (
    {"creationflags": CREATE_NO_WINDOW} if os.name == "nt" else {"start_new_session": True}
)


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: str = ""
    stderr: str = ""
    stopped: str = ""  # why we ended it, if we did
    notes: tuple[str, ...] = ()  # what we add, for the model
    longer_output: str = field(default="", repr=False, compare=False)  # both streams, with less cut out
    summary: str = ""  # a few words for a person, such as "2 failed"

    @property
    def timed_out(self) -> bool:
        return self.stopped not in ("", "cancelled")

    @property
    def succeeded(self) -> bool:
        return self.code == 0 and not self.stopped

    def noting(self, note: str) -> "Completed":
        return replace(self, notes=(*self.notes, note))

    def describe(self, what: str = "command") -> str:
        lines = [f"Error: executing {what}: {self.stopped}"] if self.stopped else []
        lines += [f"STDOUT:\n{self.stdout}"] if self.stdout else []
        lines += [f"STDERR:\n{self.stderr}"] if self.stderr else []
        lines += [f"Process exited with code {self.code}"] if self.code and not self.stopped else []
        return "\n".join([*(lines or ["No output produced."]), *self.notes])


def run_process(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    cancel: Event | None = None,
    output_limit: int = config.MAX_CHARS,
    pass_fds: Sequence[int] = (),
) -> Completed:
    stdout, stderr = Output(output_limit), Output(output_limit)
    deadline, stopped = time.monotonic() + timeout, ""
    streams: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "bufsize": 0}
    # We delay Ctrl-C, because an exception inside Popen would leave the child running.
    with delay_interrupts() as interrupts:
        process = Popen(command, cwd=cwd, env=env, pass_fds=pass_fds, **streams, **AWAY_FROM_THE_TERMINAL)
        readers = [_read_into(stdout, process.stdout), _read_into(stderr, process.stderr)]
        # We wait for the process and not for its pipes, which a child of its own may hold open.
        while process.poll() is None and not stopped:
            readers[0].join(POLL) if readers[0].is_alive() else time.sleep(0.001)
            if interrupts or (cancel and cancel.is_set()):
                stopped = "cancelled"
            elif time.monotonic() > deadline:
                stopped = f"timed out after {timeout:g} seconds"
        process.terminate()  # the launcher then ends the command, and all that it started
        with suppress(TimeoutExpired):
            process.wait(GRACE)
        process.kill()
        for reader in readers:
            reader.join(GRACE)
    longer = b"\n".join([stdout.start, stdout.tail, stderr.start, stderr.tail]).decode(errors="replace")
    return Completed(process.wait(), stdout.text(), stderr.text(), stopped, longer_output=longer)


def _read_into(output: Output, pipe: IO[bytes] | None) -> Thread:
    """Windows cannot wait for two pipes at once, so each gets a thread."""

    def read() -> None:
        assert pipe
        with pipe:
            while data := pipe.read(65536):
                output.add(data)
        output.add(b"")

    reader = Thread(target=read, daemon=True)
    reader.start()
    return reader
