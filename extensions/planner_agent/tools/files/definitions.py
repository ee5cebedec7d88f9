"""Finds the classes and functions in source files, with the tree-sitter parser."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import tree_sitter_go as go
import tree_sitter_javascript as javascript
import tree_sitter_python as python
import tree_sitter_rust as rust
import tree_sitter_typescript as typescript
from tree_sitter import Language, Parser, Query, QueryCursor

import config
from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from extensions.planner_agent.tools.files.walk import walk

# TypeScript's query extends JavaScript's. It misses type aliases and enums, so we add those.
TYPESCRIPT_TAGS = f"""{javascript.TAGS_QUERY} {typescript.TAGS_QUERY}
(type_alias_declaration name: (_) @name) @definition.type
(enum_declaration name: (_) @name) @definition.enum"""
GRAMMARS = {
    **dict.fromkeys([".py", ".pyi"], (python.language, python.TAGS_QUERY)),
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], (javascript.language, javascript.TAGS_QUERY)),
    **dict.fromkeys([".ts", ".mts", ".cts"], (typescript.language_typescript, TYPESCRIPT_TAGS)),
    ".tsx": (typescript.language_tsx, TYPESCRIPT_TAGS),
    ".go": (go.language, go.TAGS_QUERY),
    ".rs": (rust.language, rust.TAGS_QUERY),
}
LARGEST_SOURCE = 1_000_000  # bytes; a larger file is generated or minified
LINE_WIDTH = 160


def list_code_definition_names(context: ToolContext, path: str = ".") -> str:
    lines: list[str] = []
    for entry in walk(context.folder, path):
        suffix = Path(entry.name).suffix.lower()
        if entry.is_folder or suffix not in GRAMMARS:
            continue
        if os.path.getsize(entry.path) > LARGEST_SOURCE or not os.access(entry.path, os.R_OK):
            lines.append(f"{entry.name}: unreadable, or over {LARGEST_SOURCE:,} bytes")
        elif found := list(definitions(Path(entry.path).read_bytes(), suffix)):
            lines += [entry.name, *found]
        if len(lines) > config.MAX_ENTRIES:
            return "\n".join([*lines[: config.MAX_ENTRIES], "[...There are more. Name a smaller path.]"])
    return "\n".join(lines) or f'No definitions in "{path}". These are read: {" ".join(GRAMMARS)}'


def definitions(source: bytes, suffix: str) -> Iterator[str]:
    """Yield the number and the text of each line where a definition has its name."""
    language, query = _grammar(suffix)
    matches = QueryCursor(query).matches(Parser(language).parse(source).root_node)
    named = (captures for _, captures in matches if any(key.startswith("definition.") for key in captures))
    lines = source.split(b"\n")
    for row in sorted({captures["name"][0].start_point[0] for captures in named}):
        yield f"  {row + 1}: {lines[row].decode('utf-8-sig', 'replace').rstrip()[:LINE_WIDTH]}"


@cache
def _grammar(suffix: str) -> tuple[Language, Query]:
    load, tags = GRAMMARS[suffix]
    language = Language(load())
    return language, Query(language, tags)


LIST_CODE_DEFINITION_NAMES = ToolDefinition(
    "list_code_definition_names",
    "List the classes, functions and types in Python, JavaScript, TypeScript, Go and Rust, with their lines.",
    list_code_definition_names,
    optional={"path": ("string", "A folder or a file. Default: the project folder.")},
    read_only=True,
)
