"""Which Python runs the scripts, and which folders it must be able to read."""

import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.own_files import private_contents
from sandbox.process import Completed

QUESTION = (
    "import sys; del sys.path[0]; import importlib.util, json; print(); "
    "print(json.dumps([sys.prefix, sys.base_prefix, bool(importlib.util.find_spec('pytest')), sys.path]))"
)


@dataclass(frozen=True)
class Interpreter:
    path: Path
    folders: list[Path]
    has_pytest: bool


def own_interpreter() -> Interpreter:
    folders = _folders([sys.prefix, sys.base_prefix], sys.path)
    return Interpreter(Path(sys.executable), folders, importlib.util.find_spec("pytest") is not None)


def project_python(folder: Path) -> Path | None:
    candidates = (folder / name / "bin" / "python" for name in (".venv", "venv"))
    return next(filter(os.path.lexists, candidates), None)


def ask_interpreter(python: Path, run_confined: Callable[[list[str], list[Path]], Completed]) -> Interpreter:
    """Starting a project's Python runs the project's code (.pth files), so even this is confined."""
    venv = python.parent.parent
    prefixes = [venv, Path(os.path.realpath(python)).parent.parent]
    if (venv / "pyvenv.cfg").is_file():
        homes = re.findall(r"(?m)^home *= *(.+?)\s*$", (venv / "pyvenv.cfg").read_text(errors="replace"))
        prefixes += [Path(home).parent for home in homes]
    answer = run_confined([str(python), "-c", QUESTION], _folders(prefixes, []))
    try:
        prefix, base_prefix, has_pytest, search_path = json.loads(answer.stdout.splitlines()[-1])
        return Interpreter(python, _folders([*prefixes, prefix, base_prefix], search_path), has_pytest)
    except (ValueError, IndexError, TypeError):
        reason = (answer.stopped or answer.stderr.strip() or "it did not answer as Python 3 does")[-300:]
        raise SandboxError(
            f"the project's Python does not start ({reason}). Choose one with --python."
        ) from None


def _folders(prefixes: Iterable[str | Path], search_path: Iterable[str]) -> list[Path]:
    """Only what really is part of a Python: a wrong line in a project's files must not open the home."""
    folders = [Path(entry) for entry in search_path if Path(entry).name in ("site-packages", "dist-packages")]
    for prefix in map(Path, prefixes):
        if os.path.isfile(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/py*/os.py")):
            essentials = [prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
            folders += essentials if private_contents(prefix) else [prefix]
    return folders
