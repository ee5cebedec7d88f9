"""Write a whole file, or replace one passage of it."""

from pathlib import Path

from google.genai import types

from functions.actions import Announce, Write, to_nobody
from functions.edits import edit, in_style_of, read_for_editing
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve_for_writing
from functions.text import save, to_bytes

schema_write_file = types.FunctionDeclaration(
    name="write_file",
    description="Edit a file in place with `old_content`, or without it create or replace the whole file.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING, description="Missing folders are created."),
            "content": types.Schema(type=types.Type.STRING, description="The new text."),
            "old_content": types.Schema(
                type=types.Type.STRING,
                description="Exact text that occurs once in the file. Only it is replaced by `content`.",
            ),
        },
        required=["file_path", "content"],
    ),
)


@errors_as_text
def write_file(
    working_directory: str | Path,
    file_path: str,
    content: str,
    old_content: str | None = None,
    *,
    announce: Announce = to_nobody,
) -> str:
    path = resolve_for_writing(working_directory, file_path)
    if not isinstance(content, str):
        raise ToolError("content must be a string")

    # We work out the new bytes before we touch the file, so that a mistake changes nothing.
    if old_content:
        data = to_bytes(edit(read_for_editing(path, file_path), old_content, content))
    else:
        data = to_bytes(in_style_of(path, content))

    announce(Write(path, data, whole=not old_content))  # a guard can refuse the write here
    save(path, data)
    return f'Successfully wrote to "{file_path}" ({len(content)} characters written)'
