"""Text files as the model sees them: UTF-8 under any locale, with \\n for line ends and no BOM."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import config
from runtime.workspace.errors import ToolError


@dataclass(frozen=True)
class Page:
    """Part of a file that the model is shown. `start` and `end` count characters."""

    path: Path
    text: str
    start: int
    end: int
    is_last: bool


@contextmanager
def open_text(path: Path, given: str, *, as_stored: bool = False) -> Iterator[TextIO]:
    """With `as_stored`, the BOM and the line ends are left as they are."""
    not_text = ToolError(f'"{given}" is binary or not UTF-8 text. A script can read it, if you need it.')
    with path.open("rb") as raw:
        if b"\0" in raw.peek()[:4096]:
            raise not_text
        try:
            yield io.TextIOWrapper(
                raw, "utf-8" if as_stored else "utf-8-sig", newline="" if as_stored else None
            )
        except UnicodeDecodeError:
            raise not_text from None


def skip(file: TextIO, characters: int) -> int:
    """Read past some characters without holding them all, and say how many there were."""
    skipped = 0
    while chunk := file.read(min(characters - skipped, 1_000_000)):
        skipped += len(chunk)
    return skipped


def encodable(text: str) -> str:
    """File names and arguments can hold bytes that are not UTF-8, which no request could carry."""
    return text.encode(errors="backslashreplace").decode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(path: Path) -> str:
    """Changes whenever the file's content does. It is "" where there is no file to read."""
    try:
        status = path.stat()
        if status.st_size > config.MAX_FILE_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}"
        return digest(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""
