"""Read a file, one page at a time, since every character stays in the history and is paid for again."""

from pathlib import Path

from google.genai import types

import config
from functions.actions import Announce, Read, to_nobody
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve_for_reading
from functions.text import open_text, skip

schema_get_file_content = types.FunctionDeclaration(
    name="get_file_content",
    description=f"Read a text file, at most {config.MAX_CHARS} characters at a time.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING, description="The file to read."),
            "offset": types.Schema(type=types.Type.INTEGER, description="Character to start at. Default: 0."),
        },
        required=["file_path"],
    ),
)


@errors_as_text
def get_file_content(
    working_directory: str | Path, file_path: str, offset: int = 0, *, announce: Announce = to_nobody
) -> str:
    path = resolve_for_reading(working_directory, file_path)
    if offset < 0:
        raise ToolError("offset must be 0 or more")
    with open_text(path, file_path) as file:
        if (length := skip(file, offset)) < offset:
            raise ToolError(f'offset {offset} is past the end of "{file_path}" ({length} characters)')
        text = file.read(config.MAX_CHARS)
        is_last = not file.read(1)

    announce(Read(path, text, offset, is_last))
    if is_last:
        return text
    notice = f'[...File "{file_path}" truncated at {config.MAX_CHARS} characters]'
    return f"{text}{notice} Read on with offset={offset + len(text)}."
