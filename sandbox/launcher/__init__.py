"""A small program between the agent and each command. It confines the command, and ends all that it started.

It starts before every script, with `python -I -S`, so it imports very little, and nothing else of ours.
Its arguments are NAME=VALUE words, in which a name may repeat, then "--" and the command.
"""

import os
import sys

FAILED = 125


class suppress:
    """As in contextlib, whose import would slow every script down."""

    def __init__(self, *errors: type[Exception]) -> None:
        self.errors = errors

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        return isinstance(error, self.errors)


def main() -> None:
    split = sys.argv.index("--")
    settings: dict[str, list[str]] = {"readable": [], "writable": [], "packages": []}
    for name, _, value in (word.partition("=") for word in sys.argv[1:split]):
        settings.setdefault(name, []).append(value)
    if sys.platform == "win32":
        from .windows import launch
    else:
        from .posix import launch
    try:
        os._exit(launch(sys.argv[split + 1 :], settings))  # a normal exit is slower
    except OSError as error:
        print(f"Cannot start the command: {error}", file=sys.stderr)
        sys.exit(FAILED)
