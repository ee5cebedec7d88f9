"""The HTTP channel. The Gate around it checks each request's key, origin and size."""

import asyncio
import json
from functools import partial
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from extensions.common.serving import Gate
from extensions.common.workers import BusyError, Workers
from extensions.yaml_agent.agent.service import Caller, Service
from extensions.yaml_agent.spec.agent_file import Json

USAGE = 'Send JSON such as {"input": "your question", "conversation_id": "optional"}.'
HEALTH_DETAILS = "/health/details"
ConversationId = Annotated[str, Field(min_length=1, max_length=200)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")  # otherwise a misspelt conversation_id would be ignored

    input: Annotated[str, Field(pattern=r"\S")]
    conversation_id: ConversationId | StrictInt | None = None
    metadata: Json | None = None  # the caller's own data, which comes back in the reply


def make_app(service: Service, workers: Workers) -> Starlette:
    async def run(request: Request) -> Response:
        try:
            question = Question.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            return _reply(400, {"error": _explain(error)})
        caller = Caller.remote("http", question.conversation_id)
        answering = asyncio.create_task(workers.run(partial(service.ask, question.input, caller)))
        hung_up = asyncio.ensure_future(request.receive())  # after the body, only a disconnect can arrive
        try:
            await asyncio.wait([answering, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            is_cancelled = answering.cancel()  # false if it has finished
        if is_cancelled:
            return _reply(503, {"error": "The run was cancelled. Try again later."})
        try:
            answer = answering.result()
        except BusyError as error:
            return _reply(503, {"error": str(error)}, {"Retry-After": "1"})
        metadata = (question.metadata or {}) | answer.metadata
        body = {"output": answer.output, "metadata": metadata, **answer.agentforge_fields}
        if answer.answered:
            return _reply(200, body)
        status = 503 if answer.metadata["status"] == "cancelled" else 502
        return _reply(status, {"error": answer.metadata["problem"], **body})

    async def health(_: Request) -> Response:
        agent, choice = service.agent, service.choice
        names = {"agent_id": agent.name, "agent_name": agent.spec.agent.name or agent.name}
        return _reply(200, {"status": "ok", **names, "model": choice.model, "provider": choice.provider})

    return Starlette(routes=[Route("/run", run, methods=["POST"]), Route(HEALTH_DETAILS, health)])


class AgentGate(Gate):
    """AgentForge's /health names the agent and its model. Ours does too, unless the server needs a key."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == "/health" and not self.keys:
            scope = {**scope, "path": HEALTH_DETAILS}  # a plain Gate answers /health by itself
        await super().__call__(scope, receive, send)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    problem = "It is blank" if first["type"] == "string_pattern_mismatch" else first["msg"]
    return f"{first['loc'][0] if first['loc'] else 'The body'}: {problem}. {USAGE}"


def _reply(status: int, body: Json, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")
