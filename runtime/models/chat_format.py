"""Converts between our history, which is in Gemini's types, and OpenAI's chat format.

There is no branch for any provider. We send the one form that even the strict ones accept.
"""

import base64
import json
import re
from typing import Any

from google.genai import types

from functions.text import digest
from runtime.arguments import INVALID_JSON, json_schema
from runtime.history import History, new_call_id, result_text, results_in, text_in
from runtime.models import base
from runtime.models.responses import cut_off

Json = dict[str, Any]
# Where providers put a model's reasoning and its signatures. They want them back, as Gemini does.
ECHOED_IN_MESSAGE = ("reasoning_details", "reasoning_content", "reasoning")
ECHOED_IN_CALL = ("extra_content",)
# The settings that both formats have: Gemini's name, and OpenAI's.
SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "seed": "seed",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
}
# The providers' words for why a reply ended.
NORMAL_END = re.compile(
    r"(stop|eos|end)(_token|_turn|_sequence)?|tool_(calls?|use)|function_call|completed?|"
)
CUT_OFF = re.compile(r"length|max_(output_)?tokens|context_window")
MALFORMED = re.compile(r"malformed|unexpected_tool_call")
FILTERED = re.compile(r"filter|safety|sensitive|refusal|recitation|guardrail|prohibited|blocklist|spii")
BROKEN_OFF = re.compile(r"error|insufficient|abort|cancel|timeout|incomplete")
# gpt-oss writes its reply in channels, and some servers pass on the raw tokens that mark them.
CHANNEL = re.compile(r"<\|channel\|>(analysis|commentary|final)([^<]*)(?:<\|constrain\|>\w+ ?)?<\|message\|>")


def to_chat(model: str, history: History, config: types.GenerateContentConfig) -> Json:
    system_prompt = base.system_prompt_in(config)
    messages: list[Json] = [{"role": "system", "content": system_prompt}] if system_prompt else []
    call_ids: list[str] = []
    for number, content in enumerate(history):
        if content.role == "model":
            messages.append(_assistant_message(content, model, number))
            call_ids = [call["id"] for call in messages[-1].get("tool_calls", [])]
            continue
        for call_id, result in zip(call_ids, results_in(content), strict=False):
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result_text(result)})
        _add_user_message(messages, content)

    tools = [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": json_schema(tool),
            },
        }
        for tool in base.declarations_of(config)
    ]
    settings = {theirs: getattr(config, ours) for ours, theirs in SETTINGS.items()}
    if schema := config.response_json_schema:
        settings["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    return {"model": model, "messages": messages, "tools": tools or None, **settings}


def _assistant_message(content: types.Content, model: str, number: int) -> Json:
    message: Json = {"role": "assistant", "content": text_in(content) or None}
    for position, part in enumerate(content.parts or []):
        # Ids and reasoning go back only to the model that sent them. Another one might refuse them.
        kept = part.part_metadata or {}
        kept = kept if kept.get("model", model) == model else {}
        message |= _pick(kept, ECHOED_IN_MESSAGE)
        if call := part.function_call:
            call_id = call.id if kept and call.id else digest(f"{number}.{position}".encode())[:9]
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name or "_")[:64]  # servers refuse other names
            function = {"name": name, "arguments": json.dumps(call.args or {}, ensure_ascii=False)}
            sent = {"id": call_id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(sent | _pick(kept, ECHOED_IN_CALL))
    return message


def _add_user_message(messages: list[Json], content: types.Content) -> None:
    """Strict servers refuse a user message straight after a result, or after another user message."""
    text, images = text_in(content), [part.inline_data for part in content.parts or [] if part.inline_data]
    if not text and not images:
        return
    last = messages[-1] if messages else {}
    if last.get("role") == "tool":
        messages.append({"role": "assistant", "content": "I have the results."})
    elif last.get("role") == "user" and isinstance(last["content"], str):
        text = f"{messages.pop()['content']}\n\n{text}"
    pieces: list[Json] = [{"type": "text", "text": text}] if text else []
    for image in images:
        url = f"data:{image.mime_type};base64,{base64.b64encode(image.data or b'').decode()}"
        pieces.append({"type": "image_url", "image_url": {"url": url}})
    messages.append({"role": "user", "content": pieces if images else text})


def from_chat(model: str, body: Json) -> types.GenerateContentResponse:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message = choice.get("message") or {}  # a reply that was blocked may have none
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(piece.get("text", "") for piece in text)
    text = _without_template_tokens(text)
    warning = _check_ending(choice, message.get("refusal"), text)

    kept = {"model": model} | _pick(message, ECHOED_IN_MESSAGE)
    parts = [types.Part(thought=True, part_metadata=kept)] if len(kept) > 1 else []
    parts += [types.Part(text=text)] if text.strip() else []
    old_style = [{"function": message["function_call"]}] if message.get("function_call") else []
    for call in message.get("tool_calls") or old_style:
        kept = {"model": model} | _pick(call, ECHOED_IN_CALL)
        parts.append(types.Part(function_call=_function_call(call), part_metadata=kept))
    return types.GenerateContentResponse(
        candidates=[
            types.Candidate(content=types.Content(role="model", parts=parts), finish_message=warning)
        ],
        usage_metadata=types.GenerateContentResponseUsageMetadata(
            prompt_token_count=int(usage.get("prompt_tokens") or 0),
            candidates_token_count=int(usage.get("completion_tokens") or 0),
        ),
    )


def _without_template_tokens(text: str) -> str:
    """Of a reply in channels, only the final one is for the user. Another one may hold a call."""
    if not (channels := list(CHANNEL.finditer(text))):
        return text
    message = re.split(r"<\|(?:end|return|call)\|>", text[channels[-1].end() :])[0]
    if recipient := re.search(r"to=(?:functions\.)?([\w-]+)", channels[-1][2]):
        return f'<tool_call>{{"name": "{recipient[1]}", "arguments": {message}}}</tool_call>'
    return message if channels[-1][1] == "final" else ""


def _check_ending(choice: Json, refusal: str | None, text: str) -> str | None:
    """Raise an error unless the reply is whole. Return a warning if we cannot tell."""
    reason = str(choice.get("finish_reason") or "")
    # A gateway may say "stop" although the provider behind it did not.
    words = f"{reason} {choice.get('native_finish_reason') or ''}".strip()
    if CUT_OFF.search(words.lower()):
        raise cut_off(words, text)
    if MALFORMED.search(words.lower()):
        raise base.UnusableReplyError(f"The model's reply was malformed ({words}).")
    if refusal or FILTERED.search(words.lower()):
        problem = f"The model refused ({refusal or words}). Word the prompt differently."
        raise base.ModelError(problem, status="blocked")
    if BROKEN_OFF.search(words.lower()):
        raise base.TransientError(f"The server broke off its reply ({words}).")
    if NORMAL_END.fullmatch(reason.lower()):
        return None
    return f'The reply ended for a reason that we do not know ("{reason}"), so it may be incomplete.'


def _function_call(call: Json) -> types.FunctionCall:
    sent = call["function"].get("arguments") or {}
    try:
        args = json.loads(sent, strict=False) if isinstance(sent, str) else sent
    except ValueError:
        args = sent
    if not isinstance(args, dict | None):
        args = {INVALID_JSON: str(sent)[:500]}  # servers refuse a history that holds invalid JSON
    call_id = str(call.get("id") or new_call_id())
    return types.FunctionCall(id=call_id, name=call["function"].get("name"), args=args or {})


def _pick(source: Json, names: tuple[str, ...]) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}
