"""The same loop, against an OpenAI-compatible server."""

import ast
import json
import random
import sys

from course.checks.calling import expect_the_limit_to_fail
from course.checks.functions import is_error, name_of_arguments
from course.files import put, text_of
from course.running.conversation import SERVER_URL, Conversation, fresh_calculator, talk
from course.running.program import Program
from course.running.words import word
from extensions.common.gemini_json import declarations_in
from runtime.models.script import Json, Step, call, calls, http_error, reply, say

FILE = "other_provider.py"


def other_provider(program: Program) -> None:
    fresh_calculator(program)
    program.require(FILE, f"python {FILE}")
    prompt, model, key, gemini_key, marker = f"Copy {word()}", word(), word(), word(), f"You are {word()}."
    program.configure("prompts.py", system_prompt=marker)

    env = {"AGENT_API_KEY": key, "GEMINI_API_KEY": gemini_key}

    def chat(script: list[Step], model_does: str, *flags: str, because: str = "") -> Conversation:
        arguments = [prompt, "--base-url", f"{SERVER_URL}/v1", "--model", model, *flags]
        because = because or "because the model has answered"
        run = talk(program, arguments, script, model_does, stop_because=because, file=FILE, env=env)
        run.expect_requests(len(script), "one for each turn")
        expect_the_whole_history(run)
        return run

    note, content, answer = word(), word(), f"It says {word()}."
    put(program.work / "note.txt", note)
    write = {"id": word(), "name": "write_file", "args": {"content": content, "file_path": "new.txt"}}
    script = [
        calls(("get_file_content", {"file_path": "note.txt"}), ("get_files_info", {})),
        reply({"text": "Let me write."}, {"functionCall": write}),
        say(answer),
    ]
    run = chat(script, 'makes two calls, says "Let me write." with a third, and then answers')
    expect_only_the_standard_library(program, run)
    expect_the_address_and_headers(run, key, gemini_key)
    first = run.requests[0]
    run.expect(first.get("model") == model, f'"model": "{model}" in the body', json.dumps(first.get("model")))
    opening = [{"role": "system", "content": marker}, {"role": "user", "content": prompt}]
    run.tried += f'\nThe check has changed system_prompt in prompts.py to "{marker}"'
    run.expect(first["messages"] == opening, json.dumps(opening), json.dumps(first["messages"]))
    expect_tools(run, name_of_arguments(program))
    advise_on_descriptions(program, run)
    run.expect(note in run.results[0], f"the text of note.txt, {note}, as the first result", run.results[0])
    run.expect(text_of(program.work / "new.txt") == content, f'new.txt to hold "{content}"', run.results[2])
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')
    run.expect(note not in run.output, "no result in the output without --verbose")
    run.expect_exit_code(0, "because the model has answered")

    broken = {"id": word(), "type": "function", "function": {"name": "get_files_info", "arguments": "{pkg"}}
    message = {"role": "assistant", "content": None, "tool_calls": [broken]}
    script = [Step({"choices": [{"message": message}]}), call("get_file_content", file_path="note.txt")]
    run = chat([*script, say(answer)], "sends arguments that are not JSON, then reads a file", "--verbose")
    run.expect(is_error(run.results[0]), 'a result that starts with "Error:"', run.results[0])
    run.expect_no_missing_f(run.results[0])
    run.expect(note in run.output, f"each result, such as {note}, in the output with --verbose")

    limit = random.randint(3, 5)
    program.configure(MAX_ITERS=limit)
    because = f"because the check has changed config.MAX_ITERS to {limit}"
    run = chat([call("get_files_info") for _ in range(limit)], "never stops calling", because=because)
    expect_the_limit_to_fail(program, run, limit)

    reason, because = f"No model named {word()}", "because the request has failed"
    run = chat([http_error(404, reason)], f"says 404: {reason}", because=because)
    run.expect_exit_code(1, because)
    run.expect(reason in run.output, f'the message of the server, "{reason}", in the output')
    del env["AGENT_API_KEY"]
    run = chat([Step(None)], "closes the connection with no response", because=because)
    header = run.server.exchanges[0].headers.get("authorization", "").replace(gemini_key, "your Gemini key")
    run.expect(not header, "no Authorization header, because AGENT_API_KEY is not set", header)
    run.expect_exit_code(1, because)
    run.expect(run.output.strip(), "a message that says why the program stops")


