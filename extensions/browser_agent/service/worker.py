"""The worker's side of the bus: take jobs from the shared queue, and send back their progress."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aio_pika.abc import AbstractIncomingMessage

from extensions.browser_agent.jobs import Job
from extensions.browser_agent.service import bus
from extensions.browser_agent.service.bus import BUS_ERRORS, NOT_STARTED, SILENCE_SECONDS, BusMessage, Link
from extensions.browser_agent.service.dispatch import InProcess
from runtime.outcome import AgentError

RECONNECT_SECONDS = 2
HOLD_SECONDS = 600  # RabbitMQ cuts off a worker that holds a message for half an hour

Take = Callable[[AbstractIncomingMessage], Awaitable[None]]

log = logging.getLogger(__name__)


@dataclass
class Taken:
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # the server has said go, or not
    stop: asyncio.Event = field(default_factory=asyncio.Event)


class Worker:
    def __init__(self, url: str, name: str, local: InProcess) -> None:
        self.url, self.name, self.local = url, name, local
        self.taken: dict[str, Taken] = {}
        self._load_changed = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return len(self.taken) >= self.local.workers.cap

    async def work(self) -> None:
        """Works until Ctrl-C or SIGTERM. The first connection must succeed, and later ones are retried."""
        closing = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, closing.set)
        await self._serve(closing)
        while not closing.is_set():
            await _first_of(closing, seconds=RECONNECT_SECONDS)
            with suppress(AgentError):
                await self._serve(closing)

    async def _serve(self, closing: asyncio.Event) -> None:
        link = await Link.open(self.url, self.name, self._hear)
        async with link.connection, asyncio.TaskGroup() as jobs:

            async def take(message: AbstractIncomingMessage) -> None:
                if self.is_full:  # RabbitMQ sent it before we could say so, and another worker may be free
                    with suppress(*BUS_ERRORS):
                        await message.nack(requeue=True)
                else:
                    jobs.create_task(_acknowledge(message, self._accept(link, message, jobs)))

            with suppress(*BUS_ERRORS):
                await link.inbox.bind(link.exchange, link.cancel_key)
                await link.channel.set_qos(prefetch_count=self.local.workers.cap)
                await self._listen_while_free(link, take, closing)
            if closing.is_set():
                await self.local.close()  # each running job now reports that it was interrupted
            else:
                log.warning("The connection to RabbitMQ was lost. Stopping the tasks, and trying again.")
                for taken in self.taken.values():
                    taken.stop.set()

    async def _listen_while_free(self, link: Link, take: Take, closing: asyncio.Event) -> None:
        """A full worker leaves the queue. RabbitMQ's own count is not enough, since it omits long tasks."""
        queue_deleted, consumer = asyncio.Event(), None
        channel = await link.channel.get_underlay_channel()
        channel.on_consumer_cancel_callbacks.add(lambda _: queue_deleted.set())
        log.info("Taking tasks from %s", link.tasks.name)
        while not (closing.is_set() or link.lost.is_set()):
            self._load_changed.clear()
            if queue_deleted.is_set():
                log.warning("The queue %s was deleted. Creating it again.", link.tasks.name)
                queue_deleted.clear()
                consumer = None
            if consumer and self.is_full:
                await link.tasks.cancel(consumer)
                consumer = None
            elif not consumer and not self.is_full:
                await bus.declare_tasks(link.channel, link.tasks.name)  # someone may have deleted it
                consumer = await link.tasks.consume(take)
            await _first_of(closing, link.lost, queue_deleted, self._load_changed)
        if consumer:
            await link.tasks.cancel(consumer)

    async def _hear(self, envelope: BusMessage, _sender: str) -> None:
        if taken := self.taken.get(envelope.task):
            if envelope.kind != "go":
                taken.stop.set()
            taken.answered.set()

    def _accept(
        self, link: Link, message: AbstractIncomingMessage, jobs: asyncio.TaskGroup
    ) -> asyncio.Task[None] | None:
        """Not async, so that the job is counted before the next message is looked at."""
        envelope, server = bus.parse(message), message.reply_to
        if not (envelope and envelope.job and server) or envelope.task in self.taken:
            return None
        self.taken[envelope.job.id] = Taken()
        self._load_changed.set()
        return jobs.create_task(self._claim(link, server, envelope.job))

    async def _claim(self, link: Link, server: str, job: Job) -> None:
        taken = self.taken[job.id]
        try:
            if await link.answer(server, BusMessage(kind="claim", task=job.id)):
                await _first_of(taken.answered, taken.stop, seconds=SILENCE_SECONDS)
            if taken.answered.is_set():
                await self._perform(link, server, job, taken.stop)
        finally:
            del self.taken[job.id]
            self._load_changed.set()

    async def _perform(self, link: Link, server: str, job: Job, stop: asyncio.Event) -> None:
        async def send(envelope: BusMessage) -> None:
            if not await link.answer(server, envelope):
                stop.set()  # nobody is left to hear what we do

        async def tell(text: str) -> None:
            await send(BusMessage(kind="progress", task=job.id, text=text))

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(bus.HEARTBEAT_SECONDS)
                await send(BusMessage(kind="alive", task=job.id))

        report = NOT_STARTED
        if not stop.is_set():
            log.info("Task %s: started", job.id)
            heartbeat = asyncio.create_task(keep_alive())
            try:
                report = await self.local.run(job, tell, stop)
            finally:
                heartbeat.cancel()
            log.info("Task %s: %s", job.id, report.status)
        await send(BusMessage(kind="report", task=job.id, report=report))


async def _acknowledge(message: AbstractIncomingMessage, handling: asyncio.Task[None] | None) -> None:
    """Acknowledges late, so that if this worker dies, another gets the task and tells the server."""
    if handling:
        await asyncio.wait([handling], timeout=HOLD_SECONDS)
    with suppress(*BUS_ERRORS):
        await message.ack()


async def _first_of(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
