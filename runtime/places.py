"""Where the agent keeps its own things, and so which folders it must not be let loose in."""

import os
from pathlib import Path

import config
from runtime.outcome import UsageError

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = ROOT.name == "agent_smith" and not (ROOT / "pyproject.toml").exists()


def _xdg_folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(os.path.realpath(base if os.path.isabs(base) else Path.home() / default)) / "agent-smith"


def state_folder() -> Path:
    return _xdg_folder("XDG_STATE_HOME", ".local/state")


def env_files() -> list[Path]:
    """The files that settings come from, the stronger first."""
    return [ROOT / ".env", _xdg_folder("XDG_CONFIG_HOME", ".config") / ".env"]


def default_folder() -> Path:
    return Path.cwd() if INSTALLED else ROOT / os.path.expanduser(config.WORKING_DIR)


def private_contents(folder: Path) -> str | None:
    """What this folder holds that a model or a script must not reach, if anything."""
    private = {Path.home(): "your home folder", state_folder(): "the agent's saved runs"}
    private |= {file: "the agent's own .env" for file in env_files() if os.path.isfile(file)}
    for path, what in private.items():
        real = Path(os.path.realpath(path))
        # samefile, since a Mac takes any letter case for the same folder.
        if any(os.path.exists(held) and folder.samefile(held) for held in (real, *real.parents)):
            return what
    return None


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
