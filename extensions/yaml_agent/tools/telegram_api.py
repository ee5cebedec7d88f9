"""Telegram's Bot API, for the bot and for send_telegram. Every URL holds the token, so we never show one."""

import logging
import re
from collections.abc import Iterator
from threading import Event
from typing import Any

import httpx2

from runtime.models.connection import is_loopback
from runtime.outcome import AgentError, UsageError
from runtime.settings import MASK, Settings

ADDRESS = "https://api.telegram.org"
TOKEN = "TELEGRAM_BOT_TOKEN"
LONGEST_MESSAGE = 4096  # in UTF-16 units, of which an emoji takes two
POLL_SECONDS = 30
TRIES = 5


class TelegramError(AgentError):
    """Telegram refused the request. Sending it again would not help."""


class OutageError(TelegramError):
    """A temporary error: Telegram could not be reached, or its server failed."""


class ConflictError(OutageError):
    """Somebody else is reading this bot's messages. Just after a restart, that may be our own last poll."""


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
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # at lower levels it logs each URL
        self.client = httpx2.Client(timeout=POLL_SECONDS + 15, trust_env=not is_loopback(self.address))

    def close(self) -> None:
        self.client.close()

    def call(self, method: str, cancel: Event, tries: int = TRIES, **arguments: Any) -> Any:
        """After a 429 we wait for as long as Telegram asks. That does not count as a try."""
        failures = 0
        while True:
            status, body = self._post(method, arguments)
            if body.get("ok"):
                return body.get("result")
            words = str(body.get("description", "no message")).replace(self.token, MASK)
            if status == 429:
                wait = max(1, (body.get("parameters") or {}).get("retry_after", 5))
            elif status in (401, 404):
                raise TelegramError(f"Telegram did not accept the token. Check {TOKEN}, or --token.")
            elif status == 409:
                raise ConflictError(f"Telegram refused {method} (409): {words}. Is another copy running?")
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
        except (httpx2.HTTPError, ValueError, TypeError, RuntimeError) as error:  # RuntimeError: we closed it
            return 503, {"description": type(error).__name__}

    def send(self, text: str, cancel: Event, **address: Any) -> None:
        """We send no parse_mode, so whatever a model writes stays plain text."""
        for piece in split(text):
            self.call("sendMessage", cancel, text=piece, **address)


def split(text: str) -> Iterator[str]:
    """Yield pieces that each fit in one message. We cut after a line or a word if we can."""
    while text:
        fits = text[:LONGEST_MESSAGE].encode("utf-16-le")[: 2 * LONGEST_MESSAGE]
        piece = fits.decode("utf-16-le", errors="ignore")
        if len(piece) < len(text):
            half = len(piece) // 2
            piece = piece[: piece.rfind("\n", half) + 1 or piece.rfind(" ", half) + 1 or None]
        text = text[len(piece) :]
        if piece.strip():  # Telegram refuses a blank message
            yield piece
