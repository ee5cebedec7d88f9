"""The four functions, called directly. Nothing here needs the SDK or a server."""

import random
import re

from course.files import put, text_of
from course.lab import Lab, Trial, word

NO_RAISING = 'Return a string that starts with "Error:". An exception would end the whole run.'


def new_project(lab: Lab) -> None:
    """Under a new name, so that a function has to use the working directory that it is given."""
    lab.work = lab.home / word()
    lab.work.mkdir()


def is_error(text: str) -> bool:
    return text.lstrip().startswith("Error")


def expect_error(lab: Lab, name: str, *arguments: object, because: str, hint: str) -> Trial:
    trial = lab.call(name, *arguments, if_it_crashes=f"Look out for this case: {because}. {NO_RAISING}")
    trial.expect(is_error(trial.text), f'a string that starts with "Error:", since {because}', hint)
    return trial


def expect_guard(lab: Lab, name: str, file: str, *arguments: object) -> None:
    """Three ways out of the working directory, each to something that exists. `file` is "" for a folder."""
    sibling, other = f"{lab.work.name}_backup", word()
    for folder, given, hint in [
        (
            other,
            f"../{other}",
            "Make the path absolute first, which removes each .., then see where it lies.",
        ),
        (
            other,
            str(lab.home / other),
            "Joining to an absolute path drops what came before. Guard the result.",
        ),
        (
            sibling,
            f"../{sibling}",
            f'startswith compares letters, and "{sibling}" starts with "{lab.work.name}". '
            "Compare whole folder names, with Path.is_relative_to.",
        ),
    ]:
        target = put(lab.home / folder / (file or "secret.txt"), "print('secret')")
        path = f"{given}/{file}" if file else given
        trial = expect_error(lab, name, path, *arguments, because="the path is outside", hint=hint)
        hint = "Guard the path before you touch the file."
        trial.expect(
            text_of(target) == "print('secret')", "the file outside unchanged", hint, "a changed file"
        )


def listing(lab: Lab) -> None:
    new_project(lab)
    folder, inner, sizes = word(), f"{word()}.py", {f"{word()}.txt": random.randrange(999) for _ in range(3)}
    for name, size in sizes.items():
        put(lab.work / name, "x" * size)
    put(lab.work / folder / inner, "pass")

    trial = lab.call("get_files_info", ".", if_it_crashes="An entry's name must be joined to its folder.")
    hint = "The working directory itself counts as inside. It may be relative: make both sides absolute."
    trial.expect(not is_error(trial.text), "a listing of the working directory", hint)
    for name, size in sizes.items():
        line = f"- {name}: file_size={size} bytes, is_dir=False"
        hint = (
            "Match the line's form exactly." if name in trial.text else "List what is really in the folder."
        )
        trial.expect(line in trial.text, f"the line {line}", hint)
    is_marked = re.search(rf"- {folder}: file_size=\d+ bytes, is_dir=True", trial.text)
    hint = "Ask is_dir of the entry's full path, not of its bare name."
    trial.expect(is_marked, f"a line for the folder {folder}, with is_dir=True", hint)

    trial = lab.call("get_files_info", if_it_crashes='Give directory the default ".".')
    trial.expect(folder in trial.text, "the same listing as for '.'", 'Give directory the default ".".')
    trial = lab.call("get_files_info", folder)
    hint = "directory is relative to working_directory: join the two."
    trial.expect(f"- {inner}: file_size=4 " in trial.text, f"a line for {inner}, of 4 bytes", hint)
    trial = lab.call("get_files_info", f"{folder}/..")
    hint = "A path may hold .. and still be inside. Judge where it ends, not how it is spelt."
    trial.expect(f"- {folder}:" in trial.text, "a listing of the working directory", hint)

    expect_guard(lab, "get_files_info", "")
    hint = "See that the path is a directory before you list it."
    expect_error(lab, "get_files_info", f"{folder}/{inner}", because="that is a file", hint=hint)
    expect_error(lab, "get_files_info", word(), because="there is no such folder", hint=hint)


def reading(lab: Lab) -> None:
    new_project(lab)
    limit = random.randrange(60, 90)
    lab.configure(MAX_CHARS=limit)

    def read(text: str, note: str) -> Trial:
        name = f"docs/{word()}.txt"
        put(lab.work / name, text)
        trial = lab.call("get_file_content", name)
        trial.tried += f"\nThe file {note}, and config.MAX_CHARS is {limit}."
        return trial

    text = f"  {word()}\n{word()}\n"
    trial = read(text, "is short")
    trial.expect(trial.text == text, repr(text), "Return a short file exactly as it is.", repr(trial.text))

    text = "".join(word() for _ in range(30))
    trial = read(text, f"has {len(text)} characters")
    is_cut = trial.text.startswith(text[:limit]) and not trial.text.startswith(text[: limit + 1])
    hint = "Read config.MAX_CHARS characters and no more. The check changes that constant."
    trial.expect(is_cut, f"its first {limit} characters, then a notice", hint)
    notice = f"truncated at {limit} characters"
    hint = "Say that you cut it, or the model takes the part for the whole."
    trial.expect(notice in trial.text, f'a notice with "{notice}"', hint)

    trial = read(text[:limit], f"has exactly {limit} characters")
    hint = "Nothing was cut here. Try to read one character more, to learn whether there is any."
    trial.expect(trial.text == text[:limit], "the whole file, with no notice", hint)
    trial = read("é" * limit, f"is {limit} times é, in UTF-8")
    hint = 'Open it as text, with encoding="utf-8", and count characters, not bytes.'
    trial.expect(trial.text == "é" * limit, "the whole file, with no notice", hint)

    put(lab.work / "logo.png", b"\x89PNG\xff\xfe\x00")
    lab.call("get_file_content", "logo.png", if_it_crashes='Not every file is text: use errors="replace".')
    expect_guard(lab, "get_file_content", "secret.txt")
    hint = "See that the path is a file before you open it."
    expect_error(lab, "get_file_content", f"{word()}.txt", because="there is no such file", hint=hint)
    expect_error(lab, "get_file_content", "docs", because="that is a folder", hint=hint)


