"""Tells a run's changes to the tests from its changes to the code, and copies the project without them."""

import ast
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import config
from functions.testing.observing import Observed
from functions.testing.runners import PYTEST_SETTINGS, is_test_definition, parse
from runtime.runs.system import clone
from sandbox.folders import CACHES, is_vendored, make_link, walk

Files = Mapping[str, bytes | Path | None]  # what each path holds, a copy of a large file, or None if absent
TEST_FOLDER = re.compile(r"(?i)(.*[_-]|unit)?tests|test|tests_.*")
Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def original_tests(folder: Path, changed: Files, scripts: set[str], before: Observed, now: Observed) -> Files:
    """Of the changed files, those whose tests differ now. Each comes with its old tests and its new code."""
    files = [name for name in before.code | now.code if not os.path.isabs(name)]
    imported = {module for name in files for module in _imports(read(folder / name))}
    scripts = {name for name in scripts if name.removesuffix(".py") not in imported}  # those are under test
    code = before.code | now.code | scripts
    folders = {up for name in code for up in PurePosixPath(name).parents if TEST_FOLDER.fullmatch(up.name)}
    folders |= {PurePosixPath(name) for name in scripts if _tests_code_elsewhere(folder / name, folder, code)}
    data, originals = set(_test_data(folder, code, before, now)), dict[str, bytes | Path | None]()
    for name, old in changed.items():
        path = PurePosixPath(name)
        is_beside_tests = bool({"test", "tests", "testdata"} & {*path.parts} or folders & {*path.parents})
        if isinstance(old, Path):  # it may not fit in the memory
            originals |= {name: old} if is_beside_tests or name in data else {}
            continue
        new = read(folder / name)
        if path.name in PYTEST_SETTINGS:
            is_test = _pytest_section(path.name, old) != _pytest_section(path.name, new)
        elif path.suffix != ".py":  # a new data file may be the very thing that the tests ask for
            is_test = name in scripts or (old is not None and (is_beside_tests or name in data))
        else:
            # If the runner did not start before, or is hidden from us, only the file's text can tell.
            is_test = name in code or (_defines_tests(old) and not (before.tests and _defines_tests(new)))
            is_test = is_test or is_beside_tests or path.name == "conftest.py"
            if not is_beside_tests and old and new and (not is_test or _holds_code_under_test(old, folder)):
                old, is_test = _with_old_tests(old, new, is_test) or (old if is_test else new), True
        if is_test and old != new:
            originals[name] = old
    return originals


def read(path: Path) -> bytes | None:
    """The start of a huge file is enough to tell that it differs from a small one."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, config.MAX_FILE_BYTES + 1))


def _test_data(folder: Path, code: set[str], before: Observed, now: Observed) -> Iterator[str]:
    """A file is the tests' if they or the runner read it, or if they name it and its reader does not."""
    text = b"".join(read(folder / name) or b"" for name in code if not os.path.isabs(name))
    for name, reader in before.reads | now.reads if before.saw_runner or now.saw_runner else ():
        word = PurePosixPath(name).name.encode()
        if not reader or reader in code or (word in text and word not in (read(folder / reader) or b"")):
            yield name


def _pytest_section(name: str, data: bytes | None) -> list[str]:
    """Of a file that pytest shares with other tools, only pytest's own section matters."""
    sections = re.split(r"(?m)^(?=\[)", data.decode(errors="replace")) if data is not None else []
    return [section.strip() for section in sections if section.startswith(PYTEST_SETTINGS[name])]


def _defines_tests(source: bytes | None) -> bool:
    return any(map(is_test_definition, (parse(source or b"") or ast.Module([], [])).body))


def _holds_code_under_test(source: bytes, folder: Path) -> bool:
    """Doctests stand beside their code. Other tests do if their file imports nothing that they could test."""
    if not _defines_tests(source):
        return b">>> " in source
    return _imports(source).isdisjoint({"", "subprocess", "importlib", *_modules_in(folder)})


