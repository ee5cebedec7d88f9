"""The four functions, called directly. Nothing here needs the SDK or a server."""

import random
import re
from typing import Any

from course.files import put, text_of
from course.running.program import Program
from course.running.run import Clue, Run
from course.running.words import word

STARTSWITH = Clue(
    r"\.startswith\(|commonprefix\(",
    'This compares letters, and "app_backup" starts with "app". Compare whole folder names, '
    "with Path.is_relative_to.",
)
TWO_DOTS = Clue(r"""["']\.\./?["']""", "A path can contain .. and still be inside. Check where it ends.")


def new_project(program: Program) -> None:
    """It has a new name, so that a function must use the working directory that it is given."""
    program.work = program.home / word()
    program.work.mkdir()


def is_error(text: str) -> bool:
    return text.lstrip().startswith("Error")


def numbers_in(text: str) -> list[int]:
    """The numbers that stand alone, so not the digits in a name such as otter17359."""
    return [int(digits) for digits in re.findall(r"\b\d+(?=\b|[A-Za-z])", text)]


def expect_error(program: Program, name: str, because: str, clue: Clue | None = None, **keywords: Any) -> Run:
    expected = f'a string that starts with "Error:", because {because}'
    run = program.call(name, expected=expected, **keywords)
    if "Error:" in run.text[:200] and not is_error(run.text) and "Traceback" not in run.text:
        run.fail(expected, run.text, run.file, 'Put nothing before "Error:".')
    run.expect(is_error(run.text), expected, clue=clue)
    return run


def expect_guard(program: Program, name: str, file: str = "", **keywords: Any) -> None:
    """Try three ways out of the working directory. Without a `file`, the function takes a directory."""
    sibling, other = f"{program.work.name}_backup", word()
    for folder, given, clue in [
        (other, f"../{other}", None),
        (other, str(program.home / other), None),
        (sibling, f"../{sibling}", STARTSWITH),
    ]:
        target = put(program.home / folder / (file or "secret.txt"), "print('secret')")
        path = {"file_path": f"{given}/{file}"} if file else {"directory": given}
        run = expect_error(program, name, "the path is outside", clue, **path, **keywords)
        run.expect(text_of(target) == "print('secret')", "no change to the file outside", "a changed file")


def says_folder(line: str) -> bool:
    """We accept any wording. This only finds a listing that has its files and folders the wrong way round."""
    line = re.sub(r"\bnot (a )?(dir|directory|folder)\b", "", line)
    return bool(re.search(r"(dir|directory|folder)\b(?!\W*(false|no|0)\b)|file\W*false", line))


def listing(program: Program) -> None:
    new_project(program)
    folder, inner = word(), f"{word()}.py"
    sizes = {f"{word()}.txt": size for size in random.sample(range(100, 999), 3)}
    for name, size in sizes.items():
        put(program.work / name, "x" * size)
    put(program.work / folder / inner, "pass")

    def expect_entry(run: Run, name: str, size: int | None) -> str:
        """Return its line, without its name and numbers. A folder has no `size` that we could know."""
        wanted = f"- {name}: file_size={size or '...'} bytes, is_dir={size is None}"
        line = next((line for line in run.text.splitlines() if name in line), "")
        run.expect(line and (size is None or size in numbers_in(line)), f"a line such as: {wanted}")
        headings = re.findall(r"(?m)^\W*(\w+?)s?:\s*$", run.text.partition(line)[0])  # such as "Folders:"
        line = " ".join([*headings[-1:], line.replace(name, "NAME")])
        return " ".join(re.sub(r"\d[\d,.]*", "0", line).lower().split())

    run = program.call("get_files_info", directory=".")
    run.expect(not is_error(run.text), "a listing of the working directory")
    has_two = any(sum(name in line for name in [*sizes, folder]) > 1 for line in run.text.splitlines())
    run.expect(not has_two, "a line of its own for each entry")
    file_lines = [expect_entry(run, name, size) for name, size in sizes.items()]
    folder_line = expect_entry(run, folder, None)
    expected = f"lines that show, in any words, that {folder} is a folder and the others are files"
    run.expect(folder_line not in file_lines, expected)
    run.expect(not says_folder(file_lines[0]) or says_folder(folder_line), expected)
    run = program.call("get_files_info", directory=folder)
    expect_entry(run, inner, 4)
    program.compare_wording(run.text, f"- {inner}: file_size=4 bytes, is_dir=False")
    run = program.call("get_files_info")
    run.expect(folder in run.text, 'a listing of the working directory, because the default directory is "."')
    run = program.call("get_files_info", directory=f"{folder}/..")
    is_listed = not is_error(run.text) and all(name in run.text for name in sizes)
    run.expect(is_listed, "a listing of the working directory", clue=TWO_DOTS)

    expect_guard(program, "get_files_info")
    expect_error(program, "get_files_info", "that is a file", directory=f"{folder}/{inner}")
    expect_error(program, "get_files_info", "there is no such folder", directory=word())


