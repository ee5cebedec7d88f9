"""What happens when a model fails a request, and what the reader of the answer is told about it."""

import math
from dataclasses import dataclass

from extensions.common.model_wrapper import Request, Response
from extensions.yaml_agent.agent.work import Work
from runtime.history import History, calls_in, text_in
from runtime.models.base import BadRequestError, ContextFullError, HistoryRefusedError, ModelError
from runtime.models.responses import checked_reply
from runtime.models.text_calls import read_bare_calls

TOO_LONG = "The model did not see all of the conversation and the results, as they do not fit."


@dataclass
class Recovery:
    work: Work
    recalled: History  # the earlier questions and answers of this conversation
    left_out: int = 0  # how many of those do not fit in the model's context

    def send(self, request: Request) -> Response:
        """The core makes room by shortening results. It never drops a turn, so a long chat would be stuck."""
        recalled = len(self.recalled) if request.history[: len(self.recalled)] == self.recalled else 0
        try:
            return self.with_fallback(
                Request(request.history[min(self.left_out, recalled) :], request.config)
            )
        except ContextFullError as error:
            if not any(warning.startswith(TOO_LONG) for warning in self.work.warnings):
                self.work.warnings.append(f"{TOO_LONG} {error}")
            if self.left_out >= recalled:
                raise
        self.left_out += 2 * math.ceil((recalled - self.left_out) / 4)  # half of them, in whole pairs
        return self.send(request)

    def with_fallback(self, request: Request) -> Response:
        """When a model gives no usable reply, the next one does the rest of the work."""
        model, *others = self.work.models
        if not others:
            return request.send_to(model)
        try:
            reply = checked_reply(response := request.send_to(model))
            if request.config.tools or not (calls_in(reply) or read_bare_calls(text_in(reply))):
                return response
            problem = "It made a call when it had no tools."
        except ModelError as error:
            is_about_schema = isinstance(error, BadRequestError) and request.config.response_json_schema
            if is_about_schema or isinstance(error, ContextFullError | HistoryRefusedError):
                raise  # the request is changed, and the same model is asked again
            problem = str(error)
        self.work.warnings.append(f"{model.name} failed, so {others[0].name} took over. {problem}")
        self.work.models = others
        return self.with_fallback(request)
