"""MCP over HTTP on loopback: the SDK's own server, and a plain one whose sessions can be made to expire."""

import json
import secrets
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn
from mcp.server.mcpserver import MCPServer
from planner_agent.fixtures.odd_server import answer

TOKEN = "made-up-token-for-tests"


@contextmanager
def sdk_server(transport):
    """It lets in only those who send TOKEN."""
    server = MCPServer("sums", log_level="CRITICAL")

    @server.tool()
    def add(first: int, second: int = 1) -> int:
        return first + second

    inner = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]:
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    with socket.create_server(("127.0.0.1", 0)) as listener:
        runner = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=runner.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            runner.should_exit = True
            thread.join()


class Plain(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if session and session != self.server.session:
            return self.send_error(404)
        reply = answer(request)
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "application/json")
        if request["method"] == "initialize":
            self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        if request.get("params", {}).get("name") == "list":  # a call of this tool ends the session
            self.server.session = secrets.token_hex(4)
        return self.wfile.write(json.dumps(reply).encode() if reply else b"")

    def do_DELETE(self):
        self.send_error(405)

    do_GET = do_DELETE

    def log_message(self, *_):
        pass


@contextmanager
def plain_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Plain) as server:
        server.session = "first"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
