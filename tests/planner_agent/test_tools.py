import base64
import subprocess
from dataclasses import replace

import pytest

pytest.importorskip("tree_sitter")

from hypothesis import given
from hypothesis import strategies as st
from planner_agent.support import PNG, block, plain_agent, results_of, served, toolbox

from extensions.planner_agent import Agent
from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.tools.files import discovery
from extensions.planner_agent.tools.files.editing import apply_blocks
from runtime.models.script import call, say

from helpers import needs_sandbox, put


def test_a_file_is_read_by_lines(tool, folder):
    put(folder, "a", "\ufeffone\r\ntwo\r\nthree")
    assert tool("read_file", path="a") == "one\ntwo\nthree"
    assert (
        tool("read_file", path="a", offset=1, limit=1) == 'two\n[...Lines 2-2 of "a". Read on with offset=2.]'
    )
    assert tool("read_file", path="a", offset=2, limit=1) == "three"
    assert "(3 lines)" in tool("read_file", path="a", offset=3)


def test_a_long_file_may_be_replaced_only_once_every_page_was_read(tool, folder):
    put(folder, "a", ("x" * 99 + "\n") * 150)
    assert tool("read_file", path="a").endswith("offset=100.]")
    assert "not replaced" in tool("write_to_file", path="a", content="new")
    assert tool("read_file", path="a", offset=100) == ("x" * 99 + "\n") * 50
    assert "Successfully" in tool("write_to_file", path="a", content="new")


def test_a_line_longer_than_a_page_is_cut_and_does_not_count_as_seen(tool, folder):
    put(folder, "a", "x" * 20000 + "\nend\n")
    assert "Line 1 is cut" in tool("read_file", path="a")
    assert tool("read_file", path="a", offset=1) == "end\n"
    assert "not replaced" in tool("write_to_file", path="a", content="new")


@pytest.mark.parametrize("limit", [{"limit": 1}, {"limit_bytes": 7}, {"limit_bytes": 2}])
def test_text_that_a_limit_cut_off_does_not_count_as_read(tool, folder, limit):
    put(folder, "a", "né\nsecond\n")
    told = tool("read_file", path="a", **limit)
    assert told.startswith("n") and "sec" not in told
    assert "not replaced" in tool("write_to_file", path="a", content="new")


@pytest.mark.parametrize("path", ["../outside.png", "link.png", ".env"])
def test_no_tool_reaches_outside_or_into_secrets(tool, folder, path):
    (folder / "link.png").symlink_to(put(folder.parent, "outside.png", "hidden"))
    put(folder, ".env", "hidden")
    extras = {"write_to_file": {"content": ""}, "replace_in_file": {"diff": block("hidden", "")}}
    extras |= {"search_files": {"regex": "."}}
    for name in (*extras, "read_file", "list_files", "list_code_definition_names", "analyze_image"):
        assert tool(name, path=path, **extras.get(name, {})).startswith("Error:"), name
    assert tool("search_files", regex="hidden") == "No match."


def test_blocks_apply_in_any_order_and_keep_the_line_ends(tool, folder):
    path = put(folder, "a", "\ufeffone\r\ntwo\r\nthree\r\nfour")
    assert "applied: 3" in tool(
        "replace_in_file", path="a", diff=block("four", "4\none") + block("two", "") + block("one", "four")
    )
    assert path.read_bytes().decode() == "\ufefffour\r\nthree\r\n4\r\none"


@given(st.permutations(range(6)), st.lists(st.text("ab<>\n", min_size=1), min_size=6, max_size=6))
@pytest.mark.slow
def test_the_order_of_blocks_never_matters(order, texts):
    stored = "".join(f"<{n}>\n" for n in range(6))
    assert apply_blocks(stored, [(f"<{n}>", texts[n]) for n in order]) == "".join(f"{t}\n" for t in texts)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (block("def area(r):\n  return 3 * r", "x"), "at line 2:\ndef area(r):\n    return 3.14 * r"),
        (block("same", "x"), "occurs 2 times (lines 4, 5)"),
        (block("first\ndef", "x"), "overlap"),
        (block("", "x"), "searches for nothing"),
        (block("return 3.14 * r", "x\n======="), "2 ======= lines"),
        ("------- SEARCH\nreturn\n=======\nx\n" + block("area", "y"), "block 2 is incomplete"),
        ("------- SEARCH\nsame", "incomplete"),
        ("SEARCH\nsame", "outside any block"),
    ],
)
def test_one_bad_block_changes_nothing_and_is_explained(tool, folder, second, cause):
    text = "first\ndef area(r):\n    return 3.14 * r\nsame\nsame\n"
    path = put(folder, "a", text)
    assert cause in tool("replace_in_file", path="a", diff=block("first", "1") + second)
    assert path.read_text() == text


