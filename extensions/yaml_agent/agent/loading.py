"""From an agent's folder to its Definition, with the checks that reach beyond the file's own shape."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from google.genai import types

from extensions.yaml_agent.spec.agent_file import AgentSpec, Json
from extensions.yaml_agent.spec.documents import Document, FileMistakes, Place, suggest
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.catalog import BUILT_IN, NEEDS
from extensions.yaml_agent.tools.folders import Folders
from runtime.arguments import json_schema
from runtime.settings import Settings
from sandbox.own_files import private_contents, state_folder

FILE_NAME = "agent.yaml"
Findings = Iterator[tuple[Place, str]]


@dataclass(frozen=True)
class Definition:
    folder: Path  # a real path
    spec: AgentSpec
    folders: Folders
    workers: dict[str, "Definition"]  # by agent_dir, as the file writes it
    absent: tuple[str, ...] = ()  # folders and workers that the file names, and that are not there

    @property
    def name(self) -> str:
        return self.spec.name or self.folder.name

    def tree(self) -> Iterator["Definition"]:
        yield self
        for worker in self.workers.values():
            yield from worker.tree()


def home_folder(settings: Settings) -> Path:
    """Where memories and registered tools are kept, for all agents."""
    return _real(Path.cwd(), settings.get("AGENT_YAML_HOME") or str(state_folder() / "yaml"))


def agent_file(given: str | Path) -> Path:
    """People give the folder for the file, and the file for the folder."""
    path = Path(os.path.expanduser(given))
    return path if path.is_file() or path.suffix in (".yaml", ".yml") else path / FILE_NAME


def load(given: str | Path, home: Path) -> Definition:
    """An agent that is ready to run: all that it and its workers name is there."""
    definition = read_definition(agent_file(given), home)
    if absent := [mistake for agent in definition.tree() for mistake in agent.absent]:
        raise FileMistakes(*absent)
    return definition


def read_definition(path: Path, home: Path, callers: tuple[Path, ...] = ()) -> Definition:
    document = Document.read(path)
    spec, folder = document.parse(AgentSpec), _real(path.parent, ".")
    workdir = _real(folder, spec.access.workdir) if spec.access.workdir else None
    folders = Folders((folder,), {name: _real(folder, name) for name in spec.access.read}, workdir)
    found = [_find_worker(folder, worker.agent_dir) for worker in spec.workflow.agents]
    chain = (*callers, folder)

    findings = [
        *_check_tools(spec, Registry(home)),
        *_check_folders(folders, [*chain, *filter(None, found)], home),
        *_check_workers(spec, found, chain),
    ]
    if findings:
        raise FileMistakes(*(document.mistake(*finding) for finding in findings))
    workers = {
        worker.agent_dir: read_definition(worker_folder / FILE_NAME, home, chain)
        for worker, worker_folder in zip(spec.workflow.agents, found, strict=True)
        if worker_folder
    }
    absent = tuple(document.mistake(*finding) for finding in _absent(spec, folders, found))
    return Definition(folder, spec, folders, workers, absent)


def _real(start: Path, written: str) -> Path:
    # A file that was typed on Windows has backslashes.
    return Path(os.path.realpath(start / os.path.expanduser(written.replace("\\", "/").replace("\0", ""))))


def _find_worker(folder: Path, written: str) -> Path | None:
    """The current folder plays no part, so a file means the same from wherever it is run."""
    candidates = (_real(start, written) for start in (folder, folder.parent, folder.parent.parent))
    return next((found for found in candidates if os.path.isfile(found / FILE_NAME)), None)


def _check_tools(spec: AgentSpec, registry: Registry) -> Findings:
    names = [use.name for use in spec.tools]
    known = BUILT_IN if BUILT_IN.keys() >= set(names) else registry.declarations() | BUILT_IN
    granted = {
        "access.read or access.workdir": spec.access.read or spec.access.workdir,
        "access.workdir": spec.access.workdir,
        "access.hosts": spec.access.hosts,
        "access.chats": spec.access.chats,
        "workflow.agents": spec.workflow.agents,
    }
    for index, use in enumerate(spec.tools):
        place = ("tools", index, "name")
        if use.name not in known:
            yield place, f'no built-in or registered tool is named "{use.name}". {suggest(use.name, known)}'
        elif use.name in names[:index]:
            yield place, f"{use.name} is listed twice. Remove one."
        elif use.name in NEEDS and not granted[NEEDS[use.name]]:
            yield place, f"{use.name} has nothing that it may reach. Add {NEEDS[use.name]}."
        elif use.input_schema and (problem := _misfit(use.input_schema, known[use.name])):
            yield ("tools", index, "input_schema"), problem
    if spec.workflow.mode == "respond" and (spec.tools or spec.workflow.agents):
        yield ("workflow", "mode"), "the mode respond uses no tools or workers. Did you mean respond_or_tool?"


def _misfit(schema: Json, tool: types.FunctionDeclaration) -> str | None:
    own, offered = json_schema(tool), schema.get("properties", {})
    takes = own.get("properties", {})
    if (unknown := [name for name in offered if name not in takes]) and not own.get("additionalProperties"):
        advice = suggest(unknown[0], takes) if takes else "It takes none."
        return f'{tool.name} has no argument "{unknown[0]}". {advice}'
    if missing := [name for name in own.get("required", []) if name not in offered]:
        return f'{tool.name} needs the argument "{missing[0]}". Add it to the properties.'
    return None


def _check_folders(folders: Folders, agents: list[Path], home: Path) -> Findings:
    named: dict[Place, Path] = {("access", "read", i): path for i, path in enumerate(folders.read.values())}
    if folders.workdir:
        named["access", "workdir"] = folders.workdir
    for place, path in named.items():
        if os.path.isfile(path):
            yield place, f"{path} is a file. Name the folder that holds it."
        elif os.path.isdir(path) and (what := private_contents(path)):
            yield place, f"{path} holds {what}. Name a narrower folder."
        elif any(path.is_relative_to(kept) or kept.is_relative_to(path) for kept in (home, state_folder())):
            yield place, f"{path} overlaps the saved runs, memories or registered tools. Name another folder."
        elif place[-1] == "workdir" and any(agent.is_relative_to(path) for agent in agents):
            yield place, 'the agent could rewrite an agent.yaml there. Name a narrower one, such as "work".'


def _check_workers(spec: AgentSpec, found: list[Path | None], chain: tuple[Path, ...]) -> Findings:
    names = [worker.name for worker in spec.workflow.agents]
    for index, folder in enumerate(found):
        place = ("workflow", "agents", index, "agent_dir")
        if folder and folder in chain:
            circle = " -> ".join(agent.name for agent in (*chain[chain.index(folder) :], folder))
            yield place, f"these agents would delegate in a cycle: {circle}. Remove one link."
        elif names[index] in names[:index] or (folder and folder in found[:index]):
            yield place, f"the worker {names[index]} is listed twice. Remove one."


def _absent(spec: AgentSpec, folders: Folders, found: list[Path | None]) -> Findings:
    for index, path in enumerate(folders.read.values()):
        if not os.path.isdir(path):
            yield ("access", "read", index), f"there is no folder {path}. Create it, or fix the name."
    for index, worker in enumerate(spec.workflow.agents):
        if found[index] is None:
            problem = (
                f'there is no {FILE_NAME} in "{worker.agent_dir}". Give a path such as ../{worker.name}.'
            )
            yield ("workflow", "agents", index, "agent_dir"), problem
