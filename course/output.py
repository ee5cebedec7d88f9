"""How the course shows things. All of its own text is ASCII, which every Windows console can print."""

import sys
import textwrap

from runtime.cli import terminal

MAX_LINES, MAX_WIDTH = 14, 300  # of one part of a failure


def show(text: str = "", colour: str = "") -> None:
    terminal.write(sys.stdout, text, colour if sys.platform != "win32" else "")


def warn(text: str) -> None:
    terminal.write(sys.stderr, text)


def progress_bar(done: int, total: int) -> str:
    return f"[{'##' * done}{'--' * (total - done)}] {done}/{total}"


def shorten(text: str, width: int = MAX_WIDTH) -> str:
    return text if len(text) <= width else f"{text[:width]}... ({len(text)} characters)"


def labelled(label: str, text: str) -> str:
    lines = [shorten(line) for line in text.rstrip().split("\n")]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES // 2 : -MAX_LINES // 2] = [f"... ({len(lines) - MAX_LINES} more lines)"]
    return f"  {label + ':':<10}" + textwrap.indent("\n".join(lines), " " * 12).lstrip()
