"""The two protocols that a build may use: Gemini's generateContent, and OpenAI's chat completions.

Most checks do not depend on the protocol. They read an OpenAI request after `as_gemini` has converted it.
"""

import json
from dataclasses import dataclass

from course.grading.report import NotGraded
from extensions.common.gemini_json import parts_of
from extensions.common.scripted_server import Exchange
from runtime.models.script import Json

GEMINI_ADVICE = {
    "role": 'Results go back with the role "tool". Gemini accepts only "user" and "model".',
    "ids": "A result should repeat the id of its call.",
    "signature": "The model's turn is rebuilt, so it loses its thought signature. Append it unchanged.",
    "results": "The results of one reply's calls should go back together, in one turn.",
}


@dataclass(frozen=True)
class Protocol:
    """The words in which we give advice to a build."""

    name: str
    key_name: str
    system_prompt: str
    declarations: str
    retry_delay: str


GEMINI = Protocol("gemini", "GEMINI_API_KEY", "system_instruction", "a types.Tool in `tools`", "retryDelay")
OPENAI = Protocol(
    "openai",
    "OPENROUTER_API_KEY",
    'message with the role "system"',
    '`tools`, each as {"type": "function", "function": {...}}',
    "Retry-After header",
)


def protocol_of(exchange: Exchange) -> Protocol:
    if exchange.path.endswith("/chat/completions") and not exchange.request.get("stream"):
        return OPENAI
    if ":generateContent" in exchange.path:
        return GEMINI
    used = "streaming" if exchange.request.get("stream") else exchange.path.partition("?")[0]
    raise NotGraded(f"It uses {used}, which the scripted server does not offer. Grade it by hand.")


def as_gemini(request: Json) -> Json:
    """The text, the results and the declarations of a request, where Gemini's format has them."""
    if "messages" not in request:
        return request
    system: list[Json] = []
    turns: list[Json] = []
    for message in request["messages"]:
        role, text = message.get("role"), text_in(message)
        if role in ("system", "developer"):
            system.append({"text": text})
        elif role == "tool":
            result = {"id": message.get("tool_call_id"), "response": {"result": text}}
            turns.append({"role": "user", "parts": [{"functionResponse": result}]})
        else:
            turns.append({"role": "model" if role == "assistant" else "user", "parts": [{"text": text}]})
    functions = [tool["function"] for tool in request.get("tools") or [] if "function" in tool]
    return {
        "systemInstruction": {"parts": system},
        "contents": turns,
        "tools": [{"functionDeclarations": functions}],
    }


def text_in(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def openai_faults(request: Json) -> list[str]:
    """What is wrong with a request that answers one reply's calls. OpenAI's API refuses each of these."""
    messages = request["messages"]
    asking = next((number for number, message in enumerate(messages) if message.get("tool_calls")), None)
    if asking is None:
        return ['The "assistant" message with the tool_calls is not kept. Append it before the results.']
    ids = [str(call.get("id")) for call in messages[asking]["tool_calls"]]
    results = messages[asking + 1 : asking + 1 + len(ids)]
    if [message.get("role") for message in results] != ["tool"] * len(ids):
        return ['Each tool call needs its own message with the role "tool", right after the "assistant" one.']
    faults = []
    if sorted(str(message.get("tool_call_id")) for message in results) != sorted(ids):
        faults.append('Each "tool" message needs the id of its call in tool_call_id.')
    if not all(isinstance(message.get("content"), str | list) for message in results):
        faults.append('The content of a "tool" message must be a string.')
    return faults


def gemini_faults(request: Json) -> list[str]:
    faults = []
    if not any(parts_of(turn, "functionCall") for turn in request["contents"]):
        faults.append("The model's turn with the function calls is not kept. Append it before the results.")
    if not any(parts_of(turn, "functionResponse") for turn in request["contents"]):
        faults.append("Results go back as plain text. Send each one as a function response.")
    return faults


def gemini_advice(exchange: Exchange) -> list[str]:
    """These are advice and not faults, because some versions of the Boot.dev course teach them."""
    broken = set(exchange.broken)
    results = [it for turn in exchange.request["contents"] for it in parts_of(turn, "functionResponse")]
    if not all(result.get("id") for result in results):
        broken.add("ids")
    return [advice for rule, advice in GEMINI_ADVICE.items() if rule in broken]
