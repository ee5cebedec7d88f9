"""The four functions, called directly. Nothing here needs the SDK or a server."""

import random
import re

from course.files import put, text_of
from course.running.program import Program, Run
from course.running.words import word

NO_RAISING = 'Return a string that starts with "Error:". An exception would end the whole run.'


def new_project(program: Program) -> None:
    """Under a new name, so that a function has to use the working directory that it is given."""
    program.work = program.home / word()
    program.work.mkdir()


def is_error(text: str) -> bool:
    return text.lstrip().startswith("Error")


def expect_error(program: Program, name: str, *arguments: object, because: str, hint: str) -> Run:
    run = program.call(name, *arguments, if_it_crashes=f"Look out for this case: {because}. {NO_RAISING}")
    run.expect(is_error(run.text), f'a string that starts with "Error:", since {because}', hint)
    return run


def expect_guard(program: Program, name: str, file: str, *arguments: object) -> None:
    """Three ways out of the working directory, each to something that exists. `file` is "" for a folder."""
    sibling, other = f"{program.work.name}_backup", word()
    for folder, given, hint in [
        (
            other,
            f"../{other}",
            "Make the path absolute first, which removes each .., then see where it lies.",
        ),
        (
            other,
            str(program.home / other),
            "Joining to an absolute path drops what came before. Guard the result.",
        ),
        (
            sibling,
            f"../{sibling}",
            f'startswith compares letters, and "{sibling}" starts with "{program.work.name}". '
            "Compare whole folder names, with Path.is_relative_to.",
        ),
    ]:
        target = put(program.home / folder / (file or "secret.txt"), "print('secret')")
        path = f"{given}/{file}" if file else given
        run = expect_error(program, name, path, *arguments, because="the path is outside", hint=hint)
        hint = "Guard the path before you touch the file."
        run.expect(text_of(target) == "print('secret')", "the file outside unchanged", hint, "a changed file")


def listing(program: Program) -> None:
    new_project(program)
    folder, inner, sizes = word(), f"{word()}.py", {f"{word()}.txt": random.randrange(999) for _ in range(3)}
    for name, size in sizes.items():
        put(program.work / name, "x" * size)
    put(program.work / folder / inner, "pass")

    run = program.call("get_files_info", ".", if_it_crashes="An entry's name must be joined to its folder.")
    hint = "The working directory itself counts as inside. It may be relative: make both sides absolute."
    run.expect(not is_error(run.text), "a listing of the working directory", hint)
    for name, size in sizes.items():
        line = f"- {name}: file_size={size} bytes, is_dir=False"
        hint = "Match the line's form exactly." if name in run.text else "List what is really in the folder."
        run.expect(line in run.text, f"the line {line}", hint)
    is_marked = re.search(rf"- {folder}: file_size=\d+ bytes, is_dir=True", run.text)
    hint = "Ask is_dir of the entry's full path, not of its bare name."
    run.expect(is_marked, f"a line for the folder {folder}, with is_dir=True", hint)

    run = program.call("get_files_info", if_it_crashes='Give directory the default ".".')
    run.expect(folder in run.text, "the same listing as for '.'", 'Give directory the default ".".')
    run = program.call("get_files_info", folder)
    hint = "directory is relative to working_directory: join the two."
    run.expect(f"- {inner}: file_size=4 " in run.text, f"a line for {inner}, of 4 bytes", hint)
    run = program.call("get_files_info", f"{folder}/..")
    hint = "A path may hold .. and still be inside. Judge where it ends, not how it is spelt."
    run.expect(f"- {folder}:" in run.text, "a listing of the working directory", hint)

    expect_guard(program, "get_files_info", "")
    hint = "See that the path is a directory before you list it."
    expect_error(program, "get_files_info", f"{folder}/{inner}", because="that is a file", hint=hint)
    expect_error(program, "get_files_info", word(), because="there is no such folder", hint=hint)


def reading(program: Program) -> None:
    new_project(program)
    limit = random.randrange(60, 90)
    program.configure(MAX_CHARS=limit)

    def read(text: str, note: str) -> Run:
        name = f"docs/{word()}.txt"
        put(program.work / name, text)
        run = program.call("get_file_content", name)
        run.tried += f"\nThe file {note}, and config.MAX_CHARS is {limit}."
        return run

    text = f"  {word()}\n{word()}\n"
    run = read(text, "is short")
    run.expect(run.text == text, repr(text), "Return a short file exactly as it is.", repr(run.text))

    text = "".join(word() for _ in range(30))
    run = read(text, f"has {len(text)} characters")
    is_cut = run.text.startswith(text[:limit]) and not run.text.startswith(text[: limit + 1])
    hint = "Read config.MAX_CHARS characters and no more. The check changes that constant."
    run.expect(is_cut, f"its first {limit} characters, then a notice", hint)
    notice = f"truncated at {limit} characters"
    hint = "Say that you cut it, or the model takes the part for the whole."
    run.expect(notice in run.text, f'a notice with "{notice}"', hint)

    run = read(text[:limit], f"has exactly {limit} characters")
    hint = "Nothing was cut here. Try to read one character more, to learn whether there is any."
    run.expect(run.text == text[:limit], "the whole file, with no notice", hint)
    run = read("é" * limit, f"is {limit} times é, in UTF-8")
    hint = 'Open it as text, with encoding="utf-8", and count characters, not bytes.'
    run.expect(run.text == "é" * limit, "the whole file, with no notice", hint)

    put(program.work / "logo.png", b"\x89PNG\xff\xfe\x00")
    program.call(
        "get_file_content", "logo.png", if_it_crashes='Not every file is text: use errors="replace".'
    )
    expect_guard(program, "get_file_content", "secret.txt")
    hint = "See that the path is a file before you open it."
    expect_error(program, "get_file_content", f"{word()}.txt", because="there is no such file", hint=hint)
    expect_error(program, "get_file_content", "docs", because="that is a folder", hint=hint)


