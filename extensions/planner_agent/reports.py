"""Saves the Markdown report of an exploration or of a piece of research."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from functions.actions import Write
from functions.errors import ToolError
from functions.paths import resolve_for_writing
from functions.text import digest, encodable, save, to_bytes, with_plain_line_ends
from runtime.outcome import AgentError, UsageError
from runtime.runs.run import Run

STAMP = "\n<!-- Agent Smith replaces this report only while it is unedited. Mark: "


@dataclass(frozen=True)
class ReportFile:
    run: Run
    path: Path
    subject: str  # the question that it answers

    @classmethod
    def choose(cls, run: Run, given: str | Path | None, default: str, subject: str = "") -> "ReportFile":
        """Unless the user names the file, we replace only our own unedited report on the same subject."""
        try:
            if given is not None:  # the user's own choice may be anywhere
                path = Path(os.path.realpath(os.path.expanduser(given)))
                return cls(run, resolve_for_writing(path.anchor, str(path)), subject)
            names = chain([default], (default.replace(".md", f"_{number}.md") for number in count(2)))
            files = (cls(run, resolve_for_writing(run.folder, name), subject) for name in names)
            return next(file for file in files if not file.path.exists() or file.is_untouched())
        except ToolError as error:
            raise UsageError(f"{error}. Name another place for the report.") from None

    def stamped(self, report: str) -> str:
        return f"{report}{STAMP}{digest(encodable(self.subject + report).encode())[:16]} -->\n"

    def is_untouched(self) -> bool:
        text = self.path.read_text("utf-8", "replace")
        return text == self.stamped(text.rpartition(STAMP)[0])

    def save(self, report: str) -> str:
        """Return the text as it was saved, with every key hidden. Inside the folder, --undo can remove it."""
        run, report = self.run, self.stamped(self.run.secrets.hide(with_plain_line_ends(encodable(report))))
        try:
            write = Write(self.path, to_bytes(report), whole=True)
        except ToolError:
            raise AgentError("The report is too large to save. Explore one subfolder at a time.") from None
        with run.recorder.changing(write) if self.path.is_relative_to(run.folder) else nullcontext():
            save(write.path, write.data)
        run.notify(f"The report is in {self.path}")
        return report
