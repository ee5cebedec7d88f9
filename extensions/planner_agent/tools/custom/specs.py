"""Alfredo's way to add a tool: describe it in a ToolSpec, write a handler class, and register both."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Any

from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from functions.errors import ToolError
from functions.paths import resolve
from runtime.outcome import UsageError


class ModelFamily(StrEnum):
    GENERIC = auto()
    ANTHROPIC = auto()
    OPENAI = auto()
    GEMINI = auto()


@dataclass
class ToolParameter:
    """Its value is always a string."""

    name: str
    required: bool
    instruction: str
    usage: str = ""  # an example of a value


@dataclass
class ToolSpec:
    id: str
    name: str
    description: str
    variant: ModelFamily = ModelFamily.GENERIC
    parameters: Sequence[ToolParameter] = ()
    instruction: str | None = None  # it becomes part of the acting model's prompt


@dataclass(frozen=True)
class ToolResult:
    success: bool  # the call was run, and the tool did not fail; a command may still have exited with 1
    output: str = ""
    error: str | None = None

    @classmethod
    def ok(cls, output: str) -> "ToolResult":
        return cls(True, output)

    @classmethod
    def err(cls, error_msg: str) -> "ToolResult":
        return cls(False, error=error_msg)


class BaseToolHandler(ABC):
    """A handler is the user's own code, so it runs outside the sandbox. Each call gets a new one."""

    def __init__(self, cwd: str | Path | None = None) -> None:
        self.cwd = Path(cwd or ".").resolve()

    @abstractmethod
    def execute(self, params: dict[str, Any]) -> ToolResult: ...

    def validate_required_param(self, params: dict[str, Any], param_name: str) -> None:
        if params.get(param_name) is None:
            raise ToolError(f'"{param_name}" is missing')

    def resolve_path(self, path: str) -> Path:
        """A path outside the working directory raises an error, which the model gets as the result."""
        return resolve(self.cwd, path, "use")

    def get_relative_path(self, path: Path) -> str:
        return os.path.relpath(path, self.cwd)


class Registry:
    """Every agent that is made after a tool was registered gets that tool, unless it is given `tools`."""

    def __init__(self) -> None:
        self.specs: dict[str, ToolSpec] = {}
        self.handlers: dict[str, type[BaseToolHandler]] = {}

    def register_spec(self, spec: ToolSpec) -> None:
        """All models get the same spec. If a tool has several variants, we keep the generic one."""
        if spec.variant == ModelFamily.GENERIC or spec.id not in self.specs:
            self.specs[spec.id] = spec

    def register_handler(self, tool_id: str, handler_class: type[BaseToolHandler]) -> None:
        self.handlers[tool_id] = handler_class

    def clear(self) -> None:
        self.specs.clear()
        self.handlers.clear()

    def definitions(self) -> dict[str, ToolDefinition]:
        if incomplete := sorted(self.specs.keys() ^ self.handlers.keys()):
            raise UsageError(f'The tool "{incomplete[0]}" needs both register_spec and register_handler.')
        return {name: _definition(spec, self.handlers[name]) for name, spec in self.specs.items()}


def _definition(spec: ToolSpec, handler: type[BaseToolHandler]) -> ToolDefinition:
    required: dict[str, tuple[str, str]] = {}
    optional: dict[str, tuple[str, str]] = {}
    for parameter in spec.parameters:
        example = f" (Example: {parameter.usage})" if parameter.usage else ""
        group = required if parameter.required else optional
        group[parameter.name] = ("string", parameter.instruction + example)
    function = partial(_execute, handler)
    return ToolDefinition(
        spec.id, spec.description, function, required, optional, advice=spec.instruction or ""
    )


def _execute(handler: type[BaseToolHandler], context: ToolContext, /, **params: Any) -> str:
    result = handler(cwd=str(context.folder)).execute(params)
    if not result.success:
        raise ToolError((result.error or "the tool failed").removeprefix("Error: "))
    return result.output


registry = Registry()
