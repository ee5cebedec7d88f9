"""Running a command, on every system: its output, its children, and the lack of a sandbox."""

import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from functions.run_python_file import run_python_file
from functions.windows_names import reserved_name
from sandbox import Sandbox
from sandbox.output import Output
from sandbox.shell import _for_powershell

from helpers import put


def shown(*pieces):
    output = Output(10_000)
    for piece in (*filter(None, pieces), b""):
        output.add(piece)
    return output.text()


SCREENS = [
    ("\r 10%|#  |\r100%|###|\nDone\n", "100%|###|\nDone\n"),
    ("a 1\nb 1\n\x1b[2Aa 2\x1b[2Bend 10%\x1b[3D99%", "a 2\nb 1\nend 99%"),
    ("one\r\ntwo\r\n", "one\ntwo\n"),
    ("\x1b[31mé red\x1b[0m \x1b]0;title\x07plain", "é red plain"),
    ("wait |\b/\b-\bok", "wait ok"),
    ("a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"),
    ("outer 1" + "\n\rinner\x1b[A" * 500 + "\router 2\n", "outer 2\n"),
]


@given(st.sampled_from(SCREENS), st.integers(0, 40))
def test_output_is_what_a_terminal_shows_however_it_arrives(screen, cut):
    data = screen[0].encode()
    assert shown(data[:cut], data[cut:]) == screen[1]


def test_a_long_progress_bar_does_not_hide_a_warning():
    bar = [f"\r{number:5} {'#' * 60}".encode() * 50 for number in range(100)]
    assert shown(*bar, b"\nWarning\n", *bar).splitlines() == [
        f"   99 {'#' * 60}",
        "Warning",
        f"   99 {'#' * 60}",
    ]


@pytest.mark.parametrize(("answers", "ran"), [(["y", "n", "maybe", "Y"], "1.3"), (["n", "a"], ".23")])
def test_without_a_sandbox_each_script_needs_the_users_word(work, monkeypatch, answers, ran):
    monkeypatch.setattr(Sandbox, "problem", "an old kernel")
    asked, left = [], list(answers)
    with Sandbox(work, ask=lambda _, subject: (asked.append(subject), left.pop(0))[1]) as sandbox:
        results = [run_python_file(work, code=f"print('{n}')", sandbox=sandbox) for n in "12"]
        results.append(sandbox.run(["python", "-c", "print('3')"]).describe())
    assert "".join("." if "did not allow" in result else result.split()[1] for result in results) == ran
    assert not left and asked[0].endswith("\nprint('1')")


@pytest.mark.slow
def test_a_timeout_ends_the_children_of_a_script(work):
    put(work, "child.py", "import time\nwhile True: open('beat', 'a').write('.'); time.sleep(0.05)")
    source = "import subprocess, sys; print('began'); subprocess.run([sys.executable, 'child.py'])"
    with Sandbox(work, confined=False) as sandbox:
        result = run_python_file(
            work, code=source, sandbox=sandbox, timeout=8 if sys.platform == "win32" else 3
        )
    beats = (work / "beat").read_text()
    time.sleep(0.5)
    assert "timed out" in result and "began" in result and (work / "beat").read_text() == beats


@pytest.mark.parametrize(
    "path",
    [".env.", ".env ", "a./b", ".env::$DATA", "a.txt:stream", "NUL", "pkg/con.txt", "C:a", r"\\host\share\a"],
)
def test_the_other_spellings_of_windows_are_known(path):
    assert reserved_name(path)


@pytest.mark.parametrize("path", [".", "../a", r"pkg\a.py", r"C:\work\a.py", "console.py", ".env.example"])
def test_ordinary_windows_paths_are_not_reserved(path):
    assert reserved_name(path) is None


def test_a_command_is_quoted_for_powershell():
    words = [r"C:\Program Files\python.exe", "main.py", "--working-dir", r"C:\it's $HOME", "--undo"]
    assert (
        _for_powershell(words)
        == r"& 'C:\Program Files\python.exe' main.py --working-dir 'C:\it''s $HOME' --undo"
    )
