"""The exercises from declaring the functions to the finished loop."""

import json
import random
import re

from course.checks.declarations import expect_declared, expect_names, expect_no_misspelt_key
from course.checks.functions import name_of_arguments
from course.files import put, text_of
from course.running.conversation import Conversation, converse, fresh_calculator, outline, talk
from course.running.program import Program
from course.running.scripted_model import costing, said_in
from course.running.words import word
from runtime.models.script import call, calls, reply, say

TRY_ONE_CALL = """
from google.genai import types
from call_function import call_function
print("It returned", call_function(types.FunctionCall(name="get_files_info", args={})))
"""
BROKEN_FUNCTION = """
def get_files_info(*_, **__):
    raise type("SurpriseError", (Exception,), {{}})({reason!r})
"""


def declarations(program: Program) -> None:
    fresh_calculator(program)
    wanted = {"get_file_content": f"{word()}.txt", "run_python_file": f"{word()}.py"}
    turn = calls(*((name, {"file_path": path}) for name, path in wanted.items()))
    run = talk(program, ["Look around", "--verbose"], [turn, say("Done.")], "makes two calls, with no text")
    expect_names(run, "get_files_info", "get_file_content", "write_file", "run_python_file")
    expect_declared(run, "get_files_info", {}, {"directory": "STRING"})
    expect_declared(run, "get_file_content", {"file_path": "STRING"}, {})
    expect_declared(run, "write_file", {"file_path": "STRING", "content": "STRING"}, {})
    expect_declared(run, "run_python_file", {"file_path": "STRING"}, {name_of_arguments(program): "ARRAY"})
    for name, path in wanted.items():
        line = f" - Calling function: {name}({{'file_path': '{path}'}})"
        run.expect(name in run.output and path in run.output, f"a line such as:\n{line}")
    program.compare_wording(run.output, f"Calling function: {name}")
    is_none_printed = "None" in run.output.splitlines()
    run.expect(not is_none_printed, "no None in the output, although a reply with only calls has no text")
    run = talk(program, ["Hello"], [say(answer := f"Hello, {word()}.")], "answers, with no calls")
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')


def dispatch(program: Program) -> None:
    fresh_calculator(program)
    note, listed, content, number = word(), word(), word(), random.randrange(1000, 9999)
    put(program.work / "note.txt", note)
    put(program.work / "pkg" / listed)
    read, done = ("get_file_content", {"file_path": "note.txt"}), say("Done.")
    turn = calls(
        read,
        ("get_files_info", {"directory": "pkg"}),
        ("run_python_file", {"file_path": "main.py", name_of_arguments(program): [f"{number} * 1001"]}),
    )
    run = talk(program, ["Look around", "--verbose"], [turn, done], "makes three calls in one reply")
    expect_no_misspelt_key(run, "get_files_info", "get_file_content", "write_file", "run_python_file")
    run.expect(note in run.output, f"the result of get_file_content, with {note}, in the output")
    run.expect(listed in run.output, f"the result of get_files_info, with {listed}, in the output")
    run.expect(
        str(number * 1001) in run.output, f"the result of run_python_file, {number * 1001}, in the output"
    )

    write = call("write_file", content=content, file_path="new.txt")
    run = talk(
        program, ["Write", "--verbose"], [write, done], "calls write_file, with content before file_path"
    )
    hint = "The arguments were passed by position. Pass them by name, with **."
    is_swapped = (program.work / content).exists()
    run.expect(not is_swapped, "a file new.txt", f"a file {content}", hint=hint, at="call_function.py")
    run.expect(text_of(program.work / "new.txt") == content, f'new.txt to hold "{content}"')
    run.expect(content in run.output, "the arguments of the call in the output, with --verbose")

    bare = reply({"functionCall": {"name": "get_files_info"}})
    model_does = "calls get_files_info with no arguments, so call.args is None"
    run = talk(program, ["Look around", "--verbose"], [bare, done], model_does)
    run.expect("note.txt" in run.output, "a listing, with note.txt, in the output")

    run = talk(program, ["Read the note"], [calls(read), done], "reads note.txt")
    run.expect("get_file_content" in run.output, "the line:  - Calling function: get_file_content")
    run.expect(note not in run.output, "no result in the output without --verbose")
    run.expect("note.txt" not in run.output, "no arguments in the output without --verbose")
    program.compare_wording(run.output, "Calling function: get_file_content")
    expect_the_models_mistakes_to_be_errors(program)

    # Nothing uses the returned value until the next exercise, so we ask for it here.
    put(program.home / "try_one_call.py", TRY_ONE_CALL)
    direct = program.main("try_one_call.py", [], {})
    direct.tried = 'call_function(types.FunctionCall(name="get_files_info"))'
    direct.expect(
        "It returned None" not in direct.output, "it to return the result", "None", at="call_function.py"
    )
    direct.expect(
        direct.output.count("note.txt") < 2, "no printed result, because verbose is False by default"
    )
    expect_any_exception_to_be_an_error(program)


