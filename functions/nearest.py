"""When an edit matches nothing, this finds the passage that the model probably meant.

It is only shown to the model. An edit itself must always match exactly.
"""

import re
import unicodedata
from difflib import SequenceMatcher

from functions.text import BOM, with_plain_line_ends

CLUES = 3  # how many rare lines, and how many rare words, of the wanted passage we search for
MOST_CLUES_TRIED = 10
PLACES_FOR_A_CLUE = 12
COMPARED = 200  # characters of each line
LONGEST_SHOWN = 2000  # characters


def nearest_passage(text: str, wanted: str) -> str:
    """Advice for the model: the most similar lines of the text, and the number of the first."""
    text = with_plain_line_ends(text).removeprefix(BOM)
    wanted_lines = with_plain_line_ends(wanted).strip("\n").split("\n")
    passages = {start: _lines_at(text, start, len(wanted_lines)) for start in _places(text, wanted_lines)}
    scores = {start: _likeness(lines, wanted_lines) for start, lines in passages.items()}
    best = max(scores, key=scores.__getitem__, default=0)
    if scores.get(best, 0) < 0.4:
        return "Nothing in the file is like it. Read the file, and copy the text exactly."

    passage, line = "\n".join(passages[best]), text.count("\n", 0, best) + 1
    only_space_differs = "".join(wanted.split()) in "".join(passage.split())
    difference = " Only its white space differs." if only_space_differs else ""
    # Two kinds of space or of dash look alike, so it would not help to show the line again.
    odd = sorted(sign for sign in set(passage) ^ set(wanted) if not (sign.isascii() or sign.isalnum()))
    for sign in odd[:3]:
        name = f"U+{ord(sign):04X} {unicodedata.name(sign, '')}".strip()
        difference += f" {'The file' if sign in passage else 'Your text'} has the character {name}."
    shown = passage[:LONGEST_SHOWN] + ("\n[...Read the file for the rest.]" * (len(passage) > LONGEST_SHOWN))
    return f"Copy the text exactly.{difference} The nearest is at line {line}:\n{shown}"


def _places(text: str, wanted_lines: list[str]) -> list[int]:
    """Where the passage might start. To compare it with every line of a large file would be too slow,
    so we look only where one of its longest lines or longest words occurs."""
    lines = {line.strip(): row for row, line in enumerate(wanted_lines) if line.strip()}
    words = {word: row for row, line in enumerate(wanted_lines) for word in re.findall(r"\w+", line)}
    starts = []
    for rows in (lines, words):
        rare_clues = 0
        for rank, clue in enumerate(sorted(rows, key=len, reverse=True)[:MOST_CLUES_TRIED]):
            positions = _first_positions(text, clue)
            is_rare = len(positions) < PLACES_FOR_A_CLUE  # a word such as "return" tells us little
            if is_rare or rank < CLUES:
                starts += [_start_of_line(text, position, lines_above=rows[clue]) for position in positions]
            rare_clues += is_rare
            if rare_clues == CLUES:
                break
    return starts or [_start_of_line(text, found.start(), 0) for found in re.finditer(r"(?m)^.", text[:5000])]


def _first_positions(text: str, clue: str) -> list[int]:
    positions: list[int] = []
    found = text.find(clue)
    while found >= 0 and len(positions) < PLACES_FOR_A_CLUE:
        positions.append(found)
        found = text.find(clue, found + 1)
    return positions


def _start_of_line(text: str, position: int, lines_above: int) -> int:
    for _ in range(lines_above + 1):
        position = text.rfind("\n", 0, max(position, 0))
    return position + 1


def _lines_at(text: str, start: int, count: int) -> list[str]:
    return text[start : start + count * 10 * COMPARED].split("\n", count)[:count]


def _likeness(lines: list[str], wanted_lines: list[str]) -> float:
    """From 0 to 1. Indentation does not count, and a line that holds the wanted text is a full match."""
    pairs = [(a.strip(), b.strip()) for a, b in zip(lines[:30], wanted_lines[:30], strict=False)]
    ratios = [
        1 if b and b in a else SequenceMatcher(None, a[:COMPARED], b[:COMPARED]).ratio() for a, b in pairs
    ]
    return sum(ratios) / len(wanted_lines[:30])
