"""From declaring the functions to a loop that fixes the calculator."""

import random

from course.checks.functions import expect_error, is_error
from course.files import put, text_of
from course.running.conversation import TURNS, Conversation, fresh_calculator, outline, talk
from course.running.program import Program
from course.running.scripted_model import costing, said_in, schema_of, type_of
from course.running.words import word
from runtime.models.gemini_json import declarations_in
from runtime.models.script import Json, call, calls, reply, say

DISPATCH = r"def call_function"


def expect_declared(run: Conversation, name: str, required: Json, optional: Json) -> None:
    """`required` and `optional` give each parameter's type."""
    declared = {found.get("name"): found for found in declarations_in(run.requests[0])}
    hint = "Put each schema in available_functions, and pass tools=[available_functions] in the config."
    names = f"declarations of {', '.join(map(str, declared)) or 'nothing'}"
    run.expect_sent(name in declared, f"a declaration of {name}", hint, names, r"function_declarations")

    schema, near = schema_of(declared[name]), rf"""name\s*=\s*["']{name}"""
    kinds = {key: type_of(value) for key, value in (schema.get("properties") or {}).items()}
    hint = "Leave working_directory out. If the model could choose it, the guard would guard nothing."
    run.expect_sent("working_directory" not in kinds, "no working_directory parameter", hint, kinds, near)
    hint = "Declare each parameter under the name that your Python function gives it, with its type."
    for key, kind in (required | optional).items():
        run.expect_sent(kinds.get(key) == kind, f"{name} to declare {key}, of type {kind}", hint, kinds, near)
    listed = sorted(schema.get("required") or [])
    hint = "List in required= the parameters that have no default, and only those."
    run.expect_sent(listed == sorted(required), f"{name} to require {sorted(required)}", hint, listed, near)
    hint = "The description is all that the model knows of a function."
    run.expect_sent(declared[name].get("description"), f"a description of {name}", hint, "none", near)


def declarations(program: Program) -> None:
    fresh_calculator(program)
    name = random.choice(["get_file_content", "run_python_file"])
    script = [call(name, file_path="main.py"), say("Done.")]
    hint = "Is tools a list, as in tools=[available_functions]? Do you allow for a reply with no text?"
    run = talk(program, [f"Look at {word()}"], script, f"calls {name}", if_it_crashes=hint)
    expect_declared(run, "get_files_info", {}, {"directory": "STRING"})
    expect_declared(run, "get_file_content", {"file_path": "STRING"}, {})
    expect_declared(run, "write_file", {"file_path": "STRING", "content": "STRING"}, {})
    expect_declared(run, "run_python_file", {"file_path": "STRING"}, {"arguments": "ARRAY"})
    hint = "A reply that calls a function has no text. Print each of response.function_calls."
    run.expect(f"Calling function: {name}" in run.output, f'"Calling function: {name}" in the output', hint)


def dispatch(program: Program) -> None:
    fresh_calculator(program)
    note, listed, content, number = word(), word(), word(), random.randrange(1000, 9999)
    put(program.work / "note.txt", note)
    put(program.work / "pkg" / listed)
    read, done, at = ("get_file_content", {"file_path": "note.txt"}), say("Done."), program.search(DISPATCH)
    turn = calls(
        read,
        ("get_files_info", {"directory": "pkg"}),
        ("run_python_file", {"file_path": "main.py", "arguments": [f"{number} * 1001"]}),
        ("write_file", {"file_path": "new.txt", "content": content}),
    )
    run = talk(program, ["Tidy up", "--verbose"], [turn, done], "calls all four functions in one reply")
    hint = "Run the function with config.WORKING_DIR and the call's args. With --verbose, print its result."
    run.expect(note in run.output, f'the text of note.txt, "{note}", in the output', hint, at=at)
    hint = "One reply can hold several calls. Run every one, each with its own function."
    run.expect(listed in run.output, f"the listing of pkg, with {listed}, in the output", hint, at=at)
    run.expect(str(number * 1001) in run.output, f"the calculator's result, {number * 1001}", hint, at=at)
    run.expect(text_of(program.work / "new.txt") == content, f'new.txt to hold "{content}"', hint, at=at)

    bare = reply({"functionCall": {"name": "get_files_info"}})
    hint = "call.args is None when the model gives no arguments. Use `call.args or {}`."
    story = "calls get_files_info with no arguments"
    run = talk(program, ["Look around", "--verbose"], [bare, done], story, if_it_crashes=hint)
    run.expect("note.txt" in run.output, "a listing, with note.txt", hint, at=at)

    unknown, secret = word(), word()
    put(program.home / "secret.txt", secret)
    slips = calls(
        (unknown, {}),
        ("get_file_content", {"path": "main.py"}),
        ("get_file_content", {"file_path": "secret.txt", "working_directory": "."}),
    )
    story = f"calls {unknown}, which does not exist; then misnames an argument; then sets working_directory"
    hint = 'Models make mistakes. Turn an unknown name or a wrong argument into an "Error: ..." result.'
    run = talk(program, ["Try things", "--verbose"], [slips, done], story, if_it_crashes=hint)
    hint += " With --verbose, print that result too: an early return skips the print."
    run.expect(f"Unknown function: {unknown}" in run.output, f"Unknown function: {unknown}", hint, at=at)
    hint = "The working directory is yours to set. The model's arguments must never replace it."
    run.expect(secret not in run.output, "no text from a file outside", hint, at=at)

    run = talk(program, ["Read the note"], [calls(read), done], "reads note.txt")
    line = "Calling function: get_file_content"
    run.expect(line in run.output, f'"{line}"', "Name each call, with or without --verbose.", at=at)
    hint, at = "Print results only with --verbose.", run.line_of("print", note)
    run.expect(note not in run.output, "no result in the output", hint, at=at)


