"""Which Python runs the scripts, and which folders it must be able to read."""

import ast
import importlib.util
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import config
from sandbox.errors import SandboxError
from sandbox.own_files import INSTALLED, private_contents
from sandbox.process import Completed, run_process

# Every run waits for the answer, so the question imports nothing.
QUESTION = """
import sys
del sys.path[0]
has_pytest = any(finder.find_spec("pytest", None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
print()
print(ascii([sys.prefix, sys.base_prefix, has_pytest, sys.path]))
"""
VENV_PYTHON, PYTHON = ("Scripts/python.exe", "python") if os.name == "nt" else ("bin/python", "python3")
OWN = "the agent's own Python"


@dataclass(frozen=True)
class Interpreter:
    path: Path
    folders: list[Path]
    has_pytest: bool


def choose_python(folder: Path) -> tuple[Path, str]:
    """Return the Python for a folder's scripts. Unless it is the project's own, also say what it is."""
    for name in (".venv", "venv"):
        if os.path.lexists(python := folder / name / VENV_PYTHON):
            return python, ""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        inside = "python.exe" if os.name == "nt" and variable == "CONDA_PREFIX" else VENV_PYTHON
        if (prefix := os.environ.get(variable)) and os.path.exists(python := Path(prefix, inside)):
            if os.path.samefile(prefix, sys.prefix):  # `uv run` activates the agent's own environment
                return Path(sys.executable), OWN
            return python.absolute(), "the activated environment"
    if INSTALLED:
        # uvx puts the agent's private environment first on the PATH. That has none of the user's packages.
        others = [entry for entry in os.get_exec_path() if Path(entry) != Path(sys.executable).parent]
        searched = os.get_exec_path() if sys.prefix == sys.base_prefix else others
        # Windows has a python.exe in WindowsApps, which only opens its store.
        if (found := shutil.which(PYTHON, path=os.pathsep.join(searched))) and "WindowsApps" not in found:
            return Path(found).absolute(), f"the {PYTHON} on your PATH"
    return Path(sys.executable), OWN


def own_interpreter() -> Interpreter:
    folders = _folders([sys.prefix, sys.base_prefix], sys.path)
    return Interpreter(Path(sys.executable), folders, importlib.util.find_spec("pytest") is not None)


def behind_shim(python: Path, folder: Path) -> Path:
    """pyenv and asdf put a shell script in place of Python. It needs the home folder, so it runs unconfined.

    That is safe only for the user's own programs, and never for a file that the model could have written.
    """
    with suppress(OSError, IndexError):
        if python.parent.name == "shims" and not python.parent.resolve().is_relative_to(folder):
            command = [str(python), "-I", "-S", "-c", "import sys; print(sys.executable)"]
            return Path(run_process(command, folder, os.environ, config.TIMEOUT).stdout.splitlines()[-1])
    return python


def ask_interpreter(python: Path, run_confined: Callable[[list[str], list[Path]], Completed]) -> Interpreter:
    """Starting a project's Python runs the project's code (.pth files), so even this is confined."""
    venv = python.parent.parent
    prefixes = [venv, Path(os.path.realpath(python)).parent.parent]
    if (venv / "pyvenv.cfg").is_file():
        homes = re.findall(r"(?m)^home *= *(.+?)\s*$", (venv / "pyvenv.cfg").read_text(errors="replace"))
        prefixes += [Path(home).parent for home in homes]
    answer = run_confined([str(python), "-c", QUESTION], _folders(prefixes, []))
    try:
        prefix, base_prefix, has_pytest, search_path = ast.literal_eval(answer.stdout.splitlines()[-1])
        folders = _folders([*prefixes, prefix, base_prefix], search_path)
        return Interpreter(python, folders, has_pytest)
    except (ValueError, IndexError, TypeError, SyntaxError):
        reason = (answer.stopped or answer.stderr.strip() or "it did not answer as Python 3 does")[-300:]
        raise SandboxError(
            f"the Python for scripts does not start ({reason}). Choose another with --python."
        ) from None


def _folders(prefixes: Iterable[str | Path], search_path: Iterable[str]) -> list[Path]:
    """Take only what really is part of a Python, so that a wrong line in a .pth file cannot open the home."""
    folders = [Path(entry) for entry in search_path if Path(entry).name in ("site-packages", "dist-packages")]
    folders += [source for packages in folders for source in _editable_sources(packages)]
    for prefix in dict.fromkeys(map(Path, prefixes)):
        if os.path.isfile(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/py*/os.py")):
            essentials = [prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
            folders += essentials if private_contents(prefix) else [prefix]
    return folders


def _editable_sources(packages: Path) -> Iterator[Path]:
    """`pip install -e` leaves a package in its own folder. We open that, unless it may hold secrets."""
    for record in packages.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.loads(record.read_bytes())
            project = Path(unquote(urlsplit(origin["url"]).path))
            source = project / "src" if (project / "src").is_dir() else project
            if origin["dir_info"]["editable"] and not (
                private_contents(source) or (source / ".env").exists()
            ):
                yield source
