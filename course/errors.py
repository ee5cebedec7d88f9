"""Errors that end a command with a message, and no traceback."""

from collections.abc import Collection

COMMAND = "uv run python -m course"


class CourseError(Exception):
    exit_code = 1


class BadUsage(CourseError):
    exit_code = 2


def unknown(kind: str, name: str, names: Collection[str]) -> BadUsage:
    import difflib  # imported late, so that a check starts quickly

    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
    return BadUsage(f'There is no {kind} named "{name}". The nearest is "{nearest}".')
