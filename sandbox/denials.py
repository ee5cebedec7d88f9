"""Tells a refusal by the sandbox from a bug, so that the model does not "fix" working code.

The kernel does not tell us what it refused, so we look for the usual error messages in the output.
"""

import os
import re
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import config
from sandbox.access import SYSTEM_READABLE
from sandbox.interpreter import Interpreter

COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# A traceback quotes source code, which proves nothing. pytest quotes it after ">" or four spaces.
QUOTED_SOURCE = re.compile(r"(?m)^(>|  +)(?!.*(\[Errno \d+\]|\wError: |fatal: )).*")
FAILURE = re.compile(r"Traceback|FAILED|ERROR|\[Errno |fatal: ")

NO_NETWORK = re.compile(
    r"Network is (down|unreachable)|ENETDOWN|ENETUNREACH|Errno 10[01]\b|Cannot assign requested address"
    r"|name resolution|gaierror|Could not resolve|nodename nor|EAI_AGAIN"
)
NO_SERVER = re.compile(r"Connection ?[rR]efused|ECONNREFUSED|Connect call failed|connection attempts failed")
REFUSED_WITHOUT_PATH = re.compile(r"Operation not permitted(?!: ['\"])")
USES_SOCKET = re.compile(r"(?i)socket|connect|urlopen|\bbind\b")
NO_ACCESS = re.compile(
    r"Permission denied|Operation not permitted|Invalid cross-device link|EACCES"
    r"| - PermissionE.*\.\.\."  # pytest's summary cuts the message short
)
DENIED_PATH = re.compile(r"Permission denied: (?:\w*Path\()?'(.+?)'")
NO_TERMINAL = re.compile(r"out of pty devices|/dev/ptmx")
GIT_FAILED = re.compile(r"(?i)not a git repository|InvalidGitRepository|\bgit\b.*\b12[89]\b|\b128 [=!]= 0")
NO_GIT_IDENTITY = re.compile(r"Please tell me who you are|identity unknown")
NO_MEMORY = re.compile(r"MemoryE|Cannot allocate memory|can't start new thread|bad_alloc|[oO]ut of memory")
MISSING_VARIABLE = re.compile(r"KeyError|(?i:environment variable|not set|not found)")

ADVICE = "This is no bug in the code: do not change the code to get around it. Tell the user."


@dataclass(frozen=True)
class Denial:
    for_model: str
    for_person: str


NETWORK = Denial(
    f"[The sandbox refused network access. {ADVICE}]",
    "The sandbox kept a script off the network. --allow-network would let it connect.",
)
OTHER_SERVER = Denial(
    "[In the sandbox, a script reaches only the servers that it started itself. "
    "If it needs another one, that is no bug in the code. Tell the user.]",
    "A script's connection was refused. In the sandbox, it reaches only the servers that it started itself. "
    "--allow-network would let it reach yours.",
)
FILES = Denial(
    f"[The sandbox probably refused this: it allows no access outside the working directory. {ADVICE}]",
    "The sandbox seems to have refused something that a script tried. --no-sandbox would allow it.",
)
TERMINAL = Denial(
    f"[On this system, the sandbox cannot give a script a pseudo-terminal. {ADVICE}]",
    "On this system, the sandbox cannot give a script a pseudo-terminal. --no-sandbox would allow it.",
)
REPOSITORY = Denial(
    f"[The sandbox hides the git repository, which is outside the working directory. {ADVICE}]",
    "The sandbox hides the git repository, which is outside the working directory. "
    "Give --working-dir the top folder of the repository, or pass --no-sandbox.",
)
GIT_IDENTITY = Denial(
    "[The sandbox hides the user's ~/.gitconfig, so git does not know their name. Tell the user.]",
    "The sandbox hides your ~/.gitconfig. For a script to commit, set user.name and user.email "
    "in the repository itself.",
)
MEMORY = Denial(
    f"[The sandbox lets a process use {config.MAX_MEMORY_BYTES:,} bytes of memory at most.]",
    "A script may have met the sandbox's memory limit. MAX_MEMORY_BYTES in config.py sets it.",
)


def shows_failure(output: str) -> bool:
    """Exit code 0 is not enough: a script may catch an error, or ignore what its test runner returns."""
    return bool(FAILURE.search(output))


def find_limits(output: str, passed_on: Collection[str]) -> list[Denial]:
    """The limits that hold even with --no-sandbox. `passed_on` names the variables that the command got."""
    errors = _without_source(output)
    found = [MEMORY] if NO_MEMORY.search(errors) else []
    if NO_GIT_IDENTITY.search(errors):
        found.append(GIT_IDENTITY)
    complaints = "\n".join(filter(MISSING_VARIABLE.search, errors.splitlines()))
    wanted = set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", complaints))
    wanted |= {"PYTHONPATH"} if "ModuleNotFoundError" in errors else set()
    if names := ", ".join(sorted(wanted.intersection(os.environ).difference(passed_on))):
        fact = f"The sandbox does not pass the environment variable {names} to scripts."
        found.append(Denial(f"[{fact} Tell the user.]", f"{fact} Set it in the project's own settings."))
    return found


def find_denials(output: str, folder: Path, network_allowed: bool) -> list[Denial]:
    errors, found = _without_source(output), []
    if not network_allowed:
        # macOS reports a refused socket with the same words as a refused file, but names no path.
        if sys.platform == "darwin" or USES_SOCKET.search(output):
            errors = REFUSED_WITHOUT_PATH.sub("Network is down", errors)
        if NO_NETWORK.search(errors):
            found.append(NETWORK)
        elif NO_SERVER.search(errors):
            found.append(OTHER_SERVER)
    if GIT_FAILED.search(errors) and _repository_is_outside(folder):
        found.append(REPOSITORY)
    elif NO_TERMINAL.search(errors):
        found.append(TERMINAL)
    elif paths := DENIED_PATH.findall(errors):
        found += [] if all(_is_inside(folder, path) for path in paths) else [FILES]
    elif NO_ACCESS.search(errors):
        found.append(FILES)
    return found


def find_hidden_imports(output: str, folder: Path, python: Interpreter) -> list[Denial]:
    """Python skips a folder of sys.path that it may not read, and then says only that a module is missing."""
    readable = [folder, *python.folders, *map(Path, SYSTEM_READABLE)]
    hidden = [entry for entry in python.search_path if not any(map(Path(entry).is_relative_to, readable))]
    beside = (folder.parent / name for name in re.findall(r"No module named '(\w+)", output))
    if any(os.path.isfile(f"{path}.py") or os.path.isfile(path / "__init__.py") for path in beside):
        hidden.append(str(folder.parent))  # scripts often add ".." to sys.path
    if names := ", ".join(filter(os.path.isdir, hidden)):
        fact = f"The sandbox hides {names}, which may hold the missing module."
        return [Denial(f"[{fact} Tell the user.]", f"{fact} --no-sandbox would allow it.")]
    return []


def _without_source(output: str) -> str:
    return QUOTED_SOURCE.sub("", COLOUR_CODE.sub("", output))


def _repository_is_outside(folder: Path) -> bool:
    return not (folder / ".git").is_dir() and any(
        os.path.exists(place / ".git") for place in (folder, *folder.parents)
    )


def _is_inside(folder: Path, name: str) -> bool:
    """Inside the folder, it is the file's own mode that refuses. A bare name may be a program on the PATH."""
    if "\0" in name:
        return False
    program = None if os.sep in name or os.path.exists(folder / name) else shutil.which(name)
    return Path(os.path.realpath(program or folder / name)).is_relative_to(folder)
