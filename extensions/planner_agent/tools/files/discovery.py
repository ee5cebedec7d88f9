"""Lists and searches files. Both respect .gitignore. At the time limit, they return what they have."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import regex  # unlike re, it can give up on a pattern that would run forever
from wcmatch import glob

import config
from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from extensions.planner_agent.tools.files.walk import TIME_LIMIT, Entry, walk
from functions.errors import ToolError
from functions.paths import resolve
from functions.secret_files import is_secret

LINE_WIDTH = 200
MAX_REPEATS = 100_000
SMALL_FILE = 65_536  # bytes; reading a file of this size is faster than checking it against .gitignore


def list_files(context: ToolContext, path: str = ".", recursive: bool = False) -> str:
    deadline = time.monotonic() + TIME_LIMIT
    lines: list[str] = []
    for entry in walk(context.folder, path, recursive=recursive, with_ignored=True):
        if time.monotonic() > deadline:
            return "\n".join([*lines, f"[...Stopped after {TIME_LIMIT:g} seconds. List a smaller folder.]"])
        if len(lines) == config.MAX_ENTRIES:
            return "\n".join([*lines, f"[...Only {len(lines)} entries are shown. List a smaller folder.]"])
        if entry.is_folder:
            lines.append(entry.name)
        elif not entry.is_ignored():
            lines.append(f"{entry.name} ({os.path.getsize(entry.path)} bytes)")
    return "\n".join(lines) or f'"{path}" is empty, or holds only ignored files.'


def search_files(context: ToolContext, regex: str, path: str = ".", file_pattern: str | None = None) -> str:
    pattern, deadline = _compile(regex), time.monotonic() + TIME_LIMIT
    is_wanted = _file_filter(context.folder, path, file_pattern) if file_pattern else None
    lines: list[str] = []
    searched = too_large = 0
    try:
        for entry in walk(context.folder, path, with_ignored=True):
            _time_left(deadline)
            if entry.is_folder or (is_wanted and not is_wanted(entry.name)):
                continue
            searched += 1
            text = _text_of(entry)
            too_large += text is None
            if not (text and pattern.search(text, timeout=_time_left(deadline))):
                continue
            if entry.is_ignored() or is_secret(entry.path):
                continue
            for line in _matching_lines(text, pattern, deadline):
                if len(lines) == config.MAX_MATCHES:
                    return "\n".join(
                        [*lines, f"[...Only {len(lines)} matches are shown. Narrow the search.]"]
                    )
                lines.append(f"{entry.name}:{line}")
    except TimeoutError:
        lines.append(f"[...Stopped after {TIME_LIMIT:g} seconds. Simplify the regex, or narrow the path.]")
    if file_pattern and not (searched or lines):
        return f'No match, because no file in "{path}" fits "{file_pattern}". Try a glob like *.{{py,md}}.'
    lines = lines or ["No match."]
    if too_large:
        lines.append(f"[Files over {config.MAX_FILE_BYTES:,} bytes were not searched: {too_large}.]")
    return "\n".join(lines)


def _compile(source: str) -> "regex.Pattern[str]":
    # Compiling has no time limit, and it expands each repeat such as {100}. Nested repeats multiply.
    of_groups = math.prod(int(count) or 1 for count in regex.findall(r"\)\{(\d+)", source))
    of_others = max(map(int, regex.findall(r"(?<!\))\{(\d+)", source)), default=1) or 1
    if of_groups * of_others > MAX_REPEATS:
        raise ToolError(f"the regex's counted repeats multiply to over {MAX_REPEATS:,}. Use + or * instead.")
    try:
        return regex.compile(source, regex.MULTILINE)
    except regex.error as error:
        raise ToolError(f"the regex is invalid: {error}. Escape literal text with a backslash.") from None


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _file_filter(root: Path, path: str, file_pattern: str) -> Callable[[str], bool]:
    """A glob may match at any depth. After "./", it must start at the project folder or at `path`."""
    is_negated = file_pattern.strip().startswith("!")
    pattern = file_pattern.strip().removeprefix("!").replace(f"{root}/", "./")
    pattern = re.sub(r",\s+(?=[^{]*\})", ",", pattern)  # in *.{py, md}, the space is not part of a name
    if pattern.endswith("/"):
        pattern += "**"
    if pattern.startswith("./"):
        starts = ["", glob.escape(f"{resolve(root, path, 'list').relative_to(root)}/")]
    else:
        starts = ["**/"]
    patterns = [start + pattern.removeprefix("./") for start in starts]
    matcher = glob.compile(patterns, flags=glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.EXTGLOB)
    return lambda name: matcher.match(name) != is_negated


def _text_of(entry: Entry) -> str | None:
    """Return None if the file is too large, and an empty string if it is binary or cannot be read."""
    try:
        with open(entry.path, "rb", buffering=0) as file:
            data = file.read(SMALL_FILE)
            if b"\0" in data or (len(data) == SMALL_FILE and entry.is_ignored()):
                return ""
            if len(data) == SMALL_FILE:
                if os.fstat(file.fileno()).st_size > config.MAX_FILE_BYTES:
                    return None
                data += file.readall()
    except OSError:
        return ""
    text = data.decode(errors="replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n") if "\r" in text else text


def _matching_lines(text: str, pattern: "regex.Pattern[str]", deadline: float) -> Iterator[str]:
    number, position = 1, 0
    while position < len(text) and (match := pattern.search(text, position, timeout=_time_left(deadline))):
        start = text.rfind("\n", 0, match.start()) + 1
        if start == len(text):  # there is no line after the last line end
            return
        number += text.count("\n", position, start)
        end = text.find("\n", match.start())
        end = len(text) if end < 0 else end
        left = start if end - start <= LINE_WIDTH else max(start, match.start() - LINE_WIDTH // 4)
        right = min(end, left + LINE_WIDTH)
        yield f"{number}: {'...' * (left > start)}{text[left:right]}{'...' * (right < end)}"
        number, position = number + 1, end + 1


LIST_FILES = ToolDefinition(
    "list_files",
    "List a folder, without what .gitignore names.",
    list_files,
    optional={
        "path": ("string", "Default: the project folder."),
        "recursive": ("boolean", "Whether to list every level."),
    },
    read_only=True,
)
SEARCH_FILES = ToolDefinition(
    "search_files",
    "Find the lines that match a regular expression, at any depth, without what .gitignore names.",
    search_files,
    required={"regex": ("string", "In Python's syntax. Start it with (?i) to ignore letter case.")},
    optional={
        "path": ("string", "A folder or a file. Default: the project folder."),
        "file_pattern": ("string", "A glob such as *.py, *.{js,ts} or src/**/*.go. A leading ! excludes."),
    },
    read_only=True,
)