CONFLICT = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> topic"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Install\n=======", "Setting\n======="),
        ("Install\n=======\n\nRun it.", "Install\n=======\n\nRun it twice."),
        ("=======\n\nRun it.", "=======\n\nGo."),
        ("Install", "Setting"),
        ("Run it.", "Run it.\n\nLicence\n======="),
        (CONFLICT, "ours"),
        ("------- SEARCH\nx\n+++++++ REPLACE\nends it", "------- SEARCH\ny\n+++++++ REPLACE\nends it"),
    ],
)
def test_an_edit_may_hold_lines_that_look_like_markers(tool, folder, old, new):
    text = f"Install\n=======\n\nRun it.\n{CONFLICT}\n------- SEARCH\nx\n+++++++ REPLACE\nends it\n"
    path = put(folder, "a.rst", text)
    assert "Successfully" in tool("replace_in_file", path="a.rst", diff=block(old, new))
    assert path.read_text() == text.replace(old, new)


@pytest.mark.parametrize("old", ["Usage\n=======", "Install\n=======\nmiscopied", "Instal\n=======\ntext"])
def test_a_miscopied_heading_is_not_split_at_its_underline(tool, folder, old):
    path = put(folder, "a.rst", text := "Usage\n=====\n\nInstall\n=======\ntext\n")
    assert "not in the file" in tool("replace_in_file", path="a.rst", diff=block(old, "New\n=======\nx"))
    assert path.read_text() == text


def test_a_placeholder_comment_does_not_replace_code(tool, folder):
    path = put(folder, "a.py", text := "x = 1\ny = 2\n")
    tool("read_file", path="a.py")
    new = "x = 3\n# ... rest of the file unchanged"
    assert "would be lost" in tool("replace_in_file", path="a.py", diff=block("x = 1\ny = 2", new))
    assert "would be lost" in tool("write_to_file", path="a.py", content=new)
    assert path.read_text() == text


def test_longer_markers_let_an_edit_hold_any_line(tool, folder):
    path, new = put(folder, "a", "one\n"), block("x", "y") + "======="
    tool("replace_in_file", path="a", diff=f"{'-' * 12} SEARCH\none\n{'=' * 12}\n{new}\n{'+' * 12} REPLACE")
    assert path.read_text() == f"{new}\n"


@pytest.mark.parametrize(
    ("path", "pattern", "found"),
    [
        (".", "*.{py,md}", ".ci/d.py a.py src/b.md src/shop/c.py"),
        (".", "*.{py, md}", ".ci/d.py a.py src/b.md src/shop/c.py"),
        (".", "./src/**/*.py", "src/shop/c.py"),
        (".", "./*.py", "a.py"),
        (".", "shop/*.py", "src/shop/c.py"),
        (".", "src/", "src/b.md src/shop/c.py"),
        (".", "!*.py", "src/b.md"),
        (".", "FOLDER/src/*", "src/b.md"),
        ("src", "./*.md", "src/b.md"),
        ("src", "./src/*.md", "src/b.md"),
    ],
)
@pytest.mark.slow
def test_search_takes_everyday_globs(tool, folder, path, pattern, found):
    for name in ("a.py", "src/b.md", "src/shop/c.py", ".ci/d.py"):
        put(folder, name, "needle")
    told = tool(
        "search_files", regex="needle", path=path, file_pattern=pattern.replace("FOLDER", str(folder))
    )
    assert sorted(line.split(":")[0] for line in told.splitlines()) == found.split()
    assert 'no file in "." fits "*.py,*.md"' in tool("search_files", regex="needle", file_pattern="*.py,*.md")


@needs_sandbox
@pytest.mark.slow
def test_a_command_is_confined_and_timed(folder, monkeypatch):
    put(folder.parent, "outside", "hidden")
    monkeypatch.setenv("SOME_TOKEN", "hidden")
    with toolbox(folder, replace(make_setup(folder), timeout=20)) as tool:
        output = tool("execute_command", command="echo hi | tr h H; env; cat ../outside; exit 3")
        assert "Hi" in output and "code 3" in output and "hidden" not in output
        assert "timed out after 0.5" in tool("execute_command", command="sleep 100", timeout=0.5)


def test_listing_and_search_ignore_what_git_ignores(tool, folder):
    put(folder, ".gitignore", "*.log\r\n!keep.log\r\nbuild/\r\n/top.txt\r\n!\r\n!build/in.txt\r\n")
    put(folder, "sub/.gitignore", "!again.log\nlocal*\n")
    names = (
        "a.log keep.log top.txt local build/in.txt sub/top.txt sub/again.log sub/b.log sub/local sub/build/x"
    )
    for name in names.split():
        put(folder, name, "needle\n")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    by_git = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-per-directory=.gitignore"], cwd=folder, text=True
    ).split()
    listed = [line.split()[0] for line in tool("list_files", recursive=True).splitlines()]
    assert listed == sorted([*by_git, "sub/"])
    found = [line.split(":")[0] for line in tool("search_files", regex="needle").splitlines()]
    assert found == [name for name in by_git if "gitignore" not in name]
    assert "sub/b.log" not in tool("list_files", path="sub") and "sub/top" not in tool("list_files")
    assert "build/in.txt" in tool("list_files", path="build")


