"""Reads and saves text files. The model sees UTF-8 text with \\n for line ends and no byte order mark."""

import hashlib
import io
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import config
from functions.errors import ToolError

BOM = "\ufeff"  # the byte order mark, which some Windows editors put at the start of a file
LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"  # a regular expression for one line end of any kind
CHUNK = 1_000_000  # characters in memory at a time, while we move through a large file


class NotTextError(ToolError):
    def __init__(self, given: str, is_binary: bool) -> None:
        super().__init__(f'"{given}" is binary or not UTF-8 text. A script can read it, if you need it.')
        self.is_binary = is_binary


@contextmanager
def open_text(path: Path, given: str, *, as_stored: bool = False) -> Iterator[TextIO]:
    """Open a UTF-8 file. With `as_stored`, its BOM and its line ends are left as they are."""
    with path.open("rb") as raw:
        if b"\0" in raw.peek()[:4096]:
            raise NotTextError(given, is_binary=True)
        encoding, newline = ("utf-8", "") if as_stored else ("utf-8-sig", None)
        try:
            yield io.TextIOWrapper(raw, encoding, newline=newline)
        except UnicodeDecodeError:
            raise NotTextError(given, is_binary=False) from None


def read_from_offset(file: TextIO, offset: int, length: int) -> str:
    skipped = 0
    while chunk := file.read(min(offset - skipped, CHUNK)):
        skipped += len(chunk)
    if skipped < offset:
        raise ToolError(f"offset {offset} is past the end of the file ({skipped} characters)")
    return file.read(length)


def read_from_line(file: TextIO, line: int, length: int) -> tuple[int, str]:
    """Return the offset at which a line starts, and `length` characters from there."""
    offset, lines_passed, chunk = 0, 0, ""
    while following := file.read(CHUNK):
        chunk = following
        if lines_passed + chunk.count("\n") >= line - 1:
            rest = chunk.split("\n", line - 1 - lines_passed)[-1]
            if text := (rest + file.read(length))[:length]:
                return offset + len(chunk) - len(rest), text
        offset, lines_passed = offset + len(chunk), lines_passed + chunk.count("\n")
    if line == 1:
        return 0, ""  # an empty file
    total = lines_passed + (chunk[-1:] not in ("", "\n"))  # the last line may have no line end
    raise ToolError(f"start_line {line} is past the end of the file ({total} lines)")


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def to_bytes(text: str) -> bytes:
    data = text.encode()
    if len(data) > config.MAX_FILE_BYTES:
        raise ToolError(f"a file may be {config.MAX_FILE_BYTES:,} bytes at most. Let a script write it.")
    return data


def save(path: Path, data: bytes) -> str:
    """Write the file. Return a warning to add to the result, or "" if there is none."""
    # A hard link is another name for the same file. We change only this name, as the others may be outside.
    other_names = path.stat().st_nlink - 1 if path.exists() else 0
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)
    if other_names:
        return f"\n[The file had hard links. Its other names ({other_names}) still have the old text.]"
    return ""


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write a temporary file and then rename it, so that a failure leaves the old bytes. Keep the mode."""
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


def encodable(text: str) -> str:
    """Escape bytes that are not UTF-8. A file name can hold them, but a request cannot."""
    return text.encode(errors="backslashreplace").decode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(path: Path) -> str:
    """A string that changes whenever the file's content does. It is "" if there is no file to read."""
    try:
        status = path.stat()
        if status.st_size > config.MAX_FILE_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}"
        return digest(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""
