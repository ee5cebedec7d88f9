"""Code mode: a script in the sandbox calls MCP tools through our socket, so it needs no key."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from extensions.planner_agent.servers.codegen import Module
from extensions.planner_agent.servers.connection import MAX_MESSAGE_BYTES, Connection
from functions.errors import ToolError, explain
from functions.paths import resolve_for_writing
from functions.text import save
from runtime.outcome import AgentError
from runtime.runs.run import Run
from runtime.tools import Result
from runtime.turn import Call, Guard

INSTRUCTIONS = """\
# MCP modules
These Python modules are in the project folder. Import them in a script, and run it with execute_command.
Chain the calls in one script and print only what you need to see: the data between calls then costs nothing.
A function returns the structured data of its tool, or else its text, which json.loads may be able to read.
A failure raises McpError."""


class CodeMode:
    def __init__(self, connections: Sequence[Connection]) -> None:
        self.modules: list[Module] = []
        self.connections: dict[str, Connection] = {}
        for connection in connections:
            self.modules.append(Module.of(connection.server, connection.list_tools(), self.connections))
            self.connections[self.modules[-1].name] = connection

    @property
    def instructions(self) -> str:
        return "\n\n".join([INSTRUCTIONS, *(module.instructions for module in self.modules)])

    def updater(self, run: Run) -> Guard:
        return ModuleUpdater(self, run)

    @contextmanager
    def serve(self, run: Run) -> Iterator[dict[str, str]]:
        """Write the modules and answer their calls. This yields the environment for commands."""
        for module in self.modules:
            _write(run, module)
        path = str(run.sandbox.scratch / "mcp.sock")  # this folder is private, but commands can reach it
        with CallServer(path, self.connections) as call_server:
            threading.Thread(target=call_server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield {"AGENT_SMITH_MCP_SOCKET": path, "PYTHONPATH": str(run.folder)}
            finally:
                call_server.closing.set()
                call_server.shutdown()


@dataclass
class ModuleUpdater(Guard):
    """After each call, it writes a module again if the server has changed its tools, and tells the model."""

    code_mode: CodeMode
    run: Run

    def after(self, call: Call, result: Result) -> Result:
        modules = self.code_mode.modules
        for position, old in enumerate(modules):
            tools = self.code_mode.connections[old.name].list_tools()
            new = modules[position] = replace(Module.of(old.server, tools), name=old.name)
            if new != old:
                try:
                    _write(self.run, new)
                except AgentError as error:
                    return replace(result, stop=error.outcome)
                result = replace(
                    result, text=f"{result.text}\n[This module has changed.]\n{new.instructions}"
                )
        return result


def _write(run: Run, module: Module) -> None:
    try:
        write = module.plan_write(resolve_for_writing(run.folder, f"{module.name}.py"))
    except ToolError as error:
        raise AgentError(f"{error}. Move it, or rename the server.") from None
    with run.recorder.changing(write):
        save(write.path, write.data)


class CallServer(ThreadingUnixStreamServer):
    """A script connects, sends a call as one line of JSON, and gets the MCP result as another."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: str, connections: Mapping[str, Connection]) -> None:
        super().__init__(path, Handler)
        self.connections = connections
        self.closing = threading.Event()

    def answer(self, line: bytes) -> str:
        try:
            request = json.loads(line)
            if (connection := self.connections.get(request["module"])) is None:
                raise ToolError(
                    f"{request['module']} is left from another run, and has no server in this one"
                )
            result = connection.call(request["tool"], request["args"], self.closing)
            # The script computes with this and may store it, so only what the script prints is masked.
            return result.model_dump_json(by_alias=True, exclude_none=True)
        except Exception as error:  # it becomes an McpError in the script
            return json.dumps({"isError": True, "content": [{"type": "text", "text": explain(error)}]})


class Handler(StreamRequestHandler):
    server: CallServer

    def handle(self) -> None:
        with suppress(OSError):  # the script was stopped while it waited
            self.wfile.write(self.server.answer(self.rfile.readline(MAX_MESSAGE_BYTES)).encode() + b"\n")
