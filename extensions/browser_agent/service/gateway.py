"""The server's side of the bus: publish a job, and follow it until its report comes."""

import asyncio

from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.service.bus import NOT_STARTED, SILENCE_SECONDS, BusMessage, Link
from extensions.browser_agent.service.dispatch import Tell
from runtime.outcome import AgentError

QUEUE_SECONDS = 600  # that a task may wait for a worker

Inbox = asyncio.Queue[tuple[BusMessage | None, str]]  # None stands for a lost connection


class Gateway:
    def __init__(
        self, url: str, name: str, *, queue_seconds: float = QUEUE_SECONDS, silence: float = SILENCE_SECONDS
    ) -> None:
        self.url, self.name = url, name
        self.queue_seconds, self.silence = queue_seconds, silence
        self._link: Link | None = None
        self._connecting = asyncio.Lock()
        self._inboxes: dict[str, Inbox] = {}

    async def link(self) -> Link:
        """Connects when first needed, and again after the connection was lost."""
        async with self._connecting:
            if self._link is None or self._link.lost.is_set():
                await self.close()
                self._link = await Link.open(self.url, self.name, self._hear)
            return self._link

    async def check(self) -> None:
        await self.link()
        await self.close()

    async def close(self) -> None:
        """The workers find our queue gone, and stop the tasks that they have from us."""
        if self._link:
            await self._link.connection.close()

    async def _hear(self, envelope: BusMessage, sender: str) -> None:
        if inbox := self._inboxes.get(envelope.task):
            inbox.put_nowait((envelope, sender))
        elif envelope.kind != "report" and self._link:
            await self._link.answer(sender, BusMessage(kind="drop", task=envelope.task))

    async def run(self, job: Job, tell: Tell, stop: asyncio.Event) -> Report:
        link, inbox = await self.link(), Inbox()
        self._inboxes[job.id] = inbox

        async def when(event: asyncio.Event, envelope: BusMessage | None) -> None:
            await event.wait()
            inbox.put_nowait((envelope, ""))

        cancel = BusMessage(kind="cancel", task=job.id)
        watchers = [asyncio.create_task(when(stop, cancel)), asyncio.create_task(when(link.lost, None))]
        try:
            task = BusMessage(kind="task", task=job.id, job=job)
            if not await link.publish(link.tasks.name, task, self.queue_seconds):
                raise AgentError("RabbitMQ did not take the task, so it was not run.", status="broker")
            return await self._follow(link, inbox, tell)
        finally:
            del self._inboxes[job.id]
            for watcher in watchers:
                watcher.cancel()

    async def _follow(self, link: Link, inbox: Inbox, tell: Tell) -> Report:
        progress: str | None = None  # the worker's last words. It is None until a worker has started.
        while True:
            timeout = self.queue_seconds if progress is None else self.silence
            try:
                envelope, sender = await asyncio.wait_for(inbox.get(), timeout)
            except TimeoutError:
                if progress is not None:
                    return _interrupted("its worker went silent", progress)
                return Report(status="no_worker", summary=f"No worker took the task in {timeout:g} seconds.")
            if envelope is None:
                return _interrupted("the connection to RabbitMQ was lost", progress)
            match envelope.kind:
                case "claim" if progress is not None:
                    await link.answer(sender, BusMessage(kind="drop", task=envelope.task))
                    return _interrupted("its worker died", progress)
                case "claim":
                    progress = ""
                    await link.answer(sender, BusMessage(kind="go", task=envelope.task))
                case "progress":
                    await tell(progress := envelope.text)
                case "cancel":
                    await link.publish(link.cancel_key, envelope)
                    if progress is None:
                        return NOT_STARTED
            if envelope.report:
                return envelope.report


def _interrupted(reason: str, progress: str | None) -> Report:
    summary = f"Interrupted: {reason}. The task will not be run again."
    if progress is not None:
        known = f'Its last progress was "{progress}".' if progress else "It had reported no progress."
        summary += f" {known} The step or row after that may or may not have happened."
    return Report(status="interrupted", summary=summary, data={"lastProgress": progress or ""})
