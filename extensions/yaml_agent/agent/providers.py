"""Chooses the model from the file's `deployment` and from the settings that override it."""

import json
import re
from dataclasses import dataclass, replace

import config
from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.spec.agent_file import AgentSpec, Deployment
from runtime.models.base import Model
from runtime.models.connect import connect
from runtime.models.script import Step, calls, say
from runtime.models.scripted import ScriptedModel, ScriptedRequest, last_result
from runtime.settings import Settings

OLLAMA_URL, OLLAMA_MODEL = "http://localhost:11434/v1", "qwen3.5:9b"
NO_THINKING = {"reasoning_effort": "none"}  # on Ollama's /v1 API, this means "think": false


@dataclass(frozen=True)
class Choice:
    provider: str
    model: str
    base_url: str | None = None

    def connect(self, settings: Settings) -> Model:
        if self.provider == "mock":
            return MockModel([])
        # A .env file that names another server holds that server's key and headers.
        sources = {
            source: values
            for source, values in settings.sources.items()
            if not (self.base_url and source.endswith(".env")) or self._is_at(values.get("AGENT_BASE_URL"))
        }
        extra_body = NO_THINKING if self.provider == "ollama" else None
        return connect(Settings(sources), self.model, self.base_url, extra_body)

    def _is_at(self, url: str | None) -> bool:
        return not url or url.strip().split("/")[:3] == str(self.base_url).split("/")[:3]


def choose(deployment: Deployment, settings: Settings) -> Choice:
    """The .env files choose the core's model. If they chose ours, a local agent's data could go elsewhere."""
    settings = Settings(
        {name: values for name, values in settings.sources.items() if not name.endswith(".env")}
    )
    provider, server = deployment.provider, settings.get("AGENT_BASE_URL")
    model = settings.get("AGENT_MODEL") or deployment.model
    if server and provider in ("gemini", "mock"):
        provider = "openai"
    if provider == "mock":
        return Choice("mock", "mock")
    if provider == "gemini":
        return Choice("gemini", model or config.MODEL)
    base_url = server or deployment.base_url or OLLAMA_URL
    if provider == "ollama" and re.fullmatch(r"https?://[^/]+/?", base_url):
        base_url = base_url.rstrip("/") + "/v1"  # people usually leave this out of Ollama's address
    return Choice(provider, model or OLLAMA_MODEL, base_url)


def choose_with_fallback(deployment: Deployment, settings: Settings) -> list[Choice]:
    first = choose(deployment, settings)
    if deployment.fallback_model in (None, first.model):
        return [first]
    return [first, replace(first, model=str(deployment.fallback_model))]


def choose_judge(spec: AgentSpec, settings: Settings) -> Choice:
    own, judge = choose(spec.deployment, settings), spec.eval.judge_model
    if not judge or own.provider == "mock":
        return own
    if judge.startswith("gemini-"):
        return Choice("gemini", judge)
    return Choice(own.provider, judge, own.base_url) if own.base_url else Choice("ollama", judge, OLLAMA_URL)


class MockModel(ScriptedModel):
    """A model for testing a file. It repeats its input. If the input is `TOOL {JSON}`, it makes that call."""

    name = "mock"

    def next_step(self, request: ScriptedRequest) -> Step:
        text = (request.history[-1].parts or [])[-1].text  # the results of required tools come before it
        if not text:
            return say(f"[mock] {last_result(request)}")
        if text.endswith(prompts.REFLECTION):
            return say('{"answer_is_good": true}')
        if draft := re.search(r"(?s)<answer>\n(.*)\n</answer>", text):
            return say(draft[1])  # it neither improves an answer nor judges one
        name, _, arguments = text.partition(" ")
        if name in (tool.name for tool in request.declarations):
            try:
                return calls((name, dict(json.loads(arguments or "{}"))))
            except (ValueError, TypeError):
                return say(f"[mock] The arguments for {name} are not a JSON object.")
        return say(f"[mock] {text}")
