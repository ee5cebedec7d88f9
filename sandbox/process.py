"""Runs a child process with no input, bounded output and a time limit, and leaves nothing behind."""

import os
import selectors
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import Event

import config
from sandbox.interrupts import delay_interrupts

POLL = 0.02  # seconds between looks at a process that prints nothing
SEARCHED = 300_000  # bytes at the start of a stream that we keep, to look for the cause of a failure


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: str = ""
    stderr: str = ""
    stopped: str = ""  # why we ended it, if we did
    notes: tuple[str, ...] = ()  # what we add, for the model
    ended_background: bool = False  # it exited while processes that it started still ran, and we ended them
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


class Output:
    """The start and the end of a stream: the end is where a traceback or a test summary stands."""

    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.head = self.tail = self.start = b""
        self.size = 0

    def add(self, data: bytes) -> None:
        room = self.half - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-self.half :]
        self.start += data[: SEARCHED - len(self.start)]
        self.size += len(data)

    def text(self) -> str:
        cut = self.size - len(self.head) - len(self.tail)
        gap = f"\n[...{cut} bytes of output cut...]\n".encode() if cut else b""
        return (self.head + gap + self.tail).decode(errors="replace")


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
    start = partial(
        Popen,
        command,
        cwd=cwd,
        env=env,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
        pass_fds=pass_fds,
    )
    # We delay Ctrl-C, because an exception inside Popen would leave the child running.
    with delay_interrupts() as interrupts, selectors.DefaultSelector() as selector, start() as process:
        try:
            assert process.stdout and process.stderr
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
            selector.register(process.stderr, selectors.EVENT_READ, stderr)
            # We wait for the process and not for its pipes, which a child of its own may hold open.
            while process.poll() is None and not stopped:
                if selector.get_map():
                    _read(selector, POLL)
                else:
                    time.sleep(0.001)
                if interrupts or (cancel and cancel.is_set()):
                    stopped = "cancelled"
                elif time.monotonic() > deadline:
                    stopped = f"timed out after {timeout:g} seconds"
            background = not stopped and _group_lives_on(process.pid)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        deadline = time.monotonic() + 1
        while _read(selector, 0) and time.monotonic() < deadline:
            pass
    longer = b"\n".join([stdout.start, stdout.tail, stderr.start, stderr.tail]).decode(errors="replace")
    return Completed(process.returncode, stdout.text(), stderr.text(), stopped, (), background, longer)


def _group_lives_on(group: int) -> bool:
    """Helpers, such as those of multiprocessing, end a moment after their parent. We wait for that."""
    for _ in range(10):
        try:
            os.killpg(group, 0)
        except (ProcessLookupError, PermissionError):
            return False
        time.sleep(POLL)
    return True


def _read(selector: selectors.BaseSelector, timeout: float) -> bool:
    ready = selector.select(timeout)
    for key, _ in ready:
        if data := os.read(key.fd, 65536):
            key.data.add(data)
        else:
            selector.unregister(key.fileobj)
    return bool(ready)
