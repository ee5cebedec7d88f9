"""Converts between our history, which is in Gemini's types, and OpenAI's chat format."""

import base64
import json
import secrets
from typing import Any

from google.genai import types

from runtime.arguments import INVALID_JSON, json_schema
from runtime.history import History, text_in
from runtime.models import base
from runtime.models.responses import cut_off

Json = dict[str, Any]
# Where gateways put a thinking model's signatures. They want them back, as Gemini does.
ECHOED_IN_MESSAGE, ECHOED_IN_CALL = "reasoning_details", "extra_content"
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


def to_chat(history: History, config: types.GenerateContentConfig) -> Json:
    system_prompt = base.system_prompt_in(config)
    messages = [{"role": "system", "content": system_prompt}] if system_prompt else []
    for content in history:
        messages += [_assistant_message(content)] if content.role == "model" else _user_messages(content)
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
    settings = {theirs: getattr(config, ours) for ours, theirs in SETTINGS.items()} | {"tools": tools or None}
    return {"messages": messages} | {name: value for name, value in settings.items() if value is not None}


def _assistant_message(content: types.Content) -> Json:
    message: Json = {"role": "assistant", "content": text_in(content) or None}
    for part in content.parts or []:
        kept = part.part_metadata or {}
        message |= _pick(kept, ECHOED_IN_MESSAGE)
        if call := part.function_call:
            function = {"name": call.name, "arguments": json.dumps(call.args or {})}
            sent = {"id": call.id or call.name, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(sent | _pick(kept, ECHOED_IN_CALL))
    return message


def _user_messages(content: types.Content) -> list[Json]:
    messages, images = [], []
    for part in content.parts or []:
        if result := part.function_response:
            text = "\n".join(map(str, (result.response or {}).values()))
            messages.append({"role": "tool", "tool_call_id": result.id or result.name, "content": text})
        elif image := part.inline_data:
            url = f"data:{image.mime_type};base64,{base64.b64encode(image.data or b'').decode()}"
            images.append({"type": "image_url", "image_url": {"url": url}})
    text = text_in(content)
    if images:
        return [*messages, {"role": "user", "content": [{"type": "text", "text": text}, *images]}]
    return [*messages, {"role": "user", "content": text}] if text else messages


def from_chat(body: Json) -> types.GenerateContentResponse:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message, reason = choice["message"], choice.get("finish_reason")
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(piece.get("text", "") for piece in text)
    if reason == "length":
        raise cut_off(reason, text)
    if reason == "content_filter" or message.get("refusal"):
        problem = f"The model refused ({message.get('refusal') or reason}). Word the prompt differently."
        raise base.ModelError(problem, status="blocked")

    parts = [types.Part(text=text)] if text.strip() else []
    for call in message.get("tool_calls") or []:
        kept = _pick(message, ECHOED_IN_MESSAGE) | _pick(call, ECHOED_IN_CALL)
        parts.append(types.Part(function_call=_function_call(call), part_metadata=kept or None))
    return types.GenerateContentResponse(
        candidates=[types.Candidate(content=types.Content(role="model", parts=parts))],
        usage_metadata=types.GenerateContentResponseUsageMetadata(
            prompt_token_count=int(usage.get("prompt_tokens") or 0),
            candidates_token_count=int(usage.get("completion_tokens") or 0),
        ),
    )


def _function_call(call: Json) -> types.FunctionCall:
    sent = call["function"].get("arguments") or {}
    try:
        args = json.loads(sent) if isinstance(sent, str) else sent
    except ValueError:
        args = None
    if not isinstance(args, dict):
        args = {INVALID_JSON: str(sent)[:500]}  # servers refuse a history that holds invalid JSON
    call_id = str(call.get("id") or f"call_{secrets.token_hex(4)}")
    return types.FunctionCall(id=call_id, name=call["function"].get("name"), args=args)


def _pick(source: Json, name: str) -> Json:
    return {name: source[name]} if source.get(name) else {}
