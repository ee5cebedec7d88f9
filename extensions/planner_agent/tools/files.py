"""Reading a file by lines, and writing one whole."""

from typing import TextIO

import config
from extensions.planner_agent.tools.base import Bench, Builtin
from functions.actions import Announce, Read, Write
from functions.edits import in_style_of
from functions.errors import ToolError
from functions.paths import resolve_for_reading, resolve_for_writing
from functions.text import open_text, save, to_bytes


def read_file(
    bench: Bench, path: str, offset: int = 0, limit: int | None = None, *, announce: Announce
) -> str:
    page = read_lines(bench, path, offset, limit)
    announce(page)
    if page.is_last:
        return page.text or f'["{path}" is empty.]'
    if not page.text.endswith("\n"):
        advice = f"A command can show the rest of it. Read on with offset={offset + 1}."
        return f"{page.text}\n[...Line {offset + 1} is cut at {config.MAX_CHARS} characters. {advice}]"
    end = offset + page.text.count("\n")
    return f'{page.text}[...Lines {offset + 1}-{end} of "{path}". Read on with offset={end}.]'


def read_lines(bench: Bench, path: str, offset: int = 0, limit: int | None = None) -> Read:
    """Whole lines, as many as fit in a page. The overwrite rule needs their position in characters."""
    real = resolve_for_reading(bench.folder, path)
    if offset < 0 or (limit is not None and limit < 1):
        raise ToolError("offset must be 0 or more, and limit 1 or more")
    with open_text(real, path) as file:
        start, lines_skipped = _skip_lines(file, offset)
        ahead = file.read(config.MAX_CHARS + 1)
    if offset and not ahead:
        raise ToolError(f'offset {offset} is past the end of "{path}" ({lines_skipped} lines)')
    text = ahead[: config.MAX_CHARS]
    if len(ahead) > len(text) and "\n" in text:
        text = text[: text.rindex("\n") + 1]
    if limit and text.count("\n") >= limit:
        text = "\n".join(text.split("\n")[:limit]) + "\n"
    return Read(real, text, start, is_last=text == ahead)


def _skip_lines(file: TextIO, count: int) -> tuple[int, int]:
    """How many characters and lines were passed. No line is held whole, since one may be the whole file."""
    characters = lines = 0
    is_open = False
    while lines < count and (piece := file.readline(1_000_000)):
        characters += len(piece)
        is_open = not piece.endswith("\n")
        lines += not is_open
    return characters, lines + is_open


def write_to_file(bench: Bench, path: str, content: str, *, announce: Announce) -> str:
    real = resolve_for_writing(bench.folder, path)
    data = to_bytes(in_style_of(real, content))
    announce(Write(real, data, whole=True))
    save(real, data)
    return f'Successfully wrote to "{path}" ({len(content)} characters written)'


READ_FILE = Builtin(
    "read_file",
    f"Read lines of a text file, at most {config.MAX_CHARS} characters at a time.",
    read_file,
    required={"path": ("string", "The file to read.")},
    optional={
        "offset": ("integer", "How many lines to skip. Default: 0."),
        "limit": ("integer", "How many lines to read at most."),
    },
    read_only=True,
)
WRITE_TO_FILE = Builtin(
    "write_to_file",
    "Create a file, or replace the whole of one that you have read to its end.",
    write_to_file,
    required={"path": ("string", "Missing folders are created."), "content": ("string", "All of its text.")},
)
