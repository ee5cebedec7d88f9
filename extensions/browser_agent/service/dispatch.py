"""The server hands each job to a Dispatcher. The simplest one runs it in a thread of the same process."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from threading import Event
from typing import Any, Protocol

from extensions.browser_agent.jobs import Job, Report, ends_before
from extensions.browser_agent.runner import JobRunner
from extensions.common.workers import BusyError, Workers
from runtime.outcome import CANCELLED

MAX_TASKS = 8
Tell = Callable[[str], Coroutine[Any, Any, None]]  # reports progress. Empty text means that work began.


class Dispatcher(Protocol):
    async def run(self, job: Job, tell: Tell, stop: asyncio.Event) -> Report:
        """Once `stop` is set, the job is cancelled, and its Report says how far it had come."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class InProcess:
    runner: JobRunner
    workers: Workers

    async def run(self, job: Job, tell: Tell, stop: asyncio.Event) -> Report:
        loop = asyncio.get_running_loop()
        started: asyncio.Queue[Event] = asyncio.Queue()

        def perform(cancel: Event) -> Report:
            def progress(text: str) -> None:
                # We wait, so that the caller has heard of each row before the next is sent.
                if not cancel.is_set():
                    ends_before(asyncio.run_coroutine_threadsafe(tell(text), loop), cancel)

            loop.call_soon_threadsafe(started.put_nowait, cancel)
            progress("")
            return self.runner.run(job, progress, cancel)

        async def pass_on_stop() -> None:
            await stop.wait()
            (await started.get()).set()

        passing_on = asyncio.create_task(pass_on_stop())
        try:
            report = await self.workers.run(perform)
        except BusyError as error:
            return Report(status="busy", summary=str(error))
        finally:
            passing_on.cancel()
        if report.status == CANCELLED.status and not stop.is_set():
            so_far = report.summary.removeprefix(CANCELLED.problem)
            summary = f"Interrupted: the worker was shut down. {so_far}".strip()
            return Report(status="interrupted", summary=summary, data=report.data)
        return report

    async def close(self) -> None:
        self.workers.close()
