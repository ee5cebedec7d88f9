"""The server between the learner's agent and a real model. It counts turns and tokens, and keeps the key.

The learner's agent always uses Gemini's format. The relay passes each request on to Gemini, or translates it
for an OpenAI-compatible server.
"""

import json
import re
from collections.abc import Callable

import httpx2
from google.genai import types

from course.errors import BadUsage, CourseError
from course.output import show
from course.running.scripted_model import system_prompt_in
from extensions.common.gemini_json import parts_of
from extensions.common.scripted_server import ScriptedServer
from runtime import events
from runtime.agent import Agent
from runtime.client import Client
from runtime.models import gemini
from runtime.models.connect import choose, connect
from runtime.models.connection import is_loopback
from runtime.models.script import Step, http_error
from runtime.outcome import StopError
from runtime.settings import Settings, hide

MAX_REQUESTS = 60  # so that a loop with no limit cannot use up the day's quota
TIMEOUT = 120  # seconds for one reply from Gemini
COUNTS = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount")
ROUTE = re.compile(r"/(?P<version>v1\w*)/models/(?P<model>[\w.:/-]+):generateContent")
Forward = Callable[[re.Match[str], bytes], Step]  # from a request's route and body to the model's response


class Relay(ScriptedServer):
    def __init__(self, model: str | None, base_url: str | None) -> None:
        settings = Settings.load()
        name, base_url = choose(settings, model, base_url)
        self.forward = to_other_server(settings, name, base_url) if base_url else to_gemini(settings, model)
        self.asked = self.turns = self.tokens = 0
        super().__init__([])

    def answer(self, path: str, headers: dict[str, str], data: bytes) -> Step:
        route = ROUTE.fullmatch(path)
        self.asked += 1
        if not route or ".." in path or self.asked > MAX_REQUESTS:
            return http_error(400, f"A hunt allows {MAX_REQUESTS} requests, and only to generate_content.")
        step = self.forward(route, data)
        if step.status != 200 or not isinstance(step.body, dict):
            show(f"The request failed ({step.status}).", "dim")
            return step
        self.turns += 1
        self.tokens += sum((step.body.get("usageMetadata") or {}).get(name) or 0 for name in COUNTS)
        content = (step.body.get("candidates") or [{}])[0].get("content") or {}
        names = [str(call.get("name")) for call in parts_of(content, "functionCall")]
        show(f"Turn {self.turns}: {', '.join(names) or 'an answer'}", "dim")
        return step


def to_gemini(settings: Settings, model: str | None) -> Forward:
    """Errors are passed on unchanged too, so that the learner's own retries handle a rate limit."""
    if model and not re.fullmatch(r"[\w.-]+", model, re.ASCII):
        raise BadUsage(f'"{model}" is not a Gemini model. For a model on another server, add --base-url.')
    key = settings.key(settings.gemini_key_name())
    address = settings.get("GOOGLE_GEMINI_BASE_URL", gemini.ADDRESS)
    try:
        client = httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=not is_loopback(address))
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        advice = "Check GOOGLE_GEMINI_BASE_URL, SSL_CERT_FILE, and proxy settings such as ALL_PROXY."
        raise CourseError(f"Cannot set up a connection ({type(error).__name__}). {advice}") from None

    def forward(route: re.Match[str], data: bytes) -> Step:
        path = f"/{route['version']}/models/{model or route['model']}:generateContent"
        headers = {"x-goog-api-key": key, "content-type": "application/json"}
        try:
            response = client.post(path, content=data, headers=headers)
            return Step(dict(json.loads(hide(response.text, [key]))), response.status_code)
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            return http_error(502, f"No readable reply came from {address} ({type(error).__name__}).")

    return forward


def to_other_server(settings: Settings, model: str, base_url: str) -> Forward:
    """The finished agent's client does the translation. It also retries, and handles calls in text."""
    client = Client(Agent(connect(settings, model, base_url), system_prompt="", tools=[], emit=show_notice))

    def forward(route: re.Match[str], data: bytes) -> Step:
        try:
            request = json.loads(data)
            history = [types.Content.model_validate_json(json.dumps(turn)) for turn in request["contents"]]
            config = types.GenerateContentConfig(
                system_instruction=system_prompt_in(request),
                tools=[types.Tool.model_validate(tool) for tool in request.get("tools") or []],
                **request.get("generationConfig") or {},
            )
        except (ValueError, TypeError, LookupError) as error:
            return http_error(400, f"The request cannot be translated: {error}")
        try:
            response = client.generate_content(model=model, contents=history, config=config)
        except StopError as error:  # we send a 400, since the client has already retried
            return http_error(400, hide(str(error), settings.secrets))
        assert isinstance(response, types.GenerateContentResponse)
        return Step(response.model_dump(mode="json", by_alias=True, exclude_none=True))

    return forward


def show_notice(event: events.Event) -> None:
    if isinstance(event, events.Notice):
        show(event.text, "dim")
