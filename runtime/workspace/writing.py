"""Writing without loss: the new bytes are worked out first, then swapped in all at once."""

import codecs
import os
import re
import secrets
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import config
from runtime.workspace.errors import ToolError
from runtime.workspace.text import digest, open_text

BOM = "\ufeff"
LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"


@dataclass(frozen=True)
class Write:
    """A write that has been planned, and not yet made."""

    path: Path
    data: bytes
    whole: bool  # it replaces all that the file held, rather than a passage

    def __post_init__(self) -> None:
        if len(self.data) > config.MAX_FILE_BYTES:
            raise ToolError(f"a file may be {config.MAX_FILE_BYTES:,} bytes at most. Let a script write it.")

    @property
    def fingerprint(self) -> str:
        return digest(self.data)

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, self.data)


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write beside the file, then rename, so that a failure leaves the old bytes. The mode is kept."""
    old = path.stat() if path.exists() else None
    if mode is None and old:
        mode = stat.S_IMODE(old.st_mode)
    draft = path.with_name(f".agent-smith-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if old and hasattr(os, "chown"):
                with suppress(OSError):  # as far as we are allowed, the file keeps its owner and group
                    os.chown(draft, old.st_uid, old.st_gid)
            if mode is not None:
                draft.chmod(mode)
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_whole(path: Path, content: str) -> Write:
    """New content for a file, with the BOM and the line ends that the file has now."""
    if not isinstance(content, str):
        raise ToolError("content must be a string")
    if path.exists():
        with path.open("rb") as file:
            old = file.read(config.MAX_FILE_BYTES)
        content = _with_line_ends_of(old.decode("latin-1"), content)  # only to count its line ends
        if old.startswith(codecs.BOM_UTF8):
            content = BOM + content.removeprefix(BOM)
    return Write(path, content.encode(), whole=True)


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
