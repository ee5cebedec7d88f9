"""One agent's tools for one request, bound to what its file lets it reach."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import Any

from extensions.yaml_agent.agent.loading import Definition
from extensions.yaml_agent.storage.memory import Memory
from extensions.yaml_agent.storage.registry import Registered, Registry
from extensions.yaml_agent.tools import custom_tools
from extensions.yaml_agent.tools.catalog import BUILT_IN, READ_ONLY, declarations_for
from extensions.yaml_agent.tools.folders import TAIL_LINES
from extensions.yaml_agent.tools.health import system_health
from extensions.yaml_agent.tools.telegram_api import BotApi
from extensions.yaml_agent.tools.web import fetch
from functions.actions import Announce
from functions.errors import ToolError
from functions.get_file_content import get_file_content
from functions.paths import resolve_for_reading, resolve_for_writing
from functions.running_tests import pytest_environment
from functions.text import encodable, fingerprint
from functions.write_file import write_file
from runtime.outcome import AgentError
from runtime.settings import Settings, hide
from runtime.tools import Result, Tool
from sandbox import Sandbox


@dataclass(frozen=True)
class Shared:
    """What all agents of one process have in common."""

    settings: Settings
    secrets: tuple[str, ...]
    memory: Memory
    registry: Registry

    def clean(self, text: str) -> str:
        """Text that is fit to store or to send out."""
        return hide(encodable(text), self.secrets)


@dataclass
class Toolbox:
    agent: Definition
    shared: Shared
    cancel: Event
    delegate: Callable[[str, str], str | Result]
    held: ExitStack  # closes the sandbox, if one was needed
    tools: list[Tool] = field(default_factory=list)  # the loop reads this very list at every turn

    def fill(self) -> list[Tool]:
        names = {use.name for use in self.agent.spec.tools}
        needs_registry = "register_tool_file" in names or not names <= BUILT_IN.keys()
        registered = self.shared.registry.tools() if needs_registry else {}
        self.tools.clear()
        for declared in declarations_for(self.agent.spec, {n: t.declaration for n, t in registered.items()}):
            name = declared.name or ""
            function = getattr(self, name) if name in BUILT_IN else partial(self._call, registered[name])
            self.tools.append(Tool(declared, function, name in READ_ONLY))
        return self.tools

    @cached_property
    def _sandbox(self) -> Sandbox:
        return self.held.enter_context(custom_tools.confined(self.agent.folders.workdir, self.cancel))

    @property
    def _workdir(self) -> Path:
        assert self.agent.folders.workdir, "loading refuses a file that has such a tool and no workdir"
        return self.agent.folders.workdir

    @property
    def _readable(self) -> list[Path]:
        return list(self.agent.folders.read.values())

    def _call(self, tool: Registered, /, **args: Any) -> str:
        file = self.shared.registry.folder / tool.file
        return custom_tools.call_registered(self._sandbox, file, tool.name, args, self._readable)

    # The built-in tools. The model sets all of their parameters, except `announce`.

    def collect_system_health(self) -> str:
        return system_health()

    def read_log_tail(self, path: str, lines: int = TAIL_LINES) -> str:
        return self.agent.folders.tail(path, lines)

    def scan_directory(self, path: str = "", containing: str = "") -> str:
        return self.agent.folders.scan(path, containing)

    def read_file(self, path: str, offset: int = 0, *, announce: Announce) -> str:
        return get_file_content(*self.agent.folders.locate(path), offset, announce=announce)

    def write_file(self, path: str, content: str, old_content: str = "", *, announce: Announce) -> Result:
        target = resolve_for_writing(self._workdir, path)
        before = fingerprint(target)
        text = write_file(self._workdir, path, content, old_content, announce=announce)
        return Result(text, changed=fingerprint(target) != before)

    def run_bash(self, command: str) -> str:
        sandbox, words = self._sandbox, ["bash", "-c", command]
        env = pytest_environment(sandbox)
        return sandbox.run(words, custom_tools.COMMAND_TIMEOUT, readable=self._readable, env=env).describe()

    def http_get(self, url: str) -> str:
        return fetch(url, self.agent.spec.access.hosts, self.cancel)

    def send_telegram(self, text: str, chat_id: int | None = None) -> str:
        chats = self.agent.spec.access.chats
        chat = chats[0] if chat_id is None else chat_id
        if chat not in chats:
            raise ToolError(f"chat {chat} is not among the permitted chats: {chats}")
        if not text.strip():
            raise ToolError("text is empty")
        try:
            with BotApi(self.shared.settings) as bot:
                bot.send(chat, self.shared.clean(text), self.cancel)
        except AgentError as error:
            raise ToolError(f"the message was not sent. {error}") from None
        return f"Sent to chat {chat}."

    def search_memory(self, query: str) -> str:
        notes = self.shared.memory.search(query)
        return "\n".join(f"{key}: {value}" for key, value in notes) or "No note matches."

    def save_memory(self, key: str, value: str) -> str:
        self.shared.memory.save(self.shared.clean(key), self.shared.clean(value))
        return f'Saved "{key}".'

    def register_tool_file(self, name: str, path: str, test_path: str, description: str) -> Result:
        source, tests = (resolve_for_reading(self._workdir, given) for given in (path, test_path))
        before = self.shared.registry.tools().get(name)
        tool = custom_tools.register(self.shared.registry, name, description, source, tests, self.cancel)
        self.fill()
        return Result(
            f"The tests passed, and {name} is registered. You can call it now.", changed=tool != before
        )

    def run_agent(self, agent_dir: str, input: str) -> str | Result:
        return self.delegate(agent_dir, input)
