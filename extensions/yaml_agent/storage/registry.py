"""Stores the registered tools. This module never runs their code."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from google.genai import types
from pydantic import Field

from extensions.yaml_agent.spec.agent_file import InputSchema, Json
from extensions.yaml_agent.spec.documents import Document, Section, Text, to_yaml
from functions.errors import ToolError
from functions.text import digest, write_atomically
from runtime.runs.files import lock, make_private_folder

LOCK_TIMEOUT = 30  # seconds


class Registered(Section):
    name: Text
    description: Text
    file: Text  # relative to the registry
    input_schema: InputSchema = None
    function: Text | None = None  # by default, the function has the tool's name
    created_by: Text | None = None
    agent: Text | None = None  # the folder of the agent that registered it. Without one, it is the user's
    registered_at: Text | None = None  # AgentForge's registry has this key

    @property
    def declaration(self) -> types.FunctionDeclaration:
        schema = self.input_schema or {"type": "object"}
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=schema
        )


class Manifest(Section):
    version: Literal[1] = 1
    tools: list[Registered] = Field(default=[])


class Registry:
    def __init__(self, home: Path) -> None:
        self.folder = home / "tool_registry"
        self.manifest = self.folder / "registry.yaml"
        self._parsed: tuple[bytes, dict[str, Registered]] | None = None  # parsing YAML is slow

    def tools(self) -> dict[str, Registered]:
        """We read the file every time, so that a running server sees what another process registers."""
        if not self.manifest.exists():
            return {}
        stored, parsed = self.manifest.read_bytes(), self._parsed
        if parsed is None or parsed[0] != stored:
            tools = Document.read(self.manifest).parse(Manifest).tools
            parsed = self._parsed = stored, {tool.name: tool for tool in tools}
        return dict(parsed[1])

    def declarations(self) -> dict[str, types.FunctionDeclaration]:
        return {name: tool.declaration for name, tool in self.tools().items()}

    def add(
        self,
        name: str,
        description: str,
        schema: Json,
        module: str,
        files: Mapping[str, bytes],
        **more: str | None,
    ) -> Registered:
        """Each version gets its own folder, so the old version works until the manifest is replaced."""
        version = f"{name}-{digest(repr(sorted(files.items())).encode())[:12]}"
        tool = Registered(
            name=name, description=description, file=f"{version}/{module}", input_schema=schema, **more
        )
        make_private_folder(self.folder)
        with ExitStack() as held:
            self._wait_for_lock(held)
            if tool.agent and self.tools().get(name, tool).agent != tool.agent:
                raise ToolError(f'not registered: somebody else has a tool "{name}". Choose another name.')
            make_private_folder(self.folder / version)
            for file_name, data in files.items():
                write_atomically(self.folder / version / file_name, data)
            manifest = Manifest(tools=list((self.tools() | {name: tool}).values()))
            write_atomically(self.manifest, to_yaml(manifest.model_dump(exclude_none=True)).encode())
        return tool

    def _wait_for_lock(self, held: ExitStack) -> None:
        for _ in range(LOCK_TIMEOUT * 100):
            with suppress(BlockingIOError):
                return held.enter_context(lock(self.folder))
            time.sleep(0.01)
        raise ToolError("the registry is busy, so nothing was registered")