def reading(program: Program) -> None:
    new_project(program)
    limit, name = random.randrange(60, 90), f"docs/{word()}.txt"
    program.configure(MAX_CHARS=limit)
    program.ascii_locale = True

    def read(text: str, description: str) -> Run:
        put(program.work / name, text)
        setting = f"The file {description}. The check has changed config.MAX_CHARS to {limit}."
        return program.call("get_file_content", file_path=name, setting=setting)

    text = f"  {word()}\n{word()}\n"
    run = read(text, "is short")
    run.expect(run.text == text, f"exactly its text: {text!r}", repr(run.text))

    text = "".join(word() for _ in range(30))[:limit]
    for rest in ("#" * 500, "#"):
        run = read(text + rest, f"has {limit + len(rest)} characters")
        notice = run.text.removeprefix(text)
        lessons_notice = f'[...File "{name}" truncated at {limit} characters]'
        is_cut = run.text.startswith(text) and not notice.startswith("#")
        run.expect(is_cut, f"its first {limit} characters, and then a notice")
        is_true = limit in numbers_in(notice) or not numbers_in(notice)
        run.expect(re.search(r"\w", notice) and is_true, f"after the text, a notice such as {lessons_notice}")
    program.compare_wording(notice, lessons_notice)

    run = read(text, f"has exactly {limit} characters")
    run.expect(run.text == text, "the whole file with no notice, because nothing was cut")
    run = read("é" * limit, f"is {limit} times é, in UTF-8")
    clue = Clue(r"open\((?!.*(utf|encoding|b[\"'])).*\)", 'Open the file with encoding="utf-8".')
    run.expect(run.text == "é" * limit, f"all {limit} characters, with no notice", clue=clue)

    put(program.work / "logo.png", b"\x89PNG\xff\xfe\x00")
    hints = {"UnicodeDecodeError": 'Not every file is text. Open it with errors="replace".'}
    program.call("get_file_content", file_path="logo.png", crash_hints=hints)
    expect_guard(program, "get_file_content", "secret.txt")
    expect_error(program, "get_file_content", "there is no such file", file_path=f"{word()}.txt")
    expect_error(program, "get_file_content", "that is a folder", file_path="docs")


def writing(program: Program) -> None:
    new_project(program)
    program.ascii_locale = True

    def write(name: str, content: str, setting: str = "") -> Run:
        run = program.call("write_file", file_path=name, content=content, setting=setting)
        found = text_of(program.work / name)
        got = "no such file" if found is None else f"a file that holds {found!r}"
        clue = Clue(r"""open\(.*["']a["']""", 'The mode "a" adds to a file. To replace its text, use "w".')
        run.expect(
            found == content, f"{name} to hold {content!r}", f"{got}\nIt returned: {run.text}", clue=clue
        )
        numbers = numbers_in(run.text)
        is_true = (
            run.text
            and not is_error(run.text)
            and (not numbers or {len(content), len(content.encode())} & set(numbers))
        )
        run.expect(is_true, f"a message such as: {success(name, content)}")
        return run

    def success(name: str, content: str) -> str:
        return f'Successfully wrote to "{name}" ({len(content)} characters written)'

    name, content = f"{word()}.txt", f"{word()} {word()}\n{word()}\n"
    program.compare_wording(write(name, content).text, success(name, content))
    write(name, word(), "The file exists already.")
    write(f"{word()}/{word()}/{name}", word(), "Its two folders do not exist yet.")
    write(name, f"café {word()}")
    write(name, "")

    expect_guard(program, "write_file", "notes.txt", content=word())
    folder = word()
    run = program.call("write_file", file_path=f"../{folder}/notes.txt", content=word())
    got, hint = f"a new folder, ../{folder}", "Guard the path before you create any folder."
    run.expect(not (program.home / folder).exists(), "nothing new outside", got, hint=hint)
    (program.work / "docs").mkdir()
    expect_error(program, "write_file", "that is a folder", file_path="docs", content=word())
    because = f"{name} is a file, so no folder can be made there"
    expect_error(program, "write_file", because, file_path=f"{name}/notes.txt", content=word())


