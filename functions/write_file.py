"""Write a whole file, or replace one passage of it."""

from pathlib import Path

from google.genai import types

from runtime.workspace.errors import errors_as_text
from runtime.workspace.paths import resolve_for_writing
from runtime.workspace.writing import Write, edit, read_for_editing, replace_whole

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
    working_directory: str | Path, file_path: str, content: str, old_content: str | None = None
) -> str:
    plan_write(working_directory, file_path, content, old_content).save()
    return f'Successfully wrote to "{file_path}" ({len(content)} characters written)'


def plan_write(
    working_directory: str | Path, file_path: str, content: str, old_content: str | None = None
) -> Write:
    """Work out the new bytes before touching the file, so that a mistake changes nothing."""
    path = resolve_for_writing(working_directory, file_path)
    if old_content:
        edited = edit(read_for_editing(path, file_path), old_content, content)
        return Write(path, edited.encode(), whole=False)
    return replace_whole(path, content)