def expect_only_the_standard_library(program: Program, run: Conversation) -> None:
    allowed = sys.stdlib_module_names | {entry.stem for entry in program.home.iterdir()}
    for file, node in program.source.nodes(FILE):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = (
                [node.module or ""] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
            )
            for module in modules:
                expected, line = (
                    "imports from the standard library and your own files",
                    (str(file), node.lineno),
                )
                run.expect(module.split(".")[0] in allowed, expected, f"an import of {module}", at=line)


def expect_the_address_and_headers(run: Conversation, key: str, gemini_key: str) -> None:
    path, headers = run.server.exchanges[0].path, run.server.exchanges[0].headers
    run.expect(
        gemini_key not in str(headers), "no Gemini key, because this is another server", "your Gemini key"
    )
    run.expect(path == "/v1/chat/completions", "a request to /v1/chat/completions", path)
    for name, value in [("Content-Type", "application/json"), ("Authorization", f"Bearer {key}")]:
        found = headers.get(name.lower(), "no such header")
        run.expect(found.startswith(value), f'the header "{name}: {value}" (AGENT_API_KEY is {key})', found)


def expect_the_whole_history(run: Conversation) -> None:
    """Each request is the one before it, then the model's message, then a tool message for each call."""
    for request in run.requests:
        run.expect(isinstance(request.get("messages"), list), '"messages" in the body', json.dumps(request))
    for exchange, request in zip(run.server.exchanges, run.requests[1:], strict=False):
        assert exchange.response and isinstance(exchange.response.body, dict)
        earlier, messages = exchange.request["messages"], request["messages"]
        made = exchange.response.body["choices"][0]["message"]["tool_calls"]
        wanted = [("assistant", None, made), *(("tool", call["id"], None) for call in made)]
        added = [message for message in messages[len(earlier) :] if isinstance(message, dict)]
        found = [(each.get("role"), each.get("tool_call_id"), each.get("tool_calls")) for each in added]
        is_right = found == wanted and all(isinstance(each.get("content"), str) for each in added[1:])
        expected = (
            "the earlier messages, then the model's message unchanged, then for each call a message with "
            'the role "tool", its tool_call_id, and the result as content'
        )
        got = "\n".join(map(json.dumps, messages))
        run.expect(messages[: len(earlier)] == earlier and is_right, expected, got)


def expect_tools(run: Conversation, arguments: str) -> None:
    tools = run.requests[0].get("tools") or []
    text = {"type": "string"}
    parameters = {
        "type": "object",
        "properties": {"file_path": text, arguments: {"type": "array", "items": text}},
        "required": ["file_path"],
    }
    wanted = {"type": "function", "function": {"name": "run_python_file", "parameters": parameters}}
    for name in ("get_files_info", "get_file_content", "write_file", "move_file", "run_python_file"):
        tool: Json = next((tool for tool in tools if contains(tool, {"function": {"name": name}})), {})
        run.expect(tool, f'in "tools", an item whose "function" has the name {name}', json.dumps(tools))
        run.expect(tool["function"].get("description"), f"a description of {name}", json.dumps(tool))
    has_null = ": null" in json.dumps(tools)
    run.expect(not has_null, "no null in a tool, because a strict server refuses it", json.dumps(tools))
    run.expect(contains(tool, wanted), f"a tool that includes {json.dumps(wanted)}", json.dumps(tool))


def advise_on_descriptions(program: Program, run: Conversation) -> None:
    to_gemini = talk(program, ["Hello"], [say("Hello.")], "answers")
    after = json.dumps(run.requests[0].get("tools"))
    before = json.dumps([each for each in declarations_in(to_gemini.requests[0]) if each["name"] in after])
    if after.count('"description":') < before.count('"description":'):
        program.advice.append("Your parameters have descriptions in main.py's request, but not in this one.")


def contains(found: object, wanted: object) -> bool:
    """Like ==, except that a dictionary may have more keys."""
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(contains(found.get(key), wanted[key]) for key in wanted)
    return found == wanted
