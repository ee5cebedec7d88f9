"""The guards: rules that apply to every call, whatever the model intends. See Guard in turn.py."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from functions.actions import Action, Command, Read, Refusal, Write
from functions.text import digest, fingerprint
from runtime.arguments import json_schema
from runtime.diffs import unified_diff
from runtime.events import Emit, Seen, ignore
from runtime.history import call_key
from runtime.outcome import Outcome
from runtime.tools import Result
from runtime.turn import Call, Guard
from sandbox.shell import show_command

DURATION = re.compile(r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b")
WARN_AT, STOP_AT = 3, 5
UNKNOWN_CALL = "?"  # runs saved by release 1.0 do not say from which calls the model knows a file


class RepeatGuard(Guard):
    """A model that is stuck makes the same call again and again. We warn it first, and later stop it."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, str]] = Counter()

    def after(self, call: Call, result: Result) -> Result:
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
class ConfirmGuard(Guard):
    """--confirm: show what a call would do, and let the person decide."""

    folder: Path
    ask: Callable[[str, str], str]  # (question, what to show before it) -> the line that was typed
    allow_all: bool = False

    def before(self, call: Call, action: Action | None) -> None:
        if self.allow_all or not call.may_change:
            return
        path = action.path if isinstance(action, Write) else None
        shown = path and fingerprint(path)
        choice = self.ask("Allow? [y]es, [n]o, [a]ll: ", self.describe(call)).lower()
        while choice not in ("y", "yes", "n", "no", "a", "all"):
            choice = self.ask("Type y, n or a: ", "").lower()
        if choice.startswith("n"):
            reason = self.ask("Tell the model why (optional): ", "")
            raise Refusal(f"the user refused this call. {reason}".strip())
        self.allow_all = choice.startswith("a")
        if path and fingerprint(path) != shown:
            raise Refusal("the file changed while the user was asked. Read it again.")

    def describe(self, call: Call) -> str:
        match call.action:
            case Write(path, data):
                old = path.read_bytes() if path.exists() else None
                return unified_diff(path.relative_to(self.folder).as_posix(), old, data)
            case Command(words):
                return show_command(words)
        return f"{call.name}({call.args})"


@dataclass
class Reading:
    """The pages that the model has been shown of one version of a file."""

    fingerprint: str
    pages: dict[str, tuple[int, int]] = field(default_factory=dict)  # by the key of the call: start and end
    length: int | None = None

    def is_whole(self) -> bool:
        reached = 0
        for start, end in sorted(self.pages.values()):
            if start <= reached:
                reached = max(reached, end)
        return reached == self.length


class OverwriteGuard(Guard):
    """The model may replace a whole file only if it can see all of it, as it now stands.

    Otherwise a model that read only the first page of a long file would write it back without the rest.
    """

    def __init__(self, folder: Path, emit: Emit = ignore, earlier: Iterable[Seen] = ()) -> None:
        self.folder, self.emit = folder, emit
        self.known = {folder / seen.path: seen for seen in earlier}
        self.readings: dict[Path, Reading] = {}
        self.just_read: dict[Path, int] = {}  # the turn in which a file's last missing page was asked for
        self.will_know = False  # whether the model will know the whole file after the current write

    def before(self, call: Call, action: Action | None) -> None:
        if not isinstance(action, Write):
            return
        path = action.path
        is_blank = not path.exists() or path.stat().st_size == 0
        # If a write comes in the same turn as the read, the model wrote it before it saw the file.
        is_known = self.knows(path, fingerprint(path)) and self.just_read.get(path) != call.turn.number
        if action.whole and not (is_blank or is_known):
            raise self.refusal(call, path)
        self.will_know = action.whole or is_known

    def after(self, call: Call, result: Result) -> Result:
        match call.action:
            case _ if result.refused:
                pass
            case Read(text=text) as page if text in result.text:  # a tool may have shortened its result
                self.note_page(page, call)
            case Write(path, data, whole) if self.will_know and fingerprint(path) == digest(data):
                earlier = [] if whole else self.known[path].calls or [UNKNOWN_CALL]
                self.learn(path, digest(data), [*earlier, call_key(call.as_sent)])
        return result

    def forget(self, calls: set[str]) -> None:
        for reading in self.readings.values():
            reading.pages = {key: span for key, span in reading.pages.items() if key not in calls}
        hidden = calls | {UNKNOWN_CALL} if calls else calls
        for path, seen in list(self.known.items()):
            if hidden.intersection(seen.calls or [UNKNOWN_CALL]):
                del self.known[path]

    def knows(self, path: Path, version: str) -> bool:
        return path in self.known and self.known[path].fingerprint == version

    def note_page(self, page: Read, call: Call) -> None:
        version = fingerprint(page.path)
        reading = self.readings.get(page.path)
        if reading is None or reading.fingerprint != version or (page.start == 0 and page.is_last):
            reading = self.readings[page.path] = Reading(version)
        reading.pages[call_key(call.as_sent)] = (page.start, page.end)
        if page.is_last:
            reading.length = page.end
        if reading.is_whole():
            if not self.knows(page.path, version):
                self.just_read[page.path] = call.turn.number
            self.learn(page.path, version, list(reading.pages))

    def refusal(self, call: Call, path: Path) -> Refusal:
        parameters = json_schema(call.tool.declaration).get("properties", {}) if call.tool else {}
        edit = "Edit part of it with old_content" if "old_content" in parameters else "Edit part of it"
        name = path.relative_to(self.folder).as_posix()
        return Refusal(
            f'"{name}" was not replaced, because you have not seen all of it as it now stands. '
            f"{edit}, or read on to its end and write in a later turn."
        )

    def learn(self, path: Path, version: str, calls: list[str]) -> None:
        seen = Seen(os.path.relpath(path, self.folder), version, calls)
        if self.known.get(path) != seen:
            self.known[path] = seen
            self.emit(seen)
