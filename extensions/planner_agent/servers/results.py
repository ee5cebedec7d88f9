"""Turns an MCP result into text for the model. All of its data is kept, and its bytes are left out."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

import mcp_types

from extensions.planner_agent.servers.changing_tools import SaveImage

DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,([A-Za-z0-9+/]{1000,}=*)")


class ResultText:
    """As base64, an image would fill the history and tell the model nothing. So we only describe it."""

    def __init__(self, save_image: SaveImage | None) -> None:
        self.save_image = save_image
        self.described: set[str] = set()  # the base64 that the text has already mentioned

    def of(self, result: mcp_types.CallToolResult) -> str:
        pieces = [self._block(block) for block in result.content]
        texts = [block.text for block in result.content if block.type == "text"]
        structured = result.structured_content
        if structured is not None and not _repeats_text(structured, texts):
            pieces.append(json.dumps(self._without_bytes(structured), ensure_ascii=False))
        return DATA_URL.sub(lambda url: self._bytes(url[1], url[2]), "\n".join(pieces))

    def _block(self, block: mcp_types.ContentBlock) -> str:
        match block:
            case mcp_types.TextContent():
                return block.text
            case mcp_types.ImageContent() | mcp_types.AudioContent():
                return self._bytes(block.mime_type, block.data)
            case mcp_types.ResourceLink():
                return f"[A link to the resource {block.name}: {block.uri}]"
        resource = block.resource
        if isinstance(resource, mcp_types.TextResourceContents):
            return f"[The resource {resource.uri}]\n{resource.text}"
        return f"[The resource {resource.uri}]\n{self._bytes(resource.mime_type or 'binary', resource.blob)}"

    def _without_bytes(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._without_bytes(item) for item in value]
        if not isinstance(value, dict):
            return "[described above]" if isinstance(value, str) and value in self.described else value
        value = {key: self._without_bytes(item) for key, item in value.items()}
        mime_type = value.get("mimeType") or value.get("mime_type")
        for key in ("data", "blob") if isinstance(mime_type, str) else ():
            if re.fullmatch(r"[A-Za-z0-9+/]{1000,}=*", str(value.get(key))):
                value[key] = self._bytes(str(mime_type), value[key])
        return value

    def _bytes(self, mime_type: str, encoded: str) -> str:
        self.described.add(encoded)
        about = f"{mime_type}, about {len(encoded) * 3 // 4:,} bytes"
        with suppress(ValueError, OSError):  # the base64 is broken, or the disk is full
            if self.save_image and (path := self.save_image(base64.b64decode(encoded))):
                return f"[{about}. To see it, call analyze_image with the path {path}]"
        return f"[{about}, not shown]"


def _repeats_text(structured: Any, texts: list[str]) -> bool:
    """Most servers send their data twice: as structured content, and as text. Some send only a summary."""
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:  # a plain value is wrapped in an object
        values += structured.values()
    copies = values + [[value] for value in values]  # a list arrives as one text, or as a text for each item
    with suppress(ValueError):
        return bool(texts) and (texts in copies or list(map(json.loads, texts)) in copies)
    return False
