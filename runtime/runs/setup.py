"""Everything that a Run needs to start."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from google.genai import types

import config
from runtime.models.base import Model
from runtime.runs.store import runs_folder
from runtime.runs.transcript import SavedRun

CORE = "agent-smith"


@dataclass(frozen=True)
class Setup:
    model: Model
    model_name: str
    folder: Path | None = None  # a real path; None for a run that touches no files
    prompt: str = ""
    base_url: str | None = None
    command: str = CORE  # only the command that made a run can resume it
    saved_in: Path = field(default_factory=runs_folder)
    resumed: SavedRun | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)  # kept out of the transcript
    images: Sequence[types.Part] = ()  # attached to the prompt
    read_only: bool = False
    chat: bool = False
    check: str | None = None
    allow_test_changes: bool = False
    ask: Callable[[str, str], str] | None = None  # for --confirm
    ask_at_risk: Callable[[str, str], str] | None = None  # with no sandbox, or no copy for --undo
    timeout: float = config.TIMEOUT
    python: Path | None = None
    confined: bool = True
    network: bool = False
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # the user's, for scripts
    agents_md: bool = True  # whether the model is given the project's AGENTS.md
    warn_if_blind: bool = False  # tell the person of an answer for which no function was called
    blind_tools: tuple[str, ...] = ()  # these show the model nothing new, so their calls do not count
    # The words that start this command in this folder, and the flags to repeat when it is resumed.
    invocation: tuple[str, ...] = ()
    resume_flags: tuple[str, ...] = ()
    check_timeout: float = config.CHECK_TIMEOUT
    max_iterations: int = config.MAX_ITERS  # for each prompt
