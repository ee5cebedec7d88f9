import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from extensions.common.background import Background, CancelledError


async def double(number):
    await asyncio.sleep(0)
    return number * 2


async def hang(began, ended):
    try:
        began.set()
        await asyncio.Event().wait()
    finally:
        ended.set()


def test_it_serves_plain_code_and_async_code():
    async def caller():
        return background.call(double, 2)

    with Background() as background:
        assert (background.call(double, 1), asyncio.run(caller())) == (2, 4)


def test_an_error_reaches_the_caller_and_the_loop_lives_on():
    with Background() as background:
        with pytest.raises(TypeError):
            background.call(double, None)
        assert background.call(double, 3) == 6


@pytest.mark.slow
def test_a_timeout_cancels_the_task():
    ended = threading.Event()
    with Background() as background:
        with pytest.raises(TimeoutError):
            background.call(hang, threading.Event(), ended, timeout=0.5)
        assert ended.wait(30)


def test_a_cancel_event_cancels_the_task():
    began, ended = threading.Event(), threading.Event()
    with Background() as background:
        with pytest.raises(CancelledError):
            background.call(hang, began, ended, cancel=began)
        assert ended.wait(30)


def test_closing_ends_what_still_runs():
    began, ended = threading.Event(), threading.Event()
    with Background() as background:
        background.start(hang, began, ended)
        assert began.wait(30)
    assert ended.is_set()
    background.close()


def test_a_context_is_entered_and_left_in_one_task():
    tasks = []

    @asynccontextmanager
    async def resource():
        tasks.append(asyncio.current_task())
        yield "open"
        tasks.append(asyncio.current_task())

    with Background() as background, background.enter(resource()) as value:
        assert value == "open"
    assert tasks[0] is tasks[1]
