"""The MCP channel. Its four tools reach only the agents given by --agent-dir, and their folders."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from starlette.applications import Starlette

from extensions.common.workers import BusyError, Workers
from extensions.yaml_agent import COMMAND
from extensions.yaml_agent.agent.service import Caller, Service
from extensions.yaml_agent.channels.http import ConversationId
from extensions.yaml_agent.tools.catalog import BUILT_IN
from extensions.yaml_agent.tools.folders import TAIL_LINES, Folders
from extensions.yaml_agent.tools.health import system_health
from functions import errors
from functions.text import encodable
from runtime import VERSION
from runtime.outcome import UsageError

HOW_TO_ADD = "Start the server with an --agent-dir for each agent."


def make_server(services: Sequence[Service], workers: Workers) -> MCPServer:
    by_name = {service.agent.name: service for service in services}
    if len(by_name) < len(services):
        raise UsageError("Two of these agents have the same name. Give each a name of its own in its file.")
    named = [path for service in services for path in service.agent.folders.named.values()]
    folders = Folders(tuple(service.agent.folder for service in services), {str(p): p for p in named})
    server = MCPServer(COMMAND, version=VERSION, log_level="WARNING")

    def read_only_tool(name: str, more: str = "") -> Callable[[Callable[..., str]], object]:
        description = f"{BUILT_IN[name].description}{more}"
        hints = ToolAnnotations(read_only_hint=True)
        return server.tool(name, description=description, annotations=hints, structured_output=False)

    folder_list = f" Folders: {', '.join(folders.named) or 'none'}."

    @read_only_tool("collect_system_health")
    def collect_system_health() -> str:
        return system_health()

    @read_only_tool("read_log_tail", f" log_path is another name for path.{folder_list}")
    def read_log_tail(path: str = "", lines: int = TAIL_LINES, filter: str = "", log_path: str = "") -> str:
        return _read(folders, lambda: folders.tail(path or log_path, lines, filter))

    @read_only_tool("scan_directory", f" directory is another name for path.{folder_list}")
    def scan_directory(
        path: str = "", containing: str = "", max_files: int | None = None, directory: str = ""
    ) -> str:
        return _read(folders, lambda: folders.scan(path or directory, containing, max_files))

    agents = "".join(f"\n- {name}: {service.agent.spec.description}" for name, service in by_name.items())

    @server.tool(description=f"Ask an agent. agent_dir is its folder, or one of these names:{agents}")
    async def run_agent(
        input: str, agent_dir: str = "", conversation_id: ConversationId | None = None
    ) -> CallToolResult:
        service = by_name.get(agent_dir) or _by_folder(services, agent_dir)
        if not input.strip():
            raise ToolError("input is empty. Say what the agent should do.")
        try:
            answer = await workers.run(partial(service.ask, input, Caller.remote("mcp", conversation_id)))
        except BusyError as error:
            raise ToolError(str(error)) from None
        if not answer.answered:
            raise ToolError(answer.metadata["problem"])
        notices = [f"[{notice}]" for notice in answer.metadata["notices"]]
        text = TextContent(type="text", text=encodable("\n".join([answer.output, *notices])))
        return CallToolResult(content=[text], structured_content=answer.as_json())

    return server


def _read(folders: Folders, action: Callable[[], str]) -> str:
    if not folders.named:
        raise ToolError(f"No agent of this server names a folder. {HOW_TO_ADD}")
    try:
        return encodable(action())
    except (errors.ToolError, OSError) as error:
        raise ToolError(errors.explain(error).removeprefix("Error: ")) from None


def _by_folder(services: Sequence[Service], given: str) -> Service:
    folder = Path(os.path.realpath(os.path.expanduser(given.replace("\0", ""))))
    found = [service for service in services if service.agent.folder == folder]
    # A client cannot know our current folder, so "agents/lab-ops" may also be the end of an agent's path.
    # If agent_dir is left out, it matches every agent, which is enough for a server with only one.
    ending = Path(given).parts
    found = found or [
        one for one in services if not ending or one.agent.folder.parts[-len(ending) :] == ending
    ]
    if len(found) == 1:
        return found[0]
    names = ", ".join(service.agent.name for service in services)
    advice = f"Use one of: {names}." if services else HOW_TO_ADD
    raise ToolError(f"{json.dumps(given)} is not an agent of this server. {advice}")


def make_app(server: MCPServer) -> Starlette:
    checked_by_gate = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # our Gate does it
    return server.streamable_http_app(stateless_http=True, transport_security=checked_by_gate)
