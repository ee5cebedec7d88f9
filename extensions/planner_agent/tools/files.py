"""Reading a file by lines, and writing one whole."""

from typing import TextIO

import config
from extensions.planner_agent.tools.base import Bench, Builtin
from runtime.workspace.errors import ToolError
from runtime.workspace.paths import resolve_for_reading, resolve_for_writing
from runtime.workspace.text import Page, open_text
from runtime.workspace.writing import Write, replace_whole


def read_file(bench: Bench, path: str, offset: int = 0, limit: int | None = None) -> str:
    page = read_lines(bench, path, offset, limit)
    if page.is_last:
        return page.text or f'["{path}" is empty.]'
    if not page.text.endswith("\n"):
        advice = f"A command can show the rest of it. Read on with offset={offset + 1}."
        return f"{page.text}\n[...Line {offset + 1} is cut at {config.MAX_CHARS} characters. {advice}]"
    end = offset + page.text.count("\n")
    return f'{page.text}[...Lines {offset + 1}-{end} of "{path}". Read on with offset={end}.]'


def read_lines(bench: Bench, path: str, offset: int = 0, limit: int | None = None) -> Page:
    """Whole lines, as many as fit in a page. The Page counts characters, for the overwrite rule."""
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
    return Page(real, text, start, start + len(text), is_last=text == ahead)


def _skip_lines(file: TextIO, count: int) -> tuple[int, int]:
    """How many characters and lines were passed. No line is held whole, since one may be the whole file."""
    characters = lines = 0
    is_open = False
    while lines < count and (piece := file.readline(1_000_000)):
        characters += len(piece)
        is_open = not piece.endswith("\n")
        lines += not is_open
    return characters, lines + is_open


def write_to_file(bench: Bench, path: str, content: str) -> str:
    plan_write(bench, path, content).save()
    return f'Successfully wrote to "{path}" ({len(content)} characters written)'


def plan_write(bench: Bench, path: str, content: str) -> Write:
    return replace_whole(resolve_for_writing(bench.folder, path), content)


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
    preview=read_lines,
)
WRITE_TO_FILE = Builtin(
    "write_to_file",
    "Create a file, or replace the whole of one that you have read to its end.",
    write_to_file,
    required={"path": ("string", "Missing folders are created."), "content": ("string", "All of its text.")},
    preview=plan_write,
)
