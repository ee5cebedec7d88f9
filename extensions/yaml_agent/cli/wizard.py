"""The `wizard` command. It asks a few questions, and writes an agent.yaml that is ready to run."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

import config
from extensions.yaml_agent.agent.access import home_folder
from extensions.yaml_agent.agent.loading import FILE_NAME, read_definition
from extensions.yaml_agent.agent.providers import OLLAMA_MODEL, OLLAMA_URL, choose
from extensions.yaml_agent.spec.agent_file import Json, check_host, schema_text
from extensions.yaml_agent.spec.documents import suggest, to_yaml
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.catalog import BUILT_IN, NEEDS
from runtime.cli.console import Console
from runtime.outcome import AgentError
from runtime.settings import Settings

T = TypeVar("T")
SCHEMA_NAME = "agent.schema.json"


class Wizard:
    def __init__(self, agents: Path, settings: Settings, console: Console) -> None:
        self.agents, self.settings, self.console = agents, settings, console
        known = (*BUILT_IN, *Registry(home_folder(settings)).tools())
        self.tools = [name for name in known if name not in ("run_agent", "send_claudio")]

    def create(self) -> Path:
        spec: Json = {"version": 1, "name": self.ask("Id, which names its folder", self.new_id)}
        path: Path = self.agents / spec["name"] / FILE_NAME
        for questions in (self.persona, self.tools_and_access, self.memory, self.guardrails, self.deployment):
            while self.is_refused(path, spec | (answers := questions())):
                self.console.err("Please answer the last questions again.")
            spec |= {key: value for key, value in answers.items() if value}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(f"# yaml-language-server: $schema=../{SCHEMA_NAME}\n{to_yaml(spec)}")
        if not (self.agents / SCHEMA_NAME).exists():
            (self.agents / SCHEMA_NAME).write_text(schema_text(), encoding="utf-8")
        return path

    def is_refused(self, path: Path, spec: Json) -> bool:
        """Check the draft as `run` would check the file. Connecting sends nothing, so any key will do."""
        try:
            deployment = read_definition(path, self.settings, draft=to_yaml(spec)).spec.deployment
            choose(deployment, Settings({})).connect(Settings({"the wizard": {"GEMINI_API_KEY": "unused"}}))
        except AgentError as error:
            self.console.err(re.sub(rf"{re.escape(str(path))}:\d+: ", "", str(error)), "red")
            return True
        return False

    def persona(self) -> Json:
        description = self.ask("What is it for", str, "A general assistant")
        role = self.ask("Who is it", str, "You are a helpful assistant.")
        tone = self.ask("Tone", str, "plain and brief")
        return {"description": description, "persona": {"role": role, "tone": tone}}

    def tools_and_access(self) -> Json:
        self.console.err(f"Tools: {', '.join(self.tools)}")
        tools = self.ask("Which of them, with commas between", self.chosen_tools, "none")
        needs = {NEEDS[tool] for tool in tools if tool in NEEDS}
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
        return {"tools": [{"name": tool} for tool in tools], "access": access}

    def memory(self) -> Json:
        turns = self.ask("Turns of a conversation to remember, or 0", _number, "10")
        return {"memory": {"max_turns": turns} if turns > 0 else {"enabled": False}}

    def guardrails(self) -> Json:
        return {"guardrails": {"must": self.rules("must"), "must_not": self.rules("must not")}}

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
        return {"deployment": deployment}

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
