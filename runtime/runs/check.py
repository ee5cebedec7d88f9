"""--check: an answer counts only if a script, or some tests, that the run did not alter then pass."""

import os
from collections.abc import Iterable
from pathlib import Path

from functions.errors import ToolError
from functions.paths import as_argument, project_files, resolve
from functions.run_python_file import run_python
from functions.running_tests import is_test_file, needs_test_runner, run_tests
from functions.text import fingerprint
from runtime.events import Checked
from runtime.outcome import UsageError
from runtime.runs.journal import Change
from sandbox import Sandbox


class Check:
    def __init__(self, folder: Path, given: str, earlier: Iterable[Change] = ()) -> None:
        """`earlier` is what a resumed run has changed already."""
        self.folder, self.given = folder, given
        try:
            self.path = resolve(folder, given, "check")
        except ToolError as error:
            raise UsageError(f"{error}. Give --check a path inside {folder}.") from None
        files = project_files(self.path) if self.path.is_dir() else filter(os.path.isfile, [self.path])
        self.original = {path: fingerprint(path) for path in files if self._covers(path)}
        for change in earlier:
            if self._covers(path := folder / change.path):
                if change.before and change.before.kind == "file":
                    self.original[path] = change.before.content
                elif path != self.path:
                    self.original.pop(path, None)  # the run may go on changing tests that it added
        if not (self.path.is_dir() or self.original) or (self.path.is_file() and self.path.suffix != ".py"):
            raise UsageError(
                f'--check needs a Python file or a folder of tests. {folder} has no such "{given}".'
            )

    def _covers(self, path: Path) -> bool:
        if self.path == self.folder:  # "." holds the code to be fixed too
            return is_test_file(path) or path.name == "conftest.py"
        return path.is_relative_to(self.path)

    def run(self, sandbox: Sandbox, timeout: float) -> Checked:
        passed, output = False, ""
        if not self._altered():
            run = run_tests if needs_test_runner(self.path, is_check=True) else run_python
            done = run(sandbox, [as_argument(self.folder, self.path)], timeout)
            passed, output = done.succeeded, done.describe("the check")
        if altered := self._altered():
            names = ", ".join(str(path.relative_to(self.folder)) for path in altered)
            passed, output = False, f"The check's own files were changed or removed: {names}. Put them back."
        return Checked(self.given, passed, output)

    def _altered(self) -> list[Path]:
        return [path for path, original in self.original.items() if fingerprint(path) != original]
