"""Formats results for the model, for a program and for a person. Rows that do not fit are counted."""

import csv
import io
import json
from itertools import chain
from typing import Any

from extensions.api_agent.apis.schema_summary import NOTICE_ROOM, as_many_as_fit
from extensions.api_agent.network.client import clip
from extensions.api_agent.sql.shapes import sql_type
from extensions.api_agent.sql.tables import RESULT, TEXT_SHAPE, Preview, Tables
from extensions.common.spreadsheet import escape_cell
from runtime.cli.console import Console

LONGEST_CSV = 900_000  # bytes, once encoded as JSON: MCP clients refuse a message of over 1 MiB


def for_model(tables: Tables, name: str, limit: int, offset: int = 0) -> str:
    """`offset` skips the rows of earlier pages, which the model has been shown."""
    preview = tables.preview(name, limit, offset)
    title = "Result" if name == RESULT else f"Table {name}"
    added = f", {preview.count - offset:,} of them from this page" if offset else ""
    lines = [f"{title}: {preview.count:,} rows{added}.", f"Columns: {_columns(tables, preview, limit // 4)}"]
    if name != RESULT and (rest := tables.rest_of(name)):
        # We show this for the last page, because its cursor points to the next one.
        around = tables.preview(rest, limit // 8, offset=len(tables.sources[name].pages) - 1)
        path = ".".join(tables.sources[name].layout.rows or [])
        shown = _line(tables, around.rows[0]) if around.rows else _columns(tables, around, limit // 8)
        lines.append(f'The rows are from "{path}". The rest of the response is in table {rest}: {shown}')
    room = limit - len("\n".join(lines)) - NOTICE_ROOM
    rows = as_many_as_fit([_line(tables, row) for row in preview.rows], room)
    if not rows and preview.count == offset + 1 and preview.columns == TEXT_SHAPE:
        text = tables.hide(tables.text_at(name, offset))
        notice = f"[The text has {len(text):,} characters. Read or search the rest with sql_query.]"
        rows = [text[: max(room, 0)], notice]
    elif left_out := preview.count - offset - len(rows):
        advice = "Filter or aggregate" if rows else "A row is too large to show. Select parts of it"
        rows.append(f"[{left_out:,} rows left out. {advice} with sql_query.]")
    return "\n".join(lines + rows)


def _line(tables: Tables, row: dict[str, Any]) -> str:
    return json.dumps(tables.hide(row), ensure_ascii=False, separators=(",", ":"))


def _columns(tables: Tables, preview: Preview, limit: int) -> str:
    """If the list is too long, we shorten the nested types first, and keep the columns' names."""
    columns = tables.hide(preview.columns)
    for longest in (limit, 500, 50):
        text = ", ".join(f"{name} {clip(sql_type(shape), longest)}" for name, shape in columns.items())
        if len(text) <= limit:
            break
    return clip(text, limit)


def as_json(tables: Tables, name: str, limit: int) -> dict[str, Any]:
    preview = tables.preview(name, limit)
    rows = tables.hide(preview.rows)
    view = {"rows": rows, "row_count": preview.count, "rows_left_out": preview.count - len(rows)}
    return view | ({"shape": _columns(tables, preview, limit)} if preview.count and not rows else {})


def as_csv(tables: Tables, name: str) -> tuple[str, int]:
    """Return the CSV text, and the number of rows that did not fit."""
    preview = tables.preview(name, LONGEST_CSV * 10)  # as JSON, every row repeats the columns' names
    lines, size = [], 0
    for cells in chain([tables.hide(preview.columns)], (tables.hide(row).values() for row in preview.rows)):
        csv.writer(line := io.StringIO()).writerow(map(_cell, cells))
        size += len(json.dumps(line.getvalue()))
        if size > LONGEST_CSV:
            break
        lines.append(line.getvalue())
    return "".join(lines), preview.count - max(len(lines) - 1, 0)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    return escape_cell(value) if isinstance(value, str) else value


def show_report(answer: dict[str, Any], console: Console) -> None:
    for call in answer["calls"]:
        request = f"{call['method']} {call['url']}" if "url" in call else " ".join(call["query"].split())
        sent = call.get("body") or call.get("variables")
        pages = f"({call['pages']:,} pages)" if "pages" in call else ""
        console.out(" ".join(filter(None, ["Call:", request, sent and json.dumps(sent), pages])), "dim")
    for sql in answer["sql"]:
        console.out(f"SQL: {sql}", "dim")
    for warning in answer.get("warnings", []):
        console.err(warning, "yellow")
    if "recipe" in answer:
        console.out(f"Recipe: {answer['recipe']}", "dim")
