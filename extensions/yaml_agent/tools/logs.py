"""Reads the end of a log, and searches logs. Memory use does not grow with the size of the file.

The core's search loads each file whole, and skips one that is not UTF-8. Logs are too large for that, and
one bad byte must not hide a log's other lines.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import config
from functions.errors import ToolError
from functions.paths import project_files
from functions.secret_files import is_secret

MAX_TAIL = 1_000_000  # the most that one tail returns, in characters
PIECE = 1_000_000  # a longer line is searched in pieces of this many characters
MATCH_WIDTH = 160  # characters shown of each line that a search finds
MOST_GAPS = 2


def tail(path: Path, count: int, containing: str = "") -> str:
    """Return the last lines of a file or, with `containing`, the last lines that hold that text."""
    if count < 1:
        raise ToolError("lines must be 1 or more")
    if _is_binary(path):
        raise ToolError(f'"{path.name}" is binary, compressed or not UTF-8 text')
    if containing:
        matches = _matching_lines(path, containing, config.MAX_CHARS, ignore_case=True)
        lines, is_cut = _last_that_fit((text for _, _, text in matches), count)
    else:
        lines, is_cut = _last_lines(path, count)
    if not lines:
        return f'No line of "{path.name}" holds "{containing}".' if containing else f'"{path.name}" is empty.'
    notice = (
        f"[...only the last {len(lines)} lines are shown, because of the limit of {MAX_TAIL:,} characters]"
    )
    return "\n".join([notice, *lines] if is_cut else lines)


def _last_lines(path: Path, count: int) -> tuple[list[str], bool]:
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_TAIL))
        lines = file.read(MAX_TAIL).replace(b"\0", b"").splitlines()
    if start and len(lines) > 1:
        del lines[0]  # we started to read in the middle of this line
    texts = [line.decode("utf-8-sig", errors="replace") for line in lines[-count:]]
    return [_shortened(text, 0, config.MAX_CHARS) for text in texts], start > 0 and len(lines) < count


def _last_that_fit(lines: Iterable[str], count: int) -> tuple[list[str], bool]:
    """Return the last `count` lines, and whether some of them had to be left out to fit in MAX_TAIL."""
    kept: deque[str] = deque()
    size = seen = 0
    for line in lines:
        kept.append(line)
        size += len(line) + 1
        seen += 1
        while len(kept) > count or size > MAX_TAIL:
            size -= len(kept.popleft()) + 1
    return list(kept), len(kept) < min(count, seen)


def search(root: Path, top: Path, wanted: str) -> str:
    """Search one file, or all the files under a folder. Paths are shown relative to `root`."""
    found: list[str] = []
    skipped: list[str] = []
    for path in project_files(top) if top.is_dir() else [top]:
        name = path.relative_to(root).as_posix()
        if not os.access(path, os.R_OK) or _is_binary(path):
            skipped.append(name)
            continue
        if is_secret(path):
            continue
        for number, offset, text in _matching_lines(path, wanted, MATCH_WIDTH):
            if len(found) == config.MAX_MATCHES:
                advice = "Search for a longer text, or give read_log_tail a filter to see the last matches."
                return "\n".join([*found, f"[...Only the first {len(found)} matches are shown. {advice}]"])
            found.append(f"{name}:{number}: {text} (offset {offset})")
    found = found or [f'No match for "{wanted}". The search is exact, and letter case counts.']
    if skipped:
        names = _shortened(", ".join(skipped), 0, 500)
        found.append(f"[{len(skipped)} binary, compressed or unreadable files were not searched: {names}]")
    return "\n".join(found)


def _matching_lines(
    path: Path, wanted: str, width: int, ignore_case: bool = False
) -> Iterator[tuple[int, int, str]]:
    """Yield the number, the offset and the shortened text of each line that holds `wanted`."""
    wanted = wanted.lower() if ignore_case else wanted
    number, line_start, offset, reported, overlap = 1, 0, 0, 0, ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while piece := file.readline(PIECE):
            text = overlap + piece
            position = (text.lower() if ignore_case else text).find(wanted)
            if position >= 0 and reported != number:
                reported = number
                yield number, line_start, _shortened(text.rstrip("\n"), position, width).replace("\0", "")
            offset += len(piece)
            if piece.endswith("\n"):
                number, line_start, overlap = number + 1, offset, ""
            else:
                overlap = piece[-len(wanted) :]  # a match may begin in this piece and end in the next


def _shortened(line: str, position: int, width: int) -> str:
    """Cut a long line down to the part around `position`."""
    if len(line) <= width:
        return line
    start = max(0, position - width // 4)
    end = start + width
    return f"{'...' if start else ''}{line[start:end]}{'...' if end < len(line) else ''}"


def _is_binary(path: Path) -> bool:
    """A crash or logrotate can leave a gap of NUL bytes in a log. A binary file has many such gaps."""
    with path.open("rb") as file:
        start = file.read(4096)
    return b"\0" in start and len(re.findall(rb"[\x00-\x08]+", start)) > MOST_GAPS
