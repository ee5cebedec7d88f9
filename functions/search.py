"""Finds exact text in the project's files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import config
from functions.ignored import ignored_under
from functions.paths import project_files
from functions.report import plural, report
from functions.secret_files import is_secret
from functions.text import NotTextError, open_text

LINE_WIDTH = 160  # a longer line is shortened around its match
FILES_NAMED = 10  # the most names in one notice
IGNORED = "ignored by git (to search one, give it as the directory)"


def search(folder: str | Path, top: Path, wanted: str) -> str:
    """`top` is a folder to search at any depth, or one file."""
    root = os.path.realpath(folder)
    lines: list[str] = []
    skipped: dict[str, set[str]] = defaultdict(set)  # the names of files, by the reason
    matching_names: list[str] = []  # a model often searches for a file's name, or for *.py
    for path, ignored in _files_under(top, Path(root)):
        name = path.relative_to(root).as_posix()
        if wanted.removeprefix("*") in name:
            matching_names.append(name)
        if ignored:
            skipped[IGNORED].add(ignored.relative_to(root).as_posix())
            continue
        try:
            if path.stat().st_size > config.MAX_FILE_BYTES:
                skipped[f"over {config.MAX_FILE_BYTES:,} bytes"].add(name)
                continue
            with open_text(path, name) as file:
                text = file.read()
        except NotTextError as error:
            skipped["binary or UTF-16" if error.is_binary else "not UTF-8"].add(name)
            continue
        except OSError:
            skipped["not readable"].add(name)
            continue
        if wanted in text and is_secret(path):
            continue
        lines += [f"{name}:{line}" for line in islice(_matching_lines(text, wanted), config.MAX_MATCHES + 1)]
        if len(lines) > config.MAX_MATCHES:
            del lines[config.MAX_MATCHES :]
            lines.append(f"[...Only the first {len(lines)} matches are shown. Narrow the text or directory.]")
            break

    summary = plural(min(len(lines), config.MAX_MATCHES), "match", "es")
    if not lines:
        lines.append(f'No match for "{wanted}". The search is exact, and letter case counts.')
        if matching_names:
            lines.append(f"[These paths match the text: {_some_of(matching_names)}]")
    for reason, paths in skipped.items():
        names = sorted(paths, key=lambda name: (not name.endswith((".py", ".txt", ".md", ".csv")), name))
        lines.append(f"[Not searched, as they are {reason}: {_some_of(names)}]")
    return report("\n".join(lines), summary)


def _files_under(top: Path, root: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each file, and with it the file or folder that git ignores, if it is in one."""
    ignored = {top / name for name in ignored_under(top, root)} if top.is_dir() else set()
    for path in project_files(top) if top.is_dir() else [top]:
        places = (path, *path.parents) if ignored else ()
        yield path, next((place for place in places if place in ignored), None)


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - FILES_NAMED} more" if len(names) > FILES_NAMED else ""
    return ", ".join(names[:FILES_NAMED]) + more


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
