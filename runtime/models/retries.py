"""Waits out the faults that pass. A retry is not a turn."""

from collections import Counter
from dataclasses import dataclass

from runtime.models.base import Model, ModelError, PassingError, Reply, Request, UnreachableError
from runtime.outcome import CANCELLED

LONGEST_WAIT = 300  # seconds; past this a person would rather resume later


@dataclass
class Retrying:
    model: Model
    has_replied: bool = False

    def generate(self, request: Request) -> Reply:
        failures: Counter[int] = Counter()  # faults with the same number of tries share them
        while not request.cancel.is_set():
            try:
                reply = self.model.generate(request)
            except PassingError as error:
                failures[error.tries] += 1
                self._wait_after(error, failures[error.tries], request)
            else:
                self.has_replied = True
                return reply
        raise ModelError(CANCELLED.problem, status=CANCELLED.status)

    def _wait_after(self, error: PassingError, tries: int, request: Request) -> None:
        if isinstance(error, UnreachableError) and not self.has_replied:
            raise ModelError(f"{error} {error.advice}")  # most likely a wrong address
        if tries >= error.tries:
            raise ModelError(f"{error} Gave up after {tries} tries. {error.advice}")
        wait = error.first_wait * 2 ** (tries - 1) if error.wait is None else error.wait
        if wait > LONGEST_WAIT:
            raise ModelError(f"{error} The server asks for a wait of {wait:.0f} s. {error.advice}")
        next_step = f"Waiting {wait:.0f} s" if wait else "Asking again"
        request.notify(f"{error} {next_step} (try {tries + 1} of {error.tries}).")
        request.cancel.wait(wait)
