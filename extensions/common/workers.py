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


def in_thread(work: Callable[[], T]) -> Future[T]:
    """The thread is a daemon, so that a model's slow reply cannot keep the process alive."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[perform], daemon=True).start()
    return future


class Workers:
    def __init__(self, cap: int = MAX_WORKERS) -> None:
        self.cap = cap
        self._running: set[threading.Event] = set()
        self._closed = False
        self._changed = threading.Condition()

    async def run(self, job: Callable[[threading.Event], T]) -> T:
        """Await `job(cancel)`. The event is set if the caller goes away or the server stops."""
        cancel = threading.Event()
        with self._changed:
            if self._closed:
                raise BusyError("The server is stopping. Try again later.", status="busy")
            if len(self._running) >= self.cap:
                raise BusyError(f"The server is busy with {self.cap} runs. Try again shortly.", status="busy")
            self._running.add(cancel)
        future = in_thread(lambda: self._work(job, cancel))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            cancel.set()
            raise

    def _work(self, job: Callable[[threading.Event], T], cancel: threading.Event) -> T:
        try:
            return job(cancel)
        finally:  # free the place first, or the caller's next request could find it still taken
            with self._changed:
                self._running.discard(cancel)
                self._changed.notify_all()

    def close(self, wait_seconds: float = 0) -> None:
        """Cancel every run, and wait this many seconds at most for them to tidy up."""
        with self._changed:
            self._closed = True
            for cancel in self._running:
                cancel.set()
            self._changed.wait_for(lambda: not self._running, wait_seconds)
