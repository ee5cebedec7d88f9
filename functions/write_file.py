"""Write a whole file, or replace a passage of it."""

from pathlib import Path

from google.genai import types

from functions.actions import Announce, Write, to_nobody
from functions.edits import edit, in_style_of, read_for_editing
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve_for_writing
from functions.text import save, to_bytes

schema_write_file = types.FunctionDeclaration(
    name="write_file",
    description="Replace a few words of a file, given as `old_content`. Without it, write a whole file.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "file_path": types.Schema(type=types.Type.STRING, description="Missing folders are created."),
            "old_content": types.Schema(
                type=types.Type.STRING,
                description="Exact text that occurs once in the file. Only it is replaced by `content`.",
            ),
            "content": types.Schema(type=types.Type.STRING, description="The new text."),
            "replace_all": types.Schema(type=types.Type.BOOLEAN, description="Replace every match."),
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
    replace_all: bool = False,
    *,
    announce: Announce = to_nobody,
) -> str:
    path = resolve_for_writing(working_directory, file_path)  # it refuses a path such as "../secret"
    if not isinstance(content, str):
        raise ToolError("content must be a string")
    if replace_all and not old_content:
        raise ToolError("replace_all needs old_content, the text to replace. Add that, or leave both out.")
    result = f'Successfully wrote to "{file_path}" ({len(content)} characters written)'

    # We work out the new bytes before we touch the file, so that a mistake changes nothing.
    if old_content:
        old_text = read_for_editing(working_directory, path, file_path)
        new_text, count = edit(old_text, old_content, content, replace_all)
        if new_text == old_text:
            raise ToolError("nothing was changed, because content is the same as old_content.")
        result += f". Matches replaced: {count}." if replace_all else ""
    else:
        new_text = in_style_of(path, content)
    data = to_bytes(new_text)

    announce(Write(path, data, whole=not old_content))  # a guard can refuse the write here
    warning = save(path, data)
    return result + warning
