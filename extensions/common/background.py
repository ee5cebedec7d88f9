"""An event loop in a thread of its own, so that the synchronous loop can use async libraries."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, suppress
from queue import Empty, SimpleQueue
from threading import Event
from typing import Self, TypeVar

from anyio.from_thread import start_blocking_portal

T = TypeVar("T")
POLL = 0.05  # seconds between checks of the cancel event


class CancelledError(Exception):
    """The caller's cancel event was set, or the loop was closed, before the call ended."""


class Background:
    """Any thread may call it, even one with a running event loop. Close it, or use `with`."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._portal = self._held.enter_context(start_blocking_portal())
        self._held.callback(self._portal.call, self._portal.stop, True)  # or closing waits for every task
        self._loop = self._portal.call(asyncio.get_running_loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel what is still running, and wait until it has tidied up."""
        self._held.close()

    def start(self, function: Callable[..., Awaitable[T]], *args: object) -> Future[T]:
        """Begin `function(*args)` and return at once. Cancelling the future cancels the task."""
        return self._portal.start_task_soon(function, *args)

    def call(
        self,
        function: Callable[..., Awaitable[T]],
        *args: object,
        timeout: float = math.inf,
        cancel: Event | None = None,
    ) -> T:
        """Await `function(*args)`. On TimeoutError, CancelledError or Ctrl-C, the task is cancelled."""
        # This avoids the portal and Futures, since their extra steps make a quick call much slower.
        ending: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
        tasks: list[asyncio.Task[None]] = []

        async def work() -> None:
            try:
                ending.put((await function(*args),))
            except asyncio.CancelledError:
                ending.put(CancelledError("cancelled"))
            except BaseException as error:
                ending.put(error)

        self._loop.call_soon_threadsafe(lambda: tasks.append(self._loop.create_task(work())))
        try:
            ended = _wait(ending, timeout, cancel)
        except BaseException:
            with suppress(RuntimeError):  # the loop was closed meanwhile
                self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise
        if isinstance(ended, BaseException):
            raise ended
        return ended[0]

    def enter(self, manager: AbstractAsyncContextManager[T]) -> AbstractContextManager[T]:
        """`async with` as a plain `with`. It is entered and left in one task, as anyio demands."""
        return self._portal.wrap_async_context_manager(manager)


def _wait(ending: SimpleQueue[T], timeout: float, cancel: Event | None) -> T:
    deadline = time.monotonic() + timeout
    while not (cancel and cancel.is_set()):
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError(f"timed out after {timeout:g} seconds")
        with suppress(Empty):
            return ending.get(timeout=min(POLL, left))
    raise CancelledError("cancelled")
