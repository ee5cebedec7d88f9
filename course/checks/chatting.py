"""The exercises in which the user types: follow-up prompts, and approvals."""

import json

from course.checks.functions import is_error, name_of_arguments
from course.checks.hardening import add_function
from course.files import put, text_of
from course.running.conversation import Conversation, converse, fresh_calculator, outline, talk
from course.running.program import Program
from course.running.scripted_model import said_in
from course.running.words import word
from runtime.models.script import Json, call, calls, http_error, say

END_OF_INPUT = {"EOFError": "input() raises EOFError when the input has ended. Catch it."}
CALL_WITH_NO_FLAGS = """
from google.genai import types
from call_function import call_function
call_function(types.FunctionCall(name="write_file", args={"file_path": "plain.txt", "content": "x"}))
"""


def chat(program: Program) -> None:
    fresh_calculator(program)
    program.ascii_locale = True
    put(program.work / "note.txt", f"café {word()}")
    expect_follow_ups(program)
    expect_a_saved_history(program)

    for text in (f"My notes on {word()}", '[{"note": 1}]'):
        notes = put(program.home / "notes.txt", text)
        run = converse(program, ["Hello", "--history", notes.name], [say("Hello.")])
        run.tried += f"\nnotes.txt holds {text!r}, which is not a history."
        run.expect(text_of(notes) == text, "no change to notes.txt", f"it holds {text_of(notes)!r}")
        run.expect_an_ending()
        run.expect_no_missing_f(run.output)
        run.expect_requests(0, "because the history cannot be read")
        run.expect_exit_code(1, "because the history cannot be read")
        run.expect("notes.txt" in run.output, "a message that names notes.txt")


def expect_follow_ups(program: Program) -> None:
    prompts, answers = [f"Read {word()}", word(), word()], [word(), word(), word()]
    read = call("get_file_content", file_path="note.txt")
    run = talk(
        program,
        [prompts[0], "--chat"],
        [read, *map(say, answers)],
        "reads a file and answers, and then answers each follow-up",
        stop_because="because an empty line ends the chat",
        crash_hints=END_OF_INPUT,
        typed=[*prompts[1:], "", "Too late"],
    )
    run.expect_requests(4, "two for the first prompt and one for each follow-up")
    for number in (1, 2):
        expect_to_continue(run, run.requests[number], answers[number - 1], prompts[number], number + 1)
    for answer, typed in zip(answers, run.events_of("typed"), strict=False):
        shown = "".join(event.data for event in run.events_of("print") if event.time < typed.time)
        run.expect(answer in shown, f'the answer "{answer}" in the output, before the next question')
    run.expect(len(run.events_of("typed")) == 3, "no question after the empty line", "one more question")
    run.expect_exit_code(0, "because the user has ended the chat")

    program.configure(MAX_ITERS=2)
    script = [call("get_files_info"), say("One."), call("get_files_info"), say("Two.")]
    model_does = "needs two turns for each prompt, and the check has changed config.MAX_ITERS to 2"
    run = talk(program, ["Look", "--chat"], script, model_does, crash_hints=END_OF_INPUT, typed=["Again"])
    run.expect_requests(4, "two for each prompt")
    run.expect_exit_code(0, "because the user has ended the chat")


def expect_a_saved_history(program: Program) -> None:
    file, prompts, answers = f"{word()}.json", [word(), word(), word()], [word(), word(), word()]
    read = call("get_file_content", file_path="note.txt")
    script = [read, say("Read."), say(answers[0]), http_error(400, "Bad luck.")]
    arguments = [prompts[0], "--chat", "--history", file]
    model_does = "reads a file and answers twice. The next follow-up gets the error 400, on purpose"
    run = talk(program, arguments, script, model_does, typed=["Go on", "And then?"])
    is_saved = (program.home / file).is_file()
    run.expect(is_saved, f"a file {file}, saved after the first answer", "no such file")

    run.expect_requests(len(script), "one for each of these replies")
    earlier = run.requests[2]
    for number in (1, 2):
        tried = run.tried.split("\n")[0]
        run = talk(program, [prompts[number], "--history", file], [say(answers[number])], "answers")
        run.tried += f"\nBefore that, the check ran: {tried}"
        expect_to_continue(run, earlier, answers[number - 1], prompts[number], 0)
        earlier = run.requests[0]


def expect_to_continue(run: Conversation, earlier: Json, answer: str, prompt: str, number: int) -> None:
    """This request of the run must hold all of the earlier one, then its answer, and then the prompt."""
    request = run.requests[number]
    turns, old = request["contents"], earlier["contents"]
    expected = f'the whole history, {outline(earlier)} model(text), and then the prompt "{prompt}"'
    is_whole = len(turns) > len(old) + 1 and said_in([turns[len(old)]]) == answer
    run.expect(is_whole, expected, outline(request))
    run.expect(said_in(turns[-1:]).strip() == prompt, expected, f"the last turn {json.dumps(turns[-1])}")
    for before, now in zip(old, turns, strict=False):
        run.expect(
            before == now, f"each earlier turn unchanged, such as {json.dumps(before)}", json.dumps(now)
        )


