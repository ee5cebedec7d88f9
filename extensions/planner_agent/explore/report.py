"""The part of the report that code computes."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from extensions.common.extras import require_extra
from extensions.planner_agent.explore.markdown import plain, table
from extensions.planner_agent.explore.survey import CATEGORIES, DATA, VERY_LARGE, File
from runtime.outcome import AgentError
from runtime.runs.run import Run

MAX_LISTED = 1000  # lines of the tree, and files of one category


def facts(files: Sequence[File], run: Run) -> str:
    groups = {name: group for name in CATEGORIES if (group := [f for f in files if f.category == name])}
    totals = [_totals(name, group) for name, group in (*groups.items(), ("All", files))]
    blocks = [
        f"# Exploration report: {plain(run.folder.name)}",
        "## Overview",
        table(["Category", "Files", "Bytes"], totals),
    ]
    blocks += ["Left out: what .gitignore names, links, secret files, caches and installed packages."]
    blocks += ["## Directory structure", "\n".join(_first(list(_tree(files)))) or "There are no files."]
    blocks += ["## Files by category"]
    for name, group in groups.items():
        blocks += [f"### {name}", "\n".join(_first([_listed(file) for file in group]))]
    if DATA in groups:
        blocks += ["## Data analysis", *_analysis(groups[DATA], run)]
    return "\n\n".join(blocks)


def _totals(name: str, files: Sequence[File]) -> list[str]:
    return [name, f"{len(files):,}", f"{sum(file.size for file in files):,}"]


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], f"- and {more:,} more"] if more > 0 else lines


def _tree(files: Sequence[File]) -> Iterator[str]:
    opened = set()
    for file in files:
        *folders, name = PurePosixPath(file.name).parts
        for depth, folder in enumerate(folders):
            if (place := tuple(folders[: depth + 1])) not in opened:
                opened.add(place)
                yield f"{'  ' * depth}- {plain(folder)}/"
        yield f"{'  ' * len(folders)}- {plain(name)}"


def _listed(file: File) -> str:
    unread = ", very large: not read" * (file.size > VERY_LARGE and file.category != DATA)
    return f"- {plain(file.name)} ({file.size:,} bytes{unread})"


def _analysis(files: Sequence[File], run: Run) -> Iterator[str]:
    try:
        require_extra("planner-data", "polars", "clevercsv", "fastexcel", "h5py")
    except AgentError as error:
        run.notify(f"The data files were not analysed. {error}")
        yield f"The data files were not analysed. {error}"
        return
    from extensions.planner_agent.explore.figures import describe_file

    for file in files:
        yield f"### {plain(file.name)}"
        yield from describe_file(file, run.secrets.hide)
