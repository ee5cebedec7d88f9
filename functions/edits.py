"""Works out a file's new text, and keeps its line ends and its BOM. Nothing is saved here."""

import codecs
import re
from pathlib import Path

import config
from functions.errors import ToolError
from functions.nearest import nearest_passage
from functions.paths import suggest_paths
from functions.text import BOM, LINE_END, open_text, with_plain_line_ends

LINES_NAMED = 20  # when a passage occurs many times


def in_style_of(path: Path, content: str) -> str:
    """The new content of a whole file, with the BOM and the line ends that the file has now."""
    if not path.exists():
        return content
    with path.open("rb") as file:
        old = file.read(config.MAX_FILE_BYTES)
    content = with_line_ends_of(old.decode("latin-1"), content)  # latin-1 can decode any bytes
    return BOM + content.removeprefix(BOM) if old.startswith(codecs.BOM_UTF8) else content


def read_for_editing(folder: str | Path, path: Path, given: str) -> str:
    if not path.exists():
        advice = f"To create it, leave out old_content.{suggest_paths(folder, given)}"
        raise ToolError(f'File not found: "{given}". {advice}')
    if path.stat().st_size > config.MAX_FILE_BYTES:
        raise ToolError(f'"{given}" is over {config.MAX_FILE_BYTES:,} bytes. Let a script edit it.')
    with open_text(path, given, as_stored=True) as file:
        return file.read()


def edit(text: str, old: str, new: str, replace_all: bool = False) -> tuple[str, int]:
    """Return the text with `old` replaced, and the number of replacements. Nothing else in it changes."""
    matches = find_all(text, old)
    if not matches:
        raise ToolError(f"old_content is not in the file. {nearest_passage(text, old)}")
    if len(matches) > 1 and not replace_all:
        raise ToolError(
            f"old_content occurs {len(matches)} times, at lines {line_numbers(text, matches)}. "
            "Add nearby lines so that it occurs once, or set replace_all to replace every match."
        )
    # A file may mix its line ends. The new text gets those of the passage that it replaces, if that has any.
    usual_new = with_line_ends_of(text, new)
    pieces, position = [], 0
    for start, end in matches:
        if start >= position:  # a match may overlap the one before it
            has_line_end = "\n" in old or "\r" in old
            replacement = with_line_ends_of(text[start:end], new) if has_line_end else usual_new
            pieces.append(text[position:start] + replacement)
            position = end
    return "".join(pieces) + text[position:], len(pieces)


def find_all(text: str, passage: str) -> list[tuple[int, int]]:
    """The start and end of each exact match, even if they overlap. Any line end matches any other."""
    lines = re.split(LINE_END, passage)
    # The second test is quick, and the search below is slow on a large file.
    if not passage or max(lines, key=len) not in text:
        return []
    pattern = re.compile(LINE_END.join(map(re.escape, lines)))
    matches: list[tuple[int, int]] = []
    while match := pattern.search(text, matches[-1][0] + 1 if matches else 0):
        matches.append(match.span())
    return matches


def line_numbers(text: str, matches: list[tuple[int, int]]) -> str:
    numbers = [with_plain_line_ends(text[:start]).count("\n") + 1 for start, _ in matches[:LINES_NAMED]]
    return ", ".join(map(str, numbers)) + (" and more" if len(matches) > LINES_NAMED else "")


def with_line_ends_of(sample: str, text: str) -> str:
    """The text, with the kind of line end that is the most common in the sample."""
    crlf = sample.count("\r\n")
    counts = {"\n": sample.count("\n") - crlf, "\r\n": crlf, "\r": sample.count("\r") - crlf}
    return re.sub(LINE_END, max(counts, key=counts.__getitem__), text) if any(counts.values()) else text