def expect_any_exception_to_be_an_error(program: Program) -> None:
    file, reason = program.home / "functions" / "get_files_info.py", word()
    put(file, f"{text_of(file)}\n{BROKEN_FUNCTION.format(reason=reason)}")
    run = converse(program, ["Look around", "--verbose"], [call("get_files_info"), say("Done.")])
    run.tried += (
        f"\nThe check has made get_files_info raise SurpriseError({reason!r}), and the model calls it."
    )
    expected = f'a result such as "Error: {reason}" in the output'
    if run.ending.kind == "crash" and run.ending.data[0] == "SurpriseError":
        hint = "A function can raise any kind of exception. `except Exception` catches them all."
        run.fail(expected, "a crash", "call_function.py", hint)
    run.expect_an_ending()
    if not re.search(f"Error.*{reason}", run.output):
        run.fail(expected, run.output, "call_function.py")


def expect_the_models_mistakes_to_be_errors(program: Program) -> None:
    arguments, done, unknown, secret = ["Try things", "--verbose"], say("Done."), word(), word()
    run = talk(program, arguments, [call(unknown), done], f"calls {unknown}, which does not exist")
    lessons_text = f"Error: Unknown function: {unknown}"
    is_explained = "Error" in run.output and f"Error: '{unknown}'" not in run.output
    run.expect(is_explained, f"a result such as this in the output: {lessons_text}")
    program.compare_wording(run.output, lessons_text)

    mistake = call("get_file_content", path="main.py")
    hints = {"unexpected keyword argument 'path'": 'Catch this, and make the result "Error: ..." instead.'}
    run = talk(program, arguments, [mistake, done], "gets an argument's name wrong", crash_hints=hints)
    if not re.search(r"Error.*path", run.output):
        run.fail('a result with "Error:" and the reason, in the output', run.output)

    put(program.home / "secret.txt", secret)
    escape = call("get_file_content", file_path="secret.txt", working_directory=".")
    run = talk(program, arguments, [escape, done], "sets working_directory itself")
    hint = "The model's argument has replaced your working directory. Only your code may set it."
    run.expect(secret not in run.output, "no text from a file outside", hint=hint, at="call_function.py")


