"""Ollama drops the start of a conversation that is too long, in silence. Its token counts show it."""

import re
from typing import Any

from runtime.models.base import ContextFullError

Json = dict[str, Any]
# Tokenizers first split text in about this way, and then make at least one token of each piece.
PIECE = re.compile(r"(?:[^\w\n]|_)?[^\W\d_]{1,16}|\d{1,3}| ?(?:[^\w\s]|_)+\n*|\n+|[ \t]{2,}(?![^ \t])")
SMALLEST_CONTEXT = 2048  # tokens
SMALLEST_REAL_COUNT = 50  # some servers do not count, and report 0 or another small number
MARGIN = 0.9  # our count is an estimate


class TokenCounts:
    def __init__(self) -> None:
        self.last: tuple[Json, int] = ({"messages": []}, 0)  # the last whole request, and its count
        self.context = 0  # the server's limit, once we have seen it drop text

    def check(self, chat: Json, count: int) -> None:
        """Raise an error if the server counted clearly fewer tokens than we sent."""
        if count < SMALLEST_REAL_COUNT:
            return
        earlier, earlier_count = self.last
        sent = _pieces(chat["messages"])
        at_least = sent * MARGIN
        if added := _added_messages(earlier, chat):  # most of this request has an exact count already
            at_least = max(at_least, earlier_count + _pieces(added) * MARGIN)
        is_cut_to_fit = count >= SMALLEST_CONTEXT and count.bit_count() == 1  # exactly 4,096, for example
        if is_cut_to_fit or at_least > max(count, SMALLEST_CONTEXT * MARGIN):
            largest = max(SMALLEST_CONTEXT, count, earlier_count)
            self.context = 1 << (largest - 1).bit_length()  # the next power of two
        elif not count <= self.context < sent / MARGIN:
            self.last = (chat, count)
            return
        raise ContextFullError(
            f"The server counted only {count:,} tokens, so it has dropped a part of the request. "
            "To give Ollama a larger context, start it with OLLAMA_CONTEXT_LENGTH=32768."
        )


def _added_messages(earlier: Json, chat: Json) -> list[Json]:
    known = len(earlier["messages"])
    if not known or earlier != {**chat, "messages": chat["messages"][:known]}:
        return []
    added: list[Json] = chat["messages"][known:]
    # After a new prompt, a template may leave out the old reasoning. The count then falls for a good reason.
    has_reasoning = any(name.startswith("reasoning") for message in earlier["messages"] for name in message)
    return [] if has_reasoning and added and added[-1]["role"] == "user" else added


def _pieces(messages: list[Json]) -> int:
    texts = [message["content"] for message in messages if isinstance(message["content"], str)]
    texts += [call["function"]["arguments"] for each in messages for call in each.get("tool_calls", [])]
    return sum(PIECE.subn("", text)[1] for text in texts)
