"""Runs test files where pytest is missing: unittest_runner.py FILE... -- [unittest's arguments]

`python -m unittest` silently skips folders that are not packages, and tests that are written for pytest.
This file runs on the project's Python.
"""

from __future__ import annotations

import importlib
import os
import sys
import unittest
from pathlib import Path
from types import ModuleType


def load(path: Path) -> ModuleType:
    root = next(parent for parent in path.parents if not (parent / "__init__.py").exists())
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root in Path.cwd().parents:  # the working directory is itself a package, and its parent is hidden
        links = (os.path.realpath(Path(place, Path.cwd().name)) for place in sys.path)
        is_linked = root == Path.cwd().parent and Path.cwd().name.isidentifier() and os.getcwd() in links
        root, name = path.parent, name if is_linked else path.stem
    sys.path.insert(0, str(root))
    sys.modules.pop(name, None)  # two folders may hold files of one name
    return importlib.import_module(name)


def needs_pytest(name: str, value: object) -> bool:
    if isinstance(value, type):
        has_tests = any(member.startswith("test") for member in vars(value))
        is_used = issubclass(value, unittest.TestCase) or bool(value.__subclasses__())
        return name.startswith("Test") and has_tests and not is_used
    return name.startswith("test") and callable(value)


def main(arguments: list[str]) -> int:
    split = arguments.index("--")
    sys.path[0] = str(Path.cwd())
    modules = [load(Path(file)) for file in arguments[:split]]
    suite = ModuleType("suite")
    vars(suite)["load_tests"] = lambda loader, *_: loader.suiteClass(map(loader.loadTestsFromModule, modules))
    subject = modules[0] if len(modules) == 1 else suite
    result = unittest.main(subject, argv=["unittest", *arguments[split + 1 :]], exit=False).result
    missed = [
        name
        for module in modules
        for name, value in vars(module).items()
        if needs_pytest(name, value) and getattr(value, "__module__", None) == module.__name__
    ]
    if missed:
        print(f"Not run, since they need pytest: {', '.join(missed)}", file=sys.stderr)
    return int(bool(missed) or not result.wasSuccessful())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
