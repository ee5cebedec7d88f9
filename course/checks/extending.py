"""The exercises that extend a working agent: edits in place, and a fifth function."""

import random

from course.checks.declarations import expect_declared, expect_names
from course.checks.functions import expect_error, is_error, numbers_in
from course.files import put, text_of
from course.running.conversation import fresh_calculator, talk
from course.running.program import Program
from course.running.run import Clue
from course.running.words import word
from runtime.models.script import Json, call, say


def calculator(program: Program) -> None:
    fresh_calculator(program)
    source, file = program.work / "pkg" / "calculator.py", "functions/write_file.py"
    correct, operator, wrong = text_of(source), random.choice("+-"), random.randint(3, 9)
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
    expect_names(run, "write_file")
    expect_declared(
        run, "write_file", {"file_path": "STRING", "content": "STRING"}, {"old_content": "STRING"}
    )
    run.expect_requests(len(script), "one for each turn")
    found = text_of(source)
    got = "a file that has not changed" if found == broken else f"a file that starts {(found or '')[:80]!r}"
    clue = Clue(r"^\s*\w+\.replace\(", "str.replace returns the new text. It does not change the old text.")
    got += f"\nThe result was: {run.results[1]}"
    run.expect(found == correct, "the same file with that one change", got, at=file, clue=clue)
    run.expect(not is_error(run.results[1]), "a message that the edit worked", run.results[1], at=file)
    run.expect("OK" in run.results[2], "tests that pass, because the file is fixed", run.results[2])
    expect_careful_edits(program)


def expect_careful_edits(program: Program) -> None:
    program.ascii_locale = True
    twice = word()
    text = f"{twice} and {twice}\ncafé\n"
    notes = put(program.work / "notes.txt", text)
    edit: Json = {"file_path": "notes.txt", "content": "new", "setting": f"The file holds {text!r}."}
    for old, because in [(word(), "old_content is not in the file"), (twice, "old_content occurs twice")]:
        run = expect_error(program, "write_file", because, old_content=old, **edit)
        run.expect(text_of(notes) == text, "no change to the file", repr(text_of(notes)))
    if 2 not in numbers_in(run.text) and "twice" not in run.text:
        program.advice.append(
            "Tell the model how many times old_content occurs, so that it can fix its call."
        )

    run = program.call("write_file", old_content=" and ", **edit)
    edited = text.replace(" and ", "new")
    run.expect(text_of(notes) == edited, f"notes.txt to hold {edited!r}", repr(text_of(notes)))
    absent: Json = {"file_path": "absent.txt", "content": "new"}
    run = expect_error(program, "write_file", "there is no such file", old_content="old", **absent)
    run.expect(not (program.work / "absent.txt").exists(), "no new file", "a new file, absent.txt")

    advise_on_empty_old_content(program)


def advise_on_empty_old_content(program: Program) -> None:
    """This is only advice, because a program that takes an empty old_content as none must keep passing."""
    one_letter, empty = put(program.work / "letter.txt", "x"), put(program.work / "empty.txt")
    run = program.call("write_file", file_path=one_letter.name, content="new", old_content="")
    if text_of(one_letter) != "x" or not is_error(run.text):
        program.advice.append("An empty old_content must not replace a file that has text. Return an error.")
    for file in (empty, program.work / "absent.txt"):
        program.call("write_file", file_path=file.name, content="new", old_content="")
        if text_of(file) != "new":
            program.advice.append(f"With an empty old_content, a file that is {file.stem} should be written.")


def fifth_function(program: Program) -> None:
    fresh_calculator(program)
    old, near, new, text = f"{word()}.txt", f"pkg/{word()}.txt", f"{word()}/{word()}/{word()}.txt", word()
    put(program.work / old, text)
    for source, destination, setting in [(old, near, ""), (near, new, "The two folders do not exist yet.")]:
        run = program.call("move_file", source=source, destination=destination, setting=setting)
        has_moved = text_of(program.work / destination) == text and not (program.work / source).exists()
        expected = f"the file at {destination}, and gone from {source}"
        run.expect(has_moved, expected, f"a file that was not moved\nIt returned: {run.text}")
        run.expect(run.text and not is_error(run.text), "a message that the file was moved")

    outside = put(program.home / "outside.txt", word())
    for source, destination, because in [
        (new, "../taken.txt", "the destination is outside"),
        ("../outside.txt", "brought.txt", "the source is outside"),
        (new, "main.py", "main.py exists, and a move must not destroy a file"),
        ("absent.txt", "found.txt", "there is no such file"),
        ("pkg", "lib", "the source is a folder"),
    ]:
        run = expect_error(program, "move_file", because, source=source, destination=destination)
        run.expect((program.work / new).exists() and outside.exists(), "no move", "a moved file")

    script = [call("move_file", source=new, destination=old), say("Moved.")]
    run = talk(program, ["Move it back"], script, "calls move_file")
    expect_names(run, "move_file")
    expect_declared(run, "move_file", {"source": "STRING", "destination": "STRING"}, {})
    has_moved, got = text_of(program.work / old) == text, f"this result: {' '.join(run.results)}"
    run.expect(has_moved, "call_function to run your move_file", got, at="call_function.py")
