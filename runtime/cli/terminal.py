"""Writes to a terminal, a pipe or a file, and never fails."""

import errno
import io
import itertools
import os
import re
import sys
import threading
import time
from typing import TextIO

from sandbox.output import ESCAPES

COLOURS = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
# Escape codes, the other control characters, and those that make text run backwards.
CONTROL_CODES = re.compile(rf"{ESCAPES.pattern}|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare() -> None:
    """Windows would write to a file in an old encoding of one alphabet, and would change the line ends."""
    if os.name == "nt":
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
                stream.reconfigure(encoding="utf-8", newline="\n")
        if is_terminal(sys.stderr):
            os.system("")  # a known side effect: the old console now understands colours


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO | None, text: str, colour: str = "", end: str = "\n") -> str:
    """Print text without its control codes. It may come from a file or a model, so we cannot trust it."""
    text = CONTROL_CODES.sub("", text)
    if colour and is_terminal(stream) and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{COLOURS[colour]}m{text}\x1b[0m"
    return _send(stream, text + end)


def _send(stream: TextIO | None, text: str) -> str:
    """Return the reason if the text was lost for lack of space."""
    if stream is None:
        return ""
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "replace").decode(encoding))
        stream.flush()
    except OSError as error:  # perhaps the pipe is closed. We go on without output, so the run ends cleanly
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return str(error.strerror) if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
    return ""


class Spinner:
    """Shows on a terminal that the agent is waiting, and is not stuck."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self.thread: threading.Thread | None = None

    def start(self) -> None:
        if self.thread is None and is_terminal(sys.stderr):
            self.stopped.clear()
            self.thread = threading.Thread(target=self._spin, daemon=True)
            self.thread.start()

    def stop(self) -> None:
        thread, self.thread = self.thread, None
        if thread and thread.is_alive():
            self.stopped.set()
            thread.join()

    def _spin(self) -> None:
        start, frames, line = time.monotonic(), itertools.cycle("|/-\\"), ""
        while not self.stopped.wait(0.15):
            line = f"{next(frames)} Waiting for the model ({time.monotonic() - start:.0f} s)"
            _send(sys.stderr, f"\r{line}")
        if line:
            _send(sys.stderr, f"\r{' ' * len(line)}\r")
