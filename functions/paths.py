"""Keeps paths inside the working directory. Every path from the model passes through `resolve`."""

import difflib
import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from functions.errors import ToolError
from functions.secret_files import has_secret_name, is_secret
from functions.windows_names import reserved_name
from sandbox.folders import walk

PATHS_COMPARED = 5000  # when we look for the path that the model meant


def resolve(folder: str | Path, given: str, verb: str = "use") -> Path:
    """Return the real path that `given` names, or raise an error if that is outside the folder."""
    root = Path(os.path.realpath(folder))
    given = _cleaned(root, given, verb)
    path = Path(os.path.realpath(root / given))  # realpath follows links, and works out each ".."
    # This test stops "../secret". Comparing strings would fail: "app_backup" starts with "app".
    if not path.is_relative_to(root):
        raise ToolError(f'Cannot {verb} "{given}" as it is outside the permitted working directory')
    # realpath gives up at a loop of links. The rest of the path may then hold a link that leads outside.
    if any(os.path.islink(part) for part in (path, *path.parents)):
        raise ToolError(f'Cannot {verb} "{given}" as it goes through a loop of links')
    return path


def resolve_for_reading(folder: str | Path, given: str) -> Path:
    path = resolve(folder, given, "read")
    _refuse_secrets(path, given, "read")
    if not path.is_file():
        advice = ". It is a directory: list it." if path.is_dir() else suggest_paths(folder, given)
        raise ToolError(f'File not found or is not a regular file: "{given}"{advice}')
    return path


def resolve_for_writing(folder: str | Path, given: str) -> Path:
    path = resolve(folder, given, "write to")
    _refuse_secrets(path, given, "write to")
    inside = path.relative_to(os.path.realpath(folder))
    if ".git" in (part.lower() for part in (*inside.parts, *Path(given.strip()).parts[:1])):
        reason = "it belongs to git"
    elif path.is_dir() or given.rstrip().endswith(("/", os.sep)):
        reason = "it is a directory"
    elif any(parent.exists() and not parent.is_dir() for parent in path.parents):
        reason = "one of its parent folders is a file"
    elif not path.exists():
        return path
    elif not path.is_file():
        reason = "it is a pipe, socket or device, not a regular file"
    elif not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        reason = "it is read-only"
    else:
        return path
    raise ToolError(f'Cannot write to "{given}" as {reason}')


def as_argument(folder: str | Path, path: Path) -> str:
    """A path as one word of a command line that runs in the folder."""
    name = Path(os.path.relpath(path, os.path.realpath(folder))).as_posix()
    return f"./{name}" if name.startswith(("-", "@")) else name  # otherwise it would look like an option


def suggest_paths(folder: str | Path, given: str, *, folders: bool = False) -> str:
    """A sentence that names the real paths most like a wrong one, or "" if none is like it."""
    root = Path(os.path.realpath(folder))
    paths = [path.relative_to(root) for path in islice(project_files(root), PATHS_COMPARED)]
    if folders:
        paths = sorted({parent for path in paths for parent in path.parents if parent.name})
    name = Path(given.strip()).name.lower()
    alike = difflib.get_close_matches(name, {path.name.lower() for path in paths}, n=3, cutoff=0.6)
    found = [path for each in alike for path in paths if path.name.lower() == each]
    found += [path for path in paths if path.parent.name.lower() == Path(name).stem and path not in found]
    return f" Did you mean: {', '.join(path.as_posix() for path in found[:5])}?" if found else ""


def _cleaned(root: Path, given: str, verb: str) -> str:
    """Remove spaces around a path. Refuse other typing mistakes, which would create a wrongly named file."""
    if "\0" in given:
        raise ToolError(f"Cannot {verb} a path with a NUL character in it")
    if os.name == "nt" and (name := reserved_name(given)):
        raise ToolError(f'Cannot {verb} "{given}" as Windows gives the name "{name}" a special meaning')
    if os.path.lexists(root / given):
        return given
    given = given.strip()
    if "\n" in given or "\r" in given:
        raise ToolError(f"Cannot {verb} a path with a line break in it. Send one path.")
    if given.startswith("~"):
        problem = f'Cannot {verb} "{given}" as it is outside the permitted working directory'
        raise ToolError(f'{problem}: "~" means a home folder. Use a relative path.')
    if "\\" in given and os.sep != "\\":
        raise ToolError(f'Cannot {verb} "{given}" as it has a backslash. Separate folders with "/".')
    return given


def _refuse_secrets(path: Path, given: str, verb: str) -> None:
    if is_secret(path) or has_secret_name(given.strip()):  # a link with such a name counts too
        raise ToolError(f'Cannot {verb} "{given}" as it may hold secrets. Ask the user if you need it.')


def project_files(top: Path) -> Iterator[Path]:
    """The user's own regular files under `top`, in a fixed order."""
    for name, item in walk(top):
        if item.is_file(follow_symlinks=False) and not has_secret_name(item.path):
            yield top / name
