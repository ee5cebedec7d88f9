from dataclasses import dataclass

import pytest

from course import catalog
from course.cli import main
from course.files import edited, put_all


@dataclass
class Said:
    code: int
    out: str
    err: str


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my_agent"


@pytest.fixture
def course(folder, capsys):
    """The command line, for a learner whose folder is `folder`."""

    def run(*words):
        code = main(list(map(str, words)), folder)
        return Said(code, *capsys.readouterr())

    return run


@pytest.fixture
def solve(folder):
    """Write the program as it stands after an exercise. Each change is (file, old, new)."""

    def write(name, *changes, into=folder):
        edits = [{"file": file, "old": old, "new": new} for file, old, new in changes]
        put_all(into, edited(catalog.solved(catalog.find(name)), edits))
        return into

    return write
