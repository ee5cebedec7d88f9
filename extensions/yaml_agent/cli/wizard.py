"""The `wizard` command. It asks a few questions, and writes an agent.yaml that is ready to run."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

import config
from extensions.yaml_agent.agent.loading import FILE_NAME
from extensions.yaml_agent.agent.providers import OLLAMA_MODEL, OLLAMA_URL
from extensions.yaml_agent.spec.agent_file import Json, check_host, schema_text
from extensions.yaml_agent.spec.documents import suggest, to_yaml
from extensions.yaml_agent.tools.catalog import BUILT_IN, NEEDS
from runtime.cli.console import Console

T = TypeVar("T")
SCHEMA_NAME = "agent.schema.json"


class Wizard:
    def __init__(self, agents: Path, registered: Collection[str], console: Console) -> None:
        self.agents, self.console = agents, console
        self.tools = [name for name in (*BUILT_IN, *registered) if name not in ("run_agent", "send_claudio")]

    def create(self) -> Path:
        spec = self.interview()
        path: Path = self.agents / spec["name"] / FILE_NAME
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(f"# yaml-language-server: $schema=../{SCHEMA_NAME}\n{to_yaml(spec)}")
        if not (self.agents / SCHEMA_NAME).exists():
            (self.agents / SCHEMA_NAME).write_text(schema_text(), encoding="utf-8")
        return path

    def interview(self) -> Json:
        name = self.ask("Id, which names its folder", self.new_id)
        description = self.ask("What is it for", str, "A general assistant")
        role = self.ask("Who is it", str, "You are a helpful assistant.")
        tone = self.ask("Tone", str, "plain and brief")
        self.console.err(f"Tools: {', '.join(self.tools)}")
        tools = self.ask("Which of them, with commas between", self.chosen_tools, "none")
        spec = {
            "version": 1,
            "name": name,
            "description": description,
            "persona": {"role": role, "tone": tone},
            "tools": [{"name": tool} for tool in tools],
            "access": self.access({NEEDS[tool] for tool in tools if tool in NEEDS}),
            "memory": self.memory(),
            "guardrails": {"must": self.rules("must"), "must_not": self.rules("must not")},
            "deployment": self.deployment(),
        }
        return {key: value for key, value in spec.items() if value}

    def access(self, needs: Collection[str]) -> Json:
        access: Json = {}
        if "access.workdir" in needs:
            access["workdir"] = self.ask("Folder that it may change, relative to its own", str, "work")
        if "access.read or access.workdir" in needs:
            question = "Folders that it may read, absolute or relative to its own"
            access["read"] = self.ask(question, _items, "none" if access else ".")
        if "access.hosts" in needs:
            access["hosts"] = self.ask(
                "Hosts that it may fetch from", lambda t: [*map(check_host, _items(t))]
            )
        if "access.chats" in needs:
            access["chats"] = self.ask("Telegram chat ids", lambda text: [*map(_number, _items(text))])
        return access

    def memory(self) -> Json:
        turns = self.ask("Turns of a conversation to remember, or 0", _number, "10")
        return {"max_turns": turns} if turns > 0 else {"enabled": False}

    def rules(self, verb: str) -> list[str]:
        return list(iter(lambda: self.console.ask(f"It {verb} (one rule; Enter to finish): "), ""))

    def deployment(self) -> Json:
        providers = ("ollama", "gemini", "openai", "mock")
        provider = self.ask(f"Provider ({', '.join(providers)})", lambda t: _one_of(t, providers), "ollama")
        deployment = {"provider": provider}
        if provider != "mock":
            default = {"ollama": OLLAMA_MODEL, "gemini": config.MODEL}.get(provider, "")
            deployment["model"] = self.ask("Model", str, default)
        if provider in ("ollama", "openai"):
            deployment["base_url"] = self.ask("Address", str, OLLAMA_URL if provider == "ollama" else "")
        return deployment

    def ask(self, question: str, read: Callable[[str], T], default: str = "") -> T:
        """Ask again until `read` accepts the answer."""
        while True:
            text = self.console.ask(f"{question} [{default}]: " if default else f"{question}: ") or default
            try:
                if not text:
                    raise ValueError("This question needs an answer.")
                return read(text)
            except ValueError as error:
                self.console.err(str(error), "red")

    def new_id(self, text: str) -> str:
        if not re.fullmatch(r"\w[\w-]{0,63}", text):
            raise ValueError("Use letters, digits, - and _, as in lab-ops.")
        if (self.agents / text / FILE_NAME).exists():
            raise ValueError(f"{self.agents / text / FILE_NAME} exists already. Choose another id.")
        return text

    def chosen_tools(self, text: str) -> list[str]:
        return list(dict.fromkeys(_one_of(name, self.tools) for name in _items(text.replace(" ", ","))))


def _items(text: str) -> list[str]:
    return [] if text.lower() == "none" else [item.strip() for item in re.split("[,;]", text) if item.strip()]


def _number(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise ValueError(f'"{text}" is not a whole number.')
    return int(text)


def _one_of(text: str, choices: Collection[str]) -> str:
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise ValueError(f'There is no "{text}". {suggest(text, choices)}')
