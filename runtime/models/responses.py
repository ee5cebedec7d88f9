"""Decides whether a response is a usable reply. Nearly any of its fields can be absent."""

import re

from google.genai import types

from runtime.events import Tokens
from runtime.history import calls_in, text_in
from runtime.models.base import HistoryRefusedError, ModelError, UnusableReplyError

MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")
ACCOUNT_DISABLED = (
    "Google has limited or disabled this account under its Prohibited Use Policy (PUP_LIMITED_DISABLED). "
    "Another prompt will not help. Look for an email from Google, or use another provider with --base-url."
)
THINKING_STARTS = re.compile(r"\s*<(think|thinking|thought)>")


def checked_reply(response: types.GenerateContentResponse) -> types.Content:
    """Return the reply, fit for the history. Raise a ModelError that says why, if there is none."""
    if response.prompt_feedback and (blocked := response.prompt_feedback.block_reason):
        raise ModelError(f"The prompt was blocked ({blocked.value}). Word it differently.", status="blocked")
    candidate = response.candidates[0] if response.candidates else types.Candidate()
    is_stated = candidate.finish_reason != types.FinishReason.FINISH_REASON_UNSPECIFIED
    reason = candidate.finish_reason.value if candidate.finish_reason and is_stated else "STOP"
    # A kind of part that the SDK does not know would go back as {}, which the server refuses.
    sent = (candidate.content and candidate.content.parts) or []
    reply = types.Content(role="model", parts=[part for part in sent if part.model_dump(exclude_none=True)])
    for call in calls_in(reply):
        call.name = call.name or "unnamed_function"  # servers refuse a history with a nameless call in it

    if reason in ("MAX_TOKENS", "CONTINUATION"):
        raise cut_off(reason, text_in(reply))
    if reason in MALFORMED:
        raise UnusableReplyError(f"The model's reply was malformed ({reason}).")
    if reason == "MISSING_THOUGHT_SIGNATURE":
        raise HistoryRefusedError(f"The server refused the history ({reason}).")
    if reason == "PUP_LIMITED_DISABLED":
        raise ModelError(ACCOUNT_DISABLED, status="blocked")
    reply = _with_thoughts_apart(reply)
    if reason in ("STOP", "OTHER") and not (calls_in(reply) or text_in(reply).strip()):
        raise UnusableReplyError(f"The model's reply was empty ({reason}).")
    if reason != "STOP":
        said = f" {candidate.finish_message}" if candidate.finish_message else ""
        problem = f"The model stopped early ({reason}).{said} Word the prompt differently."
        raise ModelError(problem, status="blocked")
    return reply


def _with_thoughts_apart(reply: types.Content) -> types.Content:
    """Local models think aloud in a <think> block at the start of their text. That is not their answer."""
    text = text_in(reply)
    if opening := THINKING_STARTS.match(text):
        thoughts, closing, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        if not closing and not calls_in(reply):
            raise UnusableReplyError("The model began to think, and never finished.")
    else:  # some servers write the opening tag themselves, so that we get only the closing one
        thoughts, closing, answer = text.partition("\n</think>\n")
        if not closing or "<think>" in thoughts or "```" in thoughts:
            return reply
    parts = [types.Part(text=thoughts, thought=True)] if thoughts.strip() else []
    parts += [types.Part(text=answer.strip())] if answer.strip() else []
    others = [part for part in reply.parts or [] if part.thought or not part.text]
    return types.Content(role="model", parts=[*parts, *others])


def cut_off(reason: str, text: str) -> ModelError:
    problem = f"The reply was cut off ({reason}), so nothing in it was run. Ask for less at a time."
    return ModelError(problem, status="cut_off", answer=text)


def tokens_in(response: types.GenerateContentResponse) -> Tokens:
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    counts = (usage.prompt_token_count, usage.candidates_token_count, usage.thoughts_token_count)
    return Tokens(*(count or 0 for count in counts))
