"""The server's side of the bus: publish a job, and follow it until its report comes."""

import asyncio
from dataclasses import dataclass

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
            return await PublishedJob(self, link, inbox, tell).wait_for_report()
        finally:
            del self._inboxes[job.id]
            for watcher in watchers:
                watcher.cancel()


@dataclass
class PublishedJob:
    gateway: Gateway
    link: Link
    inbox: Inbox
    tell: Tell
    has_started: bool = False
    last_progress: str = ""

    async def wait_for_report(self) -> Report:
        while True:
            timeout = self.gateway.silence if self.has_started else self.gateway.queue_seconds
            try:
                envelope, sender = await asyncio.wait_for(self.inbox.get(), timeout)
            except TimeoutError:
                if self.has_started:
                    return self._interrupted("its worker went silent")
                return Report(status="no_worker", summary=f"No worker took the task in {timeout:g} seconds.")
            if envelope is None:
                return self._interrupted("the connection to RabbitMQ was lost")
            if report := await self._handle(envelope, sender):
                return report

    async def _handle(self, envelope: BusMessage, sender: str) -> Report | None:
        match envelope.kind:
            case "claim" if self.has_started:
                await self.link.answer(sender, BusMessage(kind="drop", task=envelope.task))
                return self._interrupted("its worker died")
            case "claim":
                self.has_started = True
                await self.link.answer(sender, BusMessage(kind="go", task=envelope.task))
            case "progress":
                self.last_progress = envelope.text
                await self.tell(envelope.text)
            case "cancel":
                await self.link.publish(self.link.cancel_key, envelope)
                if not self.has_started:
                    return NOT_STARTED
        return envelope.report

    def _interrupted(self, reason: str) -> Report:
        summary = f"Interrupted: {reason}. The task will not be run again."
        if self.has_started:
            known = (
                f'Its last progress was "{self.last_progress}".'
                if self.last_progress
                else "It had reported no progress."
            )
            summary += f" {known} The step or row after that may or may not have happened."
        return Report(status="interrupted", summary=summary, data={"lastProgress": self.last_progress})
