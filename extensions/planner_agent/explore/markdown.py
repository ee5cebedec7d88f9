"""Markdown in which names and values from files stay text."""

import re
from collections.abc import Iterable, Sequence

SPECIAL = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")  # _ inside a word means nothing


def plain(text: str, width: int = 200) -> str:
    text = " ".join(text.split())
    return SPECIAL.sub(r"\\\g<0>", text if len(text) <= width else f"{text[:width]}...")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(plain, line))} |" for line in lines)
