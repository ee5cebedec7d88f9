"""Decides whether a response is a usable reply. Nearly any of its fields can be absent."""

from google.genai import types

from runtime.events import Tokens
from runtime.history import calls_in, text_in
from runtime.models.base import ModelError, UnusableReplyError

MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")


def check_response(response: types.GenerateContentResponse) -> None:
    """Raise a ModelError that says why there is no usable reply. Otherwise, make it fit for the history."""
    if response.prompt_feedback and (blocked := response.prompt_feedback.block_reason):
        raise ModelError(f"The prompt was blocked ({blocked.value}). Word it differently.", status="blocked")
    candidate = response.candidates[0] if response.candidates else types.Candidate()
    is_stated = candidate.finish_reason != types.FinishReason.FINISH_REASON_UNSPECIFIED
    reason = candidate.finish_reason.value if candidate.finish_reason and is_stated else "STOP"
    # A kind of part that the SDK does not know would go back as {}, which the server refuses.
    sent = (candidate.content and candidate.content.parts) or []
    content = types.Content(role="model", parts=[part for part in sent if part.model_dump(exclude_none=True)])
    candidate.content = content

    if reason in ("MAX_TOKENS", "CONTINUATION"):
        raise cut_off(reason, text_in(content))
    if reason in MALFORMED:
        raise UnusableReplyError(f"The model's reply was malformed ({reason}).")
    if reason in ("STOP", "OTHER") and not (calls_in(content) or text_in(content).strip()):
        raise UnusableReplyError(f"The model's reply was empty ({reason}).")
    if reason != "STOP":
        problem = f"The model stopped early ({reason}). Word the prompt differently."
        raise ModelError(problem, status="blocked")


def cut_off(reason: str, text: str) -> ModelError:
    problem = f"The reply was cut off ({reason}), so nothing in it was run. Ask for less at a time."
    return ModelError(problem, status="cut_off", answer=text)


def tokens_in(response: types.GenerateContentResponse) -> Tokens:
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    counts = (usage.prompt_token_count, usage.candidates_token_count, usage.thoughts_token_count)
    return Tokens(*(count or 0 for count in counts))
