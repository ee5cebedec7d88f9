"""What `serve` and `worker` say to each other through RabbitMQ.

    serve   task      to agent.task.NAME, the queue that all workers share
    worker  claim     to the server's own queue: "may I run this?"
    serve   go, drop  to that worker's own queue
    worker  alive, progress, and at last report
    serve   cancel    to agent.task.cancel.NAME, which every worker hears

RabbitMQ hands a dead worker's task to another, and cannot take a task out of its queue. The claim solves
both: the server says "go" once for each task, and never for one that was cancelled while it waited.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

import aio_pika
from aio_pika import abc

from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.json_model import JsonModel, Version
from runtime.outcome import CANCELLED, AgentError

EXCHANGE = "agent"
HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 30  # after which the other side counts as dead
CONNECT_SECONDS = 10
BUS_ERRORS = (aio_pika.exceptions.AMQPError, aio_pika.exceptions.ChannelInvalidStateError, OSError)
NOT_STARTED = Report(status=CANCELLED.status, summary="Cancelled before it started.")

log = logging.getLogger(__name__)


class BusMessage(JsonModel):
    version: Version = 1
    kind: Literal["task", "claim", "go", "drop", "alive", "progress", "report", "cancel"]
    task: str
    job: Job | None = None
    text: str = ""
    report: Report | None = None


def parse(message: abc.AbstractIncomingMessage) -> BusMessage | None:
    try:
        return BusMessage.read(message.body, "A message from the broker was dropped")
    except AgentError as error:
        log.warning("%s", error)
        return None


async def declare_tasks(channel: abc.AbstractChannel, name: str) -> abc.AbstractQueue:
    tasks = await channel.declare_queue(name, durable=True)
    await tasks.bind(EXCHANGE, name)
    return tasks


@dataclass(frozen=True)
class Link:
    """One connection to the broker."""

    connection: abc.AbstractConnection
    channel: abc.AbstractChannel
    exchange: abc.AbstractExchange
    tasks: abc.AbstractQueue
    inbox: abc.AbstractQueue  # this connection's own queue, which is deleted when it closes
    cancel_key: str
    lost: asyncio.Event

    @classmethod
    async def open(cls, url: str, name: str, hear: Callable[[BusMessage, str], Awaitable[None]]) -> "Link":
        """`hear` gets each message in the inbox, with the address to answer to."""
        for library in ("aiormq", "aio_pika"):  # we report their failures ourselves, without the address
            logging.getLogger(library).setLevel(logging.CRITICAL)

        async def receive(message: abc.AbstractIncomingMessage) -> None:
            if envelope := parse(message):
                await hear(envelope, message.reply_to or "")

        try:
            connection = await aio_pika.connect(url, timeout=CONNECT_SECONDS)
            channel = await connection.channel(on_return_raises=True)
            exchange = await channel.declare_exchange(EXCHANGE, aio_pika.ExchangeType.TOPIC, durable=True)
            tasks = await declare_tasks(channel, f"agent.task.{name}")
            inbox = await channel.declare_queue(exclusive=True)
            await inbox.consume(receive, no_ack=True)
        except (*BUS_ERRORS, ValueError) as error:
            problem = f"Cannot use RabbitMQ ({type(error).__name__}). Is it up? Check BROWSER_AGENT_AMQP_URL."
            raise AgentError(problem, status="broker") from None
        lost = asyncio.Event()
        channel.close_callbacks.add(lambda *_: lost.set())
        return cls(connection, channel, exchange, tasks, inbox, f"agent.task.cancel.{name}", lost)

    async def answer(self, address: str, envelope: BusMessage) -> bool:
        return await self.publish(address, envelope, is_direct=True)

    async def publish(
        self, key: str, envelope: BusMessage, expiration: float | None = None, *, is_direct: bool = False
    ) -> bool:
        """Sends to all who listen for `key`. It returns False if nobody does, or the connection is lost."""
        exchange = self.channel.default_exchange if is_direct else self.exchange
        message = aio_pika.Message(
            envelope.model_dump_json(exclude_none=True).encode(),
            content_type="application/json",
            correlation_id=envelope.task,
            reply_to=self.inbox.name,
            expiration=expiration,
        )
        try:
            await exchange.publish(message, key, timeout=SILENCE_SECONDS)
        except BUS_ERRORS:
            return False
        return True
