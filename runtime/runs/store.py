"""The saved_in of saved runs: one folder each, named by the run's id."""

import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from runtime import events
from runtime.outcome import AgentError
from runtime.runs.files import is_locked, lock
from runtime.runs.transcript import TRANSCRIPT, SavedRun, load, read_events
from sandbox.own_files import state_folder

KEPT_RUNS = 200


def runs_folder(name: str = "cli") -> Path:
    """Each saved_in is pruned by itself, so a server's traffic never costs a person their --undo."""
    return state_folder() / "runs" / name


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def transcripts(saved_in: Path) -> list[Path]:
    """The most recently used first."""
    used = {}
    for name in os.listdir(saved_in) if os.path.isdir(saved_in) else []:
        with suppress(OSError):  # a stray file, or a run that another process is pruning
            path = saved_in / name / TRANSCRIPT
            used[path] = path.stat().st_mtime_ns
    return sorted(used, key=used.__getitem__, reverse=True)


def prune(saved_in: Path) -> None:
    """In batches, and one pruner at a time, or a busy server would spend its time on this."""
    with suppress(OSError):
        if len(os.listdir(saved_in)) > KEPT_RUNS * 1.1:
            with lock(saved_in):
                for path in transcripts(saved_in)[KEPT_RUNS:]:
                    if not is_locked(path.parent):
                        shutil.rmtree(path.parent, ignore_errors=True)


def find_run(saved_in: Path, wanted: str | None, folder: Path) -> SavedRun:
    """The run with this id or in this file, or else the folder's latest."""
    if wanted:
        named = Path(os.path.expanduser(wanted))
        for path in (saved_in / wanted / TRANSCRIPT, named / TRANSCRIPT, named):
            if os.path.isfile(path):
                return load(Path(os.path.realpath(path)))
        raise AgentError(f'There is no saved run "{wanted}". See --list-runs.')
    for path in transcripts(saved_in):
        try:
            start = next(read_events(path))
        except AgentError:
            continue  # one bad file must not hide the others
        if isinstance(start, events.Started) and start.folder == str(folder):
            return load(Path(os.path.realpath(path)))
    raise AgentError(f"There is no saved run for {folder}. Check --working-dir, or see --list-runs.")


def is_own(saved: SavedRun, saved_in: Path) -> bool:
    """A file from anywhere else may be somebody else's, and is trusted with nothing."""
    return saved.path == Path(os.path.realpath(saved_in)) / saved.path.parent.name / TRANSCRIPT
