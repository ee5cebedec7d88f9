"""Embeddings from an OpenAI-compatible server, which need not be the chat model's."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx2

from runtime.models.connection import is_loopback
from runtime.outcome import AgentError

TIMEOUT = 10  # seconds
TEXT_CHARS = 6000  # within the smallest limit of the usual models' servers
AT_ONCE = 64  # new notes for each search, so that a large library does not hold up a task


@dataclass(frozen=True)
class Embeddings:
    url: str
    model: str
    key: str = field(default="", repr=False)
    _known: dict[int, Sequence[float]] = field(default_factory=dict, repr=False)  # by the text's hash

    def of(self, query: str, texts: list[str]) -> tuple[Sequence[float], list[Sequence[float]]]:
        """A note is embedded once. One whose turn has not come yet gets an empty vector."""
        new = [text for text in texts if hash(text) not in self._known][:AT_ONCE]
        wanted, *vectors = self._ask([query, *new])
        self._known.update(zip(map(hash, new), vectors, strict=True))
        return wanted, [self._known.get(hash(text), ()) for text in texts]

    def _ask(self, texts: list[str]) -> list[Sequence[float]]:
        try:
            response = httpx2.post(
                f"{self.url.rstrip('/')}/embeddings",
                json={"model": self.model, "input": [text[:TEXT_CHARS] for text in texts]},
                headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                timeout=TIMEOUT,
                trust_env=not is_loopback(self.url),
            )
            items = response.raise_for_status().json()["data"]
            return [array("f", item["embedding"]) for item, _ in zip(items, texts, strict=True)]
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
            raise AgentError(f"No usable embeddings came ({type(error).__name__}).") from None
