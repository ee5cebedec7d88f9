"""One agent's tools for one request. They reach only what the agent's file allows."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import Any

from extensions.yaml_agent.spec.agent_file import AgentSpec, Json
from extensions.yaml_agent.storage.memory import Memory
from extensions.yaml_agent.storage.registry import Registered, Registry
from extensions.yaml_agent.tools import catalog, custom_tools
from extensions.yaml_agent.tools.folders import Folders
from extensions.yaml_agent.tools.health import system_health
from extensions.yaml_agent.tools.telegram_api import BotApi
from extensions.yaml_agent.tools.web import fetch
from functions.actions import Announce
from functions.errors import ToolError
from functions.get_file_content import get_file_content
from functions.paths import resolve_for_reading, resolve_for_writing
from functions.report import report_command
from functions.testing.runners import pytest_environment
from functions.text import encodable, fingerprint
from functions.write_file import write_file
from runtime.outcome import AgentError
from runtime.settings import MASK, Settings, hide
from runtime.tools import Result, Tool, as_result
from sandbox import Sandbox


@dataclass(frozen=True)
class Shared:
    """What all agents of one process have in common."""

    settings: Settings
    secrets: tuple[str, ...]
    memory: Memory
    registry: Registry

    def clean(self, text: str) -> str:
        """Return the text with its keys hidden, so that it is safe to store or to send."""
        return hide(encodable(text), self.secrets)


@dataclass
class Toolbox:
    spec: AgentSpec
    folders: Folders
    shared: Shared
    cancel: Event
    delegate: Callable[..., str]
    cleanup: ExitStack  # closes the sandbox, if one was needed
    person: str | None  # whose notes the tools reach
    tools: list[Tool] = field(default_factory=list)  # the loop reads this same list again at every turn

    def refresh(self) -> list[Tool]:
        names = {use.name for use in self.spec.tools}
        needs_registry = "register_tool_file" in names or not names <= catalog.BUILT_IN.keys()
        registered = self.shared.registry.tools() if needs_registry else {}
        self.tools.clear()
        for declared in catalog.declarations_for(
            self.spec, {n: t.declaration for n, t in registered.items()}
        ):
            name = declared.name or ""
            self.tools.append(Tool(declared, self._function_for(name, registered), name in catalog.READ_ONLY))
        return self.tools

    def _function_for(self, name: str, registered: dict[str, Registered]) -> Callable[..., str | Result]:
        if name not in catalog.BUILT_IN:
            return partial(self._call_registered, registered[name])
        elsewhere: dict[str, Callable[..., str | Result]] = {
            "collect_system_health": system_health,
            "read_log_tail": self.folders.tail,  # it announces no Read, so a tail never allows an overwrite
            "scan_directory": self.folders.scan,
            "run_agent": self.delegate,
        }
        method = elsewhere.get(name) or getattr(self, name)
        if name in catalog.OTHER_NAMES:
            return lambda **args: method(**catalog.with_our_names(name, args))
        return method

    @cached_property
    def _sandbox(self) -> Sandbox:
        return self.cleanup.enter_context(custom_tools.open_sandbox(self.folders.workdir, self.cancel))

    @property
    def _workdir(self) -> Path:
        assert self.folders.workdir, "loading refuses a file that has such a tool and no workdir"
        return self.folders.workdir

    @property
    def _readable(self) -> list[Path]:
        return list(self.folders.read.values())

    @property
    def _agent(self) -> str:
        return self.shared.clean(str(self.folders.origins[0]))  # its folder, since names need not be unique

    @property
    def _person(self) -> str:
        if self.person is None:
            raise ToolError("each caller has their own notes. Tell the user to send a conversation_id.")
        return self.person

    def _call_registered(self, tool: Registered, /, **args: Any) -> str:
        file = self.shared.registry.folder / tool.file
        return custom_tools.call_registered(
            self._sandbox, file, tool.function or tool.name, args, self._readable
        )

    # The other built-in tools. The model sets all of their parameters, except `announce`.

    def read_file(self, path: str, offset: int = 0, *, announce: Announce) -> str:
        return get_file_content(*self.folders.locate(path), offset, announce=announce)

    def write_file(
        self, path: str, content: str, old_content: str | None = None, *, announce: Announce
    ) -> Result:
        target = resolve_for_writing(self._workdir, path)
        before = fingerprint(target)
        text = write_file(self._workdir, path, content, old_content, announce=announce)
        return replace(as_result(text), changed=fingerprint(target) != before)

    def run_bash(self, command: str) -> str:
        sandbox, words = self._sandbox, ["bash", "-c", command]
        env = pytest_environment(sandbox)
        return report_command(
            sandbox.run(words, custom_tools.COMMAND_TIMEOUT, readable=self._readable, env=env)
        )

    def http_get(self, url: str, headers: Json | None = None) -> str:
        return fetch(url, self.spec.access.hosts, self.cancel, headers or {})

    def send_telegram(self, text: str, chat_id: int | None = None) -> str:
        chats = self.spec.access.chats
        if not chats:
            raise ToolError("there is no permitted chat. Tell the user to add access.chats to agent.yaml.")
        chat = chats[0] if chat_id is None else chat_id
        if chat not in chats:
            raise ToolError(f"chat {chat} is not among the permitted chats: {chats}")
        if not text.strip():
            raise ToolError("text is empty")
        try:
            with closing(BotApi(self.shared.settings)) as bot:
                bot.send(self.shared.clean(text), self.cancel, chat_id=chat)
        except AgentError as error:
            raise ToolError(f"the message was not sent. {error}") from None
        return f"Sent to chat {chat}."

    def send_claudio(self, message: str) -> str:
        return self.send_telegram(message)  # AgentForge's name for it

    def search_memory(self, query: str) -> str:
        notes = self.shared.memory.search(self._agent, self._person, query)
        return "\n".join(f"{key}: {value}" for key, value in notes) or "No note matches."

    def save_memory(self, key: str, value: str) -> str:
        if MASK in self.shared.clean(f"{key} {value}"):
            raise ToolError("the note was not saved, because it holds a secret key. Leave that out.")
        self.shared.memory.save(self._agent, self._person, encodable(key), encodable(value))
        return f'Saved "{key}".'

    def register_tool_file(
        self,
        name: str,
        path: str,
        description: str,
        test_path: str = "",
        function_name: str = "",
        created_by: str = "",
    ) -> Result:
        test_path = test_path or str(Path(path).with_name(f"test_{Path(path).name}"))
        source, tests = (resolve_for_reading(self._workdir, given) for given in (path, test_path))
        registry, before = self.shared.registry, self.shared.registry.tools().get(name)
        more = {"function": function_name or None, "created_by": created_by or None, "agent": self._agent}
        tool = custom_tools.register(registry, name, description, source, tests, self.cancel, **more)
        self.refresh()
        return Result(
            f"The tests passed, and {name} is registered. You can call it now.", changed=tool != before
        )
