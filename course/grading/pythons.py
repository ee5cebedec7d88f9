"""Chooses the Python on which a build runs, and installs our SDKs for it.

A build's own package versions are ignored. Installing them would run code that a student chose, outside
the sandbox.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from threading import Lock

from course.catalog import ROOT
from course.grading.report import NotGraded
from course.grading.source import Source

OUR_VERSION, OLDEST_VERSION = sys.version_info[:2], (3, 11)
PACKAGES = ("google-genai", "python-dotenv", "openai")
# Python 3.12 added quotes inside f-strings, `type` statements, and type parameters.
LINE_FOR_3_12 = re.compile(r"""\bf(["']).*\{[^}]*(\1|\\).*\}|^\s*type \w|\b(def|class) \w+\[""")
SETUP_LOCK = Lock()  # many builds ask for the same Python at the same moment


@dataclass(frozen=True)
class Python:
    path: Path
    version: str


def python_for(source: Source) -> Python:
    pinned = lowest_version(source.read(".python-version"))
    required = re.search(r"(?m)^\s*requires-python\s*=(.*)", source.read("pyproject.toml"))
    version = pinned or lowest_version(required[1] if required else "") or OUR_VERSION
    name = f"{version[0]}.{version[1]}"
    with SETUP_LOCK:
        if version > OUR_VERSION:
            return require_python(name if pinned else f">={name}", f"It asks for Python {name}")
        if OUR_VERSION < (3, 12) and (file := file_for_3_12(source)):
            return require_python(">=3.12", f"{file} seems to use the syntax of Python 3.12")
        if pinned and OLDEST_VERSION <= pinned < OUR_VERSION and find_with_uv(name):
            return environment(name)
        return our_python()  # it can also run code that was written for an older Python


def lowest_version(text: str) -> tuple[int, int] | None:
    """We take only numbers from a student's file. uv would also accept a path there, and run it."""
    found = re.findall(r"(?<![\d.])(\d)\.(\d{1,3})", re.sub(r"#.*", "", text))
    return min(((int(major), int(minor)) for major, minor in found), default=None)


def file_for_3_12(source: Source) -> str | None:
    for name, text in source.code.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(text)
        except (SyntaxError, ValueError) as error:
            if LINE_FOR_3_12.search(getattr(error, "text", None) or ""):
                return name
    return None


def require_python(request: str, reason: str) -> Python:
    if version := find_with_uv(request):
        return environment(version)
    command = f"uv python install {request.removeprefix('>=')}"
    raise NotGraded(f"{reason}, and uv does not have that here. Run `{command}`, and grade it again.")


def uv(*arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    program = os.environ.get("UV") or shutil.which("uv")
    if not program:
        raise NotGraded("It needs another Python, and uv is not installed. Install uv, and grade it again.")
    command = [program, "--no-python-downloads", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, input=stdin, capture_output=True, text=True, errors="replace")


@cache
def find_with_uv(request: str) -> str | None:
    """The version, such as 3.13, of an installed Python that fits the request."""
    found = uv("python", "find", "--system", "--no-project", "--show-version", request)
    return ".".join(found.stdout.split(".")[:2]) if found.returncode == 0 else None


@cache
def environment(version: str) -> Python:
    """A virtual environment with the same SDKs as ours. It is kept, so only its first use needs a network."""
    folder = ROOT / f".venv-{version}"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pins = [f"{it.name}=={it.version}" for name in PACKAGES for it in metadata.distributions(name=name)]
    done = uv("venv", "--no-project", "--allow-existing", "--python", version, folder)
    if done.returncode == 0:
        done = uv("pip", "install", "--python", python, "--requirements", "-", stdin="\n".join(pins))
    if done.returncode:
        advice = "Check your network, and grade it again."
        raise NotGraded(f"uv could not install the SDKs for Python {version}. {advice} {done.stderr}")
    return with_bytecode(Python(python, version))


@cache
def our_python() -> Python:
    return with_bytecode(Python(Path(sys.executable), f"{OUR_VERSION[0]}.{OUR_VERSION[1]}"))


def with_bytecode(python: Python) -> Python:
    """Compile the SDKs once. A build cannot save their bytecode from inside the sandbox."""
    imports = "import dotenv, google.genai, httpcore2; import openai.resources.chat"  # openai may be missing
    subprocess.run([python.path, "-I", "-c", imports], capture_output=True)
    return python
