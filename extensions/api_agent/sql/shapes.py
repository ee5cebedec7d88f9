"""A shape describes some JSON. It is an object of shapes, a list of one shape, or a DuckDB type's name.

DuckDB detects the shape. These functions correct those of its guesses that would change a value.
"""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from functions.text import encodable

Shape = Any
KEPT_TYPES = {"BOOLEAN", "BIGINT", "UBIGINT", "HUGEINT", "DOUBLE", "VARCHAR", "JSON"}
USUAL_LISTS = ("items", "data", "results", "records", "rows", "features", "nodes", "edges", "value", "hits")
# This turns each digit into 0, and each character that can stand beside a number into a space.
NUMBER_MASK = bytes.maketrans(b"123456789E:,[]}\t\r\n", b"000000000e        ")
# Under that mask: five decimal places, an exponent, 16 digits, and what is no number at all.
UNUSUAL_NUMBERS = (rb"\.000000* ", rb"e00* ", b" " + b"0" * 16, b"NaN", b"Infinity")
MOST_DIGITS, USUAL_PLACES, MOST_EXACT_PLACES = 38, 6, 12


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql_type(shape: Shape) -> str:
    if isinstance(shape, dict):
        fields = (f"{identifier(name)} {sql_type(child)}" for name, child in shape.items())
        return f"STRUCT({', '.join(fields)})"
    return f"{sql_type(shape[0])}[]" if isinstance(shape, list) else str(shape)


def corrected(found: Shape, remembered: Shape = None) -> Shape:
    """Keep text as text. DuckDB would read the version number "01-02-03" as a date.

    An empty, null or absent field does not show its type. It takes the type that a recipe `remembered`.
    """
    if isinstance(found, dict):
        known = remembered if isinstance(remembered, dict) else {}
        taken = {name.lower() for name in found}
        absent = {name: corrected(child) for name, child in known.items() if name.lower() not in taken}
        return {name: corrected(child, known.get(name)) for name, child in found.items()} | absent
    if isinstance(found, list):
        return [corrected(found[0], remembered[0] if isinstance(remembered, list) else None)]
    if found == '"NULL"':
        return corrected(remembered or "VARCHAR")
    if found == "JSON" or found.startswith("MAP("):
        return corrected(remembered) if isinstance(remembered, dict) else "JSON"
    if found.startswith("DECIMAL"):
        return "DOUBLE"  # `without_rounding` chooses the places for each load anew
    return found if found in KEPT_TYPES else "VARCHAR"


def exact_number(text: str) -> float | int | str:
    """For json.loads. A decimal whose digits a float would change stays text."""
    number = float(text)
    if Decimal(repr(number)) == Decimal(text):
        return number
    text = text if "e" in text.lower() else text.rstrip("0")
    return int(text[:-1]) if text.endswith(".") else text


def has_unusual_numbers(shape: Shape, pages: bytes) -> bool:
    """A quick test. Few responses have such numbers, so few must be parsed to choose their types."""
    if not re.search("DOUBLE|JSON", sql_type(shape)):
        return False
    masked = pages.translate(NUMBER_MASK, b"+-")
    return any(re.search(pattern, masked) for pattern in UNUSUAL_NUMBERS)


def without_rounding(shape: Shape, values: list[Any]) -> Shape:
    """Replace DOUBLE with a type that keeps these values' digits. Usual numbers need no `values`."""
    if isinstance(shape, dict):
        objects = [value for value in values if isinstance(value, dict)]
        return {
            name: without_rounding(child, [value.get(name) for value in objects])
            for name, child in shape.items()
        }
    if isinstance(shape, list):
        items = [item for value in values if isinstance(value, list) for item in value]
        return [without_rounding(shape[0], items)]
    return _number_type([value for value in values if value is not None]) if shape == "DOUBLE" else shape


def _number_type(values: list[float | int | str]) -> str:
    if not all(math.isfinite(value) for value in values if isinstance(value, float)):
        return "DOUBLE"
    numbers = [Decimal(str(value)) for value in values]
    places = max((-int(number.as_tuple().exponent) for number in numbers), default=1)
    room = MOST_DIGITS - max([1, *(number.adjusted() + 1 for number in numbers)])  # for decimal places
    fits_double = all(isinstance(exact_number(str(value)), float) for value in values)
    # So many places come from a double. As a DECIMAL, the product of two of them would overflow.
    if places > room or room < 0 or (fits_double and places > MOST_EXACT_PLACES):
        return "DOUBLE" if fits_double else "JSON"
    # A median needs more places than its values have.
    return "HUGEINT" if places <= 0 else f"DECIMAL({MOST_DIGITS},{min(max(places + 2, USUAL_PLACES), room)})"


def loadable(value: Any, spellings: dict[tuple[str, ...], list[str]], path: tuple[str, ...] = ()) -> Any:
    """SQL cannot tell the key "e" from "E", so the later one becomes "E_2". Broken Unicode is escaped."""
    if isinstance(value, list):
        return [loadable(item, spellings, path) for item in value]
    if not isinstance(value, dict):
        return encodable(value) if isinstance(value, str) else value
    renamed = {}
    for key, item in value.items():
        seen = spellings.setdefault((*path, key.lower()), [])
        if key not in seen:
            seen.append(key)
        name = encodable(f"{key}_{seen.index(key) + 1}" if seen.index(key) else key)
        renamed[name] = loadable(item, spellings, (*path, name))
    return renamed


def find_rows(shape: Shape) -> list[str]:
    """Return the path to the list of rows in a response. It is empty if the response is one record."""
    lists = list(_lists_in(shape, []))
    usual = [path for path in lists if path[-1] in USUAL_LISTS]
    for candidates in (usual, lists):
        if len(candidates) == 1:
            return candidates[0]
    return ["data"] if isinstance(shape, dict) and list(shape) == ["data"] else []


def _lists_in(shape: Shape, path: list[str]) -> Iterator[list[str]]:
    if isinstance(shape, dict) and "id" not in shape:
        for name, child in shape.items():
            holds_records = isinstance(child, list) and (isinstance(child[0], dict) or child == ["JSON"])
            if (holds_records and name != "errors") or (isinstance(child, list) and name == "rows"):
                yield [*path, name]
            yield from _lists_in(child, [*path, name])


def at(shape: Shape, path: list[str]) -> Shape:
    """Return what is at the path in nested objects and lists, or None if nothing is."""
    for step in path:
        if isinstance(shape, list) and step.isdecimal():
            shape = {str(index): item for index, item in enumerate(shape)}
        shape = shape.get(step) if isinstance(shape, dict) else None
    return shape


def without(shape: Shape, path: list[str]) -> Shape:
    """Return the shape of what surrounds the rows. It is empty if nothing does."""
    if not path:
        return {}
    rest = {name: without(child, path[1:]) if name == path[0] else child for name, child in shape.items()}
    return {name: child for name, child in rest.items() if child}
