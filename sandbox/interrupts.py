"""Ctrl-C can raise an exception between any two lines. Some steps must not be cut in half like that."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def delay_interrupts() -> Iterator[list[int]]:
    """Handle a stop signal only when the block ends. The list holds the signals that have arrived."""
    arrived: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # no other thread is ever interrupted
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS if is_main}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    try:
        for number in handlers:
            signal.signal(number, lambda received, _: arrived.append(received))
        yield arrived
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def interruptibly(work: Callable[[], T]) -> T:
    """On Windows, Ctrl-C is not heard during a long wait. So another thread waits, and this one listens."""
    if os.name != "nt":
        return work()
    from multiprocessing.pool import ThreadPool

    pool = ThreadPool(1)  # its thread does not keep the program alive
    result = pool.apply_async(work)
    pool.close()
    while not result.ready():
        result.wait(0.1)
    return result.get()
