"""Runs many checks side by side. Each thread keeps one process, so the SDK is imported once per thread."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from course import checks
from course.catalog import Exercise, Files
from course.files import put_all
from course.running.program import Program
from course.running.untrusted_code import scratch_folder


class Workers(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(min(os.cpu_count() or 1, 8))
        self.this_thread, self.programs = threading.local(), ExitStack()

    def __exit__(self, *_: Any) -> None:
        with self.programs:
            self.shutdown(cancel_futures=True)

    def check(self, exercise: Exercise, files: Files) -> checks.Verdict:
        if not hasattr(self.this_thread, "program"):
            self.this_thread.program = self.programs.enter_context(Program())
        with scratch_folder() as folder:
            put_all(folder, files)
            return checks.check_with(self.this_thread.program, exercise, folder)
