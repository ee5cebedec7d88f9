"""Loads an agent from its folder, and checks that its tools, folders and workers can be used."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from google.genai import types

from extensions.yaml_agent import COMMAND
from extensions.yaml_agent.agent import access
from extensions.yaml_agent.agent.access import home_folder, real_path
from extensions.yaml_agent.spec import agentforge
from extensions.yaml_agent.spec.agent_file import AgentSpec, Json
from extensions.yaml_agent.spec.documents import Document, FileMistakes, Findings, suggest
from extensions.yaml_agent.spec.variables import unfilled_variables
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.catalog import BUILT_IN, with_our_names
from extensions.yaml_agent.tools.folders import Folders
from runtime.arguments import json_schema
from runtime.settings import Settings

FILE_NAME = "agent.yaml"


@dataclass(frozen=True)
class Definition:
    folder: Path  # a real path
    spec: AgentSpec
    folders: Folders
    workers: dict[str, "Definition"]  # the keys are the file's agent_dir values
    missing: tuple[str, ...] = ()  # a message for each folder or worker that does not exist
    notices: tuple[str, ...] = ()  # about keys that may not do what their author expects

    @property
    def name(self) -> str:
        return self.spec.name or self.folder.name

    def with_workers(self) -> Iterator["Definition"]:
        """Yield this agent, its workers, their workers, and so on."""
        yield self
        for worker in self.workers.values():
            yield from worker.with_workers()


def agent_file(given: str | Path) -> Path:
    """Return the path of agent.yaml. People give either the file or its folder."""
    path = Path(os.path.expanduser(given))
    return path if path.is_file() or path.suffix in (".yaml", ".yml") else path / FILE_NAME


def load(given: str | Path, settings: Settings) -> Definition:
    """Return an agent that is ready to run: every folder and worker that it names exists."""
    definition = read_definition(agent_file(given), settings)
    if missing := [mistake for agent in definition.with_workers() for mistake in agent.missing]:
        raise FileMistakes(*missing)
    return definition


def read_definition(
    path: Path, settings: Settings, callers: tuple[Path, ...] = (), draft: str = ""
) -> Definition:
    document, folder, home = Document.read(path, draft), real_path(path.parent, "."), home_folder(settings)
    written = document.parse(AgentSpec, settings)
    spec = agentforge.translate(written)
    if spec.spec_version:
        spec = spec.model_copy(update={"access": access.agentforge_access(spec, settings)})
    workdir = real_path(folder, spec.access.workdir) if spec.access.workdir else None
    folders = Folders((folder,), {name: real_path(folder, name) for name in spec.access.read}, workdir)
    worker_folders = [_find_worker(folder, worker.agent_dir) for worker in spec.workflow.agents]
    chain = (*callers, folder)

    mistakes = [
        *agentforge.repeated_keys(written),
        *_check_deployment(spec),
        *_check_tools(spec, Registry(home)),
        *access.unsafe_folders(folders, [*chain, *filter(None, worker_folders)], home),
        *_check_workers(spec, worker_folders, chain),
    ]
    notices = [
        *agentforge.keys_without_effect(written),
        *access.describe_defaults(written.access, folders),
        *unfilled_variables(written.model_dump(exclude_unset=True)),
    ]
    # AgentForge's files never name hosts or chats. They still load, and those tools refuse each call.
    (notices if spec.spec_version else mistakes).extend(access.tools_without_access(spec))
    if mistakes:
        raise FileMistakes(*document.messages(mistakes))

    workers = {
        worker.agent_dir: read_definition(found / FILE_NAME, settings, chain)
        for worker, found in zip(spec.workflow.agents, worker_folders, strict=True)
        if found
    }
    missing = document.messages(_find_missing(spec, folders, worker_folders))
    return Definition(folder, spec, folders, workers, missing, document.messages(notices))


def _find_worker(folder: Path, written: str) -> Path | None:
    """We do not look in the current folder, so that a file means the same wherever it is run from."""
    candidates = (real_path(start, written) for start in (folder, folder.parent, folder.parent.parent))
    return next((found for found in candidates if os.path.isfile(found / FILE_NAME)), None)


def _check_deployment(spec: AgentSpec) -> Findings:
    if spec.deployment.provider == "openai" and not (spec.deployment.model and spec.deployment.base_url):
        yield ("deployment",), "the provider openai has no defaults. Add both model and base_url."


def _check_tools(spec: AgentSpec, registry: Registry) -> Findings:
    names = [use.name for use in spec.tools]
    known = BUILT_IN if BUILT_IN.keys() >= set(names) else registry.declarations() | BUILT_IN
    for index, use in enumerate(spec.tools):
        place = ("tools", index, "name")
        if use.name not in known:
            yield place, _unknown_tool(use.name, list(known))
        elif use.name in names[:index]:
            yield place, f"{use.name} is listed twice. Remove one."
        elif use.input_schema and (problem := _schema_problem(use.input_schema, known[use.name])):
            yield ("tools", index, "input_schema"), problem
    if spec.workflow.mode == "respond" and (spec.tools or spec.workflow.agents):
        yield ("workflow", "mode"), "the mode respond uses no tools or workers. Did you mean respond_or_tool?"


def _unknown_tool(name: str, known: list[str]) -> str:
    close = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    guess = f' Did you mean "{close[0]}"?' if close else ""
    return (
        f'no built-in or registered tool is named "{name}".{guess} '
        "To add it, write it as a Python function with a pytest file, and register it:\n"
        f"  {COMMAND} register-tool --name {name} --path FILE.py --test-path test_FILE.py --description TEXT"
    )


def _schema_problem(schema: Json, tool: types.FunctionDeclaration) -> str | None:
    """Say why the tool cannot be called with the arguments that the file's input_schema describes."""
    own, offered = json_schema(tool), with_our_names(str(tool.name), schema.get("properties", {}))
    takes, takes_others = own.get("properties", {}), own.get("additionalProperties", "properties" not in own)
    if (unknown := [name for name in offered if name not in takes]) and not takes_others:
        advice = suggest(unknown[0], takes) if takes else "It takes none."
        return f'{tool.name} has no argument "{unknown[0]}". {advice}'
    if missing := [name for name in own.get("required", []) if name not in offered]:
        return f'{tool.name} needs the argument "{missing[0]}". Add it to the properties.'
    return None


def _check_workers(spec: AgentSpec, folders: list[Path | None], chain: tuple[Path, ...]) -> Findings:
    names = [worker.name for worker in spec.workflow.agents]
    for index, folder in enumerate(folders):
        place = ("workflow", "agents", index, "agent_dir")
        if folder and folder in chain:
            cycle = " -> ".join(agent.name for agent in (*chain[chain.index(folder) :], folder))
            yield place, f"these agents would delegate in a cycle: {cycle}. Remove one of the links."
        elif names[index] in names[:index] or (folder and folder in folders[:index]):
            yield place, f"the worker {names[index]} is listed twice. Remove one."


def _find_missing(spec: AgentSpec, folders: Folders, worker_folders: list[Path | None]) -> Findings:
    for index, path in enumerate(folders.read.values()):
        if not os.path.isdir(path):
            yield ("access", "read", index), f"there is no folder {path}. Create it, or fix the name."
    for index, worker in enumerate(spec.workflow.agents):
        if worker_folders[index] is None:
            problem = f'there is no {FILE_NAME} in "{worker.agent_dir}".'
            place = ("workflow", "agents", index, "agent_dir")
            yield place, f"{problem} Give a path such as ../{worker.name}."
