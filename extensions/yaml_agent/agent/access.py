"""What an agent's tools may reach: the defaults for AgentForge's files, and the checks for every file."""

import os
from operator import attrgetter
from pathlib import Path

from extensions.yaml_agent.spec.agent_file import Access, AgentSpec
from extensions.yaml_agent.spec.documents import Findings, Place
from extensions.yaml_agent.spec.variables import fill_variables
from extensions.yaml_agent.tools.catalog import NEEDS
from extensions.yaml_agent.tools.folders import Folders
from runtime.outcome import UsageError
from runtime.settings import Settings
from sandbox.own_files import private_contents, state_folder

SYSTEM_LOGS = "/var/log"


def home_folder(settings: Settings) -> Path:
    """Return the folder that holds the memory and the registered tools of all agents."""
    return _folder_setting("AGENT_YAML_HOME", settings) or state_folder() / "yaml"


def _folder_setting(name: str, settings: Settings) -> Path | None:
    try:
        written = fill_variables(settings.get(name), settings)  # no shell has seen a value from .env
    except ValueError as error:
        raise UsageError(f"{name} in {settings.source_of(name)}: {error}") from None
    return real_path(Path.cwd(), written) if written else None


def real_path(start: Path, written: str) -> Path:
    # A file that was typed on Windows has backslashes.
    return Path(os.path.realpath(start / os.path.expanduser(written.replace("\\", "/").replace("\0", ""))))


def agentforge_access(spec: AgentSpec, settings: Settings) -> Access:
    """AgentForge's files have no `access`, so we give their tools the folders that they expect."""
    access = spec.access
    if not access.read and any(use.name == "read_log_tail" for use in spec.tools):
        access = access.model_copy(update={"read": [SYSTEM_LOGS]})
    needs = [NEEDS.get(use.name, "") for use in spec.tools if use.name != "read_log_tail"]
    needs_folder = "access.read or access.workdir" in needs and not spec.access.read
    if not access.workdir and (needs_folder or "access.workdir" in needs):
        workdir = _folder_setting("AGENT_WORKDIR", settings) or "work"
        access = access.model_copy(update={"workdir": str(workdir)})
    return access


def describe_defaults(written: Access, folders: Folders) -> Findings:
    if folders.read and not written.read:
        yield ("tools",), f"the tools can read {SYSTEM_LOGS}. To choose other folders, add access.read."
    if folders.workdir and not written.workdir:
        yield ("tools",), f"the tools work in {folders.workdir}. To choose the folder, add access.workdir."


def tools_without_access(spec: AgentSpec) -> Findings:
    for index, use in enumerate(spec.tools):
        if use.name in NEEDS and not any(attrgetter(key)(spec) for key in NEEDS[use.name].split(" or ")):
            yield ("tools", index, "name"), f"{use.name} cannot reach anything yet. Add {NEEDS[use.name]}."


def unsafe_folders(folders: Folders, agents: list[Path], home: Path) -> Findings:
    named: dict[Place, Path] = {("access", "read", i): path for i, path in enumerate(folders.read.values())}
    if folders.workdir:
        named["access", "workdir"] = folders.workdir
    for place, path in named.items():
        if os.path.isfile(path):
            yield place, f"{path} is a file. Name the folder that holds it."
        elif os.path.isdir(path) and (what := private_contents(path)):
            yield place, f"{path} holds {what}. Name a smaller folder."
        elif any(path.is_relative_to(ours) or ours.is_relative_to(path) for ours in (home, state_folder())):
            yield place, f"{path} overlaps the saved runs, memories or registered tools. Name another folder."
        elif place[-1] == "workdir" and any(agent.is_relative_to(path) for agent in agents):
            yield place, f'the agent could rewrite an agent.yaml in {path}. Name a subfolder, such as "work".'
