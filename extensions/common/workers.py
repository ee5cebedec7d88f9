"""Runs the synchronous loop for an async server, in a limited number of threads."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from runtime.outcome import AgentError

T = TypeVar("T")
MAX_WORKERS = 32


class BusyError(AgentError):
    """Every worker is taken. A queue would only hide that from the caller."""


class Workers:
    def __init__(self, cap: int = MAX_WORKERS) -> None:
        self.cap = cap
        self._running: set[threading.Event] = set()
        self._closed = False
        self._changed = threading.Condition()

    async def run(self, job: Callable[[threading.Event], T]) -> T:
        """Await `job(cancel)`. The event is set if the caller goes away or the server stops."""
        cancel, future = threading.Event(), Future[T]()
        with self._changed:
            if self._closed:
                raise BusyError("The server is stopping. Try again later.", status="busy")
            if len(self._running) >= self.cap:
                raise BusyError(f"The server is busy with {self.cap} runs. Try again shortly.", status="busy")
            self._running.add(cancel)
        future.set_running_or_notify_cancel()
        # A daemon, so that a model's slow reply cannot keep the process alive.
        work = contextvars.copy_context().run
        threading.Thread(target=work, args=(self._work, job, cancel, future), daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            cancel.set()
            raise

    def _work(self, job: Callable[[threading.Event], T], cancel: threading.Event, future: Future[T]) -> None:
        try:
            try:
                result = job(cancel)
            finally:  # free the place first, or the caller's next request could find it still taken
                with self._changed:
                    self._running.discard(cancel)
                    self._changed.notify_all()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    def close(self, wait_seconds: float = 0) -> None:
        """Cancel every run, and wait this many seconds at most for them to tidy up."""
        with self._changed:
            self._closed = True
            for cancel in self._running:
                cancel.set()
            self._changed.wait_for(lambda: not self._running, wait_seconds)