def name_of_arguments(program: Program) -> str:
    """Our lesson calls this parameter `arguments`, and the Boot.dev course calls it `args`."""
    run = program.try_call("run_python_file", file_path="absent.py", args=[])
    return "arguments" if run.ending.kind == "crash" and not run.ending.line else "args"


def run_script(program: Program, code: str, **keywords: Any) -> Run:
    name = f"tools/{word()}.py"
    put(program.work / name, code)
    hints = {
        "CalledProcessError": "A script that fails is a result, not an exception. Do not use check=True.",
        "TimeoutExpired": "Catch subprocess.TimeoutExpired, and return an error.",
        "not NoneType": "arguments is None when there are none. Use `arguments or []`.",
    }
    setting = f"The script is: {code or 'empty'}"
    return program.call("run_python_file", file_path=name, setting=setting, crash_hints=hints, **keywords)


def running(program: Program) -> None:
    new_project(program)
    expect_output_and_exit_code(program)
    expect_the_right_process(program)

    expect_guard(program, "run_python_file", "script.py")
    for name in ("notes.txt", "notes.py.txt", "happy"):
        put(program.work / name, "print(1)")
        expect_error(program, "run_python_file", "its name does not end with .py", file_path=name)
    expect_error(program, "run_python_file", "there is no such file", file_path=f"{word()}.py")
    (program.work / "folder.py").mkdir()
    expect_error(program, "run_python_file", "that is a folder", file_path="folder.py")

    program.configure(TIMEOUT=0.3)
    run = run_script(program, "import time; time.sleep(4)")
    run.tried += "\nThe check has changed config.TIMEOUT to 0.3."
    run.expect(is_error(run.text), 'a string that starts with "Error:", because the script took too long')
    program.compare_wording(run.text, "Error: executing Python file: timed out after 0.3 seconds")


def expect_output_and_exit_code(program: Program) -> None:
    out, err = word(), word()
    run = run_script(program, f"print({out!r})")
    run.expect(out in run.text, f"STDOUT: and then {out}")
    hint = "The output is bytes. Pass text=True to get a string."
    run.expect(f"b'{out}" not in run.text, f"STDOUT: and then {out}", hint=hint)
    run = run_script(program, f"import sys; print({err!r}, file=sys.stderr)")
    run.expect(err in run.text and not is_error(run.text), f"STDERR: and then {err}, also when the code is 0")

    code = random.randrange(2, 99)
    run = run_script(
        program, f"import sys; print({out!r}); print({err!r}, file=sys.stderr); sys.exit({code})"
    )
    lessons_text = f"STDOUT:\n{out}\nSTDERR:\n{err}\nProcess exited with code {code}"
    is_whole = out in run.text and err in run.text and code in numbers_in(run.text)
    is_swapped = re.search(rf"(?i)stdout:\s*{err}|stderr:\s*{out}", run.text)
    run.expect(is_whole and not is_swapped, f"both streams and the exit code:\n{lessons_text}")
    program.compare_wording(run.text, lessons_text)

    run = run_script(program, "raise SystemExit(1)")
    run.expect(1 in numbers_in(run.text), "Process exited with code 1")
    run = run_script(program, "import os; os.kill(os.getpid(), 9)")
    run.expect(9 in numbers_in(run.text), "the exit code, which is -9 for a killed script (9 on Windows)")
    run = run_script(program, "")
    has_only_labels = re.search(r"(?i)stdout|stderr|code 0", run.text) and "no " not in run.text.lower()
    run.expect(run.text.strip() and not has_only_labels, "a message such as: No output produced.")
    program.compare_wording(run.text, "No output produced.")


def expect_the_right_process(program: Program) -> None:
    arguments = [f"{word()} * 2", word()]
    run = run_script(program, "import sys; print(sys.argv[1:])", **{name_of_arguments(program): arguments})
    run.expect(str(arguments) in run.text, f"{arguments} in the output: each argument, unchanged")
    run = run_script(program, "import os; print('in', os.path.basename(os.getcwd()))")
    run.expect(f"in {program.work.name}" in run.text, f'"in {program.work.name}", the working directory')
    run = run_script(program, "import sys; print('It read:', sys.stdin.read())")
    hint = "The script has read the agent's own input. Pass stdin=subprocess.DEVNULL."
    run.expect("typed by the user" not in run.text, "a script that gets no input", hint=hint)
    run = run_script(program, "import sys; print('It writes .pyc files:', not sys.dont_write_bytecode)")
    hint = 'Python needs "-B" before the path of the script.'
    run.expect("files: True" not in run.text, "a script that writes no .pyc files", hint=hint)
