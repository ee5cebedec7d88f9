"""How a tool is defined, and what its function is given when a run calls it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from google.genai import types

import config
from extensions.common.declarations import argument, declare
from runtime.agent import Turns
from runtime.runs.run import Run
from runtime.tools import Result, Tool


@dataclass(frozen=True)
class ToolContext:
    run: Run
    turns: Turns = field(default_factory=Turns)
    ask: Callable[[str, str], str] | None = None  # None if there is no terminal
    vision_model: str | None = None
    allowed_hosts: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)  # more variables for commands

    @property
    def folder(self) -> Path:
        return self.run.folder


@dataclass(frozen=True)
class ToolDefinition:
    """A tool that does not belong to a run yet. The first argument of its function is a ToolContext."""

    name: str
    description: str
    function: Callable[..., str | Result]
    required: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # name -> (type, description)
    optional: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    read_only: bool = False
    advice: str = ""  # it becomes part of the prompt's {tool_instructions}
    folder: Path | None = None  # set if the user asked for this tool with a `cwd`

    @property
    def declaration(self) -> types.FunctionDeclaration:
        described = {**self.required, **self.optional}
        arguments = {name: argument(kind, text) for name, (kind, text) in described.items()}
        return declare(self.name, self.description, " ".join(self.required), **arguments)

    def bind(self, context: ToolContext) -> Tool:
        return Tool(self.declaration, partial(self.function, context), self.read_only)


AnyTool = ToolDefinition | Tool


def cut_to_limit(text: str, advice: str, limit: int = config.MAX_CHARS) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[...Cut at {limit:,} of {len(text):,} characters. {advice}]"
