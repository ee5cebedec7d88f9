"""Sorts a folder's files into categories, and decides how much of each file the model sees."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from extensions.planner_agent.tools.files.walk import walk
from functions.errors import ToolError
from functions.secret_files import is_secret
from functions.text import open_text

CODE, DATA, CONFIG, DOCS, BINARY, OTHER = CATEGORIES = (
    "Source code", "Data", "Configuration", "Documentation", "Binary", "Other text",
)  # fmt: skip
SUFFIXES = {
    CODE: ".py .pyi .ipynb .js .jsx .mjs .cjs .ts .tsx .go .rs .java .kt .c .h .cpp .hpp .cs .rb .php .swift "
    ".sh .sql .r .jl .lua .scala .html .css .scss .vue",
    DATA: ".csv .tsv .xlsx .xlsm .xls .parquet .feather .arrow .h5 .hdf5 .hdf .json .jsonl .ndjson",
    CONFIG: ".toml .yaml .yml .ini .cfg .conf .lock .xml .properties .mod",
    DOCS: ".md .rst .txt .adoc .tex .pdf .docx",
}
CONFIG_NAMES = re.compile(
    r"\..*|makefile|dockerfile|requirements.*\.txt|(package|package-lock|composer|mcp|.*config.*|settings)\.json"
)
DOC_NAMES = re.compile(r"readme|licen[cs]e|changelog|notice")
SMALL, VERY_LARGE = 10_000, 1_000_000  # bytes
MEDIUM_LINES, LARGE_LINES, LARGE_KB = 100, 50, 50
EXCERPT_BUDGET = 150_000  # characters, for all files together


@dataclass(frozen=True)
class File:
    name: str
    path: Path
    size: int
    category: str


@dataclass(frozen=True)
class Thresholds:
    max_file_size_bytes: int = 100_000
    preview_kb: int | None = None
    preview_lines: int | None = None

    def __post_init__(self) -> None:
        if self.preview_kb is not None and self.preview_lines is not None:
            raise ValueError("Give preview_kb or preview_lines, not both.")
        if any(value is not None and value < 1 for value in vars(self).values()):
            raise ValueError("max_file_size_bytes, preview_kb and preview_lines must each be 1 or more.")

    def portion(self, size: int) -> tuple[int | None, int]:
        """How many lines and characters to read of a file of this size."""
        if size <= self.max_file_size_bytes:
            return None if size < SMALL else MEDIUM_LINES, size
        if self.preview_kb:
            return None, self.preview_kb * 1000
        return (self.preview_lines, size) if self.preview_lines else (LARGE_LINES, LARGE_KB * 1000)


def survey(folder: Path, report: Path) -> list[File]:
    """List the files. We leave out an earlier report, so that the report does not describe itself."""
    paths = {Path(entry.path): entry.name for entry in walk(folder) if not entry.is_folder}
    shown = [path for path in sorted(paths) if path != report and not is_secret(path)]
    return [File(paths[path], path, path.stat().st_size, categorize(path)) for path in shown]


def categorize(path: Path) -> str:
    name = path.name.lower()
    if CONFIG_NAMES.fullmatch(name):
        return CONFIG
    for category, suffixes in SUFFIXES.items():
        if path.suffix.lower() in suffixes.split():
            return category
    if DOC_NAMES.fullmatch(name):
        return DOCS
    return OTHER if _beginning(path, 1000) is not None else BINARY


def excerpts(files: Sequence[File], thresholds: Thresholds) -> Iterator[str]:
    """Files near the top of the tree come first, because there may be no room for all of them."""
    room, left_out = EXCERPT_BUDGET, 0
    for file in sorted(files, key=lambda file: (file.name.count("/"), file.category != DOCS)):
        if file.category in (DATA, BINARY) or file.size > VERY_LARGE:
            continue
        lines, characters = thresholds.portion(file.size)
        if not (text := _beginning(file.path, characters + 1)):
            continue
        shown = "\n".join(text[:characters].split("\n")[:lines])
        if len(shown) > room:
            left_out += 1
            continue
        room -= len(shown)
        yield f"=== {file.name} ({'whole' if shown == text else 'the beginning only'}) ===\n{shown}"
    if left_out:
        yield f"[There was no room for {left_out} more files. Read those that you need.]"


def _beginning(path: Path, characters: int) -> str | None:
    try:
        with open_text(path, path.name) as file:
            return file.read(characters)
    except (ToolError, OSError):
        return None
