"""Finds a build's folder, and reads its code without running it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from course.errors import CourseError
from course.files import is_program, program_files, text_of

MAX_BYTES = 100_000_000  # for one build, without its virtual environment and .git
NOT_THE_AGENT = re.compile(r"^calculator/|(^|/)test[^/]*(/|$)")


@dataclass(frozen=True)
class Place:
    file: str
    line: int
    reason: str  # why this line matters

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


@dataclass
class Source:
    folder: Path  # the one with main.py

    @classmethod
    def find(cls, given: str) -> Self:
        """In an unpacked download, main.py is one or two folders below the given one."""
        path = Path(given).expanduser()
        if not given or not path.exists():
            raise CourseError("There is no such folder.")
        if not path.is_dir() and path.name != "main.py":
            raise CourseError("That is neither a folder nor a main.py. If it is an archive, unpack it first.")
        level = [path if path.is_dir() else path.parent]
        for _ in range(3):
            found = [folder for folder in level if (folder / "main.py").is_file()]
            if len(found) > 1:
                names = ", ".join(folder.name for folder in found[:5])
                raise CourseError(f"It holds several builds ({names}). Name each, as in: grade {path / '*'}")
            if found:
                if sum(file.stat().st_size for file in program_files(found[0])) > MAX_BYTES:
                    raise CourseError(f"It is larger than {MAX_BYTES // 10**6} MB. Move its data out of it.")
                return cls(found[0])
            inner = [entry for folder in level for entry in sorted(folder.iterdir()) if is_program(entry)]
            level = [entry for entry in inner if entry.is_dir() and entry.name != "calculator"]
        raise CourseError("It has no main.py.")

    @cached_property
    def python_files(self) -> list[str]:
        files = [file for file in program_files(self.folder) if file.suffix == ".py"]
        return [file.relative_to(self.folder).as_posix() for file in files]

    @cached_property
    def code(self) -> dict[str, str]:
        """The text of the agent's Python files, by relative path, without the tests and the calculator."""
        return {name: self.read(name) for name in self.python_files if not NOT_THE_AGENT.search(name)}

    def read(self, name: str) -> str:
        path = self.folder / name
        return (text_of(path) or "").removeprefix("\ufeff") if is_program(path) else ""

    @cached_property
    def key_names(self) -> set[str]:
        """The environment variables from which it seems to read a key, such as GROQ_API_KEY."""
        return {
            name for text in self.code.values() for name in re.findall(r"""["']([A-Z_]+_KEY)["']""", text)
        }

    def has_module(self, name: str) -> bool:
        return any(name in file.removesuffix(".py").split("/") for file in self.python_files)

    def search(self, pattern: str, reason: str) -> Place | None:
        """The first line that matches. If several files match, we cannot tell which one is meant."""
        places = [
            Place(name, text.count("\n", 0, match.start()) + 1, reason)
            for name, text in self.code.items()
            if (match := re.search(rf"(?m)^[^#\n]*?(?:{pattern})", text))
        ]
        return places[0] if len(places) == 1 else None

    def definition(self, function: str) -> Place | None:
        return self.search(rf"\bdef {re.escape(function)}\(", f"{function} is defined here")
