"""Reads each kind of data file as tables. It needs the planner-data extra, and never unpickles anything."""

import json
import pickletools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastexcel
import h5py
import polars as pl

from extensions.common.tables import Table, find_table, read_table
from extensions.planner_agent.explore.columns import typed

LARGEST_ARRAY = 200_000_000  # bytes, after decompression
WIDEST_ARRAY = 100  # columns; the values of a wider array are summarised together


@dataclass(frozen=True)
class Dataset:
    name: str  # of the sheet, key or HDF5 path, where a file may hold several
    frame: pl.DataFrame | None
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()


def read_datasets(path: Path) -> Iterator[Dataset]:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            yield _from_table("", read_table(path))
        case ".xlsx" | ".xlsm" | ".xls":
            yield from _sheets(path)
        case ".parquet":
            yield Dataset("", pl.read_parquet(path.read_bytes()))  # polars would read a path as a glob
        case ".feather" | ".arrow":
            yield Dataset("", pl.read_ipc(path.read_bytes()))
        case ".json":
            yield from _from_json(json.loads(path.read_bytes()))
        case ".jsonl" | ".ndjson":
            yield _json_lines(path)
        case _:
            with h5py.File(path, "r") as file:
                yield from _hdf5(file, {file.id})


def _from_table(name: str, table: Table) -> Dataset:
    frame, doubts = typed(table)
    notes = [f"Above the header: {line}" for line in table.title]
    return Dataset(name, frame, [*notes, *table.left_out], doubts)


def _sheets(path: Path) -> Iterator[Dataset]:
    book = fastexcel.read_excel(path)
    for name in book.sheet_names:
        texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().rows()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars().rows()
        rows = [list(map(_cell, *pair)) for pair in zip(texts, numbers, strict=True)]
        if any(cell.strip() for row in rows for cell in row):
            yield _from_table(name, find_table(enumerate(rows, 1)))
        else:
            yield Dataset(name, None, ["The sheet is empty."])


def _cell(text: str | None, number: float | None) -> str:
    """When the library gives a number as text, it rounds it to nine places. We keep all of them."""
    is_rounded = number is not None and not number.is_integer() and ":" not in (text or "")
    return repr(number) if is_rounded else text or ""


def _from_json(value: Any) -> Iterator[Dataset]:
    """A table may be a list of records, such a list under a key, or one key for each column."""
    if isinstance(value, list):
        yield Dataset("", _records(value))
    elif not isinstance(value, dict):
        yield Dataset("", _records([value]))
    elif tables := [key for key, item in value.items() if isinstance(item, list) and _are(item, dict)]:
        yield from (Dataset(key, _records(value[key])) for key in tables)
        if rest := {key: item for key, item in value.items() if key not in tables}:
            yield Dataset("the other keys", _records([rest]))
    elif _are(value.values(), list) and len(set(map(len, value.values()))) == 1:
        yield Dataset("", pl.DataFrame([_series(key, item) for key, item in value.items()]))
    elif _are(value.values(), dict) and all(label.isdigit() for item in value.values() for label in item):
        labels = dict.fromkeys(label for item in value.values() for label in item)
        yield Dataset(
            "", _records([{key: item.get(label) for key, item in value.items()} for label in labels])
        )
    else:
        yield Dataset("", _records([value]), ["One object, shown as one row."])


def _are(items: Any, kind: type) -> bool:
    return bool(items) and all(isinstance(item, kind) for item in items)


def _json_lines(path: Path) -> Dataset:
    records, bad = [], []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError:
            bad.append(number)
    doubts = [f"Lines that are not JSON were left out: {len(bad)}, from line {bad[0]}."] if bad else []
    return Dataset("", _records(records), doubts=doubts)


def _records(items: list[Any]) -> pl.DataFrame:
    if _are(items, list):
        items = [{str(number): value for number, value in enumerate(item)} for item in items]
    rows = [item if isinstance(item, dict) else {"value": item} for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([_series(name, [row.get(name) for row in rows]) for name in names])


def _series(name: str, values: list[Any]) -> pl.Series:
    """We keep nested values and mixed types as text, because converting them would lose some."""
    values = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if len(kinds) > 1 or not kinds <= {int, float, bool, str}:
        values = [v if v is None or isinstance(v, str) else json.dumps(v, default=str) for v in values]
    return pl.Series(name, values)


def _hdf5(group: Any, seen: set[Any]) -> Iterator[Dataset]:
    for key in group:
        if not isinstance(group.get(key, getlink=True), h5py.HardLink) or group[key].id in seen:
            continue  # a link may lead out of the folder, or form a loop
        item = group[key]
        seen.add(item.id)
        try:
            if isinstance(item, h5py.Dataset):
                yield Dataset(item.name, _array(item), [f"Stored as {item.dtype}, with shape {item.shape}."])
            elif item.attrs.get("pandas_type") in (b"frame", b"frame_table"):
                yield _pandas_frame(item)
            elif isinstance(item, h5py.Group):
                yield from _hdf5(item, seen)
        except (OSError, ValueError, TypeError, KeyError) as error:
            yield Dataset(item.name, None, [f"Not read: {error}"])


def _load(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual:
        raise ValueError("its values are kept in another file")
    if dataset.nbytes > LARGEST_ARRAY:
        raise ValueError(f"with shape {dataset.shape}, it is over {LARGEST_ARRAY:,} bytes")
    return dataset[...]


def _array(dataset: Any) -> pl.DataFrame:
    array = _load(dataset)
    if array.dtype.names:
        columns = {name: array.reshape(-1)[name] for name in array.dtype.names}
    elif array.ndim == 2 and array.shape[1] <= WIDEST_ARRAY:
        columns = {str(number): column for number, column in enumerate(array.T)}
    else:
        columns = {"value": array.reshape(-1)}
    return pl.DataFrame([_from_numpy(name, column) for name, column in columns.items()])


def _from_numpy(name: str, column: Any) -> pl.Series:
    if column.ndim == 1 and column.dtype.kind in "iufb":
        return pl.Series(name, column.astype(column.dtype.newbyteorder("=")))
    return _series(name, column.tolist())


def _pandas_frame(group: Any) -> Dataset:
    """pandas keeps the columns of one type together in a block, with their names beside it."""
    blocks = []  # names, values, and the type that pandas notes
    if "table" in group:
        table, notes = _load(group["table"]), group["table"].attrs
        for field in table.dtype.names[1:]:  # the first is the index
            names = [arg for op, arg, _ in pickletools.genops(notes[f"{field}_kind"]) if op.name == "UNICODE"]
            blocks.append((names, table[field], notes[f"{field}_dtype"]))
    for number in range(group.attrs.get("nblocks", 0)):
        values = group[f"block{number}_values"]
        names = _series("", _load(group[f"block{number}_items"]).tolist()).to_list()
        blocks.append((names, _load(values), values.attrs.get("value_type", b"")))

    columns, doubts = [], []
    for names, values, kind in blocks:
        if values.dtype.kind == "O":
            doubts.append(f"Left out, since they are pickled and loading could run code: {names}.")
            continue
        if kind.startswith(b"datetime64"):
            values = values.view(kind.decode().split(",")[0].rstrip("]") + "]" if b"[" in kind else "M8[ns]")
        for name, column in zip(names, values.reshape(len(values), -1).T, strict=True):
            is_time = column.dtype.kind == "M"
            columns.append(
                pl.Series(str(name), column.astype("M8[us]")) if is_time else _from_numpy(str(name), column)
            )
    return Dataset(group.name, pl.DataFrame(columns), doubts=doubts)
