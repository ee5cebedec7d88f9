"""The client that the loop calls. It stands in for `genai.Client`, and has the same method.

It sends each request to the agent's model: Gemini, an OpenAI-compatible server, or a script. The loop gets
either a usable reply or a StopError, because the client deals with all that can go wrong in between:

- After a temporary error or an unusable reply, it asks again. A retry is not a turn.
- If the history is too long, or has calls that this server refuses, it sends a changed copy.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Protocol, Self, cast

from google.genai import types

from runtime import events
from runtime.agent import Agent
from runtime.history import History, calls_in, user_turn
from runtime.models import base
from runtime.models.base import ModelError, TransientError
from runtime.models.responses import checked_reply, tokens_in
from runtime.models.shortening import KEPT, longest_new_result, shorten
from runtime.models.text_calls import retell_calls
from runtime.outcome import CANCELLED, StopError
from sandbox.interrupts import interruptibly

LONGEST_WAIT = 300  # seconds; a person would rather resume later than wait longer
LONGEST_OWN_WAIT = 30  # seconds, where the server names no time
CALL_GIVEN_UP = "The model did not send that call again, so its answer lacks the result. Check its answer."


class Candidate(Protocol):
    content: types.Content


class Response(Protocol):
    """The SDK's response, as a type checker should see it after we have checked that it has content."""

    candidates: Sequence[Candidate]
    function_calls: list[types.FunctionCall] | None
    text: str
    usage_metadata: types.GenerateContentResponseUsageMetadata | None


class Client:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.budget = agent.context_budget  # it shrinks when the server says that the context is full
        self.newest_limit: int | None = None  # set if even the newest results are too long
        self.retold = 0  # how many turns from the start are told as plain text

    @property
    def models(self) -> Self:
        """The SDK keeps `generate_content` under `client.models`, so we do too."""
        return self

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> Response:
        self.agent.emit(events.Asking())
        contents, self.newest_limit = self.agent.view(contents), None
        correction: History = []  # what was wrong with the last reply; it is not kept in the history
        owes_a_call = False
        failures: Counter[int] = Counter()  # errors that allow the same number of tries share one count
        while not self.agent.cancel.is_set():
            try:
                sent = [*self._copy_to_send(contents), *correction]
                request = partial(
                    self.agent.model.generate_content, model=model, contents=sent, config=config
                )
                accepted = self._accept(interruptibly(request))
                if owes_a_call and not accepted.function_calls:  # a small model then invents the result
                    self.agent.notify(CALL_GIVEN_UP)
                return accepted
            except base.ContextFullError as error:
                self._make_room(contents, error)
            except base.HistoryRefusedError as error:
                self._retell(contents, error)
            except TransientError as error:
                failures[error.tries] += 1
                self._wait_after(error, failures[error.tries])
                if isinstance(error, base.UnusableReplyError):
                    correction += _correction_for(error)
                    owes_a_call |= error.status == "bad_call"
        raise StopError.of(CANCELLED)

    def _copy_to_send(self, history: History) -> History:
        if self.budget is not None:
            shortened = shorten(history, self.budget, self.newest_limit)
            history = shortened.history
            for guard in self.agent.guards:
                guard.forget(shortened.hidden)
        return [*retell_calls(history[: self.retold]), *history[self.retold :]]

    def _accept(self, response: types.GenerateContentResponse) -> Response:
        reply = checked_reply(response)
        candidate = (response.candidates or [])[0]
        candidate.content = reply
        self.agent.emit(events.Replied(reply, tokens_in(response)))
        if candidate.finish_message and not candidate.finish_reason:
            self.agent.notify(candidate.finish_message)
        if self.agent.cancel.is_set() and not calls_in(reply):
            raise StopError.of(CANCELLED)
        return cast(Response, response)

    def _make_room(self, history: History, error: ModelError) -> None:
        """We do not know how much fits, so we take away a third at a time."""
        size = shorten(history, self.budget).size
        if shorten(history, 0).size < size:
            self.budget = size * 2 // 3
            shortened = "the oldest results"
        elif (longest := self.newest_limit or longest_new_result(history)) > 3 * KEPT:
            self.budget, self.newest_limit = size, longest * 2 // 3
            shortened = "even the newest results"
        else:
            advice = "Shorten the prompt, or use a model or a server setting with a larger context."
            raise ModelError(f"{error} Nothing more can be left out. {advice}")
        self.agent.notify(f"{error} The context is full, so {shortened} are shortened in what is sent.")

    def _retell(self, history: History, error: ModelError) -> None:
        if not any(turn.role == "model" for turn in history[self.retold :]):
            raise error
        self.retold = len(history)
        self.agent.notify("The server refused the earlier calls of this run, so they are sent as plain text.")

    def _wait_after(self, error: TransientError, tries: int) -> None:
        if tries >= error.tries:
            raise ModelError(f"{error} Gave up after {tries} tries. {error.advice}", status=error.status)
        own_wait = min(error.first_wait * 2 ** (tries - 1), LONGEST_OWN_WAIT)
        wait = own_wait if error.wait is None else error.wait
        if wait > LONGEST_WAIT:
            raise ModelError(f"{error} The server asks for a wait of {wait:.0f} s. {error.advice}")
        next_step = f"Waiting {wait:.0f} s" if wait else "Asking again"
        self.agent.notify(f"{error} {next_step} (try {tries + 1} of {error.tries}).")
        interruptibly(lambda: self.agent.cancel.wait(wait))


def _correction_for(error: base.UnusableReplyError) -> History:
    reply = [types.Content(role="model", parts=[types.Part(text=error.reply)])] if error.reply else []
    return [*reply, user_turn(error.feedback)]
