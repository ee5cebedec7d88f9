"""Chooses the working directory, and refuses a folder or a system that the agent must not work in."""

import os
from pathlib import Path

import config
from runtime.outcome import UsageError
from sandbox.own_files import INSTALLED, ROOT, private_contents, state_folder


def default_folder() -> Path:
    return Path.cwd() if INSTALLED else ROOT / os.path.expanduser(config.WORKING_DIR)


def working_folder(given: str | Path | None = None) -> Path:
    """The real path of the working directory, or a UsageError that says why it cannot be one."""
    folder = Path(os.path.realpath(os.path.expanduser(default_folder() if given is None else given)))
    advice = "Name one project's folder with --working-dir."
    if given == "" or not os.path.isdir(folder):
        raise UsageError(
            f'The working directory "{folder if given is None else given}" is not a folder. {advice}'
        )
    if what := private_contents(folder):
        raise UsageError(f"Refusing to work in {folder}: it holds {what}. {advice}")
    if folder.is_relative_to(state_folder() / "runs"):
        raise UsageError(f"Refusing to work in {folder}: it is part of the saved runs. {advice}")
    return folder
