"""Makes sure that a command runs the project's code as it is now, and leaves no __pycache__ in it.

Installed packages keep their bytecode, as they do outside. Only the project's own can be out of date.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.folders import Item, is_vendored, walk


@contextmanager
def fresh_bytecode(folder: Path, items: list[Item]) -> Iterator[None]:
    """`items` are the folder's `project_items` before the command."""
    before = set(_cache_entries(items))
    for path in before:
        with suppress(OSError):
            if path.suffix == ".pyc" and _may_hide_an_edit(path):
                path.unlink()
    try:
        yield
    finally:
        for path in _cache_entries(project_items(folder)):
            if path not in before:
                with suppress(OSError):
                    path.unlink() if path.suffix == ".pyc" else path.rmdir()


def project_items(folder: Path) -> list[Item]:
    return [item for _, item in walk(folder, lambda item: not is_vendored(item.path))]


def _cache_entries(items: list[Item]) -> list[Path]:
    """Each .pyc file, and after them the __pycache__ folders that hold them."""
    found = [Path(item.path) for item in reversed(items) if item.name.endswith((".pyc", "__pycache__"))]
    return [path for path in found if "__pycache__" in (path.name, path.parent.name)]


def _may_hide_an_edit(bytecode: Path) -> bool:
    """Python trusts a .pyc if the source has the same size and the same time, counted in whole seconds."""
    source = (bytecode.parent.parent / f"{bytecode.name.partition('.')[0]}.py").stat()
    if source.st_ctime_ns < bytecode.stat().st_mtime_ns or not bytecode.is_file():
        return False
    with bytecode.open("rb") as file:
        recorded_time = int.from_bytes(file.read(12)[8:], "little")
    return recorded_time == int(source.st_mtime)
