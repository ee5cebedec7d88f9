"""Finds function calls that a model wrote as text. Each family of models has its own way to write them."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]
Schemas = Mapping[str, Json]  # the JSON Schema of each function's parameters, by the function's name

# Markers that mean "a call starts here", and that ordinary text does not hold.
MARKER = re.compile(
    r"<tool_(calls?|use)>|<function(_calls?>|=)|<invoke name=|\[TOOL_(CALLS|REQUEST)\]|<\|python_tag\|>"
    r"|<[|\uff5c](tool.calls?|DSML|channel\|>commentary to=)"
)
END_MARKER = re.compile(r"\s*(</(tool_calls?|tool_use|function_calls?|function)>|\[END_TOOL_REQUEST\])")
PARAMETER = re.compile(r"\s*<parameter=([^\s<>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
OPENING_TAG = re.compile(r"\s*<([^\s<>/]+)>")
NOT_JSON = 'it is not valid JSON of the form {"name": ..., "arguments": {...}}'
UNPAIRED_TAGS = "its tags do not pair up. Close each argument, then the tool"


@dataclass(frozen=True)
class WrittenCall:
    start: int
    end: int
    name: str = ""
    args: Json | None = None  # None if the call cannot be read
    problem: str = ""  # why it cannot be read
    is_marked: bool = True  # it has tags or a marker, so it cannot be ordinary JSON or code


def find_calls(text: str, schemas: Schemas) -> Iterator[WrittenCall]:
    """Everything in the text that looks like a call, in order. It may be only a quotation."""
    names = "|".join(map(re.escape, schemas)) or "(?!)"
    starts = re.compile(
        rf"(?P<marked>{MARKER.pattern})|(?P<tags><(?:{names})>(?=\s*<))"
        rf"""|(?P<json>(?:\[\s*)?\{{\s*["'](?:name|arguments|parameters|type|function)["']\s*:)"""
        rf"|^[ \t/\[]*(?:(?:tools?|functions?)[./:] ?)?(?P<code>(?:{names})(?:\(|:?\s*\{{))",
        re.MULTILINE,
    )
    position = 0
    while found := starts.search(text, position):
        if found["marked"]:
            calls = _read_marked(text, found.start(), found.end(), schemas)
        elif found["tags"]:
            calls = [read_tags(text, found.start(), schemas)]
        elif found["json"]:
            calls = _read_plain_json(text, found.start(), schemas)
        else:
            calls = _read_code(text, found.start(), found.start("code"))
        yield from calls
        position = max(found.end(), calls[-1].end if calls else 0)


def _read_marked(text: str, start: int, position: int, schemas: Schemas) -> list[WrittenCall]:
    """A marker, then one of: JSON, `<function=NAME>` with parameters, or `NAME[ARGS]` with JSON."""
    named = re.compile(r"(?:<tool_call>\s*)?<function=([^\s<>]+)>|\[TOOL_CALLS\]\s*([\w.-]+)(?:\[ARGS\])?")
    if head := named.match(text, start):
        name = head[1] or head[2]
        args, end = _read_json(text, head.end())
        if args is None:
            args, end = _read_parameters(text, head.end(), schemas.get(name, {}))
        pairs = [(name, args)] if isinstance(args, dict) else []
    else:
        value, end = _read_json(text, position)
        pairs = _names_and_arguments(value)
    if not pairs:
        closing = END_MARKER.search(text, position)
        return [WrittenCall(start, closing.end() if closing else len(text), problem=NOT_JSON)]
    while closing := END_MARKER.match(text, end):
        end = closing.end()
    return [WrittenCall(start, end, name, args) for name, args in pairs]


def _read_plain_json(text: str, start: int, schemas: Schemas) -> list[WrittenCall]:
    """JSON without a marker is a call only if it names a declared function."""
    value, end = _read_json(text, start)
    if value is None:
        name = re.compile(r"""[\s\[{]*["']name["']\s*:\s*["']([^"']+)""").match(text, start)
        is_call = name and name[1] in schemas
        return [WrittenCall(start, len(text), problem=NOT_JSON, is_marked=False)] if is_call else []
    pairs = _names_and_arguments(value)
    is_all_there_is = not (text[:start] + text[end:]).strip() and isinstance(value, dict)
    if is_all_there_is and schemas and value.keys() == {"name", "arguments"}:
        return [WrittenCall(start, end, name, args) for name, args in pairs]  # even with a wrong name
    return [WrittenCall(start, end, name, args, is_marked=False) for name, args in pairs if name in schemas]


def _read_code(text: str, start: int, name_start: int) -> list[WrittenCall]:
    """A line of its own such as `read(path="a")` or `read{"path": "a"}`."""
    name = re.split(r"[\s:({]", text[name_start:], maxsplit=1)[0]
    args, end = _read_json(text, name_start + len(name) + text.startswith(f"{name}:", name_start))
    if isinstance(args, dict):
        return [WrittenCall(start, end, name, args, is_marked=False)]
    for line_end in list(re.compile(r"\)(\]?)[ \t]*$", re.MULTILINE).finditer(text, name_start))[:50]:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError):
            node = ast.parse(text[name_start : line_end.start(1)], mode="eval").body
            if not isinstance(node, ast.Call):
                break
            call = WrittenCall(start, line_end.end(), name, is_marked=False)
            values = [ast.literal_eval(value) for value in (*node.args, *(k.value for k in node.keywords))]
            if node.args:
                return [replace(call, problem="each argument needs its name")]
            return [replace(call, args=dict(zip((str(k.arg) for k in node.keywords), values, strict=True)))]
    return []


def _read_json(text: str, position: int) -> tuple[Any, int]:
    """The object or list that starts here, and where it ends. Python's spelling of it is accepted too."""
    if not (opening := re.compile(r"\s*(?:```\w*\s*)?(?=[\[{])").match(text, position)):
        return None, position
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
        fence = re.compile(r"\s*```").match(text, end) if "```" in opening[0] else None
        return value, fence.end() if fence else end
    closing = END_MARKER.search(text, position)
    end = closing.start() if closing else len(text)
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(text[opening.end() : end].strip()))), end
    return None, position


def _names_and_arguments(value: Any) -> list[tuple[str, Json]]:
    pairs = []
    for item in value if isinstance(value, list) else [value]:
        call = item.get("function", item) if isinstance(item, dict) else None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str) or "description" in call:
            return []  # with a description, it is a declaration
        others = {key: argument for key, argument in call.items() if key not in ("name", "type", "id")}
        args = next(
            (call[key] for key in ("arguments", "parameters", "args", "input") if key in call), others
        )
        if isinstance(args, str):
            args = _read_json(args, 0)[0]
        if not isinstance(args, dict):
            return []
        pairs.append((call["name"], args))
    return pairs


