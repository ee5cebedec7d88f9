"""Turns responses into tables. SQL can read these tables and nothing else."""

import json
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from extensions.api_agent.network.client import useful_part
from extensions.api_agent.sql import shapes
from extensions.api_agent.sql.database import Database, Processes, SqlError
from extensions.api_agent.sql.shapes import Shape, identifier, literal, sql_type
from extensions.api_agent.sql.sql_text import without_semicolon
from functions.errors import ToolError

RESULT = "(result)"  # no table of the model's can have this name
TEXT_SHAPE = {"text": "VARCHAR"}  # a response that is not JSON becomes one row with this column
TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
NOT_SPACE = re.compile(r"\S")
READING_NODES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
# Look at every row before choosing a type, and keep a rare field as a column too.
DETECTION = "sample_size = -1, field_appearance_threshold = 0, maximum_depth = 20"


@dataclass(frozen=True)
class Layout:
    """How pages became a table. A recipe stores this, so that new data gives the same columns."""

    rows: list[str] | None = None  # the path to the rows in each page; None means that we must find it
    shape: Shape = None


@dataclass(frozen=True)
class Source:
    pages: list[bytes]
    layout: Layout


@dataclass(frozen=True)
class Preview:
    columns: dict[str, Shape]
    count: int  # the number of rows in the whole table
    rows: list[dict[str, Any]]  # as many whole rows as fit


class Tables:
    """A table is built only when it is read, so several calls that append to it cost one load."""

    def __init__(
        self, processes: Processes, cancel: threading.Event, hide: Callable[[Any], Any] = lambda value: value
    ) -> None:
        self.hide = hide  # puts masks on what is shown. The tables themselves hold the real values.
        self._scratch = tempfile.TemporaryDirectory(prefix="agent-smith-api-")
        self._folder = Path(self._scratch.name).resolve()
        self._database = Database(processes, self._folder, cancel)
        self.sources: dict[str, Source] = {}
        self._built: dict[str, Source] = {}

    def close(self) -> None:
        self._database.close()
        self._scratch.cleanup()

    def add(self, name: str, bodies: list[bytes], layout: Layout, append: bool = False) -> None:
        pages = [body if body[:1] in (b"{", b"[") else text_page(body) for body in map(bytes.strip, bodies)]
        earlier = self.sources.get(name) if append else None
        pages = [*earlier.pages, *pages] if earlier else pages
        if len({page[:1] for page in pages}) > 1:
            raise ToolError(f"This response is not shaped like {name}. Give it a table of its own.")
        if earlier and not layout.rows:
            layout = replace(layout, rows=earlier.layout.rows)
        self.sources[name] = Source(pages, layout)

    def rest_of(self, name: str) -> str | None:
        """Return the name of the table that holds what surrounds the rows, such as a total or a cursor."""
        layout = self.sources[name].layout
        return f"{name}_rest" if shapes.without(layout.shape, layout.rows or []) else None

    def query(self, sql: str) -> None:
        """Run one SELECT, and store its rows in the table RESULT."""
        self.build()
        tree = json.loads(self._database.run("SELECT json_serialize_sql(?::VARCHAR)", sql).rows[0][0])
        _require_reading(tree)
        self._database.run(f'CREATE OR REPLACE TABLE "{RESULT}" AS FROM (\n{without_semicolon(sql)}\n)')

    def preview(self, name: str, room: int, offset: int = 0) -> Preview:
        self.build()
        table = identifier(name)
        columns = self._database.run(f"FROM {table} LIMIT 0").columns
        # A row as JSON is never shorter than its columns' names. That limits how many rows can fit.
        most = room // sum(len(column) + 5 for column in columns) + 1
        whole_row = ", ".join(f"{literal(column)}: {identifier(column)}" for column in columns)
        lines = f"SELECT to_json({{{whole_row}}})::VARCHAR FROM {table} LIMIT {most} OFFSET {offset}"
        fitting = self._database.run(
            f"SELECT line FROM ({lines}) AS lines(line) "
            "QUALIFY sum(length(line) + 2) OVER (ROWS UNBOUNDED PRECEDING) <= ?",
            room,
        )
        return Preview(columns, self.count(name), [parse_exactly(line) for (line,) in fitting.rows])

    def text_at(self, name: str, offset: int) -> str:
        return str(self._database.run(f"FROM {identifier(name)} LIMIT 1 OFFSET {offset}").rows[0][0])

    def count(self, name: str) -> int:
        self.build()
        return int(self._database.run(f"SELECT count(*) FROM {identifier(name)}").rows[0][0])

    def build(self) -> None:
        if not self._database.is_open:
            self._built.clear()
        for name in self._built.keys() - self.sources.keys():
            self._database.run(f'DROP TABLE "{name}"; DROP TABLE IF EXISTS "{name}_rest"')
            del self._built[name]
        for name, source in self.sources.items():
            if self._built.get(name) is not source:
                self._built.pop(name, None)
                self.sources[name] = self._built[name] = replace(source, layout=self._load(name, source))

    def _load(self, name: str, source: Source) -> Layout:
        try:
            return self._load_pages(name, source.pages, source.layout)
        except SqlError:
            spellings: dict[tuple[str, ...], list[str]] = {}
            values = [value for page in source.pages for value in _parse(page)]
            pages = [json.dumps(shapes.loadable(value, spellings)).encode() for value in values]
            return self._load_pages(name, pages, source.layout)
        finally:
            for file in self._folder.iterdir():
                file.unlink()

    def _load_pages(self, name: str, pages: list[bytes], layout: Layout) -> Layout:
        """DuckDB reads the bytes as they came, which is much faster than passing it Python objects."""
        is_array = pages[0].startswith(b"[")  # an array is read row by row, so its shape is that of a row
        file = self._folder / "pages.json"  # DuckDB reads one file much faster than a thousand small ones
        file.write_bytes(data := _joined_arrays(pages) if is_array else b"\n".join(pages))
        reading = (
            f"{literal(str(file))}, records = false, "
            f"hive_partitioning = false, format = '{'array' if is_array else 'unstructured'}', "
            f"maximum_object_size = {max(2**20, *map(len, pages)) * 4}"
        )
        found = self._database.run(f"FROM read_json({reading}, {DETECTION}) LIMIT 0").columns["json"]
        if isinstance(found, dict) and isinstance(layout.shape, dict) and not found.keys() & layout.shape:
            raise ToolError(f"The API's answer has none of the expected fields: {useful_part(pages[0])}")
        shape, values = shapes.corrected(found, layout.shape), []
        if shapes.has_unusual_numbers(shape, data):
            values = _parse(data)
            # In a column of mixed types, DuckDB would round a long decimal. Now it is text.
            file.write_text("\n".join(map(json.dumps, values)))
        shape = shapes.without_rounding(shape, values[0] if is_array and values else values)

        path = [] if is_array else shapes.find_rows(shape) if layout.rows is None else layout.rows
        if shapes.at(shape, path) is None:
            raise ToolError(f'There is nothing at rows="{".".join(path)}". The shape is: {sql_type(shape)}')
        self._create(name, reading, shape, path, unnest=not is_array)
        if rest := shapes.without(shape, path):
            self._create(f"{name}_rest", reading, rest, [], unnest=False)
        else:
            self._database.run(f'DROP TABLE IF EXISTS "{name}_rest"')
        return Layout(path, shape)

    def _create(self, name: str, reading: str, shape: Shape, path: list[str], unnest: bool) -> None:
        value, row = ".".join(map(identifier, ["page", *path])), shapes.at(shape, path)
        if unnest and isinstance(row, list):
            value, row = f"unnest({value})", row[0]
        pages = f"read_json({reading}, columns = {{page: {literal(sql_type(shape))}}})"
        columns = "unnest(value)" if isinstance(row, dict) else "value"
        self._database.run(
            f"CREATE OR REPLACE TABLE {identifier(name)} AS "
            f"SELECT {columns} FROM (SELECT {value} AS value FROM {pages})"
        )


