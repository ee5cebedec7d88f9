"""A Run is one command from start to finish. It opens what the loop needs, and reports how it ended."""

import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from google.genai import types

from functions.text import encodable
from runtime import events
from runtime.events import MAIN, Emit, Event
from runtime.guards import ConfirmGuard, OverwriteGuard, RepeatGuard
from runtime.history import History, text_in
from runtime.masking import Secrets
from runtime.outcome import AgentError, Outcome, outcome_of
from runtime.runs import store
from runtime.runs.check import Check, last_words, withdrawn_orders
from runtime.runs.files import lock, make_private_folder
from runtime.runs.log import EventLog
from runtime.runs.recorder import Recorder, SnapshotGuard
from runtime.runs.setup import Setup
from runtime.runs.transcript import missing_results, rebuild_history
from runtime.secret_values import secret_values
from runtime.slips import SlipGuard
from runtime.turn import Guard
from sandbox import Sandbox
from sandbox.shell import to_paste

WAS_CUT_OFF = (
    "[Your last reply was too long. It was cut off, and nothing in it was run. "
    "Send less at a time: write a long file in several edits.]"
)


class Run:
    def __init__(self, setup: Setup, *listeners: Emit, cancel: threading.Event | None = None) -> None:
        self.setup = setup
        resumed = setup.resumed
        self.continues = resumed is not None and store.is_own(resumed, setup.saved_in)
        self.id = resumed.path.parent.name if resumed and self.continues else store.new_run_id()
        self.directory = setup.saved_in / self.id
        self.events: list[Event] = list(resumed.events) if resumed else []
        self.secrets = Secrets(setup.secrets, setup.folder)
        for name, value in setup.variables.items() if setup.confined else ():  # those of --env
            self.secrets.values.update(secret_values(f"{name}={value}"))
        self.log = EventLog(self.directory, self.events, listeners, self.secrets)
        self.cancel = cancel or threading.Event()  # give it to the Agent too
        self.finished: events.Finished | None = None
        self._earlier = len(self.events)
        self._began = time.monotonic()
        self._check: Check | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        setup = self.setup
        with ExitStack() as held:
            self._held = held
            self._open_directory()
            if setup.check:
                self._check = Check(setup, self.recorder, self.sandbox, self.log)
                if not self.sandbox.ask and (problem := self.sandbox.problem):  # say so before quota is spent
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
                agents_md=setup.agents_md,
                allow_test_changes=setup.allow_test_changes,
                read_only=setup.read_only,
            )
            if not self.continues:  # somebody's file is continued in a copy, which begins as ours
                for event in [start, *self.events] if self.events else []:
                    self.log.save(event)
            for event in (start, *missing_results(self.events)):
                self.emit(event)
            store.prune(setup.saved_in)
            self._held = held.pop_all()
        return self

    def _open_directory(self) -> None:
        try:
            make_private_folder(self.directory)
            self._held.enter_context(lock(self.directory))
        except BlockingIOError:
            raise AgentError(f"Run {self.id} is still going. Wait until it ends.", status="busy") from None
        except OSError as error:
            self.log.stop_saving(error)
        self._held.callback(self._remove_if_empty)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._held:
            if self.finished is None and (outcome := outcome_of(error)):
                self.finish(outcome)

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            self.directory.rmdir()  # this succeeds only if the run never started

    @property
    def folder(self) -> Path:
        if self.setup.folder is None:
            raise ValueError("this run has no working directory")
        return self.setup.folder

    @cached_property
    def recorder(self) -> Recorder:
        recorder = Recorder(self.folder, self.log, self.setup.ask_at_risk)
        self._held.callback(recorder.close)
        return recorder

    @cached_property
    def sandbox(self) -> Sandbox:
        setup = self.setup
        sandbox = Sandbox(self.folder, setup.confined, setup.network, setup.python, self.notify, self.cancel)
        sandbox.user_programs, sandbox.variables = True, setup.variables
        sandbox.ask = setup.ask_at_risk
        return self._held.enter_context(sandbox)

    def emit(self, event: Event) -> None:
        self.log.emit(event)

    def emitter(self, conversation: str) -> Emit:
        """`emit` for a further conversation, such as a planner's or a worker's."""
        return lambda event: self.emit(replace(event, conversation=conversation))

    def notify(self, text: str) -> None:
        self.emit(events.Notice(text))

    def history(self, conversation: str = MAIN) -> History:
        return rebuild_history(self.events, conversation)

    def saved_answer(self, prompt: str | types.Content = "") -> Outcome | None:
        """The answer that a resumed run has given already, unless there is a follow-up to send."""
        history = self.history()
        if history and history[-1].role == "model" and not prompt:
            return Outcome("answered", text_in(history[-1]))
        return None

    def guards(self, conversation: str = MAIN) -> list[Guard]:
        """Outermost first. Each conversation needs its own, as it has seen only its own results."""
        if self.setup.folder is None:
            return [self.secrets, RepeatGuard(), SlipGuard()]
        seen = [e for e in self.events if isinstance(e, events.Seen) and e.conversation == conversation]
        overwrite = OverwriteGuard(self.folder, self.emitter(conversation), seen)
        return [
            self.secrets,
            RepeatGuard(),
            SlipGuard(),
            *self._confirm_guards,
            overwrite,
            SnapshotGuard(self.recorder),
        ]

    @cached_property
    def _confirm_guards(self) -> list[Guard]:
        return [ConfirmGuard(self.folder, self.setup.ask)] if self.setup.ask else []

    def failed_check(self) -> str | None:
        """Run the --check, if there is one. If it fails, return the message that tells the model."""
        try:
            failure = self._check.failure() if self._check else None
        except AgentError as error:
            if not self.setup.chat or error.outcome.status != "check_failed":
                raise
            self.finish(error.outcome)  # this ends the prompt, and the chat goes on
            return None
        return failure and self.secrets.hide(failure)

    def first_prompt(self) -> str:
        earlier = self.setup.resumed.events if self.setup.resumed else []
        return self.open_prompt(self.setup.prompt, withdrawn_orders(earlier, self.setup))

    def with_images(self, prompt: str) -> str | types.Content:
        if not self.setup.images:
            return prompt
        return types.Content(role="user", parts=[types.Part(text=encodable(prompt)), *self.setup.images])

    def open_prompt(self, prompt: str, news: str = "") -> str:
        """The prompt as the model gets it: masked, and after anything that has changed behind its back."""
        undone = self.recorder.news_for_model() if self.setup.folder else ""
        if self.setup.folder and (prompt or undone):
            self.recorder.start_prompt()
        endings = [event.status for event in self.events if isinstance(event, events.Finished)]
        cut_off = WAS_CUT_OFF if endings[-1:] == ["cut_off"] else ""
        return self.secrets.hide("\n\n".join(filter(None, [undone, cut_off, news, prompt])))

    def reopen(self) -> None:
        """Begin the next prompt of a chat. Its turns and tokens are counted from here."""
        self.finished, self._earlier, self._began = None, len(self.events), time.monotonic()
        self.secrets.look()

    def finish(self, outcome: Outcome) -> events.Finished:
        if self.finished:
            return self.finished
        if self.setup.folder:
            with suppress(AgentError):
                self.recorder.end()  # Ctrl-C may have left a step open
        if outcome.answered and self.setup.warn_if_blind:
            self._warn_if_blind()
        session = self.events[self._earlier :]
        steps = [event for event in session if isinstance(event, events.Replied | events.Checked)]
        if outcome.status == "limit" and steps and isinstance(steps[-1], events.Checked):
            outcome = Outcome(
                "check_failed", last_words(session), f"{outcome.problem} The check still fails."
            )
        tokens = [step.tokens for step in steps if isinstance(step, events.Replied)]
        changed = self.recorder.changed_files() if self.setup.folder else []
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
            changed_files=self.recorder.changed_files(last_prompt=True) if self.setup.chat else changed,
            commands=self._next_commands(outcome, bool(changed)),
        )
        self.emit(self.finished)
        return self.finished

    def _warn_if_blind(self) -> None:
        """A weak model may invent an answer about files that it never opened."""
        results = [event for event in self.events if isinstance(event, events.Returned)]
        results = [result for result in results if result.name not in self.setup.blind_tools]
        if all(result.refused or result.failed for result in results):
            what = "None of the model's function calls worked" if results else "The model called no function"
            self.notify(f"{what}, so it answered without reading or running anything. Check its answer.")

    def _next_commands(self, outcome: Outcome, changed: bool) -> dict[str, str]:
        if not self.setup.invocation or self.log.problem:
            return {}
        resume = [*self.setup.resume_flags, "--resume"]
        flags = {"follow_up": [*resume, "your next prompt"]} if outcome.answered else {"resume": resume}
        flags |= {"diff": ["--diff"], "undo": ["--undo"]} if changed else {}
        return {name: to_paste([*self.setup.invocation, "--run", self.id, *flags[name]]) for name in flags}
