"""The server's settings. Each field is one: `max_polls` is API_AGENT_MAX_POLLS."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError

from extensions.api_agent.network.addresses import parse_url
from functions.errors import ToolError
from runtime.outcome import UsageError
from runtime.settings import Settings

PREFIX = "API_AGENT_"
MINIMUMS = {"max_tool_response_chars": 2000, "sql_memory_mb": 500, "poll_delay": 0, "schema_ttl": 0}


@dataclass(frozen=True)
class Options:
    key: str = field(default="", repr=False)
    allowed_targets: tuple[str, ...] = ()  # if this is empty, a caller may name any target
    max_turns: int = 30
    max_workers: int = 32
    max_tool_response_chars: int = 32_000
    max_response_mb: int = 100
    max_pages: int = 2000
    http_timeout: float = 60.0
    schema_ttl: float = 300.0
    sql_timeout: float = 30.0
    sql_memory_mb: int = 2000
    max_polls: int = 20
    poll_delay: float = 3.0
    enable_recipes: bool = True
    recipe_cache_size: int = 64
    otlp_endpoint: str = ""

    @classmethod
    def read(cls, settings: Settings) -> Self:
        given: dict[str, Any] = {}
        for option in fields(cls):
            name = PREFIX + option.name.upper()
            if text := settings.get(name):
                given[option.name] = _convert(name, text, option.default, MINIMUMS.get(option.name, 1))
        given["key"] = settings.key(f"{PREFIX}KEY")
        given.setdefault("otlp_endpoint", settings.get("OTEL_EXPORTER_OTLP_ENDPOINT"))
        options = cls(**given)
        try:
            for address in options.allowed_targets:
                parse_url(address, f"Each address in {PREFIX}ALLOWED_TARGETS")
            if options.otlp_endpoint:
                parse_url(options.otlp_endpoint, f"{PREFIX}OTLP_ENDPOINT (or OTEL_EXPORTER_OTLP_ENDPOINT)")
        except ToolError as error:
            raise UsageError(str(error)) from None
        return options


def _convert(name: str, text: str, default: object, least: int) -> object:
    if isinstance(default, tuple):
        return tuple(text.replace(",", " ").split()) or (text,)  # a single comma must not mean "any target"
    rule = Field(ge=least, allow_inf_nan=False) if type(default) in (int, float) else Field()
    kind: Any = Annotated[type(default), rule]
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        raise UsageError(f'{name} cannot be "{text}". {error.errors()[0]["msg"]}.') from None
