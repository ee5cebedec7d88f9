"""The one way in which an extension changes what a model is sent, or what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from google.genai import types

from runtime.history import History
from runtime.models.base import Model

Response = types.GenerateContentResponse


@dataclass(frozen=True)
class Request:
    history: History
    config: types.GenerateContentConfig

    def with_settings(self, **settings: object) -> "Request":
        return replace(self, config=self.config.model_copy(update=settings))

    def send_to(self, model: Model) -> Response:
        return model.generate_content(model=model.name, contents=self.history, config=self.config)


@dataclass(frozen=True)
class Wrapper:
    """A Model that gives each request to a function, which usually sends it on to a real model."""

    name: str
    send: Callable[[Request], Response]

    def generate_content(
        self, *, model: str, contents: History, config: types.GenerateContentConfig
    ) -> Response:
        return self.send(Request(contents, config))
