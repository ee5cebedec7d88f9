"""The base class of all the JSON that this agent reads and stores, with readable error messages."""

import json
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from extensions.browser_agent.browser.hosts import Hosts
from runtime.outcome import AgentError

Json = dict[str, Any]
MOST_PROBLEMS_SHOWN = 5


class JsonModel(BaseModel):
    """Fields are snake_case here and camelCase outside."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, extra="forbid", frozen=True
    )

    @classmethod
    def read(cls, data: object, what: str, status: str = "invalid_input") -> Self:
        """Reads JSON text or parsed JSON. An error names each wrong field, and shows no secret."""
        try:
            if isinstance(data, str | bytes):
                return cls.model_validate_json(data)
            return cls.model_validate(data)
        except ValidationError as error:
            problems = [_describe(dict(problem)) for problem in error.errors(include_input=False)]
            raise AgentError(f"{what}: {'; '.join(problems[:MOST_PROBLEMS_SHOWN])}.", status=status) from None

    def as_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def _describe(problem: Json) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{name} is missing"
    if problem["type"] == "extra_forbidden":
        return f"there is no field called {name}"
    words = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{name}: {words}" if name else str(words)


def _readable(version: int) -> int:
    if version != 1:
        raise ValueError(f"this release reads version 1, not {version}. Upgrade Agent Smith")
    return version


def _host_patterns(value: object) -> object:
    if isinstance(value, str):
        is_list = value.lstrip().startswith('["')
        return json.loads(value) if is_list else [pattern.strip() for pattern in value.split(",")]
    return value


def _checked_hosts(patterns: list[str]) -> list[str]:
    if not Hosts(patterns).rules:
        raise ValueError("name at least one host")
    return patterns


Version = Annotated[int, AfterValidator(_readable)]
HostList = Annotated[list[str], BeforeValidator(_host_patterns), AfterValidator(_checked_hosts)]
# Some callers can put only text in a message's metadata.
OR_AS_TEXT = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
OR_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