def results(program: Program) -> None:
    fresh_calculator(program)
    notes = {f"{word()}.txt": word() for _ in range(random.randint(2, 3))}
    for name, text in notes.items():
        put(program.work / name, text)
    prompt, answer = f"Compare the {word()} notes", f"They differ in {word()}."
    turn = calls(*(("get_file_content", {"file_path": name}) for name in notes))
    run = talk(program, [prompt], [turn, say(answer)], f"reads {len(notes)} files in one reply, then answers")
    run.expect_requests(2, "Send the results back, in a second request.")
    sent = run.requests[1]
    hint = "Send the whole conversation: the prompt, the model's turn, then a turn of function responses."
    is_whole = prompt in said_in(sent["contents"]) and len(run.results) == len(notes)
    run.expect_sent(
        is_whole, "user(text) model(functionCall, ...) user(functionResponse, ...)", hint, outline(sent)
    )
    for result, text in zip(run.results, notes.values(), strict=True):
        hint = "Put what the function really returned in the response, as {'result': text}."
        run.expect_sent(text in result, f'a result with "{text}"', hint, result, r"(?i)function_?response\(")
    run.expect(answer in run.output, f'"{answer}" in the output', "Print the text of the second response.")


def loop(program: Program) -> None:
    fresh_calculator(program)
    notes = {f"{word()}.txt": word() for _ in range(random.randint(3, 5))}
    for name, text in notes.items():
        put(program.work / name, text)
    first, *others = notes
    aside = reply(
        {"text": "Let me look."}, {"functionCall": {"name": "get_file_content", "args": {"file_path": first}}}
    )
    answer = f"The trail ends at {word()}."
    script = [*(call("get_file_content", file_path=name) for name in others), aside, say(answer)]
    program.configure(MAX_ITERS=len(script))
    story = f'reads {len(notes)} files, one in each turn, says "Let me look." with the last, then answers'
    run = talk(program, ["Follow the trail"], script, story)
    run.tried += f"\nconfig.MAX_ITERS is {len(script)}, which is just enough."
    hint = "Ask again for as long as the reply has function calls, up to config.MAX_ITERS requests."
    if len(run.requests) == len(notes) and "Let me look." in run.output:
        hint = "A reply can hold text and a call. It is the answer only if it has no function calls."
    run.expect_requests(len(script), hint)
    hint = "The model remembers nothing. Keep one list of messages, and only ever append to it."
    has_all = len(run.results) == len(notes)
    run.expect_sent(
        has_all, f"all {len(notes)} results in the last request", hint, outline(run.requests[-1]), TURNS
    )
    run.expect(answer in run.output, f'"{answer}" in the output', "Print the answer when it comes.")
    hint = "An answer is a success, even in the last turn. Return from the loop."
    run.expect(run.exit_code == 0, "exit code 0", hint, f"exit code {run.exit_code}")

    limit = random.randint(7, 9)
    program.configure(MAX_ITERS=limit)
    counts = random.sample(range(1000, 9999), 2)
    script = [costing(call("get_files_info"), counts[0], 1), costing(say(answer), counts[1], 1)]
    run = talk(
        program, ["Look around", "--verbose"], script, "answers in its second turn, with turns to spare"
    )
    for line in (f"Prompt tokens: {count}" for count in counts):
        run.expect(line in run.output, f'"{line}"', "With --verbose, print the token counts in every turn.")

    hint = "Make config.MAX_ITERS requests at most. The check changes that constant."
    story = f"never stops calling, and config.MAX_ITERS is {limit}"
    run = talk(
        program, ["Never stop"], [call("get_files_info") for _ in range(limit)], story, if_it_asks_on=hint
    )
    run.expect_requests(limit, hint)
    message = f"Maximum iterations ({limit}) reached"
    run.expect(message in run.output, f'"{message}."', "Say why you stopped.")
    hint = "A run that hit the limit has failed. sys.exit(message) prints it and exits with 1."
    run.expect(run.exit_code == 1, "exit code 1", hint, f"exit code {run.exit_code}")


