"""Gemini, through the google-genai SDK."""

import logging
import re
import ssl
import warnings

import httpx2  # the SDK's own transport, whose errors it lets through
from google import genai
from google.genai import errors, types

from runtime.events import Tokens
from runtime.models import base
from runtime.models.base import ModelError, Reply, Request
from runtime.models.errors import Refusal, is_loopback

ADDRESS = "https://generativelanguage.googleapis.com"
TIMEOUT = 120  # seconds
THINKING = types.ThinkingConfig(thinking_level=types.ThinkingLevel.MEDIUM)  # less can end tool work early
THINKING_REFUSED = re.compile(r"thinking|^(request contains an )?invalid argument\.?$", re.IGNORECASE)
MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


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
        self.address, self.timeout = address, timeout
        self.thinking: types.ThinkingConfig | None = THINKING
        # The SDK warns of things that we settle or report ourselves: two keys, an unknown finish reason.
        logging.getLogger("google_genai").setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", message=".* is not a valid ", module="google.genai")
        options = types.HttpOptions(
            base_url=address,
            api_version="v1beta",  # the *-latest model names exist only there
            timeout=int(timeout * 1000),
            client_args={"trust_env": not is_loopback(address), "follow_redirects": False},
            # The SDK builds an async client too. We never use it, so it is spared loading certificates.
            async_client_args={"trust_env": False, "ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)},
        )
        try:
            self.client = genai.Client(api_key=key, vertexai=False, http_options=options)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            advice = "Check SSL_CERT_FILE, and proxy settings such as ALL_PROXY."
            raise ModelError(f"Cannot set up a connection ({type(error).__name__}). {advice}") from error

    def generate(self, request: Request) -> Reply:
        try:
            return read_response(self._ask(request))
        except errors.APIError as error:
            retry_after = getattr(error.response, "headers", {}).get("Retry-After")
            refusal = Refusal(error.code, error.details, retry_after)
            raise refusal.error(self.name, self.key_name, self.key) from None
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise base.UnreachableError(f"Cannot reach {self.address} ({error}).") from None
        except httpx2.TimeoutException:
            raise base.PassingError(f"{self.address} timed out after {self.timeout:g} s.") from None
        except httpx2.HTTPError:
            raise base.PassingError(f"The connection to {self.address} was dropped.") from None
        except (ValueError, TypeError, AttributeError):  # the SDK's ways of meeting HTML or an odd shape
            raise base.PassingError(f"{self.address} sent a reply that cannot be read.") from None

    def _ask(self, request: Request) -> types.GenerateContentResponse:
        try:
            return self._send(request, self.thinking)
        except errors.ClientError as error:
            if not (self.thinking and error.code == 400 and THINKING_REFUSED.search(str(error.message))):
                raise
        response = self._send(request, None)
        self.thinking = None  # only now do we know that the level was the cause
        return response

    def _send(self, request: Request, thinking: types.ThinkingConfig | None) -> types.GenerateContentResponse:
        declarations = list(request.declarations)
        config = types.GenerateContentConfig(
            system_instruction=request.system_prompt or None,
            tools=[types.Tool(function_declarations=declarations)] if declarations else None,
            thinking_config=thinking,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),  # that is our loop
            automatic_continuation=False,  # it has no cap on the requests that it makes
        )
        return self.client.models.generate_content(model=self.name, contents=request.history, config=config)


def read_response(response: types.GenerateContentResponse) -> Reply:
    """The Reply in a response, or the reason why it has none. Nearly any field can be absent."""
    if response.prompt_feedback and (blocked := response.prompt_feedback.block_reason):
        raise ModelError(f"The prompt was blocked ({blocked.value}). Word it differently.", status="blocked")
    candidate = response.candidates[0] if response.candidates else types.Candidate()
    is_stated = candidate.finish_reason != types.FinishReason.FINISH_REASON_UNSPECIFIED
    reason = candidate.finish_reason.value if candidate.finish_reason and is_stated else "STOP"
    # A kind of part that the SDK does not know would go back as {}, which the server refuses.
    sent = (candidate.content and candidate.content.parts) or []
    parts = [part for part in sent if part.model_dump(exclude_none=True)]
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    counts = (usage.prompt_token_count, usage.candidates_token_count, usage.thoughts_token_count)
    reply = Reply(types.Content(role="model", parts=parts), Tokens(*(count or 0 for count in counts)))

    if reason in ("MAX_TOKENS", "CONTINUATION"):
        raise base.cut_off(reason, reply.text)
    if reason in MALFORMED:
        raise base.UnusableReplyError(f"The model's reply was malformed ({reason}).")
    if reason in ("STOP", "OTHER") and not (reply.calls or reply.text.strip()):
        raise base.UnusableReplyError(f"The model's reply was empty ({reason}).")
    if reason != "STOP":
        raise ModelError(
            f"The model stopped early ({reason}). Word the prompt differently.", status="blocked"
        )
    return reply
