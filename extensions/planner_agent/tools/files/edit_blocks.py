"""Reads the SEARCH/REPLACE blocks of an edit.

A line of the file can look like a marker: a heading's underline is also "=======". To tell the two apart,
we compare the block with the file. The model can also avoid the question by writing longer markers.
"""

import re

from functions.edits import find_all
from functions.errors import ToolError
from functions.text import LINE_END

FORMAT = "------- SEARCH\nexact old lines\n=======\nnew lines\n+++++++ REPLACE"
LONGER_MARKERS = "If a line of the text looks like a marker, make all three markers 12 characters long."
OPENING = re.compile(r"(-{3,}|<{3,}) SEARCH\s*")
CLOSING = re.compile(r"(\+{3,}|>{3,}) REPLACE\s*")
DIVIDER = "======="
UNDERLINE = re.compile(rf"[^\r\n]*{LINE_END}===")  # the rest of a line, and the start of an underline
PROSE = (".md", ".markdown", ".rst", ".txt", ".adoc")


def parse_blocks(diff: str, stored: str, suffix: str) -> list[tuple[str, str]]:
    """Return the old and the new text of each block. `stored` is the file's text."""
    lines = re.split(LINE_END, diff)
    blocks: list[tuple[str, str]] = []
    while lines := _skip_blank_lines(lines):
        if not (opening := OPENING.fullmatch(lines[0])):
            raise _mistake(f"{lines[0][:80]!r} is outside any block")
        name, lines = f"block {len(blocks) + 1}", lines[1:]
        if positions := _find_long_markers(lines, len(opening[1])):
            divider, closing = positions
        else:
            closing = _find_closing(name, lines, stored)
            divider = _find_divider(name, lines[:closing], stored, suffix)
        old, new = "\n".join(lines[:divider]), "\n".join(lines[divider + 1 : closing])
        if not old.strip():
            raise ToolError(f"nothing was changed: {name} searches for nothing. Quote a nearby line.")
        blocks.append((old, new))
        lines = lines[closing + 1 :]
    if not blocks:
        raise _mistake("the diff holds no block")
    return blocks


def _skip_blank_lines(lines: list[str]) -> list[str]:
    """Skip code fences too, because models like to put them around a block."""
    for position, line in enumerate(lines):
        if line.strip() and not line.startswith("```"):
            return lines[position:]
    return []


def _find_long_markers(lines: list[str], width: int) -> tuple[int, int] | None:
    """Find a divider and a closing line that are as long as an unusually long opening line."""
    divider = None
    for position, line in enumerate(lines if width > len(DIVIDER) else []):
        if divider is None and line.rstrip() == "=" * width:
            divider = position
        elif (closing := CLOSING.fullmatch(line)) and len(closing[1]) == width:
            return None if divider is None else (divider, position)
    return None


def _find_closing(name: str, lines: list[str], stored: str) -> int:
    for position, line in enumerate(lines):
        if OPENING.fullmatch(line) and line not in stored:
            break  # the next block begins, so this one was never closed
        if CLOSING.fullmatch(line):
            rest = _skip_blank_lines(lines[position + 1 :])
            if not rest or OPENING.fullmatch(rest[0]) or line not in stored:
                return position
    raise _mistake(f"{name} is incomplete")


def _find_divider(name: str, body: list[str], stored: str, suffix: str) -> int:
    """The divider is the first ======= line that the file does not have in the same place."""
    candidates = [position for position, line in enumerate(body) if line.rstrip() == DIVIDER]
    if not candidates:
        raise _mistake(f"{name} has no {DIVIDER} line")
    for position in candidates[:-1]:
        old = "\n".join(body[:position])
        if not old.strip() or any(UNDERLINE.match(stored, end) for _, end in find_all(stored, old)):
            continue
        # In code, a ======= line at the very end is more likely a mistake than a new underline.
        if candidates[-1] == len(body) - 1 and DIVIDER not in stored and suffix.lower() not in PROSE:
            raise _mistake(f"{name} has {len(candidates)} {DIVIDER} lines")
        return position
    return candidates[-1]


def _mistake(problem: str) -> ToolError:
    return ToolError(f"nothing was changed: {problem}. Write:\n{FORMAT}\n{LONGER_MARKERS}")
