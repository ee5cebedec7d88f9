"""A function announces what it reads, and what it is about to write or run.

In a real run, the guards listen. A guard is a check that runs before each action. It can refuse a write, ask
the user, or save a copy for --undo. To refuse, it raises a Refusal, so the next line does not run.
After the call, a guard also sees the result, and may mask a password in it or add a note.
A function that has no `announce` parameter is guarded too: the guards assume that it may change any file.
When you call a function yourself, nobody listens, and `announce` does nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


class Refusal(BaseException):
    """A guard says no. Like KeyboardInterrupt, this passes through `except Exception`, up to run_function."""


@dataclass(frozen=True)
class Read:
    """A part of a file that the model is about to be shown."""

    path: Path
    text: str
    start: int  # the number of characters before `text`
    is_last: bool  # the file ends where `text` ends

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Write:
    """The new bytes that a file is about to get."""

    path: Path
    data: bytes
    whole: bool  # the model sent the whole file, and not an edit of one passage


@dataclass(frozen=True)
class Command:
    """A command that is about to run, as a person would type it."""

    words: Sequence[str]


Action = Read | Write | Command
Announce = Callable[[Action], None]


def to_nobody(action: Action) -> None:
    """The default for `announce`."""
