"""Makes a Model from a model's name and the settings."""

import re
from typing import Any
from urllib.parse import urlsplit

import config
from runtime.models import gemini
from runtime.models.base import Model
from runtime.models.openai_compatible import OpenAICompatible
from runtime.models.schema_mode import SchemaMode
from runtime.outcome import UsageError
from runtime.settings import Settings


def choose(
    settings: Settings, name: str | None = None, base_url: str | None = None
) -> tuple[str, str | None]:
    """Return the model's name and its server (None for Gemini). A flag beats a setting or a default."""
    base_url = settings.get("AGENT_BASE_URL") if base_url is None else base_url.strip()
    name = (name or "").strip() or settings.get("AGENT_MODEL")
    if base_url and not name:
        raise UsageError("--base-url needs a model's name too. Give it with --model or AGENT_MODEL.")
    return name or config.MODEL, base_url or None


def connect(
    settings: Settings, name: str, base_url: str | None = None, extra_body: dict[str, Any] | None = None
) -> Model:
    """One Model can serve many threads at once. Each kind of server gets only its own key."""
    if base_url:
        _check_address(base_url, "--base-url (or AGENT_BASE_URL)")
        key = settings.key("AGENT_API_KEY")
        body = (extra_body or {}) | settings.json_object("AGENT_EXTRA_BODY")
        server = OpenAICompatible(
            name, base_url, key, extra_body=body, extra_headers=settings.extra_headers()
        )
        if (calls := settings.get("AGENT_CALLS", "auto").lower()) not in ("auto", "schema"):
            raise UsageError(
                f'AGENT_CALLS in {settings.source_of("AGENT_CALLS")} must be "auto" or "schema".'
            )
        return SchemaMode(server, is_on=calls == "schema")
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", name, re.ASCII) or ".." in name:
        raise UsageError(f'"{name}" is not a Gemini model. For a model on another server, add --base-url.')
    address = settings.get("GOOGLE_GEMINI_BASE_URL", gemini.ADDRESS)
    _check_address(address, "GOOGLE_GEMINI_BASE_URL")
    key_name = settings.gemini_key_name()
    return gemini.Gemini(name, settings.key(key_name), key_name=key_name, address=address)


def _check_address(url: str, setting: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[^!-~]", url):
        raise UsageError(f"{setting} must be an address such as http://localhost:11434/v1.")
    # Addresses are shown and saved, so they must hold no secret. Azure's api-version is not one.
    if "@" in parts.netloc or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise UsageError(f"{setting} must hold no password or query. A key goes in AGENT_API_KEY.")
