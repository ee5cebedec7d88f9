"""Walks through the files that git would see. Paths are strings here, because Path would double the time."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from functions.errors import ToolError
from functions.paths import resolve
from functions.secret_files import has_secret_name, is_secret
from sandbox import folders

TIME_LIMIT = 10  # seconds for one listing or search

Rules = tuple[tuple[str, GitIgnoreSpec], ...]  # each .gitignore with its folder, the deepest first


class Entry(NamedTuple):
    name: str  # relative to the project folder; a folder's name ends with "/"
    path: str
    rules: Rules

    @property
    def is_folder(self) -> bool:
        return self.name.endswith("/")

    def is_ignored(self) -> bool:
        for folder, spec in self.rules:
            if (verdict := spec.check_file(self.name.removeprefix(folder)).include) is not None:
                return verdict
        return False


def walk(
    root: Path, given: str = ".", *, recursive: bool = True, with_ignored: bool = False
) -> Iterator[Entry]:
    """Yield what is under `given`, the nearest first. It leaves out links, secret names and packages.

    Checking .gitignore is slow. With `with_ignored`, the caller gets every file, and checks those it needs.
    """
    top = resolve(root, given or ".", "list")
    if top.is_file() and not is_secret(top):
        yield Entry(top.relative_to(root).as_posix(), str(top), ())
        return
    if not top.is_dir():
        raise ToolError(f'"{given}" is not a directory, or a file that may be read')
    folder = Entry("", str(root), ())
    for part in top.relative_to(root).parts:
        folder = Entry(f"{folder.name}{part}/", os.path.join(folder.path, part), _rules_in(folder))
        if folder.is_ignored():  # the model asked for this folder by name, so we show it anyway
            folder = folder._replace(rules=())

    to_enter = {folder.path: _rules_in(folder)}
    for name, item in folders.walk(folder.path, lambda item: item.path in to_enter):
        rules = to_enter[os.path.dirname(item.path)]
        if item.is_file(follow_symlinks=False) and not has_secret_name(item.path):
            entry = Entry(folder.name + name, item.path, rules)
            if with_ignored or not entry.is_ignored():
                yield entry
        elif item.is_dir(follow_symlinks=False) and folders.is_own_work(item):
            entry = Entry(f"{folder.name}{name}/", item.path, rules)
            if not entry.is_ignored():
                yield entry
                if recursive:
                    to_enter[item.path] = _rules_in(entry)


def _rules_in(folder: Entry) -> Rules:
    file = os.path.join(folder.path, ".gitignore")
    if not os.path.isfile(file) or os.path.islink(file) or not os.access(file, os.R_OK):
        return folder.rules
    patterns: list[Any] = []
    for line in Path(file).read_text("utf-8-sig", "replace").splitlines():
        with suppress(ValueError):  # git also skips a line that it cannot read
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((folder.name, GitIgnoreSpec(patterns)), *folder.rules)
