"""The worker's side of the bus: take jobs from the shared queue, and send back their news."""

import asyncio
import logging
import signal
from contextlib import suppress
from dataclasses import dataclass, field

from aio_pika.abc import AbstractIncomingMessage

from extensions.browser_agent.jobs import Job
from extensions.browser_agent.service.bus import (
    BUS_ERRORS,
    HEARTBEAT_SECONDS,
    NOT_STARTED,
    SILENCE_SECONDS,
    BusMessage,
    Link,
    parse,
)
from extensions.browser_agent.service.dispatch import InProcess
from runtime.outcome import AgentError

RECONNECT_SECONDS = 2
HOLD_SECONDS = 600  # RabbitMQ cuts off a worker that holds a message for half an hour

log = logging.getLogger(__name__)


@dataclass
class Taken:
    answered: asyncio.Event = field(default_factory=asyncio.Event)  # the server has said go, or not
    stop: asyncio.Event = field(default_factory=asyncio.Event)


class Worker:
    def __init__(self, url: str, name: str, local: InProcess) -> None:
        self.url, self.name, self.local = url, name, local
        self.taken: dict[str, Taken] = {}
        self.places = asyncio.Semaphore(local.workers.cap)

    async def work(self) -> None:
        """Until Ctrl-C or SIGTERM. Only the first connection must succeed; a later one is waited for."""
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
                jobs.create_task(_acknowledge(message, jobs.create_task(self._take(link, message))))

            with suppress(*BUS_ERRORS):
                await link.inbox.bind(link.exchange, link.cancel_key)
                await link.channel.set_qos(prefetch_count=self.local.workers.cap)
                consumer = await link.tasks.consume(take)
                log.info("Taking tasks from %s", link.tasks.name)
                await _first_of(closing, link.lost)
                await link.tasks.cancel(consumer)
            if closing.is_set():
                await self.local.close()  # each running job now reports that it was interrupted
            else:
                log.warning("The connection to RabbitMQ was lost. Stopping the tasks, and trying again.")
                for taken in self.taken.values():
                    taken.stop.set()

    async def _hear(self, envelope: BusMessage, _sender: str) -> None:
        if taken := self.taken.get(envelope.task):
            if envelope.kind != "go":
                taken.stop.set()
            taken.answered.set()

    async def _take(self, link: Link, message: AbstractIncomingMessage) -> None:
        envelope, server = parse(message), message.reply_to
        if not (envelope and envelope.job and server) or envelope.task in self.taken:
            return
        taken = self.taken[envelope.task] = Taken()
        try:
            async with self.places:
                if await link.answer(server, BusMessage(kind="claim", task=envelope.task)):
                    await _first_of(taken.answered, taken.stop, seconds=SILENCE_SECONDS)
                if taken.answered.is_set():
                    await self._perform(link, server, envelope.job, taken.stop)
        finally:
            del self.taken[envelope.task]

    async def _perform(self, link: Link, server: str, job: Job, stop: asyncio.Event) -> None:
        async def send(envelope: BusMessage) -> None:
            if not await link.answer(server, envelope):
                stop.set()  # nobody is left to hear what we do

        async def tell(text: str) -> None:
            await send(BusMessage(kind="progress", task=job.id, text=text))

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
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


async def _acknowledge(message: AbstractIncomingMessage, handling: asyncio.Task[None]) -> None:
    """Late, so that if we die another worker tells the server. In a longer task, our silence tells it."""
    await asyncio.wait([handling], timeout=HOLD_SECONDS)
    with suppress(*BUS_ERRORS):
        await message.ack()


async def _first_of(*events: asyncio.Event, seconds: float | None = None) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
