"""What the system prompt says about the user's project: the time limit, the files, and AGENTS.md."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import config
from functions.errors import ToolError, explain
from functions.paths import CACHES, is_vendored, resolve_for_reading
from functions.text import open_text
from runtime.runs.run import Run

ENTRIES_LOOKED_AT = 2000  # so that a huge project does not delay the start


def describe_project(run: Run) -> str:
    """The text to add to the system prompt."""
    sections = [f"A script is stopped after {run.setup.timeout:g} seconds, and gets no input."]
    sections.append(list_files(run.folder))
    if run.setup.agents_md:
        sections.append(read_agents_md(run))
    return "\n" + "\n\n".join(filter(None, sections))


def list_files(folder: Path) -> str:
    """A small model guesses paths unless it is told them, and a strong one would spend a turn on asking."""
    names: list[str] = []
    entries = _entries_from_the_top(folder)
    is_complete = True
    for path in islice(entries, ENTRIES_LOOKED_AT):
        name = path.relative_to(folder).as_posix() + ("/" if os.path.isdir(path) else "")
        if len("\n".join([*names, name])) > config.MAX_FILE_LIST_CHARS:
            is_complete = False
            break
        if name.isprintable() and (os.path.isdir(path) or _is_text(path)):
            names.append(name)
    if not names:
        return ""
    # A folder needs no line of its own if something in it is listed.
    shown = sorted(set(names) - {f"{Path(name).parent.as_posix()}/" for name in names})
    is_complete = is_complete and next(entries, None) is None
    heading = "The text files are:" if is_complete else "Some of the files and directories (there are more):"
    return "\n".join([heading, *shown])


def _entries_from_the_top(folder: Path) -> Iterator[Path]:
    """The top folder's entries come first. After that the subfolders take turns, so that a large one such
    as docs/ cannot fill the list."""
    top = list(_entries_of(folder))
    yield from sorted(top, key=os.path.isfile)  # its folders first, in case it has very many files
    subfolders = [_entries_from_the_top(path) for path in top if os.path.isdir(path)]
    for one_of_each in zip_longest(*subfolders):
        yield from filter(None, one_of_each)


def _entries_of(folder: Path) -> Iterator[Path]:
    """Hidden entries, links, caches and installed packages are left out."""
    with suppress(OSError):
        for name in sorted(os.listdir(folder))[:ENTRIES_LOOKED_AT]:
            path = folder / name
            is_installed = os.path.isdir(path) and is_vendored(path)
            if not (name.startswith(".") or name in CACHES or os.path.islink(path) or is_installed):
                yield path


def _is_text(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with suppress(ToolError, OSError), open_text(path, path.name) as file:
        file.read(config.MAX_CHARS)
        return True
    return False


def read_agents_md(run: Run) -> str:
    """AGENTS.md holds a project's instructions for any coding agent."""
    names = [name for name in sorted(os.listdir(run.folder)) if name.lower() == "agents.md"]
    if not names:
        return ""
    try:
        path = resolve_for_reading(run.folder, names[0])
        if path.stat().st_size > config.MAX_AGENTS_MD_BYTES:
            raise ToolError(f"it is over {config.MAX_AGENTS_MD_BYTES:,} bytes. Shorten it.")
        with open_text(path, names[0]) as file:
            text = file.read().strip()
    except (ToolError, OSError) as error:
        run.notify(f"{names[0]} was skipped: {explain(error).removeprefix('Error: ')}")
        return ""
    if text:
        run.notify(f"The model was given the instructions in {names[0]}. --no-agents-md leaves them out.")
    return text and f"The project's own instructions, from {names[0]}. Follow them:\n{text}"
