"""What a command needs from the user's own shell: the programs on their PATH, and their name for git.

The sandbox closes the home folder, where many programs are installed. We open only those programs and
the folders that hold their code, and only for reading.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox.own_files import private_contents

# An installed program keeps its code beside its bin folder. Keys and settings have other names.
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# Rust's tools and `pip install --user` look for their code under HOME, which differs in the sandbox.
CODE_UNDER_HOME = {"RUSTUP_HOME": (".rustup", "."), "PYTHONUSERBASE": (".local", "lib")}
GIT_VARIABLES = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL")
GIT_SETTINGS = ("user.name", "user.email", "init.defaultBranch")  # the others may hold a token


def find_user_programs(project: Path, scratch: Path) -> tuple[list[Path], dict[str, str]]:
    """Return the paths to open, and the variables to set."""
    environment = {name: os.environ[name] for name in GIT_VARIABLES if name in os.environ}
    readable = _program_files(_path_folders(project), project)
    for variable, (default, code_folder) in CODE_UNDER_HOME.items():
        base = Path(os.environ.get(variable) or Path.home() / default)
        if os.path.isdir(base / code_folder):
            environment[variable] = str(base)
            readable.add(base / code_folder)
    _copy_git_settings(project, scratch)
    return sorted(filter(_may_open, readable)), environment


def _path_folders(project: Path) -> list[Path]:
    """Leave out folders in the project. The model can write there, so we cannot trust what they hold."""
    named = [Path(entry) for entry in os.get_exec_path() if os.path.isabs(entry) and os.path.isdir(entry)]
    return [folder.resolve() for folder in named if not _passes_through(folder, project)]


def _passes_through(path: Path, project: Path) -> bool:
    return any(part.resolve() == project for part in (path, *path.parents))


def _program_files(folders: list[Path], project: Path) -> set[Path]:
    """Follow links too: pipx, uv and npm put only a link on the PATH, and the program somewhere else."""
    found: set[Path] = set()
    visited = {Path(name) for name in ("/usr/bin", "/usr/sbin")}  # they are open anyway, and large
    to_visit = list(folders)
    while to_visit:
        if (folder := to_visit.pop()) in visited or folder.is_relative_to(project):
            continue
        visited.add(folder)
        found.update(_installation_of(folder))
        stays_closed = private_contents(folder)  # then we open its programs one by one
        for program in _programs_in(folder):
            if packages := [parent for parent in program.parents if parent.name == "node_modules"]:
                found.add(packages[-1])
            elif program.parent != folder and program.parent.name == "bin":
                to_visit.append(program.parent)
            elif program.parent != folder or stays_closed:
                found.add(program)
    return found


def _programs_in(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if os.path.isfile(entry) and os.access(entry, os.X_OK):
                yield Path(os.path.realpath(entry) if entry.is_symlink() else entry)


def _installation_of(folder: Path) -> list[Path]:
    if folder.name == "shims":  # pyenv, rbenv and asdf keep the real programs in the folder above
        return [folder, folder.parent]
    if folder.name == "bin" and not private_contents(folder.parent):
        return [folder, *(folder.parent / name for name in BESIDE_BIN)]
    return [folder]


def _may_open(path: Path) -> bool:
    """The sandbox opens /usr by itself. The home folder, and a folder with our keys, stay closed."""
    return os.path.exists(path) and not path.is_relative_to("/usr") and not private_contents(path)


def ask_git(project: Path, words: list[str]) -> str:
    """The output of a git command that only reads, or "" if there is no git. It runs outside the sandbox."""
    if git := shutil.which("git", path=os.pathsep.join(map(str, _path_folders(project)))):
        # A script may have changed .git/config, in which core.fsmonitor names a program to run.
        command = [git, "-c", "core.fsmonitor=", *words]
        with suppress(OSError, subprocess.TimeoutExpired):
            return os.fsdecode(subprocess.run(command, cwd=project, capture_output=True, timeout=10).stdout)
    return ""


def _copy_git_settings(project: Path, scratch: Path) -> None:
    """Write a .gitconfig in the sandbox's own HOME. A repository's settings still take priority over it."""
    with suppress(OSError, UnicodeError), (scratch / ".gitconfig").open("x", encoding="utf-8") as file:
        for name in GIT_SETTINGS:
            if value := ask_git(project, ["config", "--get", name]).strip():
                section, key = name.split(".")
                file.write(f"[{section}]\n\t{key} = {json.dumps(value, ensure_ascii=False)}\n")
