"""The difference between two versions of a file, for a person to read.

The standard library's difflib needs minutes for a data file with many similar lines. So we use the
"patience" method: match the lines that occur once in each version, then compare the gaps between them.
"""

import io
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

CONTEXT = 3  # unchanged lines that are shown on each side of an edit
MOST_NAMES = 10  # in one line for a person
DEEPEST_SEARCH = 8  # gaps inside gaps; this limit keeps the time close to linear for any input
RUN_LENGTH = 16

Lines = list[bytes]
Pair = tuple[int, int]  # the index of a line in the old version, and in the new one


class Edit(NamedTuple):
    """The lines old[old_start:old_end] became new[new_start:new_end]."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def short_list(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def count_changed_lines(diff: str) -> tuple[int, int]:
    """Return how many lines a diff adds and removes. A file's header starts with the same signs."""
    headers = len(re.findall(r"(?m)^--- .*\n\+\+\+ .*\n@@ ", diff))
    return f"\n{diff}".count("\n+") - headers, f"\n{diff}".count("\n-") - headers


def unified_diff(name: str, old: bytes | None, new: bytes | None, *, old_name: str = "") -> str:
    """None stands for a file that does not exist. `old_name` is for a file that was renamed."""
    verb = "created" if old is None else "deleted" if new is None else "changed"
    sizes = f"{len(old or b''):,} -> {len(new or b''):,} bytes"
    if b"\0" in (old or b"") or b"\0" in (new or b""):
        return f"Binary file {name} {verb} ({sizes})\n"
    old_lines, new_lines = _split(old or b""), _split(new or b"")
    hunks = _group(_find_edits(old_lines, new_lines))
    if not hunks:
        return f"File {name} {'is the same' if old == new else verb} ({sizes})\n"
    source = "/dev/null" if old is None else f"a/{old_name or name}"
    target = "/dev/null" if new is None else f"b/{name}"
    body = b"".join(_format(hunk, old_lines, new_lines) for hunk in hunks)
    return f"--- {source}\n+++ {target}\n{body.decode(errors='replace')}"


def _split(data: bytes) -> Lines:
    lines = io.BytesIO(data).readlines()
    if lines and not data.endswith(b"\n"):
        lines[-1] += b"\n\\ No newline at end of file\n"
    return lines


def _find_edits(old: Lines, new: Lines, old_at: int = 0, new_at: int = 0, depth: int = 0) -> Iterator[Edit]:
    """`old_at` and `new_at` say where these lines start in their files."""
    start = _equal_at_start(old, new)
    old, new, old_at, new_at = old[start:], new[start:], old_at + start, new_at + start
    end = _equal_at_start(old[::-1], new[::-1])
    old, new = old[: len(old) - end], new[: len(new) - end]

    if depth == DEEPEST_SEARCH or set(old).isdisjoint(new):
        if old or new:
            yield Edit(old_at, old_at + len(old), new_at, new_at + len(new))
        return
    old_start = new_start = 0
    for old_end, new_end in [*_match_lines(old, new), (len(old), len(new))]:
        if old_start < old_end or new_start < new_end:
            old_gap, new_gap = old[old_start:old_end], new[new_start:new_end]
            if old_gap != new_gap:
                yield from _find_edits(old_gap, new_gap, old_at + old_start, new_at + new_start, depth + 1)
        old_start, new_start = old_end + 1, new_end + 1


def _equal_at_start(old: Lines, new: Lines) -> int:
    differences = compress(count(), map(ne, old, new))  # their indexes, found with no loop in Python
    return next(differences, min(len(old), len(new)))


def _match_lines(old: Lines, new: Lines) -> list[Pair]:
    """Pair equal lines, in the same order in both versions. If no line is unique, we make it so."""
    pairs = (
        _unique_pairs(old, new)
        or _unique_pairs(_with_next_lines(old), _with_next_lines(new))
        or _unique_pairs(_numbered(old), _numbered(new))
    )
    return _longest_in_order(pairs)


def _with_next_lines(lines: Lines) -> list[bytes]:
    return [b"".join(lines[index : index + RUN_LENGTH]) for index in range(len(lines))]


def _numbered(lines: Lines) -> list[tuple[bytes, int]]:
    counters: dict[bytes, Iterator[int]] = defaultdict(count)
    return [(line, next(counters[line])) for line in lines]


def _unique_pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    in_old, in_new = Counter(old), Counter(new)
    places = {item: index for index, item in enumerate(new) if in_new[item] == 1}
    return [(index, places[item]) for index, item in enumerate(old) if item in places and in_old[item] == 1]


def _longest_in_order(pairs: list[Pair]) -> list[Pair]:
    """The pairs come in the old version's order. Keep as many as are in the new version's order too."""
    places = [place for _, place in pairs]
    if places == sorted(places):
        return pairs
    ends: list[int] = []  # ends[n] is the lowest place at which a chain of n + 1 pairs ends
    links = []  # for each pair, how many come before it in its chain
    for place in places:
        links.append(length := bisect_left(ends, place))
        ends[length : length + 1] = [place]
    chain: list[Pair] = []
    for pair, length in zip(reversed(pairs), reversed(links), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _group(edits: Iterable[Edit]) -> list[list[Edit]]:
    """Edits that are close together are shown as one "hunk"."""
    hunks: list[list[Edit]] = []
    for edit in edits:
        if not hunks or edit.old_start - hunks[-1][-1].old_end > 2 * CONTEXT:
            hunks.append([])
        hunks[-1].append(edit)
    return hunks


def _format(hunk: list[Edit], old: Lines, new: Lines) -> bytes:
    first, last = hunk[0], hunk[-1]
    above, below = min(CONTEXT, first.old_start), min(CONTEXT, len(old) - last.old_end)
    old_range = _range(first.old_start - above, last.old_end + below)
    new_range = _range(first.new_start - above, last.new_end + below)
    parts = [f"@@ -{old_range} +{new_range} @@\n".encode()]
    shown = first.old_start - above
    for edit in hunk:
        parts.append(_marked(b" ", old[shown : edit.old_start]))
        parts.append(_marked(b"-", old[edit.old_start : edit.old_end]))
        parts.append(_marked(b"+", new[edit.new_start : edit.new_end]))
        shown = edit.old_end
    parts.append(_marked(b" ", old[shown : shown + below]))
    return b"".join(parts)


def _marked(mark: bytes, lines: Lines) -> bytes:
    return mark + mark.join(lines) if lines else b""


def _range(start: int, end: int) -> str:
    """The format counts lines from 1. For an empty range, it names the line above."""
    return str(end) if end - start == 1 else f"{min(start + 1, end)},{end - start}"
