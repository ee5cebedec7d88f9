import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from runtime.runs.snapshots.snapshot import Snapshots

NOBODY = 65534


@contextmanager
def without_roots_rights():
    """Root can read every folder, so the test would prove nothing as root."""
    is_root = os.geteuid() == 0
    if is_root:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)


@pytest.mark.skipif(not hasattr(os, "setresuid"), reason="another platform: Linux only")
@pytest.mark.parametrize("top", ["node_modules", ".git"])
def test_a_folder_that_cannot_be_read_does_not_stop_a_snapshot(tmp_path, monkeypatch, top):
    (locked := tmp_path / "work" / top / "locked").mkdir(parents=True)
    (tmp_path / "work" / "main.py").write_text("pass")
    monkeypatch.chdir(tmp_path / "work")  # only its owner may enter the folders above it
    snapshots = Snapshots(Path(), tmp_path / "copies")
    locked.chmod(0)
    try:
        with without_roots_rights():
            tree = snapshots.take()
    finally:
        locked.chmod(0o700)
    assert {name: entry.kind for name, entry in tree.items()} == {"main.py": "file", top: "packages"}
