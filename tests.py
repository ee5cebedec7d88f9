"""The four functions, tried by hand on a copy of the calculator: `uv run python tests.py`.

Each result is printed, to be read, and asserted. The project's full test suite is `uv run pytest`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.run_python_file import run_python_file
from functions.write_file import write_file
from sandbox import Sandbox

OUTSIDE = "as it is outside the permitted working directory"


def show(title, result, expected):
    shown = result if len(result) < 3000 else f"{result[:60]} ... {result[-120:]}"
    print(f"{title}:\n{shown}\n")
    assert expected in result, f"expected to find: {expected}"


def try_listing(folder):
    show("Result for current directory", get_files_info(folder, "."), "- main.py: file_size=")
    show("Result for 'pkg' directory", get_files_info(folder, "pkg"), "- render.py: file_size=")
    show("Result for '/bin' directory", get_files_info(folder, "/bin"), OUTSIDE)
    show("Result for '../' directory", get_files_info(folder, "../"), OUTSIDE)


def try_reading(folder):
    (folder / "long.txt").write_text("x" * 20_000)
    show("Read long.txt", get_file_content(folder, "long.txt"), "truncated at 10000 characters]")
    show("Read main.py", get_file_content(folder, "main.py"), "def main(")
    show("Read pkg/calculator.py", get_file_content(folder, "pkg/calculator.py"), "def _apply_operator(")
    show("Read /bin/cat", get_file_content(folder, "/bin/cat"), OUTSIDE)
    show("Read a missing file", get_file_content(folder, "pkg/does_not_exist.py"), "Error: File not found")


def try_writing(folder):
    for name, text in [
        ("lorem.txt", "wait, this isn't lorem ipsum"),
        ("pkg/morelorem.txt", "lorem ipsum dolor sit amet"),
    ]:
        show(f"Write {name}", write_file(folder, name, text), f"({len(text)} characters written)")
        assert (folder / name).read_text() == text
    show("Write ../temp.txt", write_file(folder, "../temp.txt", "not allowed"), OUTSIDE)
    assert not (folder.parent / "temp.txt").exists()


def try_running(folder):
    with Sandbox(folder, confined="--no-sandbox" not in sys.argv) as sandbox:
        for name, arguments, expected in [
            ("main.py", [], "Calculator App"),
            ("main.py", ["3 + 5"], '"result": 8'),
            ("tests.py", [], "Ran 9 tests"),
            ("../main.py", [], OUTSIDE),
            ("nonexistent.py", [], 'Error: File "nonexistent.py" not found.'),
            ("lorem.txt", [], 'Error: "lorem.txt" is not a Python file.'),
        ]:
            result = run_python_file(folder, name, arguments, sandbox=sandbox)
            show(" ".join(["Run", name, *arguments]), result, expected)


if __name__ == "__main__":
    if sys.platform == "win32":
        sys.exit("Scripts cannot be confined on native Windows. Run this in WSL.")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(Path(__file__).parent / "calculator", Path(scratch) / "calculator")
        for attempt in (try_listing, try_reading, try_writing, try_running):
            attempt(copy)
    print("Every result was as expected.")
