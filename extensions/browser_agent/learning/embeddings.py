"""Embeddings from an OpenAI-compatible server, which need not be the chat model's."""

from dataclasses import dataclass, field

import httpx2

from runtime.models.connection import is_loopback
from runtime.outcome import AgentError

TIMEOUT = 10  # seconds
TEXT_CHARS = 6000  # within the smallest limit of the usual models' servers


@dataclass(frozen=True)
class Embeddings:
    url: str
    model: str
    key: str = field(default="", repr=False)

    def __call__(self, texts: list[str]) -> list[list[float]]:
        try:
            response = httpx2.post(
                f"{self.url.rstrip('/')}/embeddings",
                json={"model": self.model, "input": [text[:TEXT_CHARS] for text in texts]},
                headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                timeout=TIMEOUT,
                trust_env=not is_loopback(self.url),
            )
            items = response.raise_for_status().json()["data"]
            return [list(map(float, item["embedding"])) for item, _ in zip(items, texts, strict=True)]
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
            raise AgentError(
                f"The embeddings server gave no usable answer ({type(error).__name__})."
            ) from None