def _read_parameters(text: str, position: int, schema: Json) -> tuple[Json | None, int]:
    args = {}
    while parameter := PARAMETER.match(text, position):
        args[parameter[1]] = _typed(parameter[2], schema.get("properties", {}).get(parameter[1]))
        position = parameter.end()
    return (args if END_MARKER.match(text, position) else None), position


def read_tags(text: str, start: int, schemas: Schemas) -> WrittenCall:
    """`<tool><argument>value</argument></tool>`, with the tool's opening tag at `start`."""
    position = text.index(">", start) + 1
    tool = text[start + 1 : position - 1]
    properties, args = schemas[tool].get("properties") or {}, Json()
    while not (end := re.compile(rf"\s*</{re.escape(tool)}>").match(text, position)):
        opening = OPENING_TAG.match(text, position)
        closing = opening and _closing_tag(text, opening, tool, properties.keys() - args.keys())
        if not (opening and closing):
            return WrittenCall(start, len(text), tool, problem=UNPAIRED_TAGS)
        name, value = opening[1], text[opening.end() : closing.start()]
        # The last line end of a file is part of its content.
        value = value.removeprefix("\n") if name == "content" else value.strip("\n")
        args[name] = _typed(value, properties.get(name))
        position = closing.end()
    return WrittenCall(start, end.end(), tool, args)


def _closing_tag(text: str, opening: re.Match[str], tool: str, to_come: set[str]) -> re.Match[str] | None:
    """A value may hold tags, even its own. It ends where another argument, or the tool's end, follows."""
    own = re.escape(f"</{opening[1]}>")
    followers = "|".join(re.escape(f"<{name}>") for name in (f"/{tool}", *to_come - {opening[1]}))
    ends = re.compile(rf"{own}(?=\s*(?:{followers}))").search(text, opening.end())
    return ends or re.compile(own).search(text, opening.end())


def _typed(text: str, schema: Any) -> Any:
    """Between tags, everything is text. Read it as JSON unless the parameter takes a string."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if not any("string" in option.get("type", "") for option in options if isinstance(option, dict)):
        with suppress(ValueError):  # if it stays text, the model is told that its type is wrong
            return json.loads(text.lower() if text.strip() in ("True", "False") else text)
    return text
