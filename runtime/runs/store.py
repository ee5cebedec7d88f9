"""Finds saved runs, and removes old ones. Each run has a folder that is named by its id."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runtime import events
from runtime.outcome import AgentError
from runtime.runs.files import is_locked, lock, remove
from runtime.runs.transcript import TRANSCRIPT, SavedRun, load, read_events
from sandbox.own_files import state_folder

KEPT_RUNS = 200


def runs_folder(name: str = "cli") -> Path:
    """Each command has its own folder, so a busy server never pushes out a run that someone may undo."""
    return state_folder() / "runs" / name


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def transcripts(saved_in: Path) -> list[Path]:
    """The transcripts of all saved runs, with the most recently used one first."""
    used = {}
    for name in os.listdir(saved_in) if os.path.isdir(saved_in) else []:
        with suppress(OSError):  # a stray file, or a run that another process is pruning
            path = saved_in / name / TRANSCRIPT
            used[path] = path.stat().st_mtime_ns
    return sorted(used, key=used.__getitem__, reverse=True)


def prune(saved_in: Path) -> None:
    """Remove old runs. We do it in batches, one process at a time, to keep a busy server fast."""
    with suppress(OSError):
        if len(os.listdir(saved_in)) > KEPT_RUNS * 1.1:
            with lock(saved_in):
                for path in transcripts(saved_in)[KEPT_RUNS:]:
                    if not is_locked(path.parent):
                        _remove_run(path.parent)


def _remove_run(run_folder: Path) -> None:
    """The copies go first. Without its transcript, a half-removed run would never be found again."""
    for folder in (run_folder / "copies", run_folder / "undone", run_folder):
        with suppress(OSError):
            remove(folder)


def find_run(saved_in: Path, wanted: str | None, folder: Path) -> SavedRun:
    """Load the run that has this id or is in this file. If none is named, load the folder's latest run."""
    if wanted:
        named = Path(os.path.expanduser(wanted))
        for path in (saved_in / wanted / TRANSCRIPT, named / TRANSCRIPT, named):
            if os.path.isfile(path):
                return load(Path(os.path.realpath(path)))
        raise AgentError(f'There is no saved run "{wanted}". See --list-runs.')
    for run_folder, start in starts(saved_in):
        if start.folder == str(folder):
            return load(Path(os.path.realpath(run_folder / TRANSCRIPT)))
    raise AgentError(f"There is no saved run for {folder}. Check --working-dir, or see --list-runs.")


def starts(saved_in: Path) -> Iterator[tuple[Path, events.Started]]:
    """Each run's own folder and its first event, with the most recently used run first."""
    for path in transcripts(saved_in):
        with suppress(AgentError):  # one bad file must not hide the others
            if isinstance(start := next(read_events(path)), events.Started):
                yield path.parent, start


def runs_in(folder: Path) -> Iterator[Path]:
    return (run_folder for run_folder, start in starts(runs_folder()) if start.folder == str(folder))


def is_own(saved: SavedRun, saved_in: Path) -> bool:
    """A transcript from any other place may be somebody else's, so we do not trust it."""
    return saved.path == Path(os.path.realpath(saved_in)) / saved.path.parent.name / TRANSCRIPT
