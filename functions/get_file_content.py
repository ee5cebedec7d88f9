"""Read a file, one page at a time. Every character stays in the history, and is paid for in each turn."""

from pathlib import Path

from google.genai import types

import config
from functions.actions import Announce, Read, to_nobody
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve_for_reading
from functions.text import open_text, read_from_line, read_from_offset

schema_get_file_content = types.FunctionDeclaration(
    name="get_file_content",
    description=f"Read a text file, or some of its lines. At most {config.MAX_CHARS} characters at a time.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING, description="The file to read."),
            "start_line": types.Schema(type=types.Type.INTEGER, description="First line, counted from 1."),
            "end_line": types.Schema(type=types.Type.INTEGER, description="Last line."),
            "offset": types.Schema(type=types.Type.INTEGER, description="Or the character to start at."),
        },
        required=["file_path"],
    ),
)


@errors_as_text
def get_file_content(
    working_directory: str | Path,
    file_path: str,
    offset: int = 0,
    start_line: int | None = None,
    end_line: int | None = None,
    *,
    announce: Announce = to_nobody,
) -> str:
    path = resolve_for_reading(working_directory, file_path)  # it refuses a path such as "../secret"
    check_position(offset, start_line, end_line)

    # We read one character more than a page, to learn whether the file goes on.
    with open_text(path, file_path) as file:
        if start_line:
            offset, text_read = read_from_line(file, start_line, config.MAX_CHARS + 1)
        else:
            text_read = read_from_offset(file, offset, config.MAX_CHARS + 1)
    requested = first_lines(text_read, end_line - (start_line or 1) + 1) if end_line else text_read
    page = requested[: config.MAX_CHARS]  # this is what the model is shown

    announce(Read(path, page, offset, is_last=page == text_read))  # the guards note what the model has seen
    if page == requested:
        return page
    notice = f'[...File "{file_path}" truncated at {config.MAX_CHARS} characters]'
    if start_line and (lines_shown := page.count("\n")):
        return f"{page}{notice} Read on with start_line={start_line + lines_shown}."
    return f"{page}{notice} Read on with offset={offset + len(page)}."


def check_position(offset: int, start_line: int | None, end_line: int | None) -> None:
    lines = [line for line in (start_line, end_line) if line is not None]
    if offset < 0:
        raise ToolError("offset must be 0 or more")
    if offset and lines:
        raise ToolError("give either offset, or start_line and end_line, but not both")
    if lines and not 1 <= lines[0] <= lines[-1]:
        raise ToolError("lines are counted from 1, and end_line must not be less than start_line")


def first_lines(text: str, count: int) -> str:
    lines = text.split("\n")
    return text if len(lines) <= count else "\n".join(lines[:count]) + "\n"