def text_page(text: bytes) -> bytes:
    return json.dumps({"text": text.strip().decode()}).encode()


def _joined_arrays(pages: list[bytes]) -> bytes:
    if len(pages) == 1:
        return pages[0]
    items = (page[1:].removesuffix(b"]") for page in pages)
    return b"[" + b",".join(text for text in items if text.strip()) + b"]"


def table_name(given: str) -> str:
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,59}", given.lower()) or given.lower().endswith("_rest"):
        raise ToolError("A table's name takes letters, digits and underscores, and cannot end in _rest.")
    return given.lower()


def parse_exactly(text: str) -> Any:
    return json.loads(text, parse_float=shapes.exact_number, parse_constant=str)


def _parse(data: bytes) -> list[Any]:
    """Return each JSON value in the data. There are several if it holds several pages, or JSON Lines."""
    decoder, text, values, end = json.JSONDecoder(parse_float=shapes.exact_number), data.decode(), [], 0
    try:
        while start := NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The response is not valid JSON ({error}): {text}") from None
    return values


def _require_reading(tree: dict[str, Any]) -> None:
    """Check DuckDB's own parse tree. A SELECT can hide a DELETE in its WITH, or call a file reader."""
    if tree.get("error_type") == "parser":
        raise ToolError(f"The SQL has a mistake: {tree['error_message']}")
    refusal = "SQL is read-only here: send one SELECT. (A PIVOT must list its values with IN.)"
    if tree["error"] or len(tree["statements"]) != 1:
        raise ToolError(refusal)
    for node in _nodes(tree):
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in READING_NODES:
            raise ToolError(refusal)
        function = node["function"].get("function_name", "") if kind == "TABLE_FUNCTION" else None
        if function is not None and function.lower() not in TABLE_FUNCTIONS:
            raise ToolError(f"SQL can read only the calls' tables, and {', '.join(TABLE_FUNCTIONS)}.")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)
