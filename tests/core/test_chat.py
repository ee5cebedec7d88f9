"""What a person needs for a day's work: attachments, piped text, git's ignored files and honest writes."""

import json
import os
import shutil
import subprocess

import pytest

from call_function import available_functions
from functions.get_files_info import get_files_info
from functions.write_file import write_file
from prompts import system_prompt
from runtime.models.script import call, say

from helpers import needs_sandbox, put, write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
IMAGES = {"png": b"\x89PNG\r\n\x1a\n\0", "jpeg": b"\xff\xd8\xff\xe0\0", "webp": b"RIFF\n\0\0\0WEBP"}


def test_the_prompt_and_the_declarations_stay_small():
    assert len(system_prompt + available_functions.model_dump_json(exclude_none=True)) < 3500


def test_a_read_only_run_has_only_the_functions_that_read(cli, work):
    ran = cli("go", "--read-only", script=[write("a", "x"), say("No.")])
    names = [each["name"] for each in ran.server.requests[0]["tools"][0]["functionDeclarations"]]
    assert names == ["get_files_info", "get_file_content"] and not os.listdir(work)
    assert cli("go", "--read-only", "--check", "a.py").code == 2


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_is_known_by_its_bytes_and_survives_a_resume(cli, work, kind):
    shot = put(work.parent, "shot.txt", IMAGES[kind] + bytes(range(256)) * 3000)
    first = cli("Why?", "--attach", shot, script=[say("So.")]).server.requests[0]["contents"][0]
    again = cli("--resume", "And?", script=[say("Yes.")]).server.requests[0]["contents"][0]
    assert first == again and f"image/{kind}" in str(first["parts"][1])


@pytest.mark.parametrize("text", [b"KeyError", b""])
def test_piped_text_is_not_dropped_in_silence(cli, text):
    kept, (reading, writing) = os.dup(0), os.pipe()
    os.write(writing, text), os.close(writing), os.dup2(reading, 0)
    try:
        said = cli("go", script=[say("Done.")]).err
    finally:
        os.dup2(kept, 0), os.close(kept), os.close(reading)
    assert ("--attach -" in said) == (bool(text) or os.name == "nt")


@needs_git
def test_ignored_files_stay_out_of_the_way_but_can_be_found(cli, work):
    subprocess.run(["git", "init", "-q", work], check=True)
    put(work, ".gitignore", "build/\n*.log\n"), put(work, "src/cart.py", "total\n")
    put(work, "build/lib/copy.py", "total\n" * 200), put(work, "run.log", "total\n")
    found = get_files_info(work, containing="total").splitlines()
    assert found[0].startswith("src/cart.py:1") and found[1].endswith("build, run.log]") and len(found) == 2
    for directory in ("build", "build/lib", "build/lib/copy.py"):
        assert get_files_info(work, directory, "total").startswith("build/lib/copy.py:1")
    assert "build/lib/copy.py" in get_files_info(work, containing="copy.py")
    prompt = str(cli("go", script=[say("ok")]).server.requests[0]["systemInstruction"])
    assert "src/cart.py" in prompt and "build" not in prompt and "run.log" not in prompt


@needs_git
@pytest.mark.skipif(os.name == "nt", reason="another platform's test")
def test_asking_git_runs_no_program_that_the_repository_names(work):
    subprocess.run(["git", "init", "-q", work], check=True)
    subprocess.run(["git", "-C", work, "add", put(work, "a", "x")], check=True)
    subprocess.run(["git", "-C", work, "config", "core.fsmonitor", "touch ran; false"], check=True)
    assert get_files_info(work, containing="x").startswith("a:1") and not (work / "ran").exists()
    subprocess.run(["git", "-C", work, "status"], capture_output=True)
    assert (work / "ran").exists()


def test_a_subfolder_gets_the_agents_md_of_its_repository_and_none_above(cli, work):
    put(work.parent, "AGENTS.md", "Outside."), put(work, ".git/HEAD"), put(work, "AGENTS.md", "Use cents.")
    ran = cli("go", folder=put(work, "api/agents.md", "Use tabs.").parent, script=[say("ok")])
    prompt = str(ran.server.requests[0])
    assert prompt.index("Use cents.") < prompt.index("Use tabs.") and "Outside." not in prompt
    assert "../AGENTS.md" in ran.err


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.py", "def f(:\n", "not valid Python"),
        ("a.py", r"import os\nprint(1)\n", "in place of its line ends"),
        ("a.py", r"# Tool\nprint(1)\n", "in place of its line ends"),
        ("a.JSON", '{"a": 1,}', "not valid JSON"),
        ("a.ipynb", '{"source": "a\nb"}', "not valid JSON"),
        ("a.py", r"print('a\n\d')", None),
        ("a.json", json.dumps({"a": "b\nc"}), None),
    ],
)
def test_a_write_says_when_it_leaves_a_file_unparsable(results, name, content, words):
    (result,) = results(write(name, content))
    assert words in result if words else result.endswith("written)")


@pytest.mark.parametrize(
    ("stored", "sent", "words"),
    [
        ("10\u00a0EUR", "10 EUR", "The file has the character U+00A0 NO-BREAK SPACE"),
        ("10 \u200bEUR", "10 EUR", "The file has the character U+200B ZERO WIDTH SPACE"),
        ("10 EUR", "10\u202fEUR", "Your text has the character U+202F"),
    ],
)
def test_an_edit_that_misses_by_an_invisible_character_names_it(work, stored, sent, words):
    put(work, "a.md", f"It costs {stored} a month.\n")
    assert words in write_file(work, "a.md", "free", old_content=f"costs {sent}")


@needs_sandbox
def test_the_users_programs_and_named_variables_reach_scripts(results, work, monkeypatch):
    put(work.parent, "home/.local/bin/lint", "#!/bin/sh\necho clean $MODE $OTHER\n").chmod(0o755)
    diary = put(work.parent, "home/diary", "private")
    monkeypatch.setenv("HOME", str(diary.parent))
    monkeypatch.setenv("PATH", f"{diary.parent}/.local/bin:/usr/bin:/bin")
    monkeypatch.setenv("MODE", "strict"), monkeypatch.setenv("OTHER", "other")
    code = f"import os; os.system('lint; echo $HOME $GEMINI_API_KEY $NO_COLOR; cat {diary}')"
    (inside,) = results(call("run_python_file", code=code), flags=["--env", "MODE"])
    assert "clean strict\n" in inside and "private" not in inside
    (outside,) = results(call("run_python_file", code=code), flags=["--no-sandbox"])
    assert outside == f"STDOUT:\nclean strict other\n{diary.parent}\nprivate"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="another platform's test")
def test_output_that_is_lost_on_a_full_disk_is_no_success(cli, monkeypatch):
    cli("go", script=[write("a", "x"), say("Done.")])
    for words in (["--diff"], ["--replay"]):
        with open("/dev/full", "w") as full, monkeypatch.context() as patch:
            patch.setattr("sys.stdout", full)
            ran = cli(*words)
        assert ran.code == 1 and "No space left" in ran.err


def test_a_read_only_run_stays_so_until_it_gets_a_new_prompt(cli, work):
    assert cli("go", "--read-only", "--max-iterations", 1, script=[write("a", "x")]).code == 1
    assert cli("--resume", script=[write("a", "x"), say("No.")]).code == 0 and not (work / "a").exists()
    assert cli("--resume", "Do it", script=[write("a", "x"), say("Yes.")]).code == 0 and (work / "a").exists()
