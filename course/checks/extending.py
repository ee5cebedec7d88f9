"""The exercises that extend a working agent: edits in place, and a fifth function."""

import random
import re

from course.checks.declarations import expect_declared, expect_names, expect_no_misspelt_key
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
    expect_the_rest_to_stay(program)
    expect_care_with_an_empty_passage(program)


def expect_careful_edits(program: Program) -> None:
    program.ascii_locale = True
    twice = word()
    text = f"{twice} and {twice}\ncafé\n"
    notes = put(program.work / "notes.txt", text)
    edit: Json = {"file_path": "notes.txt", "content": "new", "setting": f"The file holds {text!r}."}
    for old, because in [(word(), "old_content is not in the file"), (twice, "old_content occurs twice")]:
        run = expect_error(program, "write_file", because, old_content=old, **edit)
        run.expect(text_of(notes) == text, "no change to the file", repr(text_of(notes)))
    has_count = 2 in numbers_in(run.text) or re.search(r"(?i)\b(twice|two)\b", run.text)
    run.expect(has_count, "an error that gives the count, 2")

    run = program.call("write_file", old_content=" and ", **edit)
    edited = text.replace(" and ", "new")
    run.expect(text_of(notes) == edited, f"notes.txt to hold {edited!r}", repr(text_of(notes)))
    absent: Json = {"file_path": "absent.txt", "content": "new"}
    run = expect_error(program, "write_file", "there is no such file", old_content="old", **absent)
    run.expect(not (program.work / "absent.txt").exists(), "no new file", "a new file, absent.txt")


def expect_the_rest_to_stay(program: Program) -> None:
    limit, old, end = random.randrange(60, 90), f"f(x) + [{word()}]", word()
    program.configure(MAX_CHARS=limit)
    text = f"\n  {old}\n{'.' * limit * 2}\n{end}\n\n"
    for passage, content in [(old, r"print('\n', '\1')"), (end, word()), (old, "")]:
        file = put(program.work / "long.txt", text)
        setting = f"The file has {len(text)} characters. The check has changed config.MAX_CHARS to {limit}."
        run = program.call(
            "write_file", file_path=file.name, content=content, old_content=passage, setting=setting
        )
        found, edited = text_of(file) or "", text.replace(passage, content)
        is_cut = found != text and "." * limit * 2 not in found and "." * 9 in found
        hint = "The end of the file is lost. An edit must read all of it, with no limit." if is_cut else ""
        run.expect(
            found == edited, f"the file to hold {edited!r}", f"{found!r}\nIt returned: {run.text}", hint=hint
        )


def expect_care_with_an_empty_passage(program: Program) -> None:
    one_letter, empty = put(program.work / "letter.txt", "x"), put(program.work / "empty.txt")
    edit: Json = {"content": "new", "old_content": ""}
    run = expect_error(program, "write_file", "the file has text", file_path=one_letter.name, **edit)
    run.expect(text_of(one_letter) == "x", "no change to the file", repr(text_of(one_letter)))
    for file in (empty, program.work / "absent.txt"):
        run = program.call("write_file", file_path=file.name, setting=f"The file is {file.stem}.", **edit)
        run.expect(text_of(file) == "new", f"{file.name} to hold 'new'", f"It returned: {run.text}")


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

    put(program.home / "outside.txt", word())
    before = set(program.home.rglob("*"))
    for source, destination, because in [
        (new, "../taken/taken.txt", "the destination is outside"),
        ("../outside.txt", "brought.txt", "the source is outside"),
        (new, "main.py", "main.py exists, and a move must not destroy a file"),
        (new, "pkg", "pkg exists already, as a folder"),
        (new, new, "the destination exists already"),
        ("absent.txt", "found/found.txt", "there is no such file"),
        ("pkg", "lib", "the source is a folder"),
    ]:
        run = expect_error(program, "move_file", because, source=source, destination=destination)
        changed = [
            path.name for path in before ^ set(program.home.rglob("*")) if "__pycache__" not in path.parts
        ]
        run.expect(
            not changed, "no change, because the move is refused", f"new or gone: {', '.join(changed)}"
        )

    script = [call("move_file", source=new, destination=old), say("Moved.")]
    run = talk(program, ["Move it back"], script, "calls move_file")
    expect_names(run, "move_file")
    expect_no_misspelt_key(run, "move_file")
    expect_declared(run, "move_file", {"source": "STRING", "destination": "STRING"}, {})
    has_moved, got = text_of(program.work / old) == text, f"this result: {' '.join(run.results)}"
    run.expect(has_moved, "call_function to run your move_file", got, at="call_function.py")
