"""The folders that an agent's file names, and the tools that read them."""

import os
from dataclasses import dataclass
from pathlib import Path

import config
from functions.errors import ToolError
from functions.get_files_info import get_files_info
from functions.paths import resolve_for_reading

TAIL_LINES = 50


@dataclass(frozen=True)
class Folders:
    """Every path here is a real path."""

    origins: tuple[Path, ...]  # where the names in `read` start from. They grant nothing themselves.
    read: dict[str, Path]  # by the name that the model is told
    workdir: Path | None = None

    @property
    def named(self) -> dict[str, Path]:
        return {".": self.workdir, **self.read} if self.workdir else self.read

    def locate(self, given: str) -> tuple[Path, str]:
        """The permitted folder that holds a path, and the path within it. "logs/a" and "a" both work."""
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

    def scan(self, path: str = "", containing: str = "") -> str:
        if path:
            root, inside = self.locate(path)
            if not (root / inside).is_dir():
                raise ToolError(f'"{path}" is not a directory')
            return get_files_info(root, inside, containing)
        listings = [f"{name}:\n{get_files_info(root, '.', containing)}" for name, root in self.named.items()]
        return "\n\n".join(listings)

    def tail(self, path: str, lines: int = TAIL_LINES) -> str:
        """Only the end is read, so a log of any size is quick."""
        if lines < 1:
            raise ToolError("lines must be 1 or more")
        with resolve_for_reading(*self.locate(path)).open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - config.MAX_CHARS))
            data = file.read(config.MAX_CHARS)
        if b"\0" in data:
            raise ToolError(f'"{path}" is binary, compressed or not UTF-8 text')
        found = data.splitlines()
        if start and len(found) > 1:
            del found[0]  # it was cut in the middle
        text = b"\n".join(found[-lines:]).decode("utf-8-sig", errors="replace")
        if start and (len(found) < lines or b"\n" not in data.rstrip()):
            return f"[...only the last {config.MAX_CHARS} bytes are shown]\n{text}"
        return text or f'"{path}" is empty.'
