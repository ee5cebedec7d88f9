"""Gemini, through the google-genai SDK."""

import logging
import re
import ssl
import warnings
from functools import partial

import httpx2  # the SDK's own transport, whose errors it lets through
from google import genai
from google.genai import errors, types

from runtime.history import History
from runtime.models import base
from runtime.models.connection import Connection
from runtime.models.http_errors import HttpError

ADDRESS = "https://generativelanguage.googleapis.com"
TIMEOUT = 120  # seconds
THINKING = types.ThinkingConfig(thinking_level=types.ThinkingLevel.MEDIUM)  # with less, it may stop early
THINKING_REFUSED = re.compile(r"thinking|^(request contains an )?invalid argument\.?$", re.IGNORECASE)
OUR_SETTINGS: dict[str, object] = {
    "automatic_function_calling": types.AutomaticFunctionCallingConfig(disable=True),  # our loop does that
    "automatic_continuation": False,  # it has no limit on the requests that it makes
}


class Gemini:
    def __init__(
        self,
        name: str,
        key: str,
        *,
        key_name: str = "GEMINI_API_KEY",
        address: str = ADDRESS,
        timeout: float = TIMEOUT,
    ) -> None:
        self.name, self.key, self.key_name = name, key, key_name
        self.address, self.connection = address, Connection(address, timeout)
        self.accepts_thinking = True
        # The SDK warns about things that we handle ourselves, such as two keys or an unknown finish reason.
        logging.getLogger("google_genai").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", message=".* is not a valid ", module="google.genai")
        no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        options = types.HttpOptions(
            base_url=address,
            api_version="v1beta",  # the *-latest model names exist only there
            httpx_client=self.connection.client,
            # The SDK also prepares clients of its own. We never use them, so they need not load certificates.
            client_args={"verify": no_certificates},
            async_client_args={"trust_env": False, "ssl": no_certificates},
        )
        self.client = genai.Client(api_key=key, vertexai=False, http_options=options)

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        try:
            response = self._ask(model, contents, config)
            self.connection.has_replied = True
            return response
        except errors.APIError as error:
            retry_after = getattr(error.response, "headers", {}).get("Retry-After")
            refusal = HttpError(error.code, error.details, retry_after)
            raise refusal.error(model, self.key_name, [self.key]) from None
        except httpx2.HTTPError as error:
            raise self.connection.failure(error) from None
        except (ValueError, TypeError, AttributeError):  # the SDK raises these for HTML or unexpected JSON
            raise base.TransientError(f"{self.address} sent a reply that cannot be read.") from None

    def _ask(
        self, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        """Ask with our thinking level, unless the config has its own. If that is refused, ask without it."""
        send = partial(
            self.client.models.generate_content, model=model, contents=list(map(_for_gemini, contents))
        )
        config = config.model_copy(
            update=OUR_SETTINGS | {"system_instruction": config.system_instruction or None}
        )
        if config.thinking_config or not self.accepts_thinking:
            return send(config=config)
        try:
            return send(config=config.model_copy(update={"thinking_config": THINKING}))
        except errors.ClientError as error:
            if not (error.code == 400 and THINKING_REFUSED.search(str(error.message))):
                raise
        response = send(config=config)
        self.accepts_thinking = False  # only now do we know that the level was the cause
        return response


def _for_gemini(turn: types.Content) -> types.Content:
    """Leave out what we kept in a turn for an OpenAI-compatible server."""
    if not any(part.part_metadata for part in turn.parts or []):
        return turn
    parts = [part.model_copy(update={"part_metadata": None}) for part in turn.parts or [] if not part.thought]
    return types.Content(role=turn.role, parts=parts)
