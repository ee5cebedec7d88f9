"""Shows a schema to the model. If it is too large, the model gets a summary and can search the rest."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from extensions.api_agent.network.client import clip
from functions.errors import ToolError

NOTICE_ROOM = 400  # this many characters stay free for a notice at the end
MATCHES_PER_SEARCH = 20


@dataclass(frozen=True)
class Entry:
    """An operation or a type."""

    name: str  # "GET /pets", "Query.pets" or "Pet"
    text: str  # its first line is used in a summary
    group: str = ""  # a type has none


def as_many_as_fit(pieces: Iterable[str], room: int) -> list[str]:
    """Return the first pieces that fit whole, with a line break after each."""
    kept = []
    for piece in pieces:
        room -= len(piece) + 1
        if room < 0:
            break
        kept.append(piece)
    return kept


def one_line(text: object, limit: int = 160) -> str:
    return clip(" ".join(text.split()), limit) if isinstance(text, str) else ""


def summarise(entries: list[Entry], limit: int) -> str:
    if sum(len(entry.text) + 1 for entry in entries) <= limit:
        return "\n".join(entry.text for entry in entries)
    operations = [entry for entry in entries if entry.group]
    groups = ", ".join(f"{name} ({count})" for name, count in Counter(e.group for e in operations).items())
    groups = clip(f"Groups of operations: {groups}", limit // 4)
    # Short paths come first. They are an API's main operations, and they come from all of its groups.
    by_depth = sorted(operations, key=lambda entry: entry.name.count("/"))
    headings = (clip(entry.text.partition("\n")[0], 200) for entry in by_depth)
    listed = as_many_as_fit(headings, limit - len(groups) - NOTICE_ROOM)
    notice = (
        f"[This is a summary: {len(listed)} of {len(operations)} operations, and none of the "
        f"{len(entries) - len(operations)} types. Find the rest, and all parameters, with search_schema.]"
    )
    return "\n".join([groups, *listed, notice])


def search(entries: list[Entry], limit: int, pattern: str, offset: int = 0) -> str:
    """The pattern is plain words, because a slow regular expression could block the whole server."""
    choices = [words for choice in pattern.lower().split("|") if (words := choice.split())]
    if not choices or offset < 0:
        raise ToolError("give some words to look for, and an offset of 0 or more.")

    def has_words(text: str) -> bool:
        text = text.lower()
        return any(all(word in text for word in words) for words in choices)

    found = [entry for entry in entries if has_words(f"{entry.group} {entry.text}")]
    found.sort(key=lambda e: (not has_words(e.name), not has_words(e.text.partition("\n")[0]), len(e.name)))
    if not found:
        return f'Nothing in the schema has "{one_line(pattern)}". Try fewer or other words.'
    room = limit - NOTICE_ROOM
    page = as_many_as_fit((clip(e.text, room - 1) for e in found[offset:][:MATCHES_PER_SEARCH]), room)
    end = offset + len(page)
    more = f" For more, search again with offset={end}." if end < len(found) else ""
    return "\n".join([*page, f"[{len(page)} of {len(found)} matches.{more}]"])
