"""Sends an OpenAI or Anthropic model's name to that provider, with that provider's own key.

Both providers have an OpenAI-compatible server, so the core's code for --base-url does the work.
"""

import re
from dataclasses import dataclass, replace

from extensions.common.model_wrapper import Request, Response, Wrapper
from runtime.models import connect as core
from runtime.models.base import Model, ModelError
from runtime.outcome import AgentError
from runtime.settings import Settings
from sandbox.own_files import env_files

OPENAI_DEFAULT = "gpt-4.1-mini"


@dataclass(frozen=True)
class Provider:
    prefix: str  # a regular expression for the start of its models' names; what it matches is removed
    key_name: str
    url_name: str
    default_url: str
    url_ending: str = ""

    def url(self, settings: Settings) -> str:
        url = settings.get(self.url_name, self.default_url).rstrip("/")
        return url.removesuffix(self.url_ending) + self.url_ending


OPENAI = Provider(
    r"openai[:/]|(?=gpt-|chatgpt-|o\d)", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"
)
ANTHROPIC = Provider(
    r"anthropic[:/]|(?=claude-)",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "https://api.anthropic.com",
    "/v1",
)
PROVIDERS = (OPENAI, ANTHROPIC)


def provider_of(name: str) -> Provider | None:
    return next((provider for provider in PROVIDERS if re.match(provider.prefix, name)), None)


def provider_keys(settings: Settings) -> tuple[str, ...]:
    keys = (values.get(provider.key_name) for values in settings.sources.values() for provider in PROVIDERS)
    return tuple(key.strip() for key in keys if key)


def connect(settings: Settings, name: str, base_url: str | None = None) -> Model:
    """With a base URL, every name goes to that server as it is written."""
    if base_url or (provider := provider_of(name)) is None:
        return core.connect(settings, name, base_url)
    if not (key := settings.key(provider.key_name)):
        raise AgentError(
            f"{name} needs {provider.key_name}, which is not set. "
            f"Set it in the environment, or in {env_files()[-1]}."
        )
    only_this_key = Settings({provider.key_name: {"AGENT_API_KEY": key}})
    name = re.sub(f"^(?:{provider.prefix})", "", name)
    model = core.connect(only_this_key, name, provider.url(settings))

    def send(request: Request) -> Response:
        try:
            return request.send_to(model)
        except ModelError as error:  # the message about a wrong key must name this provider's setting
            error.args = (str(error).replace("AGENT_API_KEY", provider.key_name),)
            error.outcome = replace(error.outcome, problem=str(error))
            raise

    return Wrapper(name, send)
