"""The report's section on one data file: shape, types, missing values, summaries and first rows."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import polars as pl

from extensions.planner_agent.explore.markdown import plain, table
from extensions.planner_agent.explore.readers import Dataset, read_datasets
from extensions.planner_agent.explore.survey import File

LARGEST_FILE = 200_000_000  # bytes
MAX_DATASETS, MAX_COLUMNS, FIRST_ROWS = 50, 200, 5
HEADINGS = ["Column", "Type", "Missing", "Distinct", "Min", "25%", "Median", "75%", "Max", "Mean", "Std"]


def describe_file(file: File, hide: Callable[[str], str] = str) -> Iterator[str]:
    """`hide` masks secrets. It would no longer find one that has been escaped for Markdown, or cut."""
    if file.size > LARGEST_FILE:
        yield f"Not read: it is over {LARGEST_FILE:,} bytes."
        return
    try:
        datasets = read_datasets(file.path)
        for dataset in islice(datasets, MAX_DATASETS):
            yield from _describe(dataset, hide)
        if next(datasets, None):
            yield f"Only its first {MAX_DATASETS} tables are shown."
    except (Exception, pl.exceptions.PanicException) as error:  # each library raises its own kinds
        reason = str(error).replace(str(file.path), file.name).partition("\n")[0]
        yield f"Could not be read: {plain(reason or type(error).__name__, 300)}"


def _describe(dataset: Dataset, hide: Callable[[str], str]) -> Iterator[str]:
    if dataset.name:
        yield f"#### {plain(dataset.name)}"
    if dataset.frame is not None:
        yield f"Shape: {dataset.frame.height:,} rows x {dataset.frame.width:,} columns."
    yield from (plain(hide(note), 300) for note in dataset.notes)
    yield from (f"**Check:** {plain(hide(doubt), 300)}" for doubt in dataset.doubts)
    if dataset.frame is not None and dataset.frame.width:
        shown = dataset.frame[:, :MAX_COLUMNS]
        if shown.width < dataset.frame.width:
            yield f"Only the first {MAX_COLUMNS} columns are shown."
        yield table(HEADINGS, ([hide(column.name), *_summary(column)] for column in shown))
        yield "First rows:"
        rows = ([hide(_text(value)) for value in row] for row in shown.head(FIRST_ROWS).rows())
        yield table(list(map(hide, shown.columns)), rows)


def _summary(column: pl.Series) -> list[str]:
    values = (column.fill_nan(None) if column.dtype.is_float() else column).drop_nulls()
    figures: list[Any] = [None] * 7
    if column.dtype.is_numeric():
        numbers = values.cast(pl.Float64)
        quartiles = [numbers.quantile(share, "linear") for share in (0.25, 0.5, 0.75)]
        figures = [values.min(), *quartiles, values.max(), numbers.mean(), numbers.std()]
    elif column.dtype.is_temporal():
        figures[0], figures[4] = values.min(), values.max()
    counts = [len(column) - len(values), values.n_unique()]
    return [str(column.dtype.base_type()), *map(_text, counts + figures)]


def _text(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)
