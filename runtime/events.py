"""What a run reports. The console, --json, the transcript and the report are all made from these.

The types and fields are a stored format (docs/runs.md): add to them, but never change one.
"""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from typing import Any, ClassVar

from google.genai import types

MAIN = "main"
FORMAT, FORMAT_VERSION = "agent-smith-run", 1


@dataclass(frozen=True)
class Tokens:
    prompt: int = 0
    response: int = 0
    thought: int = 0


@dataclass(frozen=True)
class Event:
    type: ClassVar[str]
    conversation: str = field(default=MAIN, kw_only=True)


@dataclass(frozen=True)
class Started(Event):
    """The first event of a transcript. Each --resume adds another."""

    type = "start"
    run_id: str
    command: str
    time: str
    folder: str | None
    model: str
    base_url: str | None
    check: str | None
    prompt: str
    format: str = FORMAT
    version: int = FORMAT_VERSION
    agents_md: bool = True  # False after --no-agents-md
    allow_test_changes: bool = False
    read_only: bool = False


@dataclass(frozen=True)
class Instructed(Event):
    """The system prompt and the declarations that every later request of this conversation carries."""

    type = "brief"
    system_prompt: str
    declarations: list[types.FunctionDeclaration]


@dataclass(frozen=True)
class Prompted(Event):
    type = "prompt"
    content: types.Content


@dataclass(frozen=True)
class Asking(Event):
    type = "ask"


@dataclass(frozen=True)
class Replied(Event):
    type = "reply"
    content: types.Content
    tokens: Tokens


@dataclass(frozen=True)
class Calling(Event):
    type = "call"
    call: types.FunctionCall


@dataclass(frozen=True)
class Returned(Event):
    """The result of a call. Results come in the same order as the calls of the last reply."""

    type = "return"
    name: str
    text: str
    refused: bool
    failed: bool = False  # the call was run, and ended in an error
    summary: str = ""  # a few words for a person, such as "3 matches"
    exit_code: int = 0  # of the command that the call ran


@dataclass(frozen=True)
class Seen(Event):
    """The model knows the whole of this file, and so may replace it."""

    type = "seen"
    path: str
    fingerprint: str
    calls: list[str] = field(default_factory=list)  # the keys of the calls that it knows the file from


@dataclass(frozen=True)
class Changed(Event):
    type = "change"
    paths: list[str]
    diff: str


@dataclass(frozen=True)
class Checking(Event):
    type = "checking"
    path: str


@dataclass(frozen=True)
class Checked(Event):
    type = "check"
    path: str
    passed: bool
    output: str  # for the model
    summary: str = ""  # for the person: the counts, and why it failed


@dataclass(frozen=True)
class Notice(Event):
    """For the person only: the model never sees it."""

    type = "notice"
    text: str


@dataclass(frozen=True)
class Custom(Event):
    """An extension's own event. Its data is saved and handed back, as JSON."""

    type = "custom"
    name: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Finished(Event):
    type = "result"
    status: str
    answer: str = ""
    problem: str = ""
    run_id: str | None = None
    iterations: int = 0
    prompt_tokens: int = 0
    response_tokens: int = 0
    thought_tokens: int = 0
    seconds: float = 0
    changed_files: list[str] = field(default_factory=list)
    commands: dict[str, str] = field(default_factory=dict)  # what to paste next: resume, diff, undo


Emit = Callable[[Event], None]


def ignore(_: object) -> None:
    """The default listener. It does nothing."""


def to_json(event: Event) -> str:
    return json.dumps({"type": event.type, **vars(event)}, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return vars(value) if is_dataclass(value) else value.model_dump(exclude_none=True)
