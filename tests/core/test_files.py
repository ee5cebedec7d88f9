import os
import signal
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import config
from functions.errors import ToolError
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.paths import resolve
from functions.run_python_file import run_python_file
from functions.write_file import write_file
from runtime.models.script import call, calls, say

from helpers import execute, linux_only, needs_sandbox, posix_only, put, read, write

OUTSIDE = "as it is outside the permitted working directory"


def make_link(target, path):
    if os.name == "nt":
        pytest.skip("another platform's test")
    path.symlink_to(target)


@pytest.mark.parametrize("way", ["../work_backup", "link", "sub/../link", "{absolute}"])
def test_no_function_reaches_outside(work, way):
    outside = put(work.parent, "work_backup/a.py", "private").parent
    if "link" in way:
        make_link(outside, work / "link")
    way = way.format(absolute=outside)
    assert get_files_info(work, way) == f'Error: Cannot list "{way}" {OUTSIDE}'
    assert get_file_content(work, f"{way}/a.py") == f'Error: Cannot read "{way}/a.py" {OUTSIDE}'
    assert write_file(work, f"{way}/a.py", "x") == f'Error: Cannot write to "{way}/a.py" {OUTSIDE}'
    assert run_python_file(work, f"{way}/a.py") == f'Error: Cannot execute "{way}/a.py" {OUTSIDE}'
    assert "No match" in get_files_info(work, containing="private")


@posix_only
def test_a_dangling_link_or_a_loop_leads_nowhere(work):
    (work / "dangling").symlink_to(work.parent / "new.txt")
    (work / "loop").symlink_to("loop")
    assert OUTSIDE in write_file(work, "dangling", "x")
    assert write_file(work, "loop/../dangling", "x").startswith("Error:")
    assert not (work.parent / "new.txt").exists()


PATHS = st.lists(
    st.sampled_from(["a", "b", "c", "..", ".", "", "work", "work2"]), min_size=1, max_size=5
).map("/".join)


@posix_only
@given(st.dictionaries(st.sampled_from(["a", "b", "c"]), PATHS), PATHS)
def test_no_path_leaves_the_folder(links, path):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve() / "work"
        work.mkdir()
        for name, target in links.items():
            (work / name).symlink_to(target.lstrip("/") or ".")
        try:
            resolved = resolve(work, path, "read")
        except ToolError:
            return
        assert resolved.is_relative_to(work) and ".." not in resolved.parts
        assert not any(part.is_symlink() for part in (resolved, *resolved.parents))


LINE = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"), max_size=12)
ENDS = st.sampled_from(["\n", "\r\n", "\r"])


@given(st.lists(LINE, max_size=12), ENDS, st.sampled_from(["", "\ufeff"]))
def test_the_pages_of_any_text_join_to_the_whole(lines, end, bom):
    with tempfile.TemporaryDirectory() as work, pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "MAX_CHARS", 7)
        put(Path(work), "f", bom + end.join(lines))
        text, more = "", True
        while more:
            page, more, rest = get_file_content(work, "f", len(text)).partition('[...File "f" truncated at 7')
            text += page
            assert not more or rest.endswith(f"offset={len(text)}.")
        assert text == "\n".join(lines)


MIXED = st.lists(st.tuples(LINE, ENDS).map("".join), max_size=4).map("".join)


@given(
    st.sampled_from(["", "\ufeff"]),
    MIXED,
    st.lists(LINE, max_size=3),
    st.lists(LINE, max_size=3),
    ENDS,
    MIXED,
)
def test_an_edit_changes_only_its_match(bom, before, old, new, end, after):
    assume("<<" not in before + after + "".join(old))
    old = ["<<", *old, ">>"]
    with tempfile.TemporaryDirectory() as work:
        path = put(Path(work), "f", bom + before + end.join(old) + after)
        assert write_file(work, "f", "\n".join(new), "\n".join(old)).startswith("Successfully")
        assert path.read_bytes() == (bom + before + end.join(new) + after).encode()