def test_search_gives_each_line_once_with_its_number(tool, folder):
    put(folder, "src/a.py", "x = 1\r\n\r\ny = 22\r\n" + "#\n" * 40000 + "z = 3")
    put(folder, "b.txt", "x = 1\n")
    put(folder, "c.py", b"x = 1\n\0")
    lines = ["src/a.py:1: x = 1", "src/a.py:3: y = 22", "src/a.py:40004: z = 3"]
    assert tool("search_files", regex=r"\d$", file_pattern="*.py").splitlines() == lines
    assert tool("search_files", regex="^$") == "src/a.py:2: "
    assert "Only 100 matches" in tool("search_files", regex="#")


@pytest.mark.slow
def test_a_regex_that_would_never_end_is_stopped(tool, folder, monkeypatch):
    put(folder, "a", "a" * 200 + "!")
    assert "repeats multiply" in tool("search_files", regex="(a{1000}){1000}")
    monkeypatch.setattr(discovery, "TIME_LIMIT", 0.2)
    assert "Stopped after 0.2 seconds" in tool("search_files", regex="^(a|aa)+$")
    monkeypatch.setattr(discovery, "TIME_LIMIT", -1)
    assert "Stopped after" in tool("list_files")


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", "class A:\n    def b(self): pass\nasync def c(): pass\nc()  # def d():"),
        ("a.js", "class A {\n  b() {} }\nconst c = () => 1;\nc();"),
        ("a.ts", "interface A {}\ntype B = number;\nfunction c(a: A) {}\nc({});"),
        ("a.tsx", "enum A {X}\nclass B {}\nconst C = () => <p/>;\nC();"),
        ("a.go", "type A struct{}\nfunc (a A) B() {}\nfunc c() {\nc() }"),
        ("a.rs", "struct A;\ntrait B {}\nfn c() {\nc() }"),
    ],
)
@pytest.mark.slow
def test_definitions_are_found_and_uses_are_not(tool, folder, name, source):
    put(folder, name, source)
    lines = [f"  {number}: {line}" for number, line in enumerate(source.split("\n")[:3], 1)]
    assert tool("list_code_definition_names").splitlines() == [name, *lines]


@pytest.mark.parametrize(
    ("per_call", "option", "setting", "used"),
    [("a", "b", "c", "a"), (None, "b", "c", "b"), (None, None, "c", "c"), (None, None, "", "main")],
)
@pytest.mark.slow
def test_an_image_goes_to_the_vision_model_alone(folder, monkeypatch, per_call, option, setting, used):
    put(folder, "a.PNG", PNG)
    monkeypatch.setenv("AGENT_VISION_MODEL", setting)
    steps = [call("analyze_image", path="a.PNG", model=per_call), say("A cat."), say("Done.")]
    with served(monkeypatch, *steps) as server:
        agent = Agent(folder, "main", None, False, enable_verification=False, vision_model=option)
        agent.run("Look")
    sent = base64.b64encode(PNG).decode()
    assert f"/{used}:" in server.exchanges[1].path and results_of(agent) == ["A cat."]
    assert [sent in str(request) for request in server.requests] == [False, True, False]


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\xff\xd8\xff\xe0", "jpeg"),
        (b"GIF89a", "gif"),
        (b"RIFF\n\0\0\0WEBP", "webp"),
        (b"BM", "bmp"),
        (b"<html>", None),
    ],
)
@pytest.mark.slow
def test_an_image_is_sent_as_the_type_that_its_bytes_are(folder, start, kind):
    put(folder, "a.png", start + bytes(40))
    agent, model = plain_agent(folder, call("analyze_image", path="a.png"), say("A cat."), say("Done."))
    agent.run("Look")
    sent = [part.inline_data.mime_type for part in model.requests[1].history[0].parts if part.inline_data]
    assert sent == ([f"image/{kind}"] if kind else [])


def test_a_question_does_not_hang_without_a_terminal(folder):
    agent, _ = plain_agent(folder, call("ask_followup_question", question="Which?"), say("Done."))
    agent.run("Go")
    assert "Nobody is there" in results_of(agent)[0]
    with toolbox(folder, ask=lambda question, _: f"You asked: {question}") as tool:
        assert "You asked: Which?" in tool("ask_followup_question", question="Which?")
