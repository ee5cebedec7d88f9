"""Writes Markdown. Names and values from files are escaped, so that they stay plain text."""

import re
from collections.abc import Iterable, Sequence

SPECIAL = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")  # _ inside a word needs no escape


def plain(text: str, width: int = 200) -> str:
    text = " ".join(text.split())
    return SPECIAL.sub(r"\\\g<0>", text if len(text) <= width else f"{text[:width]}...")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(plain, line))} |" for line in lines)
