"""Telegram's Bot API, for the channel and for send_telegram. The token is in every URL, so none is shown."""

import logging
import re
from collections.abc import Iterator
from threading import Event
from typing import Any, Self

import httpx2

from runtime.models.http_errors import is_loopback
from runtime.outcome import AgentError, UsageError
from runtime.settings import Settings

ADDRESS = "https://api.telegram.org"
TOKEN = "TELEGRAM_BOT_TOKEN"
LONGEST_MESSAGE = 4096  # in UTF-16 units, of which an emoji takes two
POLL_SECONDS = 30
TRIES = 5


class TelegramError(AgentError):
    """Telegram refused, and would refuse again."""


class OutageError(TelegramError):
    """Telegram could not be reached, or failed. That tends to pass."""


class BotApi:
    def __init__(self, settings: Settings) -> None:
        self.token = settings.get(TOKEN)
        self.address = settings.get("TELEGRAM_API_URL", ADDRESS).rstrip("/")
        if not self.token:
            raise UsageError(f"{TOKEN} is not set. Get a token from @BotFather, and set it or pass --token.")
        if not re.fullmatch(r"\d+:[\w-]+", self.token, re.ASCII):
            raise UsageError(
                "The bot's token should look like 123456:ABC... Paste it with nothing around it."
            )
        if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[\w./-]*)?", self.address, re.ASCII):
            raise UsageError(f"TELEGRAM_API_URL must be an address such as {ADDRESS}.")
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # below that, it logs each URL
        self.client = httpx2.Client(timeout=POLL_SECONDS + 15, trust_env=not is_loopback(self.address))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def call(self, method: str, cancel: Event, tries: int = TRIES, **arguments: Any) -> Any:
        """A 429 is waited out for as long as Telegram asks, and does not count as a try."""
        failures = 0
        while True:
            status, body = self._post(method, arguments)
            if body.get("ok"):
                return body.get("result")
            words = str(body.get("description", "no message")).replace(self.token, "[hidden key]")
            if status == 429:
                wait = max(1, (body.get("parameters") or {}).get("retry_after", 5))
            elif status in (401, 404):
                raise TelegramError(f"Telegram did not accept the token. Check {TOKEN}, or --token.")
            elif 400 <= status < 500:
                raise TelegramError(f"Telegram refused {method} ({status}): {words}")
            elif (failures := failures + 1) >= tries:
                raise OutageError(f"{self.address} did not answer {method} ({words}). Check the connection.")
            else:
                wait = 2 ** (failures - 1)
            if cancel.wait(wait):
                raise OutageError(f"Stopped while waiting to repeat {method}.")

    def _post(self, method: str, arguments: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        try:
            response = self.client.post(f"{self.address}/bot{self.token}/{method}", json=arguments)
            return response.status_code, dict(response.json())
        except (httpx2.HTTPError, ValueError, TypeError, RuntimeError) as error:  # the last: we have closed
            return 503, {"description": type(error).__name__}

    def send(self, chat: int, text: str, cancel: Event, **arguments: Any) -> None:
        """With no parse_mode, so that whatever a model writes stays text."""
        for piece in split(text):
            self.call("sendMessage", cancel, chat_id=chat, text=piece, **arguments)


def split(text: str) -> Iterator[str]:
    """Pieces that each fit in a message, cut after a line or a word where there is one."""
    while text:
        fits = text[:LONGEST_MESSAGE].encode("utf-16-le")[: 2 * LONGEST_MESSAGE]
        piece = fits.decode("utf-16-le", errors="ignore")
        if len(piece) < len(text):
            half = len(piece) // 2
            piece = piece[: piece.rfind("\n", half) + 1 or piece.rfind(" ", half) + 1 or None]
        text = text[len(piece) :]
        if piece.strip():  # Telegram refuses a blank message
            yield piece
