"""What the system prompt says about the user's project: the time limit, the files, and AGENTS.md."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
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
    """The top folder's entries, then those one level down, and so on. Hidden ones and links are left out."""
    waiting = deque([folder])
    while waiting:
        parent, names = waiting.popleft(), []
        with suppress(OSError):
            names = sorted(os.listdir(parent))
        paths = (parent / name for name in names if not name.startswith(".") and name not in CACHES)
        # Folders come first, so that a top folder with many files does not push them out of the list.
        for path in sorted(islice(paths, ENTRIES_LOOKED_AT), key=os.path.isfile):
            if os.path.islink(path) or (os.path.isdir(path) and is_vendored(path)):
                continue
            if os.path.isdir(path):
                waiting.append(path)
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