def calculator(program: Program) -> None:
    fresh_calculator(program)
    source = program.work / "pkg" / "calculator.py"
    sound, operator, wrong = text_of(source), random.choice("+-"), random.randint(3, 9)
    fresh_calculator(program, operator, wrong)
    broken, old, new = text_of(source), f'"{operator}": {wrong}', f'"{operator}": 1'
    script = [
        call("get_file_content", file_path="pkg/calculator.py"),
        call("write_file", file_path="pkg/calculator.py", content=new, old_content=old),
        call("run_python_file", file_path="tests.py"),
        say("Fixed."),
    ]
    run = talk(
        program, ["Fix the calculator"], script, f"reads it, replaces {old} with {new}, and runs the tests"
    )
    expect_declared(
        run, "write_file", {"file_path": "STRING", "content": "STRING"}, {"old_content": "STRING"}
    )
    run.expect_requests(len(script), "Your loop must work first: check loop.")
    hint = "With old_content, read the file, replace that passage with content, and write the whole back."
    if not text_of(source):
        hint = 'Opening a file with "w" empties it at once. Read it first.'
    got = f"the result: {run.results[1]}\nand a file that starts: {(text_of(source) or '')[:80]!r}"
    if text_of(source) == broken:
        got = f"the result: {run.results[1]}\nand a file that is unchanged"
        hint += " str.replace changes nothing in place: it returns the new text."
    run.expect_sent(text_of(source) == sound, "that one change in the file", hint, got, r"def write_file")
    hint = "The file is fixed, so the fault is in running it: check running."
    run.expect_sent("OK" in run.results[2], "the tests to pass", hint, run.results[2], r"def run_python_file")

    twice = word()
    text = f"{twice} and {twice}\n"
    notes = put(program.work / "notes.txt", text)
    for old, because, hint in [
        (twice, "it occurs twice", "Count the matches. With more than one, you cannot know which was meant."),
        (word(), "it is not in the file", "str.replace is silent when it finds nothing. Count the matches."),
    ]:
        run = expect_error(program, "write_file", "notes.txt", "new", old, because=because, hint=hint)
        hint = "Decide before you open the file for writing, which empties it."
        run.expect(text_of(notes) == text, "the file unchanged", hint, repr(text_of(notes)))
    hint = "A file that does not exist cannot be edited."
    expect_error(
        program, "write_file", "absent.txt", "new", "old", because="there is no such file", hint=hint
    )
    run = program.call("write_file", "notes.txt", twice)
    hint = "Without old_content, write the whole file as before."
    run.expect(text_of(notes) == twice, f'notes.txt to hold "{twice}"', hint, repr(text_of(notes)))


def fifth_function(program: Program) -> None:
    fresh_calculator(program)
    old, new, text = f"{word()}.txt", f"{word()}/{word()}.txt", word()
    put(program.work / old, text)
    run = program.call("move_file", old, new, if_it_crashes="Create the destination's missing folders first.")
    hint = "Really move it: create the missing folders, then rename."
    has_moved = text_of(program.work / new) == text and not (program.work / old).exists()
    run.expect(
        has_moved, f"the file at {new}, and gone from {old}", hint, f"it is not\nIt returned: {run.text}"
    )
    run.expect(run.text and not is_error(run.text), "a message that it was moved", "Say what you did.")

    outside = put(program.home / "outside.txt", word())
    both = "There are two paths, and each needs the guard."
    for source, destination, because, hint in [
        (new, "../taken.txt", "the destination is outside", both),
        ("../outside.txt", "brought.txt", "the source is outside", both),
        (
            new,
            "main.py",
            "main.py exists",
            "A move must not destroy a file. Refuse if the destination exists.",
        ),
        ("absent.txt", "found.txt", "there is no such file", "See that the source is a file."),
    ]:
        run = expect_error(program, "move_file", source, destination, because=because, hint=hint)
        run.expect((program.work / new).exists() and outside.exists(), "nothing moved", hint, "a moved file")

    script = [call("move_file", source=new, destination=old), say("Moved.")]
    run = talk(program, ["Move it back"], script, "calls move_file")
    expect_declared(run, "move_file", {"source": "STRING", "destination": "STRING"}, {})
    hint = "Declaring a function only tells the model. call_function must know it too."
    run.expect_sent(text_of(program.work / old) == text, f"the file at {old}", hint, run.results, DISPATCH)
