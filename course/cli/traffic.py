"""Puts requests and responses into words. Each request repeats the last, so we show what is new first."""

import json
from collections.abc import Iterator

from course.output import shorten
from course.running.scripted_model import system_prompt_in
from extensions.common.gemini_json import declarations_in
from extensions.common.scripted_server import Exchange
from runtime.models.script import Json

WIDTH = 60  # characters of one text


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def brief(value: object) -> str:
    return shorten(" ".join(str(value).split()), WIDTH)


def turns_in(request: Json) -> list[Json]:
    return request.get("messages") or request.get("contents") or []


def turn_lines(turn: Json) -> list[str]:
    """One line for each part of a turn, in Gemini's format or in OpenAI's."""
    texts = [brief(turn["content"])] if turn.get("content") else []
    for made in turn.get("tool_calls") or []:
        texts.append(f"calls {made['function']['name']}({brief(made['function']['arguments'])})")
    for part in turn.get("parts") or []:
        if made := part.get("functionCall"):
            arguments = ", ".join(f"{name}={value!r}" for name, value in (made.get("args") or {}).items())
            texts.append(f"calls {made.get('name')}({brief(arguments)})")
        elif result := part.get("functionResponse"):
            values = " ".join(map(str, (result.get("response") or {}).values()))
            texts.append(f"result of {result.get('name')}: {brief(values)}")
        else:
            texts.append(brief(part.get("text", part)))
    return [f"{turn.get('role', 'user')}: {text}" for text in texts or ["(nothing)"]]


def settings_in(request: Json) -> dict[str, str]:
    declared = [each.get("function", each) for each in declarations_in(request) or request.get("tools") or []]
    names = ", ".join(str(declaration.get("name")) for declaration in declared)
    return {"system prompt": brief(system_prompt_in(request)), "tools": names}


def request_lines(request: Json, earlier: list[Json]) -> Iterator[str]:
    """A request may continue any earlier one, as it does after a sub-agent has finished."""
    turns = turns_in(request)
    repeated = max((len(old) for old in map(turns_in, earlier) if old == turns[: len(old)]), default=0)
    for turn in turns[repeated:]:
        yield from turn_lines(turn)
    again, before = (
        [plural(repeated, "earlier turn")] * bool(repeated),
        settings_in(earlier[-1] if earlier else {}),
    )
    for name, text in settings_in(request).items():
        if text and text == before[name]:
            again.append(f"the {name}")
        elif text:
            yield f"{name}: {text}"
    if again:
        yield f"(sent again: {', '.join(again)})"


def in_words(exchange: Exchange, earlier: list[Json]) -> str:
    assert exchange.response and isinstance(exchange.response.body, dict)
    body, size = exchange.response.body, plural(len(turns_in(exchange.request)), "turn")
    if "error" in body:
        answer = [f"error {exchange.response.status}: {body['error']['message']}"]
    elif "choices" in body:
        answer = turn_lines(body["choices"][0]["message"])
    else:
        size += f", {body['usageMetadata']['promptTokenCount']} tokens"
        answer = turn_lines(body["candidates"][0]["content"])
    sent = [f"--> request {len(earlier) + 1} ({size})", *request_lines(exchange.request, earlier)]
    return "\n    ".join(sent) + "\n<-- " + "\n    ".join(answer) + "\n"


def in_json(exchange: Exchange, earlier: list[Json]) -> str:
    assert exchange.response
    request, response = (
        json.dumps(body, indent=2, ensure_ascii=False) for body in (exchange.request, exchange.response.body)
    )
    heading = f"--> request {len(earlier) + 1}: POST {exchange.path}"
    return f"{heading}\n{request}\n<-- {exchange.response.status}\n{response}\n"
