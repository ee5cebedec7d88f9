"""Masks the values of a project's secret files, and our own keys, in what the model and the logs get.

A mask is only for eyes. It is put on at that edge, and never on data that code computes with or writes.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from functions.secret_files import PRIVATE_KEY, has_secret_name
from runtime.secret_values import secret_values
from runtime.settings import MASK, hide
from runtime.tools import Result
from runtime.turn import Call, Guard
from sandbox.folders import walk

LARGEST_FILE = 1_000_000  # bytes
KEY_BLOCK = re.compile(rf"{PRIVATE_KEY}.*?(-----END [A-Z0-9 ]*-----|\Z)", re.DOTALL)


class Secrets(Guard):
    """As a guard, it masks each result before the model gets it."""

    def __init__(self, keys: Iterable[str], folder: Path | None = None) -> None:
        self.keys, self.folder = tuple(keys), folder
        self.values: set[str] = set()  # a value stays secret after its file has changed
        self.look()

    def look(self) -> None:
        if self.folder:
            paths = [f"{self.folder}/.git/config", *(item.path for _, item in walk(self.folder))]
            for path in map(Path, filter(has_secret_name, paths)):
                with suppress(OSError):
                    if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                        text = path.read_text("utf-8-sig", "replace").replace("\0", "")  # UTF-16 has NULs
                        self.values.update(secret_values(text))

    def hide(self, text: str) -> str:
        text = KEY_BLOCK.sub(MASK, hide(text, self.keys))
        for value in sorted(self.values, key=len, reverse=True):
            if value in text:  # a short password may be a part of an ordinary word
                edges = ("", "") if len(value) >= 12 else (r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])")
                text = re.sub(re.escape(value).join(edges), MASK, text)
        return text

    def after(self, call: Call, result: Result) -> Result:
        if result.changed:
            self.look()  # a script may have made a new secret, and printed it
        return replace(result, text=self.hide(result.text), summary=self.hide(result.summary))
