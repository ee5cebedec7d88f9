"""A scripted MCP server on stdin and stdout: scripted_mcp_server.py SCRIPT

SCRIPT is a JSON file with the "tools", and with "replies" by the name of a tool. A reply of null makes the
server exit. What happens is appended to SCRIPT.log, as lines of [time, kind, text].
"""

import json
import os
import stat
import sys
import threading
import time
from typing import Any, NoReturn

Json = dict[str, Any]
PATIENCE = 8  # seconds. A client that forgets to flush and this server would wait for each other forever.


class Server:
    def __init__(self, script: str) -> None:
        with open(script, "rb") as file:
            self.script = json.load(file)
        self.log_file = os.path.abspath(f"{script}.log")
        self.ids: list[object] = []
        self.handshake = ["initialize", "notifications/initialized"]  # what must still come, in order

    def log(self, kind: str, text: str) -> None:
        with open(self.log_file, "a", encoding="utf-8") as file:
            print(json.dumps([time.perf_counter(), kind, text]), file=file)

    def give_up(self, rule: str) -> NoReturn:
        try:
            self.log("broken", rule)
        finally:
            os._exit(1)

    def send(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self.log("sent", line)
        sys.stdout.buffer.write(f"{line}\n".encode())
        sys.stdout.buffer.flush()

    def serve(self) -> None:
        self.log("environment", json.dumps({name: name in os.environ for name in self.script["variables"]}))
        if stat.S_ISFIFO(os.fstat(sys.stderr.fileno()).st_mode):
            self.give_up("Leave the server's stderr alone. A pipe fills up with its log, and then it hangs.")
        print("The server has started.", file=sys.stderr, flush=True)  # real servers write their log there
        while line := self.read_line():
            self.log("received", line.strip())
            try:
                message = json.loads(line)
            except ValueError:
                message = None
            if rule := self.broken_rule(message):
                self.give_up(rule)
            if "id" in message:
                self.ids.append(message["id"])
                self.send({"id": message["id"], **self.reply_to(message["method"], message.get("params"))})

    def read_line(self) -> str:
        rule = (
            f"No whole line came for {PATIENCE} seconds. Each message needs a line break, and then a flush."
        )
        timer = threading.Timer(PATIENCE, self.give_up, [rule])
        timer.start()
        line = sys.stdin.buffer.readline()
        timer.cancel()
        return line.decode(errors="replace")

    def broken_rule(self, message: Any) -> str:
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            return 'Each line must be one JSON object, with "jsonrpc": "2.0".'
        method, params = message.get("method"), message.get("params", {})
        allowed = [self.handshake.pop(0)] if self.handshake else ["tools/list", "tools/call"]
        if method not in allowed:
            return f'The "method" of this message must be {" or ".join(allowed)}.'
        if method == "notifications/initialized":
            return 'A notification must have no "id".' if "id" in message else ""
        if not isinstance(message.get("id"), int | str) or message["id"] in self.ids:
            return 'Each request needs an "id" that has not been used yet.'
        needed: dict[str, dict[str, type]] = {
            "initialize": {"protocolVersion": str, "capabilities": dict, "clientInfo": dict},
            "tools/call": {"name": str, "arguments": dict},
        }
        for name, kind in needed.get(method, {}).items():
            if not isinstance(params, dict) or not isinstance(params.get(name), kind):
                return f'The "params" of {method} need "{name}", as a {kind.__name__}.'
        if method == "initialize" and not params["clientInfo"].keys() >= {"name", "version"}:
            return '"clientInfo" needs a "name" and a "version".'
        if method == "initialize" and not params["protocolVersion"].startswith("20"):
            return '"protocolVersion" must be a date, such as "2025-11-25".'
        return ""

    def reply_to(self, method: str, params: Json) -> Json:
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1.0"}}
            return {"result": {"protocolVersion": params["protocolVersion"], **about}}
        if method == "tools/list":
            return {"result": {"tools": self.script["tools"]}}
        for news in ("Working...", "Nearly done..."):
            self.send({"method": "notifications/message", "params": {"level": "info", "data": news}})
        unknown = {"error": {"code": -32602, "message": f"Unknown tool: {params['name']}"}}
        reply: Json = self.script["replies"].get(params["name"], unknown) or sys.exit()
        return reply


if __name__ == "__main__":
    server = Server(sys.argv[1])
    os.chdir(sys.prefix)  # Windows cannot delete a folder that a process is in
    server.serve()
