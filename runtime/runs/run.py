"""A Run surrounds the loop: it saves each event, watches the folder, and owns the sandbox."""

import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from runtime import events
from runtime.events import MAIN, Emit, Event
from runtime.guards import ConfirmGuard, OverwriteGuard, RepeatGuard
from runtime.history import History, text_in
from runtime.outcome import AgentError, Outcome, outcome_of
from runtime.runs import store
from runtime.runs.check import Check
from runtime.runs.files import append_line, lock, lock_for_changes, make_private_folder
from runtime.runs.journal import Change, Journal
from runtime.runs.setup import Setup
from runtime.runs.transcript import TRANSCRIPT, missing_results, rebuild_history
from runtime.settings import hide
from runtime.tools import Call, Guard, Proceed, Result
from runtime.workspace.errors import ToolError
from runtime.workspace.sandbox import Sandbox
from runtime.workspace.writing import Write

LONGEST_SAVED_DIFF = 50_000  # characters for one step; --diff shows all


class Run:
    def __init__(self, setup: Setup, *listeners: Emit, cancel: threading.Event | None = None) -> None:
        self.setup, self.listeners = setup, listeners
        resumed = setup.resumed
        self.continues = resumed is not None and store.is_own(resumed, setup.shelf)
        self.id = resumed.path.parent.name if resumed and self.continues else store.new_run_id()
        self.directory = setup.shelf / self.id
        self.events: list[Event] = list(resumed.events) if resumed else []
        self.cancel = cancel or threading.Event()  # give it to the Agent too
        self.finished: events.Finished | None = None
        self._earlier = len(self.events)
        self._began = time.monotonic()
        self._unsaved = ""  # why saving failed, once it has
        self._has_folder_lock = False
        self._check: Check | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        setup = self.setup
        with ExitStack() as held:
            self._held = held
            self._open_directory()
            if setup.check:
                self._check = Check(self.folder, setup.check, self.journal.changes())
                if problem := self.sandbox.problem:  # better to say so before any quota is spent
                    raise AgentError(f"--check needs the sandbox ({problem}), or else --no-sandbox.")
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            folder = str(setup.folder) if setup.folder else None
            start = events.Started(
                self.id,
                setup.command,
                now,
                folder,
                setup.model_name,
                setup.base_url,
                setup.check,
                setup.prompt,
            )
            if not self.continues:  # somebody's file is continued in a copy, which begins as ours
                for event in [start, *self.events] if self.events else []:
                    self._save(event)
            for event in (start, *missing_results(self.events)):
                self.emit(event)
            store.prune(setup.shelf)
            self._held = held.pop_all()
        return self

    def _open_directory(self) -> None:
        try:
            make_private_folder(self.directory)
            self._held.enter_context(lock(self.directory))
        except BlockingIOError:
            raise AgentError(f"Run {self.id} is still going. Wait until it ends.", status="busy") from None
        except OSError as error:
            self._stop_saving(error)
        self._held.callback(self._tidy)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._held:
            if self.finished is None and (outcome := outcome_of(error)):
                self.finish(outcome)

    def _tidy(self) -> None:
        with suppress(OSError, AgentError):
            if self._has_folder_lock:
                self.journal.drop_unused_copies()
            self.directory.rmdir()  # succeeds only if the run never started

    @property
    def folder(self) -> Path:
        if self.setup.folder is None:
            raise ValueError("this run has no working directory")
        return self.setup.folder

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.directory, self.folder)

    @cached_property
    def sandbox(self) -> Sandbox:
        setup = self.setup
        sandbox = Sandbox(self.folder, setup.confined, setup.network, setup.python, self.notify, self.cancel)
        return self._held.enter_context(sandbox)

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self._save(event)
        for listener in self.listeners:
            listener(event)

    def emitter(self, conversation: str) -> Emit:
        """`emit` for a further conversation, such as a planner's or a worker's."""
        return lambda event: self.emit(replace(event, conversation=conversation))

    def notify(self, text: str) -> None:
        self.emit(events.Notice(text))

    def _save(self, event: Event) -> None:
        if not self._unsaved:
            try:
                append_line(self.directory / TRANSCRIPT, hide(events.to_json(event), self.setup.secrets))
            except OSError as error:
                self._stop_saving(error)

    def _stop_saving(self, error: OSError) -> None:
        self._unsaved = f"The run cannot be saved in {self.setup.shelf} ({error.strerror or error})"
        self.notify(f"{self._unsaved}. From here on, it can read but will change no file.")

    def history(self, conversation: str = MAIN) -> History:
        return rebuild_history(self.events, conversation)

    def saved_answer(self) -> Outcome | None:
        """The answer that a resumed run has given already, unless there is a follow-up to send."""
        history = self.history()
        if history and history[-1].role == "model" and not self.setup.prompt:
            return Outcome("answered", text_in(history[-1]))
        return None

    def guards(self, conversation: str = MAIN) -> list[Guard]:
        """Outermost first. Each conversation needs its own, as it has seen only its own results."""
        if self.setup.folder is None:
            return [RepeatGuard()]
        seen = [e for e in self.events if isinstance(e, events.Seen) and e.conversation == conversation]
        overwrite = OverwriteGuard(self.folder, self.emitter(conversation), seen)
        return [RepeatGuard(), *self._confirm_guards, overwrite, self._snapshot_guard]

    @cached_property
    def _confirm_guards(self) -> list[Guard]:
        return [ConfirmGuard(self.folder, self.setup.ask)] if self.setup.ask else []

    def _snapshot_guard(self, call: Call, proceed: Proceed) -> Result:
        if not call.may_change:
            return proceed(call)
        result = Result("Error: nothing was changed, since the change could not be recorded.", refused=True)
        try:
            with self.changing(call.preview if isinstance(call.preview, Write) else None) as changes:
                result = proceed(call)
        except AgentError as error:
            return replace(result, stop=error.outcome)
        return replace(result, changed=result.changed or bool(changes))

    @contextmanager
    def changing(self, write: Write | None = None) -> Iterator[list[Change]]:
        """Whatever changes the folder happens in this block, so that it can be undone, or not at all."""
        if not self._has_folder_lock:
            self._held.enter_context(lock_for_changes(self.folder))
            self._has_folder_lock = True
        if not self._unsaved:
            try:
                with self.journal.watch(write) as changes:
                    yield changes
                self._report(changes)
                return
            except OSError as error:
                self._stop_saving(error)
        problem = f"{self._unsaved}, so changes could not be undone. Free some space, or set XDG_STATE_HOME."
        raise AgentError(problem, status="unsaved")

    def _report(self, changes: list[Change]) -> None:
        diff = ""
        for piece in self.journal.diffs(changes):
            diff += piece
            if len(diff) > LONGEST_SAVED_DIFF:
                diff = hide(diff, self.setup.secrets)[:LONGEST_SAVED_DIFF] + "\n[...--diff shows the rest]\n"
                break
        if changes:
            self.emit(events.Changed([change.path for change in changes], diff))

    def failed_check(self) -> str | None:
        """Run the --check, if there is one. What comes back is the news of its failure, for the model."""
        if self._check is None:
            return None
        try:
            with self.changing():
                checked = self._check.run(self.sandbox, self.setup.timeout)
        except ToolError as error:
            raise AgentError(f"The check could not be run: {error}", status="check_failed") from None
        self.emit(checked)
        if checked.passed:
            return None
        return f"The check {checked.path} failed. Mend the code, not the check.\n{checked.output}"

    def finish(self, outcome: Outcome) -> events.Finished:
        session = self.events[self._earlier :]
        steps = [event for event in session if isinstance(event, events.Replied | events.Checked)]
        if outcome.status == "limit" and steps and isinstance(steps[-1], events.Checked):
            outcome = Outcome("check_failed", problem=f"{outcome.problem} The check still fails.")
        tokens = [step.tokens for step in steps if isinstance(step, events.Replied)]
        changed = self._changed_files()
        self.finished = events.Finished(
            outcome.status,
            outcome.answer,
            outcome.problem,
            run_id=self.id,
            iterations=len(tokens),
            prompt_tokens=sum(count.prompt for count in tokens),
            response_tokens=sum(count.response for count in tokens),
            thought_tokens=sum(count.thought for count in tokens),
            seconds=round(time.monotonic() - self._began, 2),
            changed_files=changed,
            commands=self._next_commands(outcome, bool(changed)),
        )
        self.emit(self.finished)
        return self.finished

    def _changed_files(self) -> list[str]:
        with suppress(OSError, AgentError):  # it must not keep the run from ending with its own news
            if self.setup.folder:
                return [change.path for change in self.journal.changes() if not change.is_folder]
        return []

    def _next_commands(self, outcome: Outcome, changed: bool) -> dict[str, str]:
        if not self.setup.invocation or self._unsaved:
            return {}
        resume = [*self.setup.resume_flags, "--resume"]
        flags = {"follow_up": [*resume, "your next prompt"]} if outcome.answered else {"resume": resume}
        flags |= {"diff": ["--diff"], "undo": ["--undo"]} if changed else {}
        return {name: shlex.join([*self.setup.invocation, "--run", self.id, *flags[name]]) for name in flags}
