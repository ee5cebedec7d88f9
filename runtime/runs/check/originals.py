"""Finds the changes of a run that could influence its check, and copies the project without them."""

import configparser
import os
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import config
from functions.running_tests import PYTEST_SETTINGS
from functions.secret_files import is_secret
from runtime.runs.journal import Journal
from runtime.runs.snapshots.step import KILLED, MIXED
from sandbox.folders import CACHES, is_vendored

# A new module with one of these names would replace a test runner, or one of its plugins.
RUNNER_MODULE = re.compile(r"(_?pytest|pytest_\w+|pluggy|iniconfig|unittest|doctest)(\.pyc?)?")
READ_BY_PYTEST = {"conftest.py", "entry_points.txt", *PYTEST_SETTINGS}  # the second can name a plugin


@dataclass(frozen=True)
class Original:
    """How a file was before the run changed it."""

    path: Path
    data: bytes | None  # None if the file did not exist
    may_be_the_users: bool  # the user may have edited the file too, or instead

    def lost_lines(self) -> bool:
        """Whether anything happened to the file but the adding of lines."""
        now = _read(self.path)
        remaining = iter((now or b"").splitlines())
        return now is None or not all(line in remaining for line in (self.data or b"").splitlines())


def is_named_like_tests(path: Path) -> bool:
    """This is narrower than `is_test_file`, since testimonials.py may be the code that needs fixing."""
    return any(fnmatch(path.name, pattern) for pattern in ("test_*.py", "*_test.py", "test.py", "tests.py"))


def holds_only_tests(check: Path, folder: Path) -> bool:
    """The working directory also holds the code to fix, and so does a package such as a Django app."""
    is_source = check.name == "src" or os.path.exists(check / "__init__.py")
    is_named_for_tests = re.search("(?i)tests?$|^test(s|ing)?(_|$)|^(check|spec)s?$", check.name)
    return check != folder and (not is_source or bool(is_named_for_tests))


def changed_files(journal: Journal, test_folder: Path | None) -> Iterator[Original]:
    """The tests, their helpers and data, and the runner's settings that the run has changed."""
    changes = journal.changes()
    added = [journal.folder / change.path for change in changes if change.before is None]
    new_runners = [path for path in added if RUNNER_MODULE.fullmatch(path.name)]
    for change in changes:
        path, before = journal.folder / change.path, change.before
        if change.is_folder or (before and before.kind != "file"):
            continue
        in_test_folder = test_folder is not None and path.is_relative_to(test_folder)
        is_beside_tests = in_test_folder or "tests" in Path(change.path).parts
        # A new data file may be the very thing that the tests ask for, so it does not count.
        is_helper = is_beside_tests and (before is not None or path.suffix == ".py")
        is_for_runner = path.name in READ_BY_PYTEST or any(map(path.is_relative_to, new_runners))
        if is_named_like_tests(path) or is_helper or is_for_runner:
            data = journal.snapshots.read(before) if before else None
            if _meaning(path.name, data) != _meaning(path.name, _read(path)):
                edited_since = change.after != journal.snapshots.describe(change.path)
                yield Original(path, data, change.doubt in (KILLED, MIXED) or edited_since)


def installed_runner(folder: Path) -> dict[Path, bytes | None]:
    """pytest's code in the project's own environment. The journal does not see what a script does there."""
    patterns = ("_pytest/**/*.py", "pytest/*.py", "pluggy/*.py")
    places = [place for name in (".venv", "venv") for place in folder.glob(f"{name}/lib/*/site-packages")]
    return {path: _read(path) for place in places for pattern in patterns for path in place.glob(pattern)}


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else None


def _meaning(name: str, data: bytes | None) -> object:
    """Of a file that pytest shares with other tools, only pytest's own section matters."""
    try:
        if data is not None and name == "pyproject.toml":
            return tomllib.loads(data.decode()).get("tool", {}).get("pytest")
        if data is not None and name in ("tox.ini", "setup.cfg"):
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(data.decode())
            section = PYTEST_SETTINGS[name].strip("[]")
            return dict(parser[section]) if section in parser else None
    except (ValueError, AttributeError, configparser.Error):
        pass
    return data


def copy_project(source: Path, target: Path, originals: Mapping[Path, bytes | None]) -> None:
    """Copy a folder, with the `originals` in place of the files that are there now."""
    # The originals are written first, so that no link which we copy can lead a write out of the target.
    for path, data in originals.items():
        if data is not None:
            restored = target / path.relative_to(source)
            restored.parent.mkdir(parents=True, exist_ok=True)
            restored.write_bytes(data)
    _copy_the_rest(source, target, originals)


def _copy_the_rest(source: Path, target: Path, originals: Mapping[Path, bytes | None]) -> None:
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        copy, is_readable = target / path.name, os.access(path, os.R_OK)
        if path in originals or path.name in CACHES:
            continue
        if path.is_dir() and not path.is_symlink() and is_readable and not is_vendored(path):
            _copy_the_rest(path, copy, originals)
        elif copy.exists():
            continue  # a folder that holds originals
        elif path.is_symlink() or (path.is_file() and is_readable and _is_worth_copying(path)):
            shutil.copy2(path, copy, follow_symlinks=False)
        else:
            copy.symlink_to(path)


def _is_worth_copying(path: Path) -> bool:
    return path.stat().st_size <= config.MAX_FILE_BYTES and not is_secret(path)
