"""Works out a file's new text, and keeps its line ends and its BOM. Nothing is saved here."""

import codecs
import re
from pathlib import Path

import config
from functions.errors import ToolError
from functions.text import BOM, LINE_END, open_text


def in_style_of(path: Path, content: str) -> str:
    """The new content of a whole file, with the BOM and the line ends that the file has now."""
    if not path.exists():
        return content
    with path.open("rb") as file:
        old = file.read(config.MAX_FILE_BYTES)
    content = _with_line_ends_of(old.decode("latin-1"), content)  # latin-1 can decode any bytes
    return BOM + content.removeprefix(BOM) if old.startswith(codecs.BOM_UTF8) else content


def read_for_editing(path: Path, given: str) -> str:
    if not path.exists():
        raise ToolError(f'File not found: "{given}". To create it, leave out old_content.')
    if path.stat().st_size > config.MAX_FILE_BYTES:
        raise ToolError(f'"{given}" is over {config.MAX_FILE_BYTES:,} bytes. Let a script edit it.')
    with open_text(path, given, as_stored=True) as file:
        return file.read()


def find_all(stored: str, passage: str) -> list[tuple[int, int]]:
    """Where a passage stands in a file's text, whatever line ends either has. Overlaps count."""
    pattern = LINE_END.join(map(re.escape, re.split(LINE_END, passage)))
    return [match.span(1) for match in re.finditer(f"(?=({pattern}))", stored)]


def edit(stored: str, old: str, new: str) -> str:
    """The file's text with its one occurrence of `old` replaced, and every other character as it was."""
    matches = find_all(stored, old)
    if not matches:
        raise ToolError("old_content is not in the file. Read the file, and copy the text exactly.")
    if len(matches) > 1:
        raise ToolError(f"old_content occurs {len(matches)} times. Add nearby lines, so that it occurs once.")
    start, end = matches[0]
    sample = stored[start:end] if re.search(LINE_END, old) else stored
    return stored[:start] + _with_line_ends_of(sample, new) + stored[end:]


def _with_line_ends_of(sample: str, text: str) -> str:
    crlf = sample.count("\r\n")
    counts = {"\n": sample.count("\n") - crlf, "\r\n": crlf, "\r": sample.count("\r") - crlf}
    return re.sub(LINE_END, max(counts, key=counts.__getitem__), text) if any(counts.values()) else text
