"""Prepares the scripted MCP server for one run of the learner's program, and reads its log afterwards."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from course.files import put, text_of
from course.running.program import Program
from course.running.words import word
from runtime.models.script import Json

SERVER = Path(__file__).with_name("scripted_mcp_server.py")


class Entry(NamedTuple):
    time: float
    kind: str  # environment, received, sent or broken
    text: str


class McpScript:
    def __init__(self, program: Program, tools: list[Json], replies: dict[str, Json | None]) -> None:
        script = {"tools": tools, "replies": replies, "variables": ["GEMINI_API_KEY", "BUGS_TOKEN", "PATH"]}
        self.file = put(program.scratch / f"{word()}.json", json.dumps(script))
        put(program.scratch / "server.py", SERVER.read_bytes())
        self.command = [sys.executable, "-S", "../server.py", f"../{self.file.name}"]

    def log(self, *kinds: str) -> list[Entry]:
        lines = (text_of(Path(f"{self.file}.log")) or "").splitlines()
        return [entry for line in lines if (entry := Entry(*json.loads(line))).kind in kinds]


def tool(name: str, description: str, /, **types: str) -> Json:
    """Servers on npm send "$schema", which the SDK accepts only in parameters_json_schema."""
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": properties,
    }
    return {"name": name, "inputSchema": schema} | ({"description": description} if description else {})


def text(content: str) -> Json:
    return {"type": "text", "text": content}
