"""Everyday work: reading by line, editing, running tools, and what the model is told at the start."""

import io
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import config
from functions import text as text_module
from functions.edits import find_all
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.nearest import nearest_passage
from functions.run_python_file import run_python_file
from functions.write_file import write_file
from runtime import events
from runtime.cli.progress import CallProgress
from runtime.models.script import call, http_error, say
from runtime.project import list_files

from helpers import KEY, execute, needs_sandbox, posix_only, put, read, write

LONG = "".join(f"value_{n} = {n}\n" for n in range(1, 3001))
MODULE = "LIMIT = 1\n\n\ndef load(rows):\n    return rows[:LIMIT]\n"


def system_prompt_of(ran):
    return ran.server.requests[0]["systemInstruction"]["parts"][0]["text"]


@given(st.text("ab\n\r\x0c", max_size=30), st.integers(1, 8), st.integers(0, 5), st.integers(1, 7))
def test_lines_are_counted_as_python_counts_them(tmp_path, monkeypatch, text, start, more, chunk):
    monkeypatch.setattr(text_module, "CHUNK", chunk)
    with put(tmp_path, "a", text).open() as file:
        lines = file.readlines()
    result = get_file_content(tmp_path, "a", start_line=start, end_line=start + more)
    if start <= max(len(lines), 1):
        assert result == "".join(lines[start - 1 : start + more])
    else:
        assert f"past the end of the file ({len(lines)} lines)" in result


def test_a_long_range_says_where_to_read_on(work):
    put(work, "a", LONG)
    page, advice = get_file_content(work, "a", start_line=1000).split("[...File")
    assert page == LONG[LONG.index("value_1000 ") :][:10_000]
    assert advice.endswith(f"start_line={1000 + page.count(chr(10))}.")
    assert get_file_content(work, "a", end_line=2) == "value_1 = 1\nvalue_2 = 2\n"


@pytest.mark.parametrize(
    "position",
    [{"start_line": 0}, {"start_line": 5, "end_line": 4}, {"end_line": -1}, {"offset": 3, "end_line": 4}],
)
def test_a_wrong_range_is_explained(work, position):
    put(work, "a", LONG)
    assert "start_line" in get_file_content(work, "a", **position)[:100]


def test_a_file_counts_as_read_only_when_its_ranges_cover_it(results, work):
    path = put(work, "a", "1\n2\n3\n4\n")
    ends = [read("a", end_line=1), read("a", start_line=3, end_line=4)]
    got = results(*ends, write("a", "early"), read("a", start_line=2, end_line=2), write("a", "late"))
    assert "not replaced" in got[2] and path.read_text() == "late"


def test_several_matches_are_named_by_line_and_can_all_be_replaced(work):
    path = put(work, "a", "old\r\nx\r\nold old\r\n")
    refused = write_file(work, "a", "new", "old")
    assert "3 times, at lines 1, 3, 3" in refused and "replace_all" in refused
    assert "Matches replaced: 3" in write_file(work, "a", "a\nb", "old", replace_all=True)
    assert path.read_bytes() == b"a\r\nb\r\nx\r\na\r\nb a\r\nb\r\n"
    assert "needs old_content" in write_file(work, "a", "x", replace_all=True)


@given(st.text("ab\n", max_size=20), st.text("ab\n", min_size=1, max_size=3))
def test_replace_all_does_what_str_replace_does(tmp_path, text, old):
    path = put(tmp_path, "a", text)
    write_file(tmp_path, "a", "X", old, replace_all=True)
    assert path.read_text() == text.replace(old, "X")


@pytest.mark.parametrize(
    ("old", "is_only_space"),
    [
        ("def total(rows):\n    return sum(row.price for row in rows)", True),
        ("def total(items):\n\treturn sum(row.cost for row in items)", False),
        ("def  total( rows )", True),
    ],
)
def test_a_missed_edit_shows_the_nearest_passage(work, old, is_only_space):
    put(work, "a", LONG + "def total(rows):\n\treturn sum(row.price for row in rows)\n" + LONG)
    result = write_file(work, "a", "x", old)
    assert "line 3001:\ndef total(rows):" in result and ("white space" in result) == is_only_space
    assert "Nothing in the file is like it" in write_file(work, "a", "x", "QQQ")


def test_an_empty_passage_matches_nowhere():
    assert find_all("abc", "") == []


