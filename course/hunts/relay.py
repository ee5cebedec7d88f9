"""Stands between the learner's agent and Gemini. It counts turns and tokens, and it alone holds the key."""

import json
import re

import httpx2

from course.errors import CourseError
from course.output import show
from runtime.models.gemini_json import parts_of
from runtime.models.http_errors import is_loopback
from runtime.models.script import Step, http_error
from runtime.models.server import ScriptedServer
from runtime.settings import hide

MAX_REQUESTS = 60  # so that a loop with no limit cannot use up the day's quota
TIMEOUT = 120  # seconds for one reply
COUNTS = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount")


class Relay(ScriptedServer):
    def __init__(self, address: str, key: str, model: str | None) -> None:
        try:
            self.client = httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=not is_loopback(address))
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            advice = "Check GOOGLE_GEMINI_BASE_URL, SSL_CERT_FILE, and proxy settings such as ALL_PROXY."
            raise CourseError(f"Cannot set up a connection ({type(error).__name__}). {advice}") from None
        super().__init__([])
        self.key, self.model = key, model
        self.asked = self.turns = self.tokens = 0

    def server_close(self) -> None:
        super().server_close()
        self.client.close()

    def answer(self, path: str, headers: dict[str, str], data: bytes) -> Step:
        route = re.fullmatch(r"/(v1\w*)/models/([\w.-]+):generateContent", path)
        self.asked += 1
        if not route or self.asked > MAX_REQUESTS:
            return http_error(400, f"A hunt allows {MAX_REQUESTS} requests, all to generate_content.")
        try:
            response = self.client.post(
                f"/{route[1]}/models/{self.model or route[2]}:generateContent",
                content=data,
                headers={"x-goog-api-key": self.key, "content-type": "application/json"},
            )
            body = dict(json.loads(hide(response.text, [self.key])))
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            return http_error(502, f"No readable reply from {self.client.base_url} ({type(error).__name__}).")
        if response.is_success:
            self.turns += 1
            self.tokens += sum((body.get("usageMetadata") or {}).get(name) or 0 for name in COUNTS)
            content = (body.get("candidates") or [{}])[0].get("content") or {}
            names = [str(call.get("name")) for call in parts_of(content, "functionCall")]
            show(f"Turn {self.turns}: {', '.join(names) or 'an answer'}", "dim")
        else:
            show(f"The server says {response.status_code}.", "dim")
        return Step(body, response.status_code)
