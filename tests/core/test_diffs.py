import json
import os
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.diffs import unified_diff
from runtime.models.script import calls, say

from helpers import execute, needs_sandbox, put, tree, write


def patched(old, diff):
    """Apply a diff. Every line number, count and line of context must be right."""
    lines, result, done = re.findall(r".*\n|.+", old), [], 0
    for header, body in re.findall(r"(?m)^@@ (.*) @@\n((?:[-+ \\].*\n)*)", diff):
        body = re.findall(r"([-+ ])(?:(.*)\n\\ No newline.*\n|(.*\n))", body)
        sides = [[cut or whole for mark, cut, whole in body if mark in marks] for marks in (" -", " +")]
        ranges = [(int(at), int(size or 1)) for at, size in re.findall(r"(\d+),?(\d*)", header)]
        old_at, new_at = (at - bool(size) for at, size in ranges)
        assert [size for _, size in ranges] == [len(side) for side in sides] and old_at >= done
        result += lines[done:old_at]
        done = old_at + len(sides[0])
        assert lines[old_at:done] == sides[0] and len(result) == new_at
        result += sides[1]
    return "".join(result + lines[done:])


LINES = st.lists(st.sampled_from([*"aaabbcdefgh", "", "-- x", "\r"]), max_size=60)


@pytest.mark.slow
@settings(max_examples=300)
@given(LINES, LINES, LINES, LINES)
def test_a_diff_turns_the_old_version_into_the_new(start, shared, old, new):
    old, new = "\n".join(start + shared + old), "\n".join(new[:3] + shared + new)
    assert patched(old, unified_diff("f", old.encode(), new.encode())) == new


def prices(rise):
    rows = [{"id": n, "city": f"city {n * 7 % 150}", "price": n * 3 + rise} for n in range(2000)]
    return json.dumps(rows, indent=2)


BITS = [f"{bin(n * n * n).count('1') % 2}\n" for n in range(5000)]


@pytest.mark.parametrize(
    ("old", "new", "removed"),
    [
        (prices(0), prices(1), 2000),
        ("".join(BITS), "".join(bit for n, bit in enumerate(BITS) if n % 500), 10),
        ("a\nb\n" * 500, "x\n" + "a\nb\n" * 500 + "y\n", 0),
    ],
    ids=["records", "no unique line", "no unique run of lines"],
)
def test_a_diff_of_repetitive_data_shows_only_what_changed(old, new, removed):
    diff = unified_diff("f", old.encode(), new.encode())
    assert patched(old, diff) == new and diff.count("\n-") == removed


@needs_sandbox
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.slow
def test_a_moved_package_is_shown_as_renames_that_git_can_apply(cli, work, tmp_path):
    for name in ("one", "two", "gone"):
        put(work, f"old/{name}.py", "import old\n" + "".join(f"{name} = {n}\n" for n in range(50)))
    put(work, "old/__init__.py"), put(work, "old/sub/__init__.py"), put(work, "main.py", "import old\n")
    put(work, "s.py", """import os
os.rename("old", "new"); os.remove("new/gone.py"); os.rename("new/two.py", "new/second.py")
open("new/other.py", "w").write("import old\\nother = 1\\n"); os.chmod("new/one.py", 0o755)
for name in ("main.py", "new/second.py"):
    text = open(name).read(); open(name, "w").write(text.replace("old", "new"))
""")  # fmt: skip
    copy = shutil.copytree(work, tmp_path / "copy")
    cli("go", script=[execute("s.py"), say("Done.")])
    ran = cli("--diff")
    assert ran.err.splitlines() == [
        "7 paths changed (4 renamed), +4 -53",
        "  main.py  +1 -1",
        "  new/other.py  +2 -0",
        "  old/gone.py  +0 -51",
        "  old/__init__.py -> new/__init__.py",
        "  old/one.py -> new/one.py",
        "  old/two.py -> new/second.py  +1 -1",
        "  old/sub/__init__.py -> new/sub/__init__.py",
    ]
    subprocess.run(["git", "apply"], input=ran.out, text=True, cwd=copy, check=True, umask=0o022)
    assert {name: found[1] for name, found in tree(copy).items()} == {
        name: found[1] for name, found in tree(work).items()
    }
    assert os.access(copy / "new/one.py", os.X_OK)


def test_long_lists_of_files_are_shortened_for_a_person_only(cli):
    writes = [("write_file", {"file_path": f"{n:02}", "content": "x"}) for n in range(25)]
    ran = cli("go", "--json", script=[calls(*writes), say("Done.")])
    assert "08, 09 and 15 more\n" in ran.err and len(ran.events[-1]["changed_files"]) == 25
    assert cli("--diff").err.endswith("  19  +1 -0\n  and 5 more\n")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_can_apply_the_diff_of_a_crlf_file(cli, work):
    path = put(work, "a.txt", old := "one\r\ntwo\r\nthree\r\n")
    cli("go", script=[write("a.txt", "2", old_content="two"), write("b.txt", "b\n"), say("Done.")])
    command = ["git", "-c", "core.autocrlf=false", "apply", "--reverse"]
    subprocess.run(command, input=cli("--diff").out.encode(), cwd=work, check=True)
    assert path.read_bytes() == old.encode() and not (work / "b.txt").exists()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_can_apply_the_diff_of_an_empty_file(cli, work):
    cli("go", script=[write("a pkg/__init__.py", ""), write("b.txt", "b\n"), say("Done.")])
    ran = cli("--diff")
    assert ran.err.startswith("2 paths changed, +1 -0")
    subprocess.run(["git", "apply", "--reverse"], input=ran.out.encode(), cwd=work, check=True)
    assert not (work / "a pkg/__init__.py").exists()
    subprocess.run(["git", "apply"], input=ran.out.encode(), cwd=work, check=True)
    assert (work / "a pkg/__init__.py").read_bytes() == b"" and (work / "b.txt").exists()


@needs_sandbox
def test_a_diff_shows_no_secret_file_no_private_key_and_no_value_from_one(cli, work):
    put(work, "docker/prod.env", "API_TOKEN=plum-4417-orchard\n"), put(work, ".envrc", "A=plum\n")
    put(work, "deploy", f"-----BEGIN PRIVATE KEY-----\n{'plum' * 16}\n-----END PRIVATE KEY-----\n")
    put(work, "s.py", """
for name in (".envrc", "deploy"): open(name, "a").write("more")
open("settings.py", "w").write(open("docker/prod.env").read().lower())
""")  # fmt: skip
    cli("go", script=[execute("s.py"), say("Done.")])
    ran, _ = cli("--diff"), cli("--report", work.parent / "run.html")
    assert "+api_token=" in ran.out and "deploy: " in ran.out and "do not apply" in ran.err
    assert "plum" not in ran.out + (work.parent / "run.html").read_text()


def test_a_diff_that_cannot_show_every_byte_says_so(cli):
    cli("go", script=[write("colours.sh", "RED='\x1b[31m'\n"), say("Done.")])
    assert "do not apply it" in cli("--diff").err
