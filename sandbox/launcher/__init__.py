"""A small program between the agent and each command. It confines the command, and ends all that it started.

It starts before every script, with `python -I -S`, so it imports very little, and nothing else of ours.
Its arguments are NAME=VALUE words, in which a name may repeat, then "--" and the command.
"""

import sys

FAILED = 125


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
        sys.exit(launch(sys.argv[split + 1 :], settings))
    except OSError as error:
        print(f"Cannot start the command: {error}", file=sys.stderr)
        sys.exit(FAILED)
