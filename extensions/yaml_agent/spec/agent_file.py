"""The format of agent.yaml, version 1. Editors show the docstrings as help, through the JSON Schema."""

import json
import re
from typing import Annotated, Any, Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from extensions.yaml_agent.spec.documents import Section, Text, Texts, as_list
from extensions.yaml_agent.spec.variables import FilledNumber, FilledText

Json = dict[str, Any]
TOTAL_CYCLES_FACTOR = 4
HOST = re.compile(r"(?P<name>(\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:]+\])(:(?P<port>\d{1,5}))?")


def check_host(written: str) -> str:
    if not HOST.fullmatch(written.lower()):
        raise ValueError(f'"{written}" is not a host. Write example.com, *.example.com or localhost:8000.')
    return written.lower()


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _short_for(key: str) -> Any:
    """Let plain text stand for a section that has only this key."""
    return lambda value: {key: value} if isinstance(value, str) else value


def _read_schema(value: Any) -> Any:
    try:
        schema = json.loads(value if isinstance(value, str) else json.dumps(value))
        Draft202012Validator.check_schema(schema)
    except (ValueError, TypeError) as error:
        raise ValueError(f"this is not valid JSON ({error}). Fix it, or write it as YAML.") from None
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema ({error.message}). Fix that part.") from None
    if schema == {}:  # AgentForge writes this when no schema was given
        return None
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError('it must describe named arguments. Give it "type": "object" and "properties".')
    return schema


InputSchema = Annotated[Json | None, BeforeValidator(_read_schema, json_schema_input_type=Json | str | None)]
Host = Annotated[FilledText, AfterValidator(check_host)]
TextOrList = BeforeValidator(as_list, json_schema_input_type=list[str] | str)
NumberOrList = BeforeValidator(as_list, json_schema_input_type=list[int | str] | int | str)


class Persona(Section):
    """Who the agent is. Plain text stands for the role."""

    role: str = "You are a helpful assistant."
    tone: str = ""
    style: str = ""
    personality: str = ""
    instructions: str = ""


class ToolUse(Section):
    """A built-in or registered tool. Plain text stands for the name."""

    name: Text
    required: bool = False
    """The tool must run for every request. If it needs no arguments, it runs before the model is asked."""
    description: str = ""
    """Replaces the tool's own description."""
    when_to_use: str = ""
    when_not_to_use: str = ""
    input_schema: InputSchema = None
    """Replaces the tool's own JSON Schema. Write it as YAML, or as a JSON string."""
    output_schema: str = ""
    """AgentForge's key. It is added to the description."""
    category: str = ""
    """AgentForge's key. It is added to the description."""
    status: str = ""
    """AgentForge's key. It is added to the description."""


class Access(Section):
    """Everything that the agent's tools can reach. Folders are relative to this file."""

    read: Annotated[list[FilledText], TextOrList] = Field(default=[])
    """Folders that the agent can read."""
    workdir: FilledText | None = None
    """The one folder that the agent can change, and where commands run. It is created when needed."""
    hosts: Annotated[list[Host], TextOrList] = Field(default=[])
    """Hosts for http_get, such as example.com, *.example.com or localhost:8000."""
    chats: Annotated[list[FilledNumber], NumberOrList] = Field(default=[])
    """Telegram chat ids that may use the bot, and that send_telegram may write to."""


class MemoryWindow(Section):
    enabled: bool = True
    max_turns: int = Field(default=10, ge=0, le=1_000_000)
    """How many questions, each with its answer, a conversation keeps whole. 0 keeps all of them."""
    policy: Annotated[Literal["truncate", "summarize"], BeforeValidator(_lower)] = "truncate"
    """Older turns are dropped (truncate), or kept as one short line each (summarize)."""
    type: str = ""
    """AgentForge's key. The value none switches the memory off."""


class Worker(Section):
    name: Text
    agent_dir: FilledText
    """Relative to this file (../lab-ops), or to the project that holds agents/ (agents/lab-ops)."""
    description: str = ""


class Workflow(Section):
    mode: Annotated[Literal["respond_or_tool", "respond"], BeforeValidator(_lower)] = "respond_or_tool"
    max_tool_cycles: int = Field(default=10, ge=1)
    """How many turns the model gets with tools. After that it gets one more turn, without tools."""
    max_total_cycles: int | None = Field(default=None, ge=1)
    """The same limit for this agent and all its workers together. Default: four times max_tool_cycles."""
    reflection_rounds: int = Field(default=0, ge=0)
    agents: list[Worker] = Field(default=[])
    """The only agents that this one can delegate to."""
    multi_turn: bool | None = None
    """AgentForge's key. If false, nothing is remembered. If true, a server remembers even without memory."""

    @property
    def total_cycles(self) -> int:
        return self.max_total_cycles or TOTAL_CYCLES_FACTOR * self.max_tool_cycles


class Guardrails(Section):
    must: Texts = Field(default=[])
    """The model is told these rules, and each answer is checked against them."""
    must_not: Texts = Field(default=[])
    """The model is told these rules, and each answer is checked against them."""
    optional: Texts = Field(default=[])
    """The model is told that it may do these things. They are not checked."""


class Eval(Section):
    judge_model: FilledText | None = None
    """A gemini-* model, or a model on the agent's server. Default: the agent's own model."""
    criteria: Texts = Field(default=[])
    notes: str = ""
    """The judge sees this text with every case."""
    user_score_enabled: bool = False
    """AgentForge's key. It has no effect."""


class Deployment(Section):
    provider: Annotated[Literal["ollama", "gemini", "openai", "mock"], BeforeValidator(_lower)] = "ollama"
    model: FilledText | None = None
    fallback_model: FilledText | None = None
    """Another model on the same server. It takes over a request when the first model fails."""
    base_url: FilledText | None = None
    """The address of an OpenAI-compatible API, such as http://localhost:11434/v1."""

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.provider == "gemini" and self.base_url:
            raise ValueError("the provider gemini takes no base_url. Remove it, or use the provider openai.")
        if self.base_url and not re.fullmatch(r"https?://[^\s@?]+", self.base_url):
            raise ValueError("base_url must be like http://localhost:11434/v1. A key goes in AGENT_API_KEY.")
        return self


class Identity(Section):
    """AgentForge's form of name (id), description (purpose) and persona.role (name and purpose)."""

    id: Text | None = None
    name: Text | None = None
    purpose: str = ""


class Channel(Section):
    """AgentForge's key. It has no effect, because the command chooses the channel."""

    type: str = ""
    interface: str = ""


class Output(Section):
    """AgentForge's key. The model is asked to answer in this form, unless it is text."""

    mode: str = "text"
    format: str = "text"


class ModelPolicy(Section):
    """AgentForge's form of deployment.model and deployment.fallback_model."""

    default_model: FilledText | None = None
    fallback_model: FilledText | None = None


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

    # Only AgentForge's files use the keys below. See agentforge.py.
    spec_version: str | float = ""
    """AgentForge's key. With it, the file gets AgentForge's defaults."""
    agent: Identity = Field(default_factory=Identity)
    channel: Channel = Field(default_factory=Channel)
    output: Output = Field(default_factory=Output)
    model_policy: ModelPolicy = Field(default_factory=ModelPolicy)

    @property
    def must_rules(self) -> list[str]:
        required = [f"call {use.name} before answering" for use in self.tools if use.required]
        return [*self.guardrails.must, *required]


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **AgentSpec.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"
