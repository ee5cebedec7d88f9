"""List a folder, or search the files under it."""

import os
from pathlib import Path

from google.genai import types

import config
from functions.errors import ToolError, errors_as_text
from functions.paths import resolve, resolve_for_reading, suggest_paths
from functions.search import search

schema_get_files_info = types.FunctionDeclaration(
    name="get_files_info",
    description="List a directory with sizes or, given `containing`, search its files at any depth.",
    parameters=types.Schema(
        type=types.Type.OBJECT,
        properties={
            "directory": types.Schema(type=types.Type.STRING, description='Default: "."'),
            "containing": types.Schema(type=types.Type.STRING, description="Exact text to find, no regex."),
        },
    ),
)


@errors_as_text
def get_files_info(
    working_directory: str | Path, directory: str | None = None, containing: str | None = None
) -> str:
    directory = directory or "."
    path = resolve(working_directory, directory, "list")  # it refuses a path such as "../secret"
    if containing and path.is_file():
        return search(working_directory, resolve_for_reading(working_directory, directory), containing)
    if not path.is_dir():
        nearest = suggest_paths(working_directory, directory, folders=True)
        advice = "" if path.exists() else f'. The top directory is ".".{nearest}'
        raise ToolError(f'"{directory}" is not a directory{advice}')
    if containing:
        return search(working_directory, path, containing)

    entries = sorted(path.iterdir())
    lines = [describe(entry) for entry in entries[: config.MAX_ENTRIES]]
    if len(entries) > len(lines):
        lines.append(f"[...{len(lines)} of {len(entries)} entries shown. Search with `containing`.]")
    return "\n".join(lines) or f'"{directory}" is empty.'


def describe(entry: Path) -> str:
    # We use lstat because a link's target may be missing, or outside the working directory.
    line = f"- {entry.name}: file_size={entry.lstat().st_size} bytes, is_dir={os.path.isdir(entry)}"
    return f"{line} (link)" if entry.is_symlink() else line
