"""Ranks notes for a query. A site has few notes, so the index is built in memory for each search."""

import logging
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from extensions.browser_agent.learning.embeddings import Embeddings
from runtime.outcome import AgentError

QUERY_WORDS = 100
FUSION = 60  # the customary constant of reciprocal rank fusion

log = logging.getLogger(__name__)


def rank(query: str, texts: list[str], embeddings: Embeddings | None) -> list[int]:
    """The indexes of the texts that match, the best first."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in (_by_words(query, texts), _by_meaning(query, texts, embeddings) if embeddings else []):
        for place, index in enumerate(ranking):
            scores[index] += 1 / (FUSION + place)
    return sorted(scores, key=lambda index: -scores[index])


def _by_words(query: str, texts: list[str]) -> list[int]:
    """FTS5 ranks by BM25. Each word is quoted, or "AND" and "bsky.app" would be read as its syntax."""
    words = list(dict.fromkeys(re.findall(r"\w+", query.lower())))[:QUERY_WORDS]
    match = " OR ".join(f'"{word}"' for word in words) or '""'
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE notes USING fts5(text, tokenize='porter unicode61')")
        db.executemany("INSERT INTO notes(rowid, text) VALUES (?, ?)", enumerate(texts))
        return [index for (index,) in db.execute("SELECT rowid FROM notes(?) ORDER BY rank", [match])]


def _by_meaning(query: str, texts: list[str], embeddings: Embeddings) -> list[int]:
    try:
        wanted, vectors = embeddings.of(query, texts)
    except AgentError as error:
        log.warning("%s Searching by words alone.", error)
        return []
    likeness = [_cosine(wanted, vector) for vector in vectors]
    return sorted((index for index, value in enumerate(likeness) if value > 0), key=lambda i: -likeness[i])


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(a * b for a, b in zip(one, other, strict=False)) / lengths if lengths else 0