def approval(program: Program) -> None:
    fresh_calculator(program)
    put(program.work / "setup.py", "open('ran.txt', 'w').close()")
    arguments = {name_of_arguments(program): [argument := word()]}
    content, reason, answer = word(), f"you should ask in {word()}.MD", f"It is {word()}."
    write = ("write_file", {"file_path": "new.txt", "content": content})
    script = [
        calls(("get_file_content", {"file_path": "lorem.txt"}), ("get_files_info", {})),
        calls(write, ("run_python_file", {"file_path": "setup.py", **arguments})),
        say(answer),
    ]
    model_does = "reads and lists. Then, in one reply, it writes new.txt and runs setup.py"
    run = talk(program, ["Set up", "--confirm"], script, model_does, typed=[reason, "y"])
    run.expect_requests(len(script), "one for each turn")
    questions = len(run.events_after(0, "typed")), run.events_after(1, "typed")
    run.expect(not questions[0], "no question before reading or listing", f"{questions[0]} of them")
    expected = "two questions, one for write_file and one for run_python_file"
    run.expect(len(questions[1]) == 2, expected, str(len(questions[1])))
    shown = "".join(event.data for event in run.events_of("print") if event.time < questions[1][0].time)
    is_shown = all(text in shown for text in ("write_file", "new.txt", content))
    run.expect(is_shown, "the function's name and its arguments in the output, before the question", shown)
    shown = "".join(event.data for event in run.events_of("print") if event.time < questions[1][1].time)
    run.expect(argument in shown, f'the script\'s argument, "{argument}", before the second question', shown)
    refusal = run.results[2]
    run.expect(
        not (program.work / "new.txt").exists(), "no file new.txt, which the user refused", "it was written"
    )
    run.expect_no_missing_f(refusal)
    run.expect(is_error(refusal) and reason in refusal, f'a result with "Error:" and "{reason}"', refusal)
    run.expect((program.work / "ran.txt").exists(), "setup.py to run, as the user allowed", run.results[3])
    run.expect(not is_error(run.results[3]), "the result of setup.py", run.results[3])
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')

    expect_only_yes_to_allow(program)
    script = [calls(write), say("Done.")]
    run = talk(program, ["Write", "--confirm", "--read-only"], script, "writes new.txt", typed=["y"])
    run.expect(not run.events_of("typed"), "no question about a call that --read-only refuses", "a question")
    run = talk(program, ["Write"], script, "writes new.txt", typed=[])
    run.expect(not run.events_of("typed"), "no question without --confirm", "a question")
    put(program.home / "try_one_call.py", CALL_WITH_NO_FLAGS)
    direct = program.main("try_one_call.py", [], {}, typed=[])
    direct.tried = "call_function(call), with a call of write_file and no other argument"
    direct.expect_an_ending()
    is_plain = (program.work / "plain.txt").exists() and "plain.txt" not in direct.output
    direct.expect(is_plain, "a write with no question and no details, because each flag is False by default")

    if add_function(program, name := f"delete_{word()}", "lambda *_, **__: 'Deleted.'"):
        run = talk(
            program, ["Tidy up", "--confirm"], [call(name), say("Done.")], f"calls {name}", typed=["n"]
        )
        run.tried += f"\nThe check has added {name} to your dictionary of functions, as you might do later."
        hint = "List the functions that need no question, and ask before all the others."
        run.expect(run.events_of("typed"), f"a question about {name}", "no question", hint=hint)


def expect_only_yes_to_allow(program: Program) -> None:
    allows = {" Yes ": True, "": False, "n": False, "Y": True, "yes, but later": False}
    names = [f"{number}.txt" for number in range(1, len(allows) + 2)]
    script = [calls(*(("write_file", {"file_path": name, "content": "x"}) for name in names)), say("Done.")]
    model_does = f"writes {', '.join(names)}"
    run = talk(program, ["Write", "--confirm"], script, model_does, crash_hints=END_OF_INPUT, typed=[*allows])
    run.expect_requests(len(script), "one for each turn")
    answers = [*map(json.dumps, allows), "Ctrl-D"]
    for name, answer, is_allowed, result in zip(
        names, answers, [*allows.values(), False], run.results, strict=True
    ):
        is_written = (program.work / name).exists()
        expected = f"{answer} to {'allow' if is_allowed else 'refuse'} the call that writes {name}"
        run.expect(is_written == is_allowed, expected, f"this result: {result}")
        run.expect(
            is_allowed or is_error(result), f'after {answer}, a result that starts with "Error:"', result
        )
