"""Reads one prompt from the terminal. Lines that arrive together were pasted, and so they stay together."""

import re
import select
import sys
import time
from contextlib import suppress

from runtime.cli import terminal

COMMAND = re.compile(r"(?i)\s*(/[a-z]+|/(undo|diff|help) .*|exit|quit)\s*")  # it is never sent to the model
PASTE_GAP = 0.05  # seconds; nobody types the next line this soon


def read_prompt(can_use_stdout: bool) -> str:
    """It raises EOFError at Ctrl-D."""
    can_edit = can_use_stdout and sys.stdout.isatty() and _start_line_editing()
    lines = [_read_line("> ", can_edit)]
    while not COMMAND.fullmatch(lines[0]) and _more_is_waiting():
        lines.append(_read_line("", can_edit))
    return "\n".join(lines).strip()


def _start_line_editing() -> bool:
    """Once readline is imported, input() has line editing and a history."""
    if sys.platform != "win32":  # there, the console edits lines itself
        with suppress(ImportError):
            import readline

            is_libedit = "libedit" in (readline.__doc__ or "")  # as on a Mac, and in uv's own Pythons
            readline.parse_and_bind("bind ^I ed-insert" if is_libedit else "set enable-bracketed-paste on")
            return True
    return False


def _read_line(sign: str, can_edit: bool) -> str:
    if can_edit:
        return input(sign).encode(errors="surrogateescape").decode(errors="replace")
    terminal.write(sys.stderr, sign, end="")
    return read_plain_line()


def read_plain_line() -> str:
    """It has no buffer, which would hide the waiting lines from `_more_is_waiting`."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
        if not (line := keys.readline()):
            raise EOFError
    return line.decode(errors="replace").rstrip("\r\n")


def _more_is_waiting() -> bool:
    if sys.platform == "win32":
        import msvcrt

        time.sleep(PASTE_GAP)
        return bool(msvcrt.kbhit())
    import termios

    usual, by_key = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    by_key[3] &= ~termios.ICANON  # otherwise the terminal holds back a line that has no end yet
    by_key[6][termios.VMIN] = 1
    termios.tcsetattr(sys.stdin, termios.TCSANOW, by_key)
    try:
        return bool(select.select([sys.stdin], [], [], PASTE_GAP)[0])
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, usual)
