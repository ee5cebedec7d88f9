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


@contextmanager
def open_text(path: Path, given: str, *, as_stored: bool = False) -> Iterator[TextIO]:
    """Open a UTF-8 file. With `as_stored`, its BOM and its line ends are left as they are."""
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
    """Move past some characters without keeping them in memory. Return how many there were."""
    skipped = 0
    while chunk := file.read(min(characters - skipped, 1_000_000)):
        skipped += len(chunk)
    return skipped


def to_bytes(text: str) -> bytes:
    data = text.encode()
    if len(data) > config.MAX_FILE_BYTES:
        raise ToolError(f"a file may be {config.MAX_FILE_BYTES:,} bytes at most. Let a script write it.")
    return data


def save(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)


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
