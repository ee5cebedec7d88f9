"""Saves the Markdown report of an exploration or of a piece of research."""

import os
from contextlib import nullcontext
from pathlib import Path

from functions.actions import Write
from functions.errors import ToolError
from functions.paths import resolve_for_writing
from functions.text import encodable, save, to_bytes
from runtime.outcome import AgentError, UsageError
from runtime.runs.run import Run
from runtime.settings import hide


def report_path(folder: Path, chosen: str | Path | None, default: str) -> Path:
    try:
        if chosen is None:
            return resolve_for_writing(folder, default)
        path = Path(os.path.realpath(os.path.expanduser(chosen)))
        return resolve_for_writing(path.anchor, str(path))  # the user's own choice may be anywhere
    except ToolError as error:
        raise UsageError(f"{error}. Name another place for the report.") from None


def save_report(run: Run, path: Path, report: str) -> str:
    """Return the text as it was saved, with every key hidden. Inside the folder, --undo can remove it."""
    report = hide(encodable(report), run.setup.secrets)
    try:
        write = Write(path, to_bytes(report), whole=True)
    except ToolError:
        raise AgentError("The report is too large to save. Explore one subfolder at a time.") from None
    with run.recorder.changing(write) if path.is_relative_to(run.folder) else nullcontext():
        save(write.path, write.data)
    run.notify(f"The report is in {path}")
    return report
