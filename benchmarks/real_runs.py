"""What the benchmarks with a real model share: a run that can stop and go on, and a file of results."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import config
from runtime.events import Event, Finished, Replied
from runtime.outcome import UsageError
from runtime.runs.files import read_lines
from runtime.runs.transcript import TRANSCRIPT, load
from sandbox.own_files import ROOT

VERSION = 1
# Any other ending, such as a used-up quota, says nothing about the model. That run is resumed later.
THE_MODELS_OWN_ENDINGS = ("answered", "limit", "repeating", "cut_off", "blocked", "bad_call")


@dataclass
class Attempt:
    """One task. Its files and its saved run are both kept under `folder`."""

    folder: Path

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def events(self) -> list[Event]:
        return [event for path in (self.folder / "state").rglob(TRANSCRIPT) for event in load(path).events]

    @property
    def replies(self) -> list[Replied]:
        return [event for event in self.events if isinstance(event, Replied)]

    @property
    def tokens(self) -> int:
        return sum(sum(vars(reply.tokens).values()) for reply in self.replies)

    def run(
        self, prompt: str, flags: list[str], clone: Path = ROOT, turns: int = config.MAX_ITERS
    ) -> Finished:
        """Run the agent of `clone`, or resume it with the turns that it has left."""
        if (turns_left := turns - len(self.replies)) <= 0:
            return Finished("limit")
        words = ["--resume" if self.events else prompt, "--json", "--working-dir", str(self.work)]
        words += ["--max-iterations", str(turns_left), *flags]
        env = {**os.environ, "XDG_STATE_HOME": str(self.folder / "state")}
        command = [sys.executable, str(clone / "main.py"), *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        last = json.loads(done.stdout.splitlines()[-1]) if done.stdout else {}
        problem = last.get("problem", done.stderr[-500:])
        return Finished(last.get("status", "error"), last.get("answer", ""), problem)


def saved_results(results: Path, model: str) -> Iterator[dict[str, Any]]:
    for record in read_lines(results) if results.exists() else []:
        if record["version"] > VERSION or record["model"] != model:
            raise UsageError(f"{results} is another model's, or a newer release's. Choose another --out.")
        yield record
