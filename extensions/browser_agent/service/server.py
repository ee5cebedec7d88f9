"""The A2A server. It serves the agent card, finds each key's tenant, and turns a message into a job."""

import asyncio
import json
import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from a2a import types as a2a
from a2a.auth.user import User
from a2a.helpers import get_data_parts, get_message_text, new_data_part, new_task, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext, SimpleRequestContextBuilder
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder, StarletteUser
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, TERMINAL_TASK_STATES
from a2a.utils.errors import UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict  # type: ignore[import-untyped]
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.authentication import SimpleUser
from starlette.requests import Request

from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.json_model import Json
from extensions.browser_agent.safety.once import fingerprint
from extensions.browser_agent.service.dispatch import Dispatcher, Tell
from extensions.browser_agent.skills import DEFAULT_SKILL, HOW_TO_CALL, SKILLS
from extensions.common.serving import Gate
from runtime import VERSION
from runtime.outcome import AgentError

KEY_HEADER = "X-Api-Key"
KEPT_TASKS = 1000  # finished ones, for each tenant
CANCEL_SECONDS = 15
PING_SECONDS = 2  # the A2A SDK's client gives up on a stream that is silent for five
STATES = {
    "completed": a2a.TaskState.TASK_STATE_COMPLETED,
    "canceled": a2a.TaskState.TASK_STATE_CANCELED,
    "failed": a2a.TaskState.TASK_STATE_FAILED,
}


def agent_card(name: str, url: str) -> a2a.AgentCard:
    card = {
        "name": name,
        "description": "Drives a real browser, within the hosts that each task allows.",
        "version": VERSION,
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}
            for version in ("1.0", "0.3")
        ],
        "capabilities": {"streaming": True, "pushNotifications": False},
        "securitySchemes": {"apiKey": {"apiKeySecurityScheme": {"location": "header", "name": KEY_HEADER}}},
        "securityRequirements": [{"schemes": {"apiKey": {}}}],
        "defaultInputModes": ["application/json", "text/plain"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "skills": [
            {"id": id, "name": one.title, "description": one.description + HOW_TO_CALL, "tags": ["browser"]}
            for id, one in SKILLS.items()
        ],
    }
    parsed: a2a.AgentCard = ParseDict(card, a2a.AgentCard())
    return parsed


def read_message(message: a2a.Message, request_metadata: Json) -> tuple[str, Json]:
    """The skill and its input, from a data part or else from JSON in the text. Metadata overrides both."""
    metadata = request_metadata | MessageToDict(message.metadata)
    name = str(metadata.get("skill") or DEFAULT_SKILL)
    text, data = get_message_text(message).strip(), get_data_parts(message.parts)
    if not data and text.startswith("{"):
        try:
            data, text = [json.loads(text)], ""
        except (ValueError, RecursionError) as error:
            raise AgentError(f"The text is not valid JSON: {error}.", status="invalid_input") from None
    if data and not isinstance(data[0], dict):
        raise AgentError("The data part must hold a JSON object.", status="invalid_input")

    fields = SKILLS[name].field_names if name in SKILLS else set()
    given = (data[0] if data else {}) | {key: metadata[key] for key in fields if key in metadata}
    given = {key: value for key, value in given.items() if value is not None}
    if text and "intent" in fields and not given.get("intent"):
        given["intent"] = text
    return name, given


def _exact(digits: str) -> int | str:
    """A2A carries every number as a float, which would change a long id."""
    return digits if abs(int(digits)) >= 2**53 else int(digits)


