"""Copying and writing the folders that the course works on."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from course.catalog import ROOT, Files
from course.errors import CourseError

NOT_THE_PROGRAM = {".git", ".course", "__pycache__", "node_modules", "my_agent"}


def is_program(path: Path) -> bool:
    """We do not copy keys, virtual environments or caches. Nor links, which could lead anywhere."""
    if path.name in NOT_THE_PROGRAM or path.name.lower().startswith(".env") or path.is_symlink():
        return False
    if path.is_dir():
        return not path.name.endswith("_cache") and not os.path.exists(path / "pyvenv.cfg")
    return path.is_file()


def program_files(folder: Path) -> list[Path]:
    found = []
    for entry in filter(is_program, sorted(folder.iterdir())):
        found += program_files(entry) if entry.is_dir() else [entry]
    return found


def copy_program(source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for file in program_files(source):
        put(destination / file.relative_to(source), file.read_bytes())


def put(path: Path, content: str | bytes = "") -> Path:
    """Write a file, with the same bytes on every platform."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_all(folder: Path, files: Files) -> None:
    for name, text in files.items():
        put(folder / name, text)


def text_of(path: Path) -> str | None:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None


def put_calculator(folder: Path, operator: str = "+", precedence: int = 1) -> None:
    """The sample project, with a bug if an operator is given the wrong precedence."""
    copy_program(ROOT / "calculator", folder)
    source = folder / "pkg" / "calculator.py"
    correct = source.read_text(encoding="utf-8")
    if '{"+": 1, "-": 1,' not in correct:
        raise CourseError("The course needs the clone's calculator unchanged. Run: git restore calculator")
    put(source, correct.replace(f'"{operator}": 1', f'"{operator}": {precedence}'))


def edited(files: Files, edits: Iterable[Mapping[str, str]]) -> Files:
    """Each edit has a `file` and its `new` text: all of it, or what replaces `old`."""
    files = dict(files)
    for edit in edits:
        name, old = edit["file"], edit.get("old")
        if old and files.get(name, "").count(old) != 1:
            raise CourseError(f"An edit's old text must occur once in {name}: {old!r}")
        files[name] = files[name].replace(old, edit["new"]) if old else edit["new"]
    return files


def link_folder(link: Path, target: Path) -> None:
    if os.name == "nt":  # a symbolic link needs a privilege there, and a junction does not
        __import__("_winapi").CreateJunction(str(target), str(link))
    else:
        link.symlink_to(target, target_is_directory=True)


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
