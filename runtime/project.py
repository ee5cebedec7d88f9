"""What the system prompt says about the user's project: the time limit, the files, and AGENTS.md."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import config
from functions.errors import ToolError, explain
from functions.ignored import ignored_under, repository_of
from functions.paths import resolve_for_reading
from functions.text import open_text
from runtime.runs.run import Run
from sandbox.folders import Item, is_own_work, walk
from sandbox.own_files import private_contents

ITEMS_LOOKED_AT = 10_000  # so that a huge project does not delay the start
TOP_LEVEL_NAME = re.compile(r"(?m)^(?:(?:async )?def |class |(?=[A-Z_]+ = ))([A-Za-z]\w*)")


def describe_project(run: Run) -> str:
    """The text to add to the system prompt."""
    sections = [f"A script is stopped after {run.setup.timeout:g} seconds, and gets no input."]
    if run.setup.read_only:
        sections = ["In this run you can only list, search and read. Say what you would change."]
    sections.append(list_files(run.folder))
    if run.setup.agents_md:
        top = repository_of(run.folder)
        above = [each for each in run.folder.parents if top and each.is_relative_to(top)]
        folders = [each for each in reversed(above) if not private_contents(each)]
        sections += [read_agents_md(run, folder) for folder in (*folders, run.folder)]
    return run.secrets.hide("\n" + "\n\n".join(filter(None, sections)))


def list_files(folder: Path) -> str:
    """A small model guesses paths unless it is told them, and a strong one would spend a turn on asking."""
    ignored = {str(folder / name) for name in ignored_under(folder, folder)}

    def is_listed(item: Item) -> bool:
        return item.name[0] != "." and item.path not in ignored

    items = walk(folder, lambda item: is_listed(item) and is_own_work(item))
    found = list(islice(items, ITEMS_LOOKED_AT))
    is_complete, names = len(found) < ITEMS_LOOKED_AT, list[str]()
    for name, item in _fairly(found):
        is_folder = item.is_dir(follow_symlinks=False)
        if not is_listed(item) or item.is_symlink() or not name.isprintable():
            continue
        if len("\n".join([*names, name])) >= config.MAX_FILE_LIST_CHARS:
            is_complete = False
            break
        if is_own_work(item) if is_folder else _first_page(folder / name) is not None:
            names.append(f"{name}/" if is_folder else name)
    # A folder needs no line of its own if something in it is listed.
    shown = sorted(set(names) - {f"{Path(name).parent.as_posix()}/" for name in names})
    heading = "The text files are:" if is_complete else "Some of the files and directories (there are more):"
    outlined = [name + _outline(folder / name) for name in shown]
    has_room = len("\n".join(outlined)) < config.MAX_FILE_LIST_CHARS
    return "\n".join([heading, *(outlined if has_room else shown)]) if shown else ""


def _fairly(found: list[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
    """The top folder comes first. Then the subfolders take turns, so that none can fill the list."""
    groups = defaultdict(list)
    for name, item in found:
        groups[name.partition("/")[0] if "/" in name else ""].append((name, item))
    yield from sorted(groups.pop("", []), key=lambda pair: pair[1].is_file(follow_symlinks=False))
    for one_of_each in zip_longest(*groups.values()):
        yield from filter(None, one_of_each)


def _first_page(path: Path) -> str | None:
    """None means that this is no text file."""
    if os.path.isfile(path):
        with suppress(ToolError, OSError), open_text(path, path.name) as file:
            return file.read(config.MAX_CHARS)
    return None


def _outline(path: Path) -> str:
    """The functions, classes and constants of a Python file. They tell the model which file to read."""
    text = (path.suffix == ".py" and _first_page(path)) or ""
    names = TOP_LEVEL_NAME.findall(text) + ["..."] * (len(text) == config.MAX_CHARS)
    return f" ({', '.join(names)})" if names else ""


def read_agents_md(run: Run, folder: Path) -> str:
    """AGENTS.md holds the instructions for any coding agent that works in its folder, or below it."""
    if not (file := next(folder.glob("[Aa][Gg][Ee][Nn][Tt][Ss].[Mm][Dd]"), None)):
        return ""
    name = Path(os.path.relpath(file, run.folder)).as_posix()
    try:
        path = resolve_for_reading(folder, file.name)
        if path.stat().st_size > config.MAX_AGENTS_MD_BYTES:
            raise ToolError(f"it is over {config.MAX_AGENTS_MD_BYTES:,} bytes. Shorten it.")
        with open_text(path, name) as opened:
            text = opened.read().strip()
    except (ToolError, OSError) as error:
        run.notify(f"{name} was skipped: {explain(error).removeprefix('Error: ')}")
        return ""
    if text:
        run.notify(f"The model was given the instructions in {name}. --no-agents-md leaves them out.")
    return text and f"The project's own instructions, from {name}. Follow them:\n{text}"
