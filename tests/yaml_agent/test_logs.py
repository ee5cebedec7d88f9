"""Reading the end of a log, and searching logs."""

import gzip
import tracemalloc

import pytest
import yaml_agent.yaml_support  # noqa: F401 (it skips these tests if the extra is missing)

from extensions.yaml_agent.tools import logs
from extensions.yaml_agent.tools.folders import Folders
from functions.errors import ToolError

from helpers import put


@pytest.fixture
def folders(tmp_path):
    return Folders((), {"logs": tmp_path.resolve()})


@pytest.mark.slow
def test_a_tail_has_as_many_lines_as_were_asked_up_to_its_limit(tmp_path, folders):
    lines = [f"line {number}" for number in range(200_000)]
    put(tmp_path, "big.log", "\n".join(lines) + "\n")
    for containing in ("", "LINE"):
        assert folders.tail("big.log", 5000, containing).split("\n") == lines[-5000:]
        notice, *shown = folders.tail("big.log", 100_000, containing).split("\n")
        assert notice.startswith(f"[...only the last {len(shown)} lines") and shown == lines[-len(shown) :]
    assert folders.tail("big.log", 2, "line 1234") == "line 123498\nline 123499"
    assert folders.tail("big.log", 2, "absent").startswith("No line")


def test_the_tail_of_an_odd_log(tmp_path, folders):
    assert folders.tail(put(tmp_path, "wide.log", "x" * 50_000).name, 1) == "x" * 10_000 + "..."
    assert folders.tail(put(tmp_path, "latin.log", b"caf\xe9").name) == "caf\ufffd"
    assert folders.tail(put(tmp_path, "rotated.log", b"\0" * 5000 + b"one\n").name) == "one"
    assert folders.tail(put(tmp_path, "empty.log").name) == '"empty.log" is empty.'
    with pytest.raises(ToolError, match="compressed"):
        folders.tail(put(tmp_path, "old.gz", gzip.compress(b"text")).name)


def test_the_default_log_is_syslog_and_a_missing_log_lists_the_others(tmp_path, folders):
    put(tmp_path, "messages", "other")
    with pytest.raises(ToolError, match=r'(?s)no file "syslog".*- messages'):
        folders.tail()
    put(tmp_path, "syslog", "booted")
    assert folders.tail() == "booted"


@pytest.mark.parametrize("line_end", ["\n", " "], ids=["many lines", "one line"])
@pytest.mark.slow
def test_a_log_over_the_cores_size_limit_is_searched_without_loading_it(tmp_path, folders, line_end):
    put(tmp_path, "big.log", f"{'x' * 999}{line_end}" * 20_000 + "disk failed\n")
    tracemalloc.start()
    try:
        found, last = folders.scan(".", "failed"), folders.tail("big.log", 1, "FAILED")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    number, offset = (20_001, 20_000_000) if line_end == "\n" else (1, 0)
    assert found.startswith(f"big.log:{number}: ") and found.endswith(f"disk failed (offset {offset})")
    assert last.endswith("disk failed") and peak < 12_000_000  # the look for a private key takes 10 MB


def test_a_match_across_two_pieces_of_a_long_line_is_found_once(tmp_path, folders, monkeypatch):
    monkeypatch.setattr(logs, "PIECE", 10)
    for padding in range(12):
        put(tmp_path, "a.log", "x" * padding + "needle" * 3 + "\nneedle\n")
        assert [line.split(":")[1] for line in folders.scan("a.log", "needle").split("\n")] == ["1", "2"]


def test_a_search_reads_past_a_bad_byte_and_names_what_it_skipped(tmp_path, folders):
    put(tmp_path, "a.log", b"caf\xe9\r\nerror\r\n")
    put(tmp_path, "a.log.1.gz", gzip.compress(b"error"))
    match, notice = folders.scan(".", "error").split("\n")
    assert match == "a.log:2: error (offset 5)" and "not searched: a.log.1.gz" in notice


def test_a_log_with_a_gap_from_a_crash_is_still_text(tmp_path):
    log = put(tmp_path, "syslog", b"before the crash\n" + b"\0" * 300 + b"after the crash\n")
    assert logs.tail(log, 2) == "before the crash\nafter the crash"
    assert "after the crash" in logs.search(tmp_path, tmp_path, "after")


def test_a_search_does_not_show_a_line_of_a_private_key(tmp_path, folders):
    put(tmp_path, "id_rsa", "-----BEGIN PRIVATE KEY-----\nMadeUp\n-----END PRIVATE KEY-----\n")
    assert folders.scan(".", "Made").startswith("No match")
