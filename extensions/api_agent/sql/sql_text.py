"""Compares SQL and fills in its parameters. DuckDB's tokenizer tells code from strings and comments."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import groupby
from typing import Any

import duckdb

from extensions.api_agent.sql.shapes import literal
from functions.errors import ToolError

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}", re.ASCII)
Token = tuple[str, str]  # its kind, and its text with the spaces after it


def tokens(sql: str) -> list[Token]:
    data = sql.encode(errors="replace")  # the tokenizer counts bytes
    found = [(start, kind.name) for start, kind in duckdb.tokenize(data.decode()) if start < len(data)]
    ends = [start for start, _ in found[1:]] + [len(data)]
    return [(kind, data[start:end].decode()) for (start, kind), end in zip(found, ends, strict=False)]


def without_semicolon(sql: str) -> str:
    """Remove the closing semicolon, so that the statement can be put in brackets."""
    return "".join(" " if text.strip() == ";" else text for _, text in tokens(sql))


def normal_form(sql: str) -> list[object]:
    """The result is equal for two statements that differ only in spacing, comments, or 10 and 10.0."""
    parts: list[object] = []
    for kind, text in tokens(without_semicolon(sql)):
        text = text.strip()
        if kind == "operator":
            parts += text
        elif re.fullmatch(r"\d+(\.\d+)?", text):
            parts.append(Decimal(text))
        elif kind != "comment":
            parts.append(text.lower() if kind == "keyword" else text)
    return parts


def render_sql(template: str, values: Mapping[str, Any]) -> str:
    """A {{name}} becomes one literal or, inside a plain string, an escaped part of it."""
    sql = _fill(template, values)
    harmless = {name: _with_harmless_text(value) for name, value in values.items()}
    if [kind for kind, _ in tokens(sql)] != [kind for kind, _ in tokens(_fill(template, harmless))]:
        raise ToolError("A parameter's value would change the meaning of the SQL.")
    return sql


def _fill(template: str, values: Mapping[str, Any]) -> str:
    sql = ""
    # The tokenizer splits a placeholder into several tokens, so we join the code between strings again.
    for is_string, group in groupby(tokens(template), key=lambda token: token[1].startswith("'")):
        texts = [text for _, text in group]
        if is_string:
            sql += PLACEHOLDER.sub(lambda found: _inside_string(values[found[1]]), "".join(texts))
        elif any(map(PLACEHOLDER.search, texts)):  # in a comment, a quoted name or another kind of string
            raise ToolError("In SQL, a {{parameter}} can stand only for a value, or inside a plain 'string'.")
        else:
            sql += PLACEHOLDER.sub(lambda found: f" {_literal(values[found[1]])} ", "".join(texts))
    return sql


def _inside_string(value: Any) -> str:
    if isinstance(value, list):
        raise ToolError("A list cannot stand inside an SQL string.")
    return _literal(value)[1:-1] if isinstance(value, str) else _literal(value)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str) and "\0" not in value:
        return literal(value)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value).lower()
    raise ToolError(f"{value!r} cannot be written in SQL.")


def _with_harmless_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_harmless_text(item) for item in value]
    return "x" if isinstance(value, str) else value
