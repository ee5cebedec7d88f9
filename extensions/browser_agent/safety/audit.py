"""Each tenant's audit log: a file of JSON lines for each task, so that machines can share the folder."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from extensions.browser_agent.json_model import Json
from runtime.runs.files import append_line, make_private_folder, read_lines

FORMAT, VERSION = "agent-smith-browser-audit", 1
SHORTEST_HIDDEN = 2  # a single typed character would match almost anywhere

log = logging.getLogger(__name__)


class Audit:
    def __init__(self, folder: Path, task_id: str, skill: str) -> None:
        """A task that cannot be logged does not start."""
        now = datetime.now(UTC)
        self.path = folder / f"{now:%Y-%m-%d}" / f"{now:%H%M%S.%f}-{task_id}.jsonl"
        self.entries: list[Json] = []
        self.typed: list[str] = []
        make_private_folder(self.path.parent)
        self._append("start", format=FORMAT, version=VERSION, task=task_id, skill=skill)

    def record(self, event: str, **facts: Any) -> None:
        """Once a task has acted, its caller must hear the result even if the disk is full."""
        try:
            self._append(event, **facts)
        except OSError as error:
            log.warning("Cannot write the audit log %s: %s", self.path, error.strerror)

    def _append(self, event: str, **facts: Any) -> None:
        self.entries.append({"time": timestamp(), "event": event, **facts})
        append_line(self.path, json.dumps(self.entries[-1]))

    def without_typed(self, text: str) -> str:
        """Removes typed text, which often appears again in the intent, on the page and in the summary."""
        for typed in sorted(self.typed, key=len, reverse=True):
            if len(typed.strip()) >= SHORTEST_HIDDEN:
                words = r"(?:[\s+-]|%20)+".join(map(re.escape, typed.split()))  # in a path, too
                text = re.sub(rf"(?<!\w){words}(?!\w)", "…", text, flags=re.IGNORECASE)
        return text


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def recent_tasks(folder: Path) -> Iterator[list[Json]]:
    """Each task's entries, the newest task first. Damaged files and newer versions are skipped."""
    for day in sorted(folder.glob("*/"), reverse=True):
        for path in sorted(day.glob("*.jsonl"), reverse=True):
            with suppress(OSError, ValueError, LookupError, TypeError):
                entries = list(read_lines(path))
                if entries[0]["version"] == VERSION:
                    yield entries
                else:
                    log.warning("Skipping %s, which a newer release wrote.", path)