@posix_only
@given(st.binary(max_size=40), st.sampled_from([None, 7, b"x", "\ud800", "too long for the disk " * 9]))
def test_a_failed_write_leaves_the_old_bytes(old, content):
    import resource

    with tempfile.TemporaryDirectory() as work:
        path = put(Path(work), "f", old)
        limits, handler = (
            resource.getrlimit(resource.RLIMIT_FSIZE),
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        )
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            result = write_file(work, "f", content)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        assert result.startswith("Error:") and path.read_bytes() == old and os.listdir(work) == ["f"]


@posix_only
def test_a_whole_write_keeps_the_bom_line_ends_and_mode(work):
    path = put(work, "a.txt", "\ufeffone\r\ntwo\r\n")
    path.chmod(0o751)
    assert get_file_content(work, "a.txt") == "one\ntwo\n"
    assert write_file(work, "a.txt", "é\nb\n") == 'Successfully wrote to "a.txt" (4 characters written)'
    assert path.read_bytes() == "\ufeffé\r\nb\r\n".encode() and path.stat().st_mode & 0o777 == 0o751


@pytest.mark.slow
def test_text_is_utf8_under_any_locale(user):
    put(user.work, "a.txt", "é")
    env = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    ran = user.agent("go", script=[read("a.txt"), write("a.txt", "ü"), say("ok")], env=env)
    assert ran.results[0] == "é" and (user.work / "a.txt").read_bytes() == "ü".encode()


@pytest.mark.parametrize(
    ("name", "old", "reason"),
    [
        ("locked", None, "read-only"),
        ("pipe", None, "pipe, socket or device"),
        ("pkg\\a.py", None, "backslash"),
        ("pkg", None, "as it is a directory"),
        ("new/", None, "as it is a directory"),
        ("pkg/a.py/b", None, "parent folders is a file"),
        ("a\0b", None, "NUL"),
        (".env", None, "secrets"),
        ("pkg/.ENV.local", None, "secrets"),
        ("innocent", None, "secrets"),
        (".git/config", None, "git"),
        ("pkg/.git/hooks/x", None, "git"),
        ("pkg/a.py", "aa", "occurs 2 times"),
        ("pkg/a.py", "b", "not in the file"),
        ("missing", "a", "leave out old_content"),
        ("latin", "a", "not UTF-8"),
    ],
)
def test_writes_that_are_refused_say_why_and_change_nothing(work, name, old, reason):
    files = [
        put(work, "locked", "x"),
        put(work, "pkg/a.py", "aaa"),
        put(work, ".env", "K=1"),
        put(work, "latin", b"a\xe9"),
    ]
    files[0].chmod(0o444)
    if name in ("pipe", "innocent", "pkg\\a.py"):
        make_link(".env", work / "innocent"), os.mkfifo(work / "pipe")
    before = (sorted(work.rglob("*")), [file.read_bytes() for file in files])
    result = write_file(work, name, "new", old)
    assert result.startswith("Error:") and reason in result and str(work) not in result
    assert (sorted(work.rglob("*")), [file.read_bytes() for file in files]) == before


def test_a_write_has_a_size_limit(work):
    assert "10,000,000 bytes" in write_file(work, "big", "x" * (config.MAX_FILE_BYTES + 1))


@pytest.mark.parametrize("data", [b"\x89PNG\0\0", b"caf\xe9", "text".encode("utf-16")])
def test_what_is_not_utf8_text_is_named(work, data):
    put(work, "f", data)
    assert "binary or not UTF-8 text. A script can read it" in get_file_content(work, "f")


@posix_only
def test_reading_refuses_secrets_pipes_and_bad_offsets(work):
    put(work, ".env", "K=1"), put(work, ".env.example", "K="), os.mkfifo(work / "pipe")
    assert "secrets" in get_file_content(work, ".env") and get_file_content(work, ".env.example") == "K="
    assert get_file_content(work, "pipe") == 'Error: File not found or is not a regular file: "pipe"'
    assert "past the end" in get_file_content(work, ".env.example", 3)
    assert "0 or more" in get_file_content(work, ".env.example", -1)