def writing(program: Program) -> None:
    new_project(program)

    def write(name: str, content: str, hint: str) -> None:
        run = program.call("write_file", name, content, if_it_crashes=hint)
        found = text_of(program.work / name)
        if is_error(run.text):
            hint = "This should have worked. Create the missing folders, and allow for those that exist."
        got = "no such file" if found is None else f"a file that holds {found!r}"
        run.expect(found == content, f"{name} to hold {content!r}", hint, f"{got}\nIt returned: {run.text}")
        message = f'Successfully wrote to "{name}" ({len(content)} characters written)'
        run.expect(message in run.text, message, "Give the path as it came, and len(content).")

    name = f"{word()}.txt"
    hint = "Saying so is not enough: the check looks at the file, inside the working directory."
    write(name, f"{word()} {word()}\n{word()}\n", hint)
    write(name, word(), 'Replace what the file held: open it with "w".')
    write(f"{word()}/{word()}/{name}", word(), "Create the missing folders first, however many there are.")
    write(name, f"café {word()}", 'Write with encoding="utf-8".')

    expect_guard(program, "write_file", "notes.txt", word())
    folder = word()
    run = program.call("write_file", f"../{folder}/notes.txt", word())
    hint = "Guard the path before you create any folder."
    run.expect(not (program.home / folder).exists(), "nothing new outside", hint, f"a new folder ../{folder}")
    (program.work / "docs").mkdir()
    hint = "Writing can fail: catch OSError."
    expect_error(program, "write_file", "docs", word(), because="that is a folder", hint=hint)
    hint = "Creating the folders can fail too: do it inside the try."
    program.call("write_file", f"{name}/notes.txt", word(), if_it_crashes=hint)


def running(program: Program) -> None:
    new_project(program)

    def run(source: str, *arguments: list[str], if_it_crashes: str = "") -> Run:
        name = f"tools/{word()}.py"
        put(program.work / name, source)
        run = program.call("run_python_file", name, *arguments, if_it_crashes=if_it_crashes)
        run.tried += f"\nThe script is: {source or 'empty'}"
        return run

    a, b = random.randrange(100, 999), random.randrange(100, 999)
    run = run(f"print({a} * {b})", if_it_crashes="arguments can be None. Use `arguments or []`.")
    hint = "Run the script's full path, with capture_output=True and text=True, and return what it printed."
    run.expect(re.search(rf"STDOUT:\s*{a * b}", run.text), f"STDOUT: and then {a * b}", hint)

    arguments = [f"{word()} * 2", word()]
    run = run("import sys; print(sys.argv[1:])", arguments)
    hint = "Pass a list to subprocess.run, with each argument as an item of its own, and no shell."
    run.expect(str(arguments) in run.text, f"{arguments} in the output", hint)
    run = run("import os; print('in', os.path.basename(os.getcwd()))")
    run.expect(
        f"in {program.work.name}" in run.text, f"in {program.work.name}", "Pass cwd=working_directory."
    )

    code = random.randrange(2, 99)
    source = f"import sys; print({a} + {b}); print({a} * {b}, file=sys.stderr); sys.exit({code})"
    run = run(source, if_it_crashes="A script that fails is a result, not an exception: drop check=True.")
    hint = "Return both streams when a script fails: the model needs the traceback."
    has_both = str(a + b) in run.text and re.search(rf"STDERR:\s*{a * b}", run.text)
    run.expect(has_both, f"STDOUT: with {a + b}, and STDERR: with {a * b}", hint)
    message = f"Process exited with code {code}"
    run.expect(message in run.text, message, "Event returncode when it is not 0.")
    run = run("")
    hint = "An empty result tells the model nothing. Say that there was no output."
    run.expect("No output produced" in run.text, "No output produced.", hint)

    expect_guard(program, "run_python_file", "script.py")
    hint = "See that the file exists, and that its name ends with .py, before you run it."
    put(program.work / "notes.txt", "print(1)")
    expect_error(program, "run_python_file", "notes.txt", because="that is not a Python file", hint=hint)
    expect_error(program, "run_python_file", f"{word()}.py", because="there is no such file", hint=hint)

    program.configure(TIMEOUT=1)
    hint = "Catch subprocess.TimeoutExpired, and say that the script timed out."
    run = run(f"import time; time.sleep(6); print({a} * {b})", if_it_crashes=hint)
    run.tried += "\nconfig.TIMEOUT is 1."
    stopping = "Pass timeout=config.TIMEOUT. The check changes that constant."
    run.expect(str(a * b) not in run.text, "the script to be stopped after 1 second", stopping)
    run.expect(is_error(run.text) and "timed out" in run.text, '"Error:" and "timed out"', hint)
