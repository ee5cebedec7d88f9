"""Some servers return a model's call as ordinary text. We never guess from the words whether it was meant.

We ask again, under a schema that allows one call or one answer, so that the model itself says which.
"""

import re
from dataclasses import dataclass

from google.genai import types

from runtime.history import History, calls_in, new_call_id, text_in
from runtime.models import base
from runtime.models.reply_schema import read_choice, with_schema
from runtime.models.responses import checked_reply
from runtime.models.text_calls import MARKER, calls_as_text, may_hold_a_call, read_bare_calls

Config = types.GenerateContentConfig
Response = types.GenerateContentResponse
START_OF_CALL = re.compile(rf'{MARKER.pattern}|\{{\s*"name":\s*"[\w-]+",\s*"arguments"')
UNREADABLE = (
    'Error: your call was not run, as it is not valid JSON of the form {"name": ..., "arguments": {...}}.'
)


@dataclass
class SchemaMode:
    """It wraps a model, and learns from the replies what that model's server can do."""

    model: base.Model
    is_on: bool = False  # every request has the schema, because this server returns calls as text
    has_native_calls: bool = False
    accepts_schema: bool = True

    @property
    def name(self) -> str:
        return self.model.name

    def generate_content(self, *, model: str, contents: History, config: Config) -> Response:
        names = [str(declaration.name) for declaration in base.declarations_of(config)]
        if not self.has_native_calls and _came_as_text(contents, model):  # as after --resume
            self.is_on = True
        if self.is_on and names and (response := self._ask_with_schema(model, contents, config)):
            return response
        sent = calls_as_text(contents) if self.is_on else contents
        response = self.model.generate_content(model=model, contents=sent, config=config)
        reply = checked_reply(response)
        if calls_in(reply):
            self.has_native_calls, self.is_on = True, False
        elif names and may_hold_a_call(text_in(reply), names):
            self.is_on = not self.has_native_calls
            return self._ask_with_schema(model, contents, config) or self._with_bare_calls(response)
        return response

    def _ask_with_schema(self, model: str, contents: History, config: Config) -> Response | None:
        if not self.accepts_schema:
            return None
        contents, config = with_schema(contents, config)
        try:
            response = self.model.generate_content(model=model, contents=contents, config=config)
        except base.BadRequestError:
            self.accepts_schema = False
            return None
        if choice := read_choice(text_in(checked_reply(response))):
            return self._with_parts(response, [choice])
        self.accepts_schema = False  # the server took the schema, and ignored it
        return self._with_bare_calls(response)

    def _with_bare_calls(self, response: Response) -> Response:
        """Without a schema, only a reply that is nothing but a call runs as one. Prose is the answer."""
        text = text_in(checked_reply(response))
        if calls := read_bare_calls(text):
            return self._with_parts(response, [types.Part(function_call=call) for call in calls])
        if START_OF_CALL.match(text.lstrip()) and text.rstrip().endswith((">", "}", "]")):
            raise base.UnusableReplyError("The model's call was malformed.", reply=text, feedback=UNREADABLE)
        return response

    def _with_parts(self, response: Response, parts: list[types.Part]) -> Response:
        for part in parts:
            if part.function_call:
                part.function_call.id = new_call_id()
                part.part_metadata = {"model": self.name, "as_text": self.is_on}
        (response.candidates or [])[0].content = types.Content(role="model", parts=parts)
        return response


def _came_as_text(history: History, model: str) -> bool:
    marks = (part.part_metadata for turn in history for part in turn.parts or [])
    return {"model": model, "as_text": True} in marks
