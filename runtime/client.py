"""The client that the loop calls. It stands in for `genai.Client`, and has the same method.

It sends each request to the agent's model: Gemini, an OpenAI-compatible server, or a script. It also
retries after a temporary error, checks the response, and reports both as events. A retry is not a turn.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self, cast

from google.genai import types

from runtime import events
from runtime.agent import Agent
from runtime.history import History
from runtime.models.base import ModelError, TransientError
from runtime.models.responses import check_response, tokens_in
from runtime.outcome import CANCELLED, StopError

LONGEST_WAIT = 300  # seconds; a person would rather resume later than wait longer


class Candidate(Protocol):
    content: types.Content


class Response(Protocol):
    """The SDK's response, as a type checker should see it after we have checked that it has content."""

    candidates: Sequence[Candidate]
    function_calls: list[types.FunctionCall] | None
    text: str
    usage_metadata: types.GenerateContentResponseUsageMetadata | None


@dataclass
class Client:
    agent: Agent

    @property
    def models(self) -> Self:
        """The SDK keeps `generate_content` under `client.models`, so we do too."""
        return self

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> Response:
        self.agent.emit(events.Asking())
        sdk_response = self._ask_with_retries(model, contents, config)
        response = cast(Response, sdk_response)
        self.agent.emit(events.Replied(response.candidates[0].content, tokens_in(sdk_response)))
        if self.agent.cancel.is_set() and not response.function_calls:
            raise StopError.of(CANCELLED)
        return response

    def _ask_with_retries(
        self, model: str, contents: History, config: types.GenerateContentConfig
    ) -> types.GenerateContentResponse:
        failures: Counter[int] = Counter()  # errors that allow the same number of tries share one count
        while not self.agent.cancel.is_set():
            try:
                response = self.agent.model.generate_content(model=model, contents=contents, config=config)
                check_response(response)
                return response
            except TransientError as error:
                failures[error.tries] += 1
                self._wait_after(error, failures[error.tries])
        raise StopError.of(CANCELLED)

    def _wait_after(self, error: TransientError, tries: int) -> None:
        if tries >= error.tries:
            raise ModelError(f"{error} Gave up after {tries} tries. {error.advice}")
        wait = error.first_wait * 2 ** (tries - 1) if error.wait is None else error.wait
        if wait > LONGEST_WAIT:
            raise ModelError(f"{error} The server asks for a wait of {wait:.0f} s. {error.advice}")
        next_step = f"Waiting {wait:.0f} s" if wait else "Asking again"
        self.agent.notify(f"{error} {next_step} (try {tries + 1} of {error.tries}).")
        self.agent.cancel.wait(wait)