def _tests_code_elsewhere(place: Path, folder: Path, code: set[str]) -> bool:
    """Whether this is a folder, and no package, whose tests import the project's code from outside it."""
    if not place.is_dir() or place.name == "src" or (place / "__init__.py").exists():
        return False
    imported = {
        name for file in code if place in (folder / file).parents for name in _imports(read(folder / file))
    }
    return bool(imported & (_modules_in(folder) - _modules_in(place) - {place.name}))


def _imports(source: bytes | None) -> set[str]:
    """The first word of each module's name. It is empty for a relative import."""
    nodes = list(ast.walk(parse(source or b"") or ast.Module([], [])))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def _modules_in(folder: Path) -> set[str]:
    return {item.name.removesuffix(".py") for _, item in walk(folder)}


def _with_old_tests(old: bytes, new: bytes, has_tests: bool) -> bytes | None:
    """The new code with the old doctests, assertions and tests. None if we cannot parse the file."""
    before, now = parse(old), parse(new)
    if not (before and now):
        return None
    as_written, in_both = ast.dump(now), _asserts(before) & _asserts(now)
    tests = [node for node in before.body if is_test_definition(node) and has_tests]
    used = {part.id for test in tests for part in ast.walk(test) if isinstance(part, ast.Name)}

    def is_test(node: ast.stmt) -> bool:
        if isinstance(node, ast.Assign):
            return any(ast.unparse(target) in used for target in node.targets)
        if isinstance(node, Documented):
            is_own = is_test_definition(node) or "fixture" in "".join(map(ast.unparse, node.decorator_list))
            return (has_tests and is_own) or _only_asserts(node)
        return (has_tests and "__main__" in ast.unparse(node)) or bool(_asserts(node) - in_both)

    old_parts = list(filter(is_test, before.body))
    if old_parts and list(map(ast.dump, old_parts)) != [ast.dump(node) for node in filter(is_test, now.body)]:
        now.body = [node for node in now.body if not is_test(node)] + old_parts
    doctests = {name: node.body[0] for name, node in _documented(before) if _has_doctest(node)}
    for name, node in _documented(now):
        if name in doctests:
            node.body[: int(ast.get_docstring(node) is not None)] = [doctests[name]]
    return new if ast.dump(now) == as_written else ast.unparse(now).encode()


def _asserts(node: ast.AST) -> set[str]:
    return {ast.dump(part) for part in ast.walk(node) if isinstance(part, ast.Assert)}


def _only_asserts(function: ast.AST) -> bool:
    """A function that asserts, and has no result and no other effect, is a test's helper."""
    for part in ast.walk(function):
        match part:
            case ast.Return(ast.expr()) | ast.Yield() | ast.Expr(ast.Call() | ast.Await()) | ast.Global():
                return False
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return False
    return bool(_asserts(function))


def _has_doctest(node: Documented) -> bool:
    return ">>>" in (ast.get_docstring(node) or "")


def _documented(node: ast.AST, name: str = "") -> Iterator[tuple[str, Documented]]:
    if isinstance(node, Documented):
        name += f".{getattr(node, 'name', '')}"
        yield name, node
    for child in ast.iter_child_nodes(node):
        yield from _documented(child, name)


def copy_project(source: Path, target: Path, originals: Files) -> None:
    """Copy a folder, with the `originals` in place of the files that are there now."""
    target.mkdir()
    # The originals are written first, so that no link which we copy can lead a write out of the target.
    for name, data in originals.items():
        if data is not None:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(data, Path):
            clone(data, target / name)
        elif data is not None:
            (target / name).write_bytes(data)
            (target / name).chmod(0o700 if data.startswith(b"#!") else 0o600)
    for name, item in walk(source):
        with suppress(OSError):  # an original is in the way, or we may not read the file
            if name in originals or item.name in CACHES:
                continue
            is_small = not item.is_symlink() and item.stat().st_size <= config.MAX_FILE_BYTES
            if item.is_file() and (is_small or os.name == "nt"):
                shutil.copy2(item, target / name)  # on Windows, a link to a file needs a privilege
            elif item.is_symlink() or not item.is_dir() or is_vendored(item.path):
                make_link(os.readlink(item) if item.is_symlink() else item.path, target / name)
            else:
                (target / name).mkdir()