def test_a_page_of_a_huge_file_does_not_load_the_rest(work):
    with put(work, "huge", "x" * 50_000).open("ab") as file:
        file.truncate(1_000_000_000)
    tracemalloc.start()
    page = get_file_content(work, "huge")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        page.startswith("x" * 10_000 + '[...File "huge" truncated at 10000 characters]') and peak < 1_000_000
    )


@posix_only
def test_listings(work, monkeypatch):
    put(work, "b.txt", "four"), (work / "a").mkdir(), (work / "c").symlink_to("gone")
    first, second, third = get_files_info(work).splitlines()
    assert first.startswith("- a: ") and first.endswith("is_dir=True") and third.endswith("(link)")
    assert second == "- b.txt: file_size=4 bytes, is_dir=False"
    assert get_files_info(work, "a") == '"a" is empty.'
    assert get_files_info(work, "b.txt") == 'Error: "b.txt" is not a directory'
    monkeypatch.setattr(config, "MAX_ENTRIES", 2)
    assert "2 of 3 entries" in get_files_info(work).splitlines()[2]


@linux_only
def test_a_file_name_that_is_not_utf8_reaches_the_model(results, work):
    put(work, "caf\udce9.txt")
    assert "caf" in results(call("get_files_info"))[0]


@posix_only
def test_search_gives_the_offset_to_read_from(work):
    put(
        work,
        "pkg/a.py",
        "\ufeffé\r\n" * 1 + "pad\r\n" * 5000 + "    needle(needle)\r\n" + "x" * 900 + "needle" + "y" * 900,
    )
    for hidden in (".env", ".git/x", "node_modules/x", ".venv/x", "env/x"):
        put(work, hidden, "needle")
    put(work, "env/pyvenv.cfg"), put(work, "binary", b"needle\0"), (work / "link").symlink_to("pkg/a.py")
    short, long, skipped = get_files_info(work, containing="needle").splitlines()
    assert skipped == "[Not searched, as they are binary or UTF-16: binary]"
    assert short == "pkg/a.py:5002:     needle(needle) (offset 20002)"
    assert get_file_content(work, "pkg/a.py", 20002).startswith("    needle")
    assert "xneedley" in long and len(long) < 220
    assert get_files_info(work, "pkg", "pad").splitlines()[100].startswith("[...Only the first 100")
    assert get_files_info(work, containing="n.*e").startswith("No match")


def test_a_file_may_be_replaced_only_once_all_of_it_was_seen(results, work):
    path = put(work, "big", "x" * 25_000)
    replace = [write("big", f"try {n}") for n in range(4)]
    told = results(
        replace[0],
        read("big"),
        replace[1],
        read("big", offset=20_000),
        replace[2],
        read("big", offset=10_000),
        replace[3],
    )
    assert ["old_content" in result for result in told[::2]] == [True, True, True, False]
    assert path.read_text() == "try 3"


def test_a_read_counts_from_the_next_turn(results, work):
    path = put(work, "a", "precious")
    both = calls(
        ("get_file_content", {"file_path": "a"}), ("write_file", {"file_path": "a", "content": "blind"})
    )
    assert results(both)[1].startswith("Error:") and path.read_text() == "precious"


def test_an_edit_does_not_make_an_unread_file_known(results, work):
    put(work, "a", "one two"), put(work, "empty")
    told = results(
        write("a", "1", old_content="one"), write("a", "x"), write("empty", "x"), write("empty", "y")
    )
    assert [result[:5] for result in told] == ["Succe", "Error", "Succe", "Succe"]


@needs_sandbox
def test_a_file_that_a_script_changed_must_be_read_again(results, work):
    put(work, "a", "old"), put(work, "s.py", "open('a', 'w').write('new')")
    assert results(read("a"), execute("s.py"), write("a", "x"))[2].startswith("Error:")


@pytest.mark.parametrize("wanted", ["render.py", "*.py", "pkg/render"])
def test_a_search_for_a_name_names_the_file(tmp_path, wanted):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/render.py").write_text("x = 1\n")
    (tmp_path / "notes.txt").write_text("nothing\n")
    no_match, paths = get_files_info(tmp_path, containing=wanted).splitlines()
    assert no_match.startswith("No match") and paths.endswith(": pkg/render.py]")
