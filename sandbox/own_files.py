"""Where the agent keeps its own files, such as keys and saved runs. No script may reach them."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = ROOT.name == "agent_smith" and not (ROOT / "pyproject.toml").exists()


def _xdg_folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(os.path.realpath(base if os.path.isabs(base) else Path.home() / default)) / "agent-smith"


def state_folder() -> Path:
    return _xdg_folder("XDG_STATE_HOME", ".local/state")


def env_files() -> list[Path]:
    """The files that settings come from, in order of priority."""
    return [ROOT / ".env", _xdg_folder("XDG_CONFIG_HOME", ".config") / ".env"]


def private_contents(folder: Path) -> str | None:
    """Name what this folder holds that a model or a script must not reach, or return None."""
    private = {Path.home(): "your home folder", state_folder(): "the agent's saved runs"}
    private |= {file: "the agent's own .env" for file in env_files() if os.path.isfile(file)}
    for path, what in private.items():
        real = Path(os.path.realpath(path))
        # We use samefile because a Mac ignores letter case in folder names.
        if any(os.path.exists(held) and folder.samefile(held) for held in (real, *real.parents)):
            return what
    return None