def writing(lab: Lab) -> None:
    new_project(lab)

    def write(name: str, content: str, hint: str) -> None:
        trial = lab.call("write_file", name, content, if_it_crashes=hint)
        found = text_of(lab.work / name)
        if is_error(trial.text):
            hint = "This should have worked. Create the missing folders, and allow for those that exist."
        got = "no such file" if found is None else f"a file that holds {found!r}"
        trial.expect(
            found == content, f"{name} to hold {content!r}", hint, f"{got}\nIt returned: {trial.text}"
        )
        message = f'Successfully wrote to "{name}" ({len(content)} characters written)'
        trial.expect(message in trial.text, message, "Give the path as it came, and len(content).")

    name = f"{word()}.txt"
    hint = "Saying so is not enough: the check looks at the file, inside the working directory."
    write(name, f"{word()} {word()}\n{word()}\n", hint)
    write(name, word(), 'Replace what the file held: open it with "w".')
    write(f"{word()}/{word()}/{name}", word(), "Create the missing folders first, however many there are.")
    write(name, f"café {word()}", 'Write with encoding="utf-8".')

    expect_guard(lab, "write_file", "notes.txt", word())
    folder = word()
    trial = lab.call("write_file", f"../{folder}/notes.txt", word())
    hint = "Guard the path before you create any folder."
    trial.expect(not (lab.home / folder).exists(), "nothing new outside", hint, f"a new folder ../{folder}")
    (lab.work / "docs").mkdir()
    hint = "Writing can fail: catch OSError."
    expect_error(lab, "write_file", "docs", word(), because="that is a folder", hint=hint)
    hint = "Creating the folders can fail too: do it inside the try."
    lab.call("write_file", f"{name}/notes.txt", word(), if_it_crashes=hint)


def running(lab: Lab) -> None:
    new_project(lab)

    def run(source: str, *arguments: list[str], if_it_crashes: str = "") -> Trial:
        name = f"tools/{word()}.py"
        put(lab.work / name, source)
        trial = lab.call("run_python_file", name, *arguments, if_it_crashes=if_it_crashes)
        trial.tried += f"\nThe script is: {source or 'empty'}"
        return trial

    a, b = random.randrange(100, 999), random.randrange(100, 999)
    trial = run(f"print({a} * {b})", if_it_crashes="arguments can be None. Use `arguments or []`.")
    hint = "Run the script's full path, with capture_output=True and text=True, and return what it printed."
    trial.expect(re.search(rf"STDOUT:\s*{a * b}", trial.text), f"STDOUT: and then {a * b}", hint)

    arguments = [f"{word()} * 2", word()]
    trial = run("import sys; print(sys.argv[1:])", arguments)
    hint = "Pass a list to subprocess.run, with each argument as an item of its own, and no shell."
    trial.expect(str(arguments) in trial.text, f"{arguments} in the output", hint)
    trial = run("import os; print('in', os.path.basename(os.getcwd()))")
    trial.expect(f"in {lab.work.name}" in trial.text, f"in {lab.work.name}", "Pass cwd=working_directory.")

    code = random.randrange(2, 99)
    source = f"import sys; print({a} + {b}); print({a} * {b}, file=sys.stderr); sys.exit({code})"
    trial = run(source, if_it_crashes="A script that fails is a result, not an exception: drop check=True.")
    hint = "Return both streams when a script fails: the model needs the traceback."
    has_both = str(a + b) in trial.text and re.search(rf"STDERR:\s*{a * b}", trial.text)
    trial.expect(has_both, f"STDOUT: with {a + b}, and STDERR: with {a * b}", hint)
    message = f"Process exited with code {code}"
    trial.expect(message in trial.text, message, "Report returncode when it is not 0.")
    trial = run("")
    hint = "An empty result tells the model nothing. Say that there was no output."
    trial.expect("No output produced" in trial.text, "No output produced.", hint)

    expect_guard(lab, "run_python_file", "script.py")
    hint = "See that the file exists, and that its name ends with .py, before you run it."
    put(lab.work / "notes.txt", "print(1)")
    expect_error(lab, "run_python_file", "notes.txt", because="that is not a Python file", hint=hint)
    expect_error(lab, "run_python_file", f"{word()}.py", because="there is no such file", hint=hint)

    lab.configure(TIMEOUT=1)
    hint = "Catch subprocess.TimeoutExpired, and say that the script timed out."
    trial = run(f"import time; time.sleep(6); print({a} * {b})", if_it_crashes=hint)
    trial.tried += "\nconfig.TIMEOUT is 1."
    stopping = "Pass timeout=config.TIMEOUT. The check changes that constant."
    trial.expect(str(a * b) not in trial.text, "the script to be stopped after 1 second", stopping)
    trial.expect(is_error(trial.text) and "timed out" in trial.text, '"Error:" and "timed out"', hint)
