"""List a folder, or search the files under it."""

import os
from pathlib import Path

from google.genai import types

import config
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve
from functions.search import search

schema_get_files_info = types.FunctionDeclaration(
    name="get_files_info",
    description="List a directory with sizes or, given `containing`, search its files at any depth.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "directory": types.Schema(type=types.Type.STRING, description="Default: the project folder."),
            "containing": types.Schema(type=types.Type.STRING, description="Exact text to find, no regex."),
        },
    ),
)


@errors_as_text
def get_files_info(
    working_directory: str | Path, directory: str | None = None, containing: str | None = None
) -> str:
    directory = directory or "."
    path = resolve(working_directory, directory, "list")
    if not path.is_dir():
        raise ToolError(f'"{directory}" is not a directory')
    if containing:
        return search(working_directory, path, containing)

    entries = sorted(path.iterdir())
    lines = [describe(entry) for entry in entries[: config.MAX_ENTRIES]]
    if len(entries) > len(lines):
        lines.append(f"[...{len(lines)} of {len(entries)} entries shown. Search with `containing`.]")
    return "\n".join(lines) or f'"{directory}" is empty.'


def describe(entry: Path) -> str:
    # lstat, since a link's target may be missing, or be none of our business.
    line = f"- {entry.name}: file_size={entry.lstat().st_size} bytes, is_dir={os.path.isdir(entry)}"
    return f"{line} (link)" if entry.is_symlink() else line