def results(program: Program) -> None:
    fresh_calculator(program)
    notes = {f"{word()}.txt": word() for _ in range(random.randint(2, 3))}
    for name, text in notes.items():
        put(program.work / name, text)
    put(program.work / "count.py", "open('count.txt', 'a').write('x')")
    prompt, answer = f"Compare the {word()} notes", f"They differ in {word()}."
    reads = [("get_file_content", {"file_path": name}) for name in notes]
    turn = calls(*reads, ("run_python_file", {"file_path": "count.py"}))
    model_does = f"reads {len(notes)} files and runs a script in one reply, then answers"
    run = talk(program, [prompt], [turn, say(answer)], model_does)
    run.expect_requests(2, "because the results must go back to the model")
    first, second = run.requests
    is_whole = prompt in said_in(second["contents"]) and len(run.results) == len(notes) + 1
    expected = "the whole conversation: user(text) model(functionCall, ...) user(functionResponse, ...)"
    run.expect(is_whole, expected, outline(second))
    for result, text in zip(run.results, notes.values(), strict=False):
        run.expect(text in result, f"a response with what the function returned, {text}", result or "nothing")
    count = len(text_of(program.work / "count.txt") or "")
    run.expect(count == 1, "each call to run once", f"a script that ran {count} times")
    for setting in ("systemInstruction", "tools"):
        is_same = first.get(setting) == second.get(setting)
        run.expect(is_same, f"the same {setting} in both requests", json.dumps(second.get(setting)))
    run.expect(answer in run.output, f'the text of the second response, "{answer}", in the output')


def loop(program: Program) -> None:
    fresh_calculator(program)
    notes = {f"{word()}.txt": word() for _ in range(random.randint(3, 5))}
    for name, text in notes.items():
        put(program.work / name, text)
    *others, last = notes
    read_last = {"functionCall": {"name": "get_file_content", "args": {"file_path": last}}}
    answer = f"The last note says {word()}."
    script = [call("get_file_content", file_path=name) for name in others]
    script += [reply({"text": "Let me look."}, read_last), say(answer)]
    model_does = (
        f'reads {len(notes)} files, one in each turn, says "Let me look." with the last, then answers'
    )
    run = talk(program, ["Read the notes"], script, model_does)
    has_stopped_at_text = len(run.requests) == len(notes) and "Let me look." in run.output
    hint = ""
    if has_stopped_at_text and run.exit_code == 0:
        hint = "A reply can hold text and a call. It is the answer only if it has no function calls."
    run.expect_requests(len(script), "one for each turn", hint)
    is_whole = len(run.results) == len(notes) and "Read the notes" in said_in(run.requests[-1]["contents"])
    expected = (
        f"the prompt and all {len(notes)} results in the last request, because the model remembers nothing"
    )
    run.expect(is_whole, expected, outline(run.requests[-1]))
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')
    run.expect_exit_code(0, "because the model has answered")
    program.compare_wording(run.output, "Final response:")

    # An earlier answer has just worked, so if this one fails, the cause is the limit.
    program.configure(MAX_ITERS=2)
    run = talk(program, ["Look around"], [call("get_files_info"), say(answer)], "answers in its second turn")
    run.tried += "\nThe check has changed config.MAX_ITERS to 2, which is just enough."
    run.expect_requests(2, "one for each turn")
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')
    run.expect_exit_code(0, "because an answer in the last turn is a success too")

    limit = random.randint(7, 9)
    program.configure(MAX_ITERS=limit)
    counts = random.sample(range(1000, 9999), 2)
    script = [costing(call("get_files_info"), counts[0], 1), costing(say(answer), counts[1], 1)]
    run = talk(program, ["Look around", "--verbose"], script, "answers in its second turn")
    for count in counts:
        run.expect(str(count) in run.output, f'the counts of every turn, such as "Prompt tokens: {count}"')

    script = [call("get_files_info") for _ in range(limit)]
    because = f"because the check has changed config.MAX_ITERS to {limit}"
    run = talk(program, ["Never stop"], script, "never stops calling", stop_because=because)
    run.expect_requests(limit, because)
    expect_the_limit_to_fail(program, run, limit)


def expect_the_limit_to_fail(program: Program, run: Conversation, limit: int) -> None:
    message, last_line = f"Maximum iterations ({limit}) reached.", run.output.strip().split("\n")[-1]
    run.expect(last_line and "get_files_info" not in last_line, f"at the end, a message such as: {message}")
    run.expect_exit_code(1, "because a run that reaches the limit has failed")
    program.compare_wording(run.output, message)
