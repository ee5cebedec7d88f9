"""The difference between two versions of a file, for a person to read."""

import difflib
import io
from collections.abc import Sequence

LARGEST_DIFFED = 1_000_000  # bytes; difflib can take minutes over more
MOST_NAMES = 10  # in one line for a person


def short_list(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def unified_diff(name: str, old: bytes | None, new: bytes | None) -> str:
    """None stands for a file that does not exist."""
    verb = "created" if old is None else "deleted" if new is None else "changed"
    sizes = f"{len(old or b''):,} -> {len(new or b''):,} bytes"
    versions = (old or b"", new or b"")
    if any(b"\0" in data for data in versions):
        return f"Binary file {name} {verb} ({sizes})\n"
    if max(map(len, versions)) > LARGEST_DIFFED:
        return f"Large file {name} {verb} ({sizes})\n"
    before, after = (
        io.StringIO(data.decode(errors="replace"), newline="\n").readlines() for data in versions
    )
    names = ("/dev/null" if old is None else f"a/{name}", "/dev/null" if new is None else f"b/{name}")
    lines = difflib.unified_diff(before, after, *names)
    text = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
    return text or f"File {name} {'is the same' if old == new else verb} ({sizes})\n"
