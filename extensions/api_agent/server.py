"""The MCP server. The headers of each request choose the API and the names of the tools."""

import asyncio
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import mcp_types as mcp
from google.genai import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from extensions.api_agent.answering.tools import GRAPHQL_REQUEST, REST_REQUEST
from extensions.api_agent.network.target import Target, read_target
from extensions.api_agent.service import COMMAND, Csv, Service
from extensions.common.declarations import Json, argument, declare
from extensions.common.serving import MAX_REQUEST_BYTES, Gate
from extensions.common.workers import Workers
from functions.errors import ToolError
from functions.text import encodable
from runtime import VERSION, events
from runtime.arguments import check_arguments, json_schema
from runtime.outcome import AgentError
from runtime.runs.setup import Setup

Context = ServerRequestContext[Any, Any]


def fixed_tools(target: Target) -> list[types.FunctionDeclaration]:
    """The tool for a question, and the tool for a direct call."""
    name, question = target.prefix, argument("string", "What you want to know.")
    asking = (
        f"Ask the {name} API a question in plain words. It finds the calls, then filters, joins and "
        "counts what they return. The answer comes with the calls and SQL that produced it."
    )
    required, request = ("query", GRAPHQL_REQUEST) if target.kind == "graphql" else ("path", REST_REQUEST)
    return [
        declare(f"{name}_query", asking, "question", question=question),
        declare(f"{name}_execute", f"Make one direct call to the {name} API.", required, **request),
    ]


class ApiServer(Server[Any]):
    def __init__(self, service: Service, workers: Workers, setup: Setup | AgentError) -> None:
        """If there is no model, `setup` is an error that says why. Direct calls and recipes still work."""
        super().__init__(
            COMMAND,
            version=VERSION,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_subscriptions_listen=self.listen,
            get_tool_input_schema=lambda name: None,  # without this, the SDK lists the tools before each call
        )
        self.service, self.workers, self.setup = service, workers, setup
        # Each owner that listens has its own bus, so nobody is notified of another owner's recipes.
        self.buses = WeakValueDictionary[str, InMemorySubscriptionBus]()

    def gate(self, host: str) -> Gate:
        # The SDK's check of Host and Origin is off, because the Gate does that check.
        app = self.streamable_http_app(
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        return Gate(app, host, keys=list(filter(None, [self.service.options.key])))

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    def target_of(self, context: Context) -> Target:
        try:
            return read_target(context.request.headers if context.request else {}, self.service.options)
        except ToolError as error:
            raise MCPError(mcp.INVALID_PARAMS, str(error)) from None

    async def list_tools(self, context: Context, _: object) -> mcp.ListToolsResult:
        target = self.target_of(context)
        try:
            recipes = await self.workers.run(partial(self.service.recipes_for, target))
        except AgentError as error:
            raise MCPError(mcp.INTERNAL_ERROR, str(error)) from None
        read_only = target.kind == "graphql" or not (target.unsafe_paths or target.poll_paths)
        return mcp.ListToolsResult(
            tools=[
                mcp.Tool(
                    name=tool.name or "",
                    description=tool.description,
                    input_schema=json_schema(tool),
                    annotations=mcp.ToolAnnotations(read_only_hint=read_only),
                )
                for tool in [*fixed_tools(target), *(recipe.declaration for recipe in recipes)]
            ]
        )

    async def listen(
        self, context: Context, params: mcp.SubscriptionsListenRequestParams
    ) -> mcp.SubscriptionsListenResult:
        bus = self.buses.setdefault(self.target_of(context).owner, InMemorySubscriptionBus())
        return await ListenHandler(bus)(context, params)

    async def call_tool(self, context: Context, params: mcp.CallToolRequestParams) -> mcp.CallToolResult:
        try:
            answer = await self.answer(context, params.name, params.arguments or {})
        except (ToolError, AgentError, MCPError) as error:
            return mcp.CallToolResult(content=_texts(str(error)), is_error=True)
        if isinstance(answer, Csv):
            return mcp.CallToolResult(content=_texts(answer.text, *answer.notices))
        text = json.dumps(answer, ensure_ascii=False).encode(errors="replace").decode()
        return mcp.CallToolResult(
            content=_texts(text), structured_content=json.loads(text), is_error="error" in answer
        )

    async def answer(self, context: Context, name: str, arguments: Json) -> Json | Csv:
        target = self.target_of(context)
        query, execute = fixed_tools(target)
        if name == query.name:
            return await self.query(context, target, check_arguments(query, arguments)["question"])
        if name == execute.name:
            request = check_arguments(execute, arguments)
            return await self.workers.run(partial(self.service.execute, target, request))
        if name.startswith("r_") and self.service.options.enable_recipes:
            return await self.workers.run(partial(self.service.run_recipe, target, name, arguments))
        raise ToolError(f"There is no tool {name}. With these headers, use {query.name} or {execute.name}.")

    async def query(self, context: Context, target: Target, question: str) -> Json:
        if isinstance(setup := self.setup, AgentError):
            raise ToolError(f"This server has no model, so it cannot take questions. {setup}")
        report = progress_reporter(context)

        def job(cancel: threading.Event) -> tuple[Json, bool]:
            before = self.service.recipes_for(target, cancel)
            answer = self.service.query(target, question, setup, cancel, report)
            return answer, "recipe" in answer and answer["recipe"] not in [recipe.name for recipe in before]

        answer, has_new_recipe = await self.workers.run(job)
        if has_new_recipe:
            if bus := self.buses.get(target.owner):
                await bus.publish(ToolsListChanged())
            if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:  # these get it with the answer
                await context.session.send_notification(mcp.ToolListChangedNotification(), context.request_id)
        return answer


def progress_reporter(context: Context) -> Callable[[events.Event], None]:
    """Return a listener for the worker's thread. Each notification is sent before the run goes on."""
    loop, turns, sent = asyncio.get_running_loop(), 0, 0

    def report(event: events.Event) -> None:
        nonlocal turns, sent
        match event:
            case events.Asking(conversation=events.MAIN):
                turns += 1
                message = f"Turn {turns}"
            case events.Asking():
                message = "Making a recipe"
            case events.Calling(call, conversation=events.MAIN):
                message = f"Turn {turns}: {call.name}"
            case _:
                return
        sent += 1
        notification = context.session.report_progress(sent, message=message)
        with suppress(Exception):  # a caller that has gone, or is slow to read, must not fail the run
            asyncio.run_coroutine_threadsafe(notification, loop).result(timeout=5)

    return report


def _texts(*texts: str) -> list[mcp.ContentBlock]:
    return [mcp.TextContent(type="text", text=encodable(text)) for text in texts]
