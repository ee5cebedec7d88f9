"""Reads the learner's source code, to find the line that explains a failure."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from course import catalog
from course.files import program_files, text_of

Line = tuple[str, int]  # a file's full path, and a line number
PLACEHOLDER = re.compile(r"\{[A-Za-z_][\w.()\[\]]*(:[^{}\s]*)?\}")


def nearly(wanted: str, names: Iterable[str]) -> str | None:
    """The name that differs from `wanted` by only a few letters, unless `wanted` itself is there."""
    if wanted in (names := set(names)):
        return None
    import difflib  # imported late, so that a check starts quickly

    by_letters = {name.lower(): name for name in sorted(names)}
    close = difflib.get_close_matches(wanted.lower(), by_letters, n=1, cutoff=0.85)
    return by_letters[close[0]] if close else None


class Source:
    def __init__(self, home: Path, work: Path) -> None:
        self.home, self.work = home, work

    def files(self, names: Iterable[str] = ()) -> list[Path]:
        """The named files, or else all of the learner's Python files."""
        found = [self.home / name for name in names] or program_files(self.home)
        return [file for file in found if file.suffix == ".py" and not file.is_relative_to(self.work)]

    def own_files(self) -> list[str]:
        """The relative paths of the files that no lesson has asked for."""
        paths = {file.relative_to(self.home).as_posix() for file in program_files(self.home)}
        return sorted(paths - catalog.solved(catalog.exercises()[-1]).keys())

    def names(self, *files: str) -> dict[str, Line]:
        """What the code defines or imports, and its strings, which may name a flag or a function."""
        found: dict[str, Line] = {}
        for file, node in self.nodes(*files):
            match node:
                case (
                    ast.FunctionDef(name=name)
                    | ast.ClassDef(name=name)
                    | ast.arg(arg=name)
                    | ast.Name(id=name, ctx=ast.Store())
                    | ast.alias(asname=str(name))
                    | ast.alias(name=name)
                    | ast.Constant(value=str(name))
                ):
                    found.setdefault(name, (str(file), node.lineno))
        return found

    def lines_with(self, pattern: str, *names: str) -> list[Line]:
        found = []
        for file in self.files(names):
            for number, line in enumerate((text_of(file) or "").split("\n"), 1):
                if re.search(pattern, line.partition("#")[0]):
                    found.append((str(file), number))
        return found

    def only_line_with(self, pattern: str, *names: str) -> Line | None:
        """With several matches we cannot know which line is wrong, so we name none."""
        found = self.lines_with(pattern, *names)
        return found[0] if len(found) == 1 else None

    def nodes(self, *names: str) -> Iterator[tuple[Path, ast.AST]]:
        for file in self.files(names):
            with suppress(SyntaxError, ValueError, FileNotFoundError):  # running the program reports these
                for node in ast.walk(ast.parse(file.read_bytes())):
                    yield file, node

    def string_without_f(self, output: str) -> Line | None:
        """The line of a string that reached the output with its {name} still in it."""
        if PLACEHOLDER.search(output):
            for file, node in self.nodes():
                match node:
                    case ast.Constant(value=str(text)) if PLACEHOLDER.search(text) and text in output:
                        return str(file), node.lineno
        return None

    def describe(self, place: Line | str) -> str:
        """A place is a line, or only the name of a file."""
        if isinstance(place, str):
            return f"my_agent/{place}"
        file, number = Path(place[0]), place[1]
        code = (text_of(file) or "").split("\n")[number - 1 : number]
        heading = f"my_agent/{file.relative_to(self.home).as_posix()}, line {number}"
        return "\n    ".join([heading, *(text.strip() for text in code if "\0" not in text)])
