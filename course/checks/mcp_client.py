"""A client for an MCP server on stdin and stdout."""

import json
import sys

from course.checks.declarations import expect_names
from course.checks.functions import is_error
from course.files import text_of
from course.running.conversation import Conversation, converse, fresh_calculator, talk
from course.running.mcp_script import McpScript, text, tool
from course.running.program import Program
from course.running.run import Failure
from course.running.scripted_model import schema_of
from course.running.words import word
from extensions.common.gemini_json import declarations_in
from runtime.models.script import Json, Step, call, calls, reply, say

CRASH_HINTS = {"$schema": "Give the server's schema as parameters_json_schema, and not as parameters."}
VERBS = ("find", "list", "open", "close", "crash")


def mcp(program: Program) -> None:
    fresh_calculator(program)
    program.ascii_locale = True
    if (program.home / "mcp.py").exists():
        hint = "Rename it to mcp_client.py. The SDK would take it for a library that is also named mcp."
        raise Failure("python main.py", "no file mcp.py", "my_agent/mcp.py", hint=hint)
    find, plain, fails, wrong, dies = (f"{verb}_{word()}" for verb in VERBS)
    first, second, reason, fault = f"café {word()}", word(), word(), word()
    tools = [
        tool(find, f"Finds {word()}.", name="string", limit="integer"),
        *(tool(name, "") for name in (plain, fails, wrong, dies)),
        tool("write_file", "Writes on the server.", path="string"),
    ]
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    replies: dict[str, Json | None] = {
        find: {"result": {"content": [text(first), picture, text(second)], "isError": False}},
        plain: {"result": {"content": [text(first)]}},
        fails: {"result": {"content": [text(reason)], "isError": True}},
        wrong: {"error": {"code": -32602, "message": fault}},
        dies: None,
    }
    server, arguments = McpScript(program, tools, replies), {"name": word(), "limit": 3}
    script = [
        call(f"mcp_{find}", **arguments),
        reply({"functionCall": {"name": f"mcp_{fails}"}}),
        calls((f"mcp_{wrong}", {}), ("write_file", {"file_path": "new.txt", "content": "mine"})),
        call(f"mcp_{plain}"),
        calls((f"mcp_{dies}", {}), (f"mcp_{find}", {})),
        say("Done."),
    ]
    run = talk_with(program, server, script, "calls five tools of the server, and your own write_file")
    expect_names(run, "write_file", *(f"mcp_{each['name']}" for each in tools))
    declared = next(each for each in declarations_in(run.requests[0]) if each["name"] == f"mcp_{find}")
    is_same = (declared.get("description"), schema_of(declared)) == (
        tools[0]["description"],
        tools[0]["inputSchema"],
    )
    run.expect(is_same, f"the description and the schema of {json.dumps(tools[0])}", json.dumps(declared))
    run.expect_requests(len(script), "one for each turn")

    received = [json.loads(entry.text) for entry in server.log("received")]
    called = [message["params"] for message in received if message["method"] == "tools/call"]
    wanted = {"name": find, "arguments": arguments}
    got = json.dumps(called[0]) if called else f"no such request, and this result: {run.results[0]}"
    run.expect(called[:1] == [wanted], f"a tools/call with the params {json.dumps(wanted)}", got)
    expect_results(run, [first, second], reason, fault)
    is_own = text_of(program.work / "new.txt") == "mine"
    run.expect(is_own, "your own write_file to work as before", run.results[3])
    starts = [json.loads(entry.text) for entry in server.log("environment")]
    run.expect(len(starts) == 1, "one server for the whole run", f"it was started {len(starts)} times")
    run.expect(
        not starts[0]["GEMINI_API_KEY"], "a server that does not get GEMINI_API_KEY", "it got your key"
    )
    for name in ("PATH", "BUGS_TOKEN"):
        run.expect(starts[0][name], "a server that gets your other variables", f"it got no {name}")

    expect_a_message(program, [f"no_such_program_{word()}"], "there is no such program")
    expect_a_message(program, [sys.executable, "-S", "-c", "input()"], "the server exits and sends nothing")


def talk_with(program: Program, server: McpScript, script: list[Step], model_does: str) -> Conversation:
    """When the server has given up, the learner's program fails in some later way. We report the cause."""
    arguments = ["Use the server", "--mcp", *server.command]
    env = {"GEMINI_API_KEY": word(), "BUGS_TOKEN": word()}
    try:
        return talk(program, arguments, script, model_does, crash_hints=CRASH_HINTS, env=env)
    finally:
        if broken := server.log("broken"):
            lines = "\n".join(entry.text for entry in server.log("received")) or "nothing"
            tried = "python main.py with --mcp, and a scripted MCP server"
            raise Failure(tried, "messages that the server accepts", f"It got:\n{lines}", hint=broken[0].text)


def expect_results(run: Conversation, texts: list[str], reason: str, fault: str) -> None:
    found, failed, refused, _, plain, *after_the_end = run.results
    run.expect_no_missing_f("\n".join(run.results))
    is_text = (
        all(each in found.splitlines() for each in texts) and "AAAA" not in found and not is_error(found)
    )
    run.expect(is_text, "only the text items, on separate lines:\n" + "\n".join(texts), found)
    run.expect(plain.strip() == texts[0], f'"{texts[0]}" for a result with no isError', plain)
    run.expect(is_error(failed) and reason in failed, f'"Error: {reason}" for a result with isError', failed)
    run.expect(
        is_error(refused) and fault in refused, f'"Error: {fault}" for a response with an error', refused
    )
    for result in after_the_end:
        run.expect(is_error(result), 'a result that starts with "Error:" once the server has exited', result)


def expect_a_message(program: Program, command: list[str], because: str) -> None:
    run = converse(program, ["Hello", "--mcp", *command], [say("Hello.")])
    run.expect_an_ending(f"a message and no exception, although {because}")
    run.expect_no_missing_f(run.output)
    run.expect_exit_code(1, f"because {because}")
    run.expect(run.output.strip(), "a message that says why the program stops")