@dataclass
class Running:
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Executor(AgentExecutor):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.running: dict[str, Running] = {}
        self.results: dict[str, asyncio.Future[Report]] = {}  # of the latest messages, by fingerprint

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id  # the SDK always sets these
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        running = self.running[context.task_id] = Running()

        async def tell(text: str) -> None:
            await updater.start_work(updater.new_agent_message([new_text_part(text)]) if text else None)

        try:
            submitted = a2a.TaskState.TASK_STATE_SUBMITTED
            task = new_task(context.task_id, context.context_id, submitted, history=[context.message])
            task.status.timestamp.GetCurrentTime()
            await event_queue.enqueue_event(task)
            try:
                skill, given = read_message(context.message, context.metadata)
                tenant = context.call_context.user.user_name
                message = fingerprint(tenant, context.message.message_id, skill, given)
                job = Job(id=task.id, tenant=tenant, skill=skill, input=given, message=message)
                report = await self._run_once(job, tell, running.stop)
            except AgentError as error:
                report = Report(status=error.outcome.status, summary=str(error))
            result = json.loads(json.dumps(report.for_caller()), parse_int=_exact)
            await updater.add_artifact([new_data_part(result, "application/json")], name="result")
            summary = updater.new_agent_message([new_text_part(report.summary)])
            await updater.update_status(STATES[report.state], summary)
        finally:
            del self.running[context.task_id]
            running.ended.set()

    async def _run_once(self, job: Job, tell: Tell, stop: asyncio.Event) -> Report:
        """A caller that heard no answer sends its message again. It gets the result of the first one."""
        if job.message in self.results:
            return await asyncio.shield(self.results[job.message])
        result = self.results[job.message] = asyncio.ensure_future(self.dispatcher.run(job, tell, stop))
        if len(self.results) > KEPT_TASKS:
            del self.results[next(iter(self.results))]
        try:
            return await result
        finally:
            if result.cancelled() or result.exception() or result.result().status in ("busy", "no_worker"):
                self.results.pop(job.message, None)  # it did not start, so it may come again

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """Waits, so that when the caller hears "canceled" the page is closed and the report is in."""
        if running := self.running.get(context.task_id or ""):
            running.stop.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(running.ended.wait(), CANCEL_SECONDS)


class NoFollowUps(SimpleRequestContextBuilder):
    """A further message to a task must never run it again."""

    async def build(self, *args: Any, **named: Any) -> RequestContext:
        if named["task_id"]:
            raise UnsupportedOperationError("A task takes one message. Leave out taskId to start a new task.")
        return await super().build(*args, **named)


@dataclass
class TenantOfKey(DefaultServerCallContextBuilder):
    """The Gate has checked the key. The SDK keeps each user's tasks apart, so the tenant is the user."""

    tenants: Mapping[str, str] = field(repr=False)

    def build_user(self, request: Request) -> User:
        return StarletteUser(SimpleUser(self.tenants[request.headers[KEY_HEADER]]))


class RecentTasks(InMemoryTaskStore):
    """Forgets the oldest finished tasks, or memory would grow for as long as the server runs."""

    def __init__(self, kept: int = KEPT_TASKS) -> None:
        super().__init__()
        self.kept = kept
        self.finished: dict[str, deque[str]] = defaultdict(deque)

    async def save(self, task: a2a.Task, context: ServerCallContext) -> None:
        await super().save(task, context)
        finished = self.finished[context.user.user_name]
        if task.status.state in TERMINAL_TASK_STATES and task.id not in finished:
            finished.append(task.id)
            if len(finished) > self.kept:
                await self.delete(finished.popleft(), context)


def make_app(dispatcher: Dispatcher, tenants: Mapping[str, str], card: a2a.AgentCard, host: str) -> Gate:
    # The SDK logs a traceback for each malformed request, which its caller is told about anyway.
    for name in ("a2a.server.routes", "a2a.compat"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    EventSourceResponse.DEFAULT_PING_INTERVAL = PING_SECONDS  # the SDK has no setting for it
    handler = DefaultRequestHandler(
        Executor(dispatcher),
        RecentTasks(),
        card,
        request_context_builder=NoFollowUps(),
        validate_input_modes=True,
    )

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await dispatcher.close()
        await handler.aclose()

    routes = [
        *create_agent_card_routes(card, cache_control="max-age=300"),
        *create_jsonrpc_routes(handler, "/", TenantOfKey(tenants), enable_v0_3_compat=True),
    ]
    app = Starlette(routes=routes, lifespan=lifespan)
    return Gate(app, host, list(tenants), KEY_HEADER, open_paths=[AGENT_CARD_WELL_KNOWN_PATH])
