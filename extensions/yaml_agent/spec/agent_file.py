"""The format of agent.yaml, version 1. The docstrings become the JSON Schema's help for editors."""

import json
import re
from typing import Annotated, Any, Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from extensions.yaml_agent.spec.documents import Numbers, Section, Text, Texts
from extensions.yaml_agent.tools.web import check_host

Json = dict[str, Any]
TREE_FACTOR = 4


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _short_for(key: str) -> Any:
    return lambda value: {key: value} if isinstance(value, str) else value


def _read_schema(value: Any) -> Any:
    try:
        schema = json.loads(value if isinstance(value, str) else json.dumps(value))
        Draft202012Validator.check_schema(schema)
    except (ValueError, TypeError) as error:
        raise ValueError(f"this is not valid JSON ({error}). Fix it, or write it as YAML.") from None
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema ({error.message}). Fix that part.") from None
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError('it must describe named arguments. Give it "type": "object" and "properties".')
    return schema


def _check_hosts(hosts: list[str]) -> list[str]:
    return [check_host(host) for host in hosts]


InputSchema = Annotated[Json, BeforeValidator(_read_schema, json_schema_input_type=Json | str)]


class Persona(Section):
    """Who the agent is. Plain text stands for the role."""

    role: str = "You are a helpful assistant."
    tone: str = ""
    style: str = ""
    instructions: str = ""


class ToolUse(Section):
    """A built-in or registered tool. Plain text stands for the name."""

    name: Text
    description: str = ""
    """Replaces the tool's own description."""
    when_to_use: str = ""
    when_not_to_use: str = ""
    input_schema: InputSchema | None = None
    """Replaces the tool's own JSON Schema. Write it as YAML, or as a JSON string."""


class Access(Section):
    """All that the agent's tools can reach. Folders are relative to this file."""

    read: Texts = Field(default=[])
    """Folders that it can read."""
    workdir: Text | None = None
    """The one folder that it can change, and where commands run. It is made when first needed."""
    hosts: Annotated[Texts, AfterValidator(_check_hosts)] = Field(default=[])
    """For http_get: example.com, *.example.com or localhost:8000."""
    chats: Numbers = Field(default=[])
    """Telegram chat ids that may use the bot, and that send_telegram may write to."""


class MemoryWindow(Section):
    enabled: bool = True
    max_turns: int = Field(default=10, ge=1, le=1_000_000)
    """How many questions, each with its answer, a conversation keeps."""


class Worker(Section):
    name: Text
    agent_dir: Text
    """Relative to this file (../lab-ops), or to the project that holds agents/ (agents/lab-ops)."""
    description: str = ""


class Workflow(Section):
    mode: Annotated[Literal["respond_or_tool", "respond"], BeforeValidator(_lower)] = "respond_or_tool"
    max_tool_cycles: int = Field(default=10, ge=1)
    """Model turns with tools. When they run out, the model answers once more, without."""
    max_total_cycles: int | None = Field(default=None, ge=1)
    """The same for this agent and all its workers together. Default: four times max_tool_cycles."""
    reflection_rounds: int = Field(default=0, ge=0)
    agents: list[Worker] = Field(default=[])
    """The only agents that this one can delegate to."""

    @property
    def total_cycles(self) -> int:
        return self.max_total_cycles or TREE_FACTOR * self.max_tool_cycles


class Guardrails(Section):
    must: Texts = Field(default=[])
    """Told to the model."""
    must_not: Texts = Field(default=[])
    """Told to the model, which then judges each answer against them."""


class Eval(Section):
    judge_model: Text | None = None
    """A gemini-* model, or one on the agent's server. Default: the agent's own."""
    criteria: Texts = Field(default=[])


class Deployment(Section):
    provider: Annotated[Literal["ollama", "gemini", "openai", "mock"], BeforeValidator(_lower)] = "ollama"
    model: Text | None = None
    base_url: Text | None = None
    """The address of an OpenAI-compatible API, such as http://localhost:11434/v1."""

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "openai" and not (self.model and self.base_url):
            raise ValueError("the provider openai has no defaults. Add both model and base_url.")
        if self.provider == "gemini" and self.base_url:
            raise ValueError("the provider gemini takes no base_url. Remove it, or use the provider openai.")
        if self.base_url and not re.fullmatch(r"https?://[^\s@?]+", self.base_url):
            raise ValueError("base_url must be like http://localhost:11434/v1. A key goes in AGENT_API_KEY.")
        return self


class AgentSpec(Section):
    """An agent for Agent Smith's YAML extension."""

    version: Literal[1] = 1
    name: Text | None = None
    """Default: the name of this file's folder."""
    description: str = ""
    persona: Annotated[Persona, BeforeValidator(_short_for("role"), json_schema_input_type=Persona | str)] = (
        Field(default_factory=Persona)
    )
    tools: list[
        Annotated[ToolUse, BeforeValidator(_short_for("name"), json_schema_input_type=ToolUse | str)]
    ] = Field(default=[])
    access: Access = Field(default_factory=Access)
    memory: MemoryWindow = Field(default_factory=MemoryWindow)
    workflow: Workflow = Field(default_factory=Workflow)
    guardrails: Guardrails = Field(default_factory=Guardrails)
    eval: Eval = Field(default_factory=Eval)
    deployment: Deployment = Field(default_factory=Deployment)


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **AgentSpec.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"
