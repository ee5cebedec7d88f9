"""Reads a file by lines, and writes a whole file."""

import config
from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from functions.actions import Announce, Read, Write
from functions.edits import in_style_of
from functions.errors import ToolError
from functions.paths import resolve_for_reading, resolve_for_writing
from functions.text import open_text, read_from_line, save, to_bytes


def read_file(
    context: ToolContext,
    path: str,
    offset: int = 0,
    limit: int | None = None,
    limit_bytes: int | None = None,
    *,
    announce: Announce,
) -> str:
    if offset < 0 or any(value is not None and value < 1 for value in (limit, limit_bytes)):
        raise ToolError("offset must be 0 or more, and a limit must be 1 or more")
    real = resolve_for_reading(context.folder, path)
    with open_text(real, path) as file:
        try:
            start, ahead = read_from_line(file, offset + 1, config.MAX_CHARS + 1)
        except ToolError as error:  # the core counts lines from 1, and this tool says how many to skip
            raise ToolError(str(error).replace(f"start_line {offset + 1}", f"offset {offset}")) from None
    text = _first_lines(ahead, limit, limit_bytes)

    # Only the text that the model gets counts as read, so we announce it after it has been cut.
    announce(Read(real, text, start, is_last=text == ahead))
    if text == ahead:
        return text or f'["{path}" is empty.]'
    if not text.endswith("\n"):
        advice = f"A command can show the rest of it. Read on with offset={offset + 1}."
        return f"{text}\n[...Line {offset + 1} is cut at {len(text)} characters. {advice}]"
    end = offset + text.count("\n")
    return f'{text}[...Lines {offset + 1}-{end} of "{path}". Read on with offset={end}.]'


def _first_lines(ahead: str, limit: int | None, limit_bytes: int | None) -> str:
    """As many whole lines as the limits and the page size allow. A first line that is too long is cut."""
    text = ahead[: config.MAX_CHARS].encode()[:limit_bytes].decode(errors="ignore")
    if len(ahead) > len(text) and "\n" in text:
        text = text[: text.rindex("\n") + 1]
    if limit and text.count("\n") >= limit:
        text = "\n".join(text.split("\n")[:limit]) + "\n"
    return text


def write_to_file(context: ToolContext, path: str, content: str, *, announce: Announce) -> str:
    real = resolve_for_writing(context.folder, path)
    data = to_bytes(in_style_of(real, content))
    announce(Write(real, data, whole=True))
    return f'Successfully wrote to "{path}" ({len(content)} characters written)' + save(real, data)


READ_FILE = ToolDefinition(
    "read_file",
    f"Read lines of a text file, at most {config.MAX_CHARS} characters at a time.",
    read_file,
    required={"path": ("string", "The file to read.")},
    optional={
        "offset": ("integer", "How many lines to skip. Default: 0."),
        "limit": ("integer", "How many lines to read at most."),
        "limit_bytes": ("integer", "How many bytes to read at most."),
    },
    read_only=True,
)
WRITE_TO_FILE = ToolDefinition(
    "write_to_file",
    "Create a file, or replace the whole of one that you have read to its end.",
    write_to_file,
    required={"path": ("string", "Missing folders are created."), "content": ("string", "All of its text.")},
)
