"""Guards stand between a call and its function. Each is `guard(call, proceed) -> Result`."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from runtime.arguments import json_schema
from runtime.events import Emit, Seen, ignore
from runtime.outcome import Outcome
from runtime.tools import Call, Proceed, Result
from runtime.workspace.diffs import unified_diff
from runtime.workspace.process import Command
from runtime.workspace.text import Page, fingerprint
from runtime.workspace.writing import Write

DURATION = re.compile(r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b")
WARN_AT, STOP_AT = 3, 5


class RepeatGuard:
    """A model that is stuck makes the same call again and again. Tell it, then stop it."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, str]] = Counter()

    def __call__(self, call: Call, proceed: Proceed) -> Result:
        result = proceed(call)
        if result.changed:
            self.counts.clear()
            return result
        key = (call.name, json.dumps(call.args, sort_keys=True), DURATION.sub("", result.text))
        self.counts[key] += 1
        if self.counts[key] < WARN_AT or result.stop:
            return result
        advice = "[You are repeating yourself: same call, same result. Try something else, or answer.]"
        problem = (
            f"Stopped: the model repeated the same {call.name} call {STOP_AT} times. "
            "Give it a hint in a follow-up, or pick another with --model."
        )
        stop = Outcome("repeating", problem=problem) if self.counts[key] >= STOP_AT else None
        return replace(result, text=f"{result.text}\n{advice}", stop=stop)


@dataclass
class ConfirmGuard:
    """--confirm: show what a call would do, and let the person decide."""

    folder: Path
    ask: Callable[[str, str], str]  # (question, what to show before it) -> the line that was typed
    allow_all: bool = False

    def __call__(self, call: Call, proceed: Proceed) -> Result:
        if self.allow_all or not call.may_change:
            return proceed(call)
        path = call.preview.path if isinstance(call.preview, Write) else None
        shown = path and fingerprint(path)
        choice = self.ask("Allow? [y]es, [n]o, [a]ll: ", self.describe(call)).lower()
        while choice not in ("y", "yes", "n", "no", "a", "all"):
            choice = self.ask("Type y, n or a: ", "").lower()
        if choice.startswith("n"):
            reason = self.ask("Tell the model why (optional): ", "")
            return Result(f"Error: the user refused this call. {reason}".strip(), refused=True)
        self.allow_all = choice.startswith("a")
        if path and fingerprint(path) != shown:
            return Result("Error: the file changed while the user was asked. Read it again.", refused=True)
        return proceed(call)

    def describe(self, call: Call) -> str:
        match call.preview:
            case Write(path, data):
                old = path.read_bytes() if path.exists() else None
                return unified_diff(str(path.relative_to(self.folder)), old, data)
            case Command(words):
                return f"$ {shlex.join(words)}"
        return f"{call.name}({call.args})"


@dataclass
class Reading:
    """The pages that the model has had of one version of a file."""

    fingerprint: str
    spans: set[tuple[int, int]] = field(default_factory=set)
    length: int | None = None

    def is_whole(self) -> bool:
        reached = 0
        for start, end in sorted(self.spans):
            if start <= reached:
                reached = max(reached, end)
        return reached == self.length


class OverwriteGuard:
    """The model may replace a file whole only if it knows all of it, as it now stands.

    Otherwise a long file, read as far as its first page and written back, loses the rest.
    """

    def __init__(self, folder: Path, emit: Emit = ignore, earlier: Iterable[Seen] = ()) -> None:
        self.folder, self.emit = folder, emit
        self.known = {folder / seen.path: seen.fingerprint for seen in earlier}
        self.readings: dict[Path, Reading] = {}
        self.just_read: dict[Path, int] = {}  # the turn in which a file's last missing page was asked for

    def __call__(self, call: Call, proceed: Proceed) -> Result:
        if isinstance(call.preview, Write):
            return self.write(call, call.preview, proceed)
        if not isinstance(call.preview, Page):
            return proceed(call)
        page, version = call.preview, fingerprint(call.preview.path)
        result = proceed(call)
        if not result.refused and self.known.get(page.path) != version:
            self.note_page(page, version, call.turn)
        return result

    def note_page(self, page: Page, version: str, turn: int) -> None:
        reading = self.readings.get(page.path)
        if reading is None or reading.fingerprint != version:
            reading = self.readings[page.path] = Reading(version)
        reading.spans.add((page.start, page.end))
        if page.is_last:
            reading.length = page.end
        if reading.is_whole():
            self.just_read[page.path] = turn
            self.learn(page.path, version)

    def write(self, call: Call, write: Write, proceed: Proceed) -> Result:
        path = write.path
        is_blank = not path.exists() or path.stat().st_size == 0
        # A write in the same turn as the read was composed before the model had seen the result.
        is_known = self.known.get(path) == fingerprint(path) and self.just_read.get(path) != call.turn
        if write.whole and not (is_blank or is_known):
            return self.refusal(call, path)
        result = proceed(call)
        if (write.whole or is_known) and fingerprint(path) == write.fingerprint:
            self.learn(path, write.fingerprint)
        return result

    def refusal(self, call: Call, path: Path) -> Result:
        parameters = json_schema(call.tool.declaration).get("properties", {}) if call.tool else {}
        edit = "Edit part of it with old_content" if "old_content" in parameters else "Edit part of it"
        return Result(
            f'Error: "{path.relative_to(self.folder)}" was not replaced, because you have not seen all of '
            f"it as it now stands. {edit}, or read on to its end and write in a later turn.",
            refused=True,
        )

    def learn(self, path: Path, version: str) -> None:
        self.known[path] = version
        self.emit(Seen(os.path.relpath(path, self.folder), version))