def test_an_edit_that_changes_nothing_is_an_error(work):
    put(work, "a", "x = 1\n")
    assert write_file(work, "a", "x = 1", "x = 1").startswith("Error: nothing was changed")


def test_an_edit_says_that_a_hard_link_keeps_the_old_text(work):
    os.link(put(work, "a", "old"), work / "b")
    assert "hard links" in write_file(work, "a", "new", "old") and (work / "b").read_text() == "old"


def test_an_empty_old_content_from_the_model_creates_a_file_but_wipes_none(results, work):
    path = put(work, "a.py", MODULE)
    _, refused, _ = results(read("a.py"), write("a.py", "x", old_content=""), write("b", "x", old_content=""))
    assert path.read_text() == MODULE and "leave out old_content" in refused and (work / "b").exists()
    assert write_file(work, "a.py", "x", "").startswith("Successfully")


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("# ... rest of the file unchanged", True),
        ("    # ... existing code ...", True),
        ("// ...other methods", True),
        ("# Rest of the code remains the same", False),
        ("# (the remaining functions are unchanged)", False),
        ("<!-- … -->", True),
        ("# ... (der Rest bleibt gleich)", True),
        ("# 其余代码不变……", True),
        ("# ...", True),
        ("...  # the rest", True),
        ("''' ... the rest ... '''", True),
        ("... (previous code)", True),
        ('[...File "a.py" truncated at 10000 characters]', True),
        ("# The rest of the file is read in chunks.", False),
        ("# Other rows are skipped.", False),
        ("def stub(): ...", False),
        ("    ...", False),
        ("f(first, ...rest)", False),
        ("    ...rest,", False),
        ("    ... print(other)", False),
    ],
)
def test_a_placeholder_is_not_written_over_code(results, work, line, is_refused):
    path = put(work, "a.py", MODULE)
    _, result = results(read("a.py"), write("a.py", f"LIMIT = 2\n{line}\n"))
    assert (path.read_text() == MODULE) == is_refused
    assert is_refused or "3 lines removed, 2 added. These definitions are gone: " in result


def test_an_ellipsis_counts_only_in_the_place_that_loses_lines(results, work):
    path = put(work, "a.py", "".join(f"def f{n}():\n    return {n}\n" for n in range(9)))
    honest = "def f0():\n    # wait ...\n    return 0\ndef f1():\n    return 1\n"
    assert "gone: f2, f3" in results(read("a.py"), write("a.py", honest))[1] and path.read_text() == honest


def test_such_a_comment_may_be_added_where_it_replaces_nothing(results, work):
    path = put(work, "a.py", MODULE)
    results(write("a.py", "LIMIT = 1\n# ... existing code ...", old_content="LIMIT = 1"))
    assert "existing code" in path.read_text()


def test_the_mask_of_a_key_is_never_written_back(cli, work):
    path = put(work, "settings.py", f'KEY = "{KEY}"\nDEBUG = True\n')
    cli("go", script=[read("settings.py"), http_error(403, "No.")])
    masked = 'KEY = "[hidden key]"\nDEBUG = False\n'
    script = call("run_python_file", code=f"open('settings.py', 'w').write({masked!r})")
    steps = [write("settings.py", masked), write("copy.py", masked), script]
    ran = cli("--resume", script=[*steps, write("settings.py", "False", old_content="True"), say("Done.")])
    assert all("stands for a real key" in result for result in ran.results[1:4])
    assert path.read_text() == f'KEY = "{KEY}"\nDEBUG = False\n' and os.listdir(work) == ["settings.py"]


def test_slips_in_a_path_make_no_junk_file(work):
    assert write_file(work, "notes.md\n", "x").startswith("Successfully")
    for path in ("~/notes.md", "~", "a\nb", ".env\n", " .git/config"):
        assert write_file(work, path, "x").startswith("Error:")
    assert os.listdir(work) == ["notes.md"]


def test_a_wrong_path_gets_the_nearest_real_ones(work):
    put(work, "pkg/render.py")
    put(work, ".env")
    for path in ("src/render.py", "pkg/rendr.py", "Render.py"):
        for result in (
            get_file_content(work, path),
            run_python_file(work, path),
            write_file(work, path, "a", "b"),
        ):
            assert result.endswith("Did you mean: pkg/render.py?")
    assert get_files_info(work, "src/pkg").endswith('The top directory is ".". Did you mean: pkg?')
    assert "mean" not in get_file_content(work, "env")


