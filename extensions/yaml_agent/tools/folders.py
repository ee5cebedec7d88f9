"""The folders that an agent's file names, and the tools that read them."""

import os
from dataclasses import dataclass
from pathlib import Path

from extensions.yaml_agent.tools import logs
from functions.errors import ToolError
from functions.get_files_info import get_files_info
from functions.paths import resolve_for_reading

TAIL_LINES, DEFAULT_LOG = 50, "syslog"


@dataclass(frozen=True)
class Folders:
    """Every path here is a real path: it is absolute, and has no links in it."""

    origins: tuple[Path, ...]  # the names in `read` are relative to these folders, which are not readable
    read: dict[str, Path]  # the keys are the names that the model is told
    workdir: Path | None = None

    @property
    def named(self) -> dict[str, Path]:
        return {".": self.workdir, **self.read} if self.workdir else self.read

    def locate(self, given: str) -> tuple[Path, str]:
        """Return the permitted folder that holds a path, and the path inside it. "logs/a" and "a" work."""
        if "\0" in given:
            raise ToolError("a path cannot have a NUL character in it")
        roots = [*filter(None, [self.workdir]), *self.read.values()]
        starts = [*filter(None, [self.workdir]), *self.origins, *self.read.values()]
        paths = [Path(os.path.realpath(start / os.path.expanduser(given))) for start in starts]
        inside = [(root, path) for path in paths for root in roots if path.is_relative_to(root)]
        if not inside:
            permitted = ", ".join(self.named) or "none"
            raise ToolError(f'"{given}" is outside the permitted folders, which are: {permitted}')
        root, path = next((found for found in inside if os.path.exists(found[1])), inside[0])
        return root, str(path.relative_to(root))

    def scan(self, path: str = "", containing: str = "", max_files: int | None = None) -> str:
        if not path:
            results = [
                f"{name}:\n{self.scan(str(root), containing, max_files)}" for name, root in self.named.items()
            ]
            return "\n\n".join(results)
        root, inside = self.locate(path)
        is_folder = (root / inside).is_dir()
        if containing and "\n" not in containing:  # only the core's search can match across lines
            return logs.search(
                root, root / inside if is_folder else resolve_for_reading(root, inside), containing
            )
        if not is_folder:
            raise ToolError(f'"{path}" is not a directory')
        entries = (listing := get_files_info(root, inside, containing)).split("\n")
        if max_files and 0 < max_files < len(entries):
            return "\n".join([*entries[:max_files], f"[...Only the first {max_files} entries are shown.]"])
        return listing

    def tail(self, path: str = "", lines: int = TAIL_LINES, filter: str = "") -> str:
        root, inside = self.locate(path or DEFAULT_LOG)
        if not (root / inside).is_file():  # an agent may have no other tool to learn the names of its logs
            listing = self.scan(str(root / inside) if (root / inside).is_dir() else "", max_files=100)
            raise ToolError(f'there is no file "{path or DEFAULT_LOG}". Choose from these:\n{listing}')
        return logs.tail(resolve_for_reading(root, inside), lines, filter)
