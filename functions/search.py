"""Finds literal text in the project's files, and says where to read from."""

import os
from collections.abc import Iterator
from pathlib import Path

import config
from functions.errors import ToolError
from functions.paths import project_files
from functions.text import open_text

LINE_WIDTH = 160


def search(folder: str | Path, top: Path, wanted: str) -> str:
    root = os.path.realpath(folder)
    lines: list[str] = []
    too_large = 0
    for path in project_files(top):
        name = path.relative_to(root).as_posix()
        try:
            if path.stat().st_size > config.MAX_FILE_BYTES:
                too_large += 1
                continue
            with open_text(path, name) as file:
                text = file.read()
        except (ToolError, OSError):
            continue  # get_file_content would refuse it too
        for match in _matching_lines(text, wanted):
            if len(lines) == config.MAX_MATCHES:
                notice = f"[...Only the first {len(lines)} matches are shown. Narrow the text or directory.]"
                return "\n".join([*lines, notice])
            lines.append(f"{name}:{match}")
    lines = lines or [f'No match for "{wanted}". The search is exact, and letter case counts.']
    if too_large:
        lines.append(f"[Files over {config.MAX_FILE_BYTES:,} bytes were not searched: {too_large}.]")
    return "\n".join(lines)


def _matching_lines(text: str, wanted: str) -> Iterator[str]:
    number, start, found = 1, 0, text.find(wanted)
    while found >= 0:
        number += text.count("\n", start, found)
        start = text.rfind("\n", 0, found) + 1
        end = text.find("\n", found)
        end = len(text) if end < 0 else end
        left = start if end - start <= LINE_WIDTH else max(start, found - LINE_WIDTH // 4)
        right = min(end, left + LINE_WIDTH)
        yield f"{number}: {'...' * (left > start)}{text[left:right]}{'...' * (right < end)} (offset {start})"
        found = text.find(wanted, end + 1)
