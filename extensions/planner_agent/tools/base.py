"""What a built-in tool is, and what it has to work with once a run has begun."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from google.genai import types

import config
from runtime.agent import Turns
from runtime.runs.run import Run
from runtime.tools import Result, Tool


@dataclass(frozen=True)
class Bench:
    run: Run
    turns: Turns = field(default_factory=Turns)
    ask: Callable[[str, str], str] | None = None  # None where there is no terminal
    vision_model: str | None = None
    allowed_hosts: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # for commands

    @property
    def folder(self) -> Path:
        return self.run.folder


@dataclass(frozen=True)
class Builtin:
    """A tool that is not yet tied to a run. Its function takes a Bench first."""

    name: str
    description: str
    function: Callable[..., str | Result]
    required: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # name -> (type, description)
    optional: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    read_only: bool = False
    advice: str = ""  # for the prompt's {tool_instructions}
    folder: Path | None = None  # the folder that a user asked to have it for

    @property
    def declaration(self) -> types.FunctionDeclaration:
        arguments = {**self.required, **self.optional}
        properties = {name: {"type": kind, "description": text} for name, (kind, text) in arguments.items()}
        schema = {"type": "object", "properties": properties, "required": list(self.required)}
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=schema
        )

    def at(self, bench: Bench) -> Tool:
        return Tool(self.declaration, partial(self.function, bench), self.read_only)


def capped(text: str, advice: str, limit: int = config.MAX_CHARS) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[...Cut at {limit:,} of {len(text):,} characters. {advice}]"