def test_a_search_names_the_files_that_it_could_not_read(work):
    put(work, "old.py", "# René\nneedle".encode("cp1252"))
    put(work, "wide.txt", "needle".encode("utf-16"))
    for number in range(12):
        put(work, f"{number}.png", b"\0")
    result = get_files_info(work, containing="needle")
    assert "not UTF-8: old.py" in result and "UTF-16: wide.txt, " in result and "and 3 more" in result


def test_one_file_can_be_searched(work):
    put(work, "a", "needle")
    put(work, ".env", "needle")
    assert get_files_info(work, "a", "needle") == "a:1: needle (offset 0)"
    assert "secrets" in get_files_info(work, ".env", "needle")


@pytest.mark.slow
@needs_sandbox
def test_a_folder_a_module_and_a_snippet_are_run_confined_and_undone(cli, work):
    put(work, "tests/test_a.py", "def test_a(): assert 0")
    put(work, "old.json", '{"a":1}')
    outside = put(work.parent, "outside.txt", "private")
    steps = [
        execute("tests"),
        call("run_python_file", module="json.tool", arguments=["old.json"]),
        call(
            "run_python_file", code="import os, sys; os.rename(*sys.argv[1:])", arguments=["old.json", "new"]
        ),
        call("run_python_file", code=f"print(open({str(outside)!r}).read())"),
    ]
    tests, module, _, refused = cli("go", script=[*steps, say("Done.")]).results
    assert "1 failed" in tests and '"a": 1' in module and "PermissionError" in refused
    assert sorted(os.listdir(work)) == ["new", "tests"]
    assert cli("--undo").code == 0 and sorted(os.listdir(work)) == ["old.json", "tests"]


@pytest.mark.parametrize(
    "what", [{}, {"module": "a", "code": "1"}, {"module": "pytest -x"}, {"module": "-c"}]
)
def test_a_wrong_way_to_run_is_explained(work, what):
    assert "module" in run_python_file(work, **what).removeprefix("Error: ")[:40]


@posix_only
def test_the_model_is_told_its_time_limit_and_the_files_that_it_can_read(cli, work):
    for name in ("a.py", "pkg/b.py", ".env", ".git/config", "node_modules/c.js", "pkg/__pycache__/d", "e\nf"):
        put(work, name, "text")
    put(work, "image.png", b"\0")
    (work / "link").symlink_to(work.parent)
    prompt = system_prompt_of(cli("go", "--timeout", 7, script=[say("Hi.")]))
    assert "after 7 seconds" in prompt and prompt.endswith(":\na.py\npkg/b.py")


def test_the_list_of_files_is_capped_and_starts_at_the_top(cli, work):
    for name in ("setup.py", "src/shop/app.py", *(f"docs/{number}.txt" for number in range(500))):
        put(work, name)
    listed = system_prompt_of(cli("go", script=[say("Hi.")])).split("(there are more):\n")[1]
    assert len(listed) <= config.MAX_FILE_LIST_CHARS and listed.endswith("setup.py\nsrc/shop/app.py")


@pytest.mark.parametrize("name", ["AGENTS.md", "agents.md"])
def test_agents_md_is_followed_unless_the_user_says_no(cli, work, name):
    put(work, name, "\ufeffName tests after rivers.\r\n")
    ran = cli("go", script=[say("Hi.")])
    assert system_prompt_of(ran).endswith("\nName tests after rivers.") and name in ran.err
    assert "rivers" not in system_prompt_of(cli("go", "--no-agents-md", script=[say("Hi.")]))
    assert "rivers" not in system_prompt_of(cli("--resume", "more", script=[say("Hi.")]))


@posix_only
@pytest.mark.parametrize("fault", ["over 64,000 bytes", "not UTF-8", "outside", "secrets"])
def test_an_agents_md_that_cannot_be_used_is_skipped_with_a_warning(cli, work, fault):
    targets = {"outside": put(work.parent, "theirs", "rivers"), "secrets": put(work, ".env", "rivers")}
    if fault in targets:
        (work / "AGENTS.md").symlink_to(targets[fault])
    else:
        put(work, "AGENTS.md", "rivers é".encode("cp1252") if "UTF" in fault else "rivers " * 10_000)
    ran = cli("go", script=[say("Hi.")])
    assert "rivers" not in system_prompt_of(ran) and "skipped" in ran.err and fault in ran.err


def test_files_and_standard_input_can_be_attached(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\x1b[31mFAILED\x1b[0m \xff\n")))
    log = put(tmp_path, "ci.log", f"\ufeffone\r\nkey {KEY}\r\n")
    ran = cli("why?", "--attach", log, "--attach", "-", script=[say("Because.")])
    sent = ran.server.requests[0]["contents"][0]["parts"][0]["text"]
    assert (
        sent.startswith("why?\n") and ">\none\nkey [hidden key]\n<" in sent and ">\nFAILED \ufffd\n<" in sent
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", None, "No such file"),
        ("a", b"", "empty"),
        ("a", b"x" * 500_001, "over 500,000 bytes"),
        ("a", "é".encode("cp1252"), "not UTF-8"),
        ("a", "log".encode("utf-16-le"), "not UTF-8"),
        (".env", b"A=1", "secrets"),
    ],
    ids=range(6),
)
def test_an_attachment_that_cannot_be_used_is_refused(cli, tmp_path, name, content, cause):
    if content is not None:
        put(tmp_path, name, content)
    ran = cli("why?", "--attach", tmp_path / name)
    assert ran.code == 2 and cause in ran.err


def test_chat_needs_a_terminal(cli):
    ran = cli("--chat")
    assert ran.code == 2 and "terminal" in ran.err


DIFF = "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,4 @@\n x\n--- old\n+++ one\n+two\n+three\n"


@pytest.mark.parametrize(
    ("args", "facts", "diff", "line"),
    [
        ({"file_path": "a.py", "start_line": 3}, {}, "", ("a.py from line 3 to the end: 2 lines", True)),
        ({"file_path": "a.py", "content": "b"}, {}, "-a\n+b\n", ("a.py: +1 -1", True)),
        ({"containing": "x"}, {"summary": "1 match"}, "", ('search for "x": 1 match', True)),
        ({"module": "ruff"}, {"summary": "exit code 0"}, "+b\n", ("-m ruff: exit code 0; +1 -0", True)),
        ({"file_path": "tests"}, {"summary": "2 failed", "exit_code": 1}, "", ("tests: 2 failed", False)),
    ],
)
def test_a_call_is_described_by_its_facts_and_not_by_its_text(args, facts, diff, line):
    progress = CallProgress(args, events.Changed(["a.py"], diff) if diff else None)
    result = events.Returned("any", "Error: executing\nProcess exited with code 9", refused=False, **facts)
    assert progress.describe(result) == line


def test_the_nearest_passage_is_found_when_its_longest_words_are_common():
    text = "return total, items\n" * 50 + "def total(rows):\n    return sum(row.price for row in rows)\n"
    advice = nearest_passage(text, "def total(items):\n    return sum(item.price for item in items)")
    assert "line 51:\ndef total(rows):" in advice


def test_the_list_of_files_names_what_they_define_while_there_is_room(work):
    put(work, "a.py", "LIMIT = 'own'\nx = 1\nclass Shop:\n    def inner(self): ...\nasync def sell(): ...")
    assert list_files(work).endswith("\na.py (LIMIT, Shop, sell)")
    put(work, "b.py", "".join(f"def function_{n}(): ...\n" for n in range(200)))
    assert list_files(work).endswith("\na.py\nb.py")


@needs_sandbox
@pytest.mark.slow
def test_a_script_that_hides_its_runners_failure_is_found_out(work):
    put(work, "test_a.py", "def test_a(): assert False")
    put(work, "run.py", "import subprocess, sys; subprocess.run([sys.executable, '-m', 'pytest'])")
    result = run_python_file(work, "run.py")
    assert "but a test failed" in result and "exited with code" not in result
    for flag in ("--help", "--collect-only", "--markers", "--setup-plan"):
        assert run_python_file(work, module="pytest", arguments=[flag]).exit_code == 0


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "import doctest\nopen('out', 'w').write(doctest.WORD)",
        "class TestDataset(list):\n    def __init__(self): pass\nopen('out', 'w').write('mine')",
        "import os, unittest\nos.closerange(3, 999)\nwith open('out', 'w') as file:\n"
        "    unittest.FunctionTestCase(list).run()\n    file.write('mine')",
    ],
    ids=["its own doctest", "a class named like a test", "closed descriptors"],
)
def test_the_observer_leaves_an_ordinary_script_alone(work, source):
    put(work, "doctest.py", "WORD = 'mine'"), put(work, "job.py", source)
    assert run_python_file(work, "job.py") == "No output produced."
    assert (work / "out").read_text() == "mine"
