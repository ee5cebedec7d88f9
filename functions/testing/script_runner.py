"""Runs a file that defines tests and also starts itself: script_runner.py FILE

The file may call its test functions itself, and catch their failures, so we tell the observer of each call.
This runs on the project's Python, where observer.py is loaded as sitecustomize.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import sys
from typing import Any

NO_TEST_RAN = 5
observer: Any = sys.modules["sitecustomize"]


@contextlib.contextmanager
def as_test(name: str) -> Any:
    """The function may only start a test runner, so the observer goes on listening while it runs."""
    if observer.running:  # a runner has called it
        yield
        return
    outcome, reason = "passed", ""
    observer.write("unfinished", name)
    try:
        yield
    except BaseException as error:
        frames = [frame for frame in inspect.trace(0) if "_sitebuiltins" not in frame.filename]
        # A test may end the script with success, but the code under test may not.
        if not (isinstance(error, SystemExit) and not error.code and frames[-1].filename == SCRIPT):
            outcome, reason = "failed", repr(error)
        raise
    finally:
        observer.write(outcome, name, reason)


def observed(function: Any) -> Any:
    def call(*args: Any, **options: Any) -> Any:
        with as_test(function.__qualname__):
            return function(*args, **options)

    async def call_async(*args: Any, **options: Any) -> Any:
        with as_test(function.__qualname__):
            return await function(*args, **options)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


if __name__ == "__main__":
    del sys.argv[0]
    SCRIPT = os.path.abspath(sys.argv[0])
    sys.path[0] = os.path.dirname(SCRIPT)
    with open(SCRIPT, "rb") as file:
        tree = ast.parse(file.read(), SCRIPT)
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name.startswith("test"):
            node.decorator_list.append(ast.copy_location(ast.Name("__observed__", ast.Load()), node))
    module = sys.modules["__main__"] = type(sys)("__main__")
    vars(module).update(__file__=SCRIPT, __observed__=observed)
    try:
        exec(compile(tree, SCRIPT, "exec", dont_inherit=True), vars(module))
    except ImportError:  # a test runner may still be able to import the file
        sys.excepthook(*sys.exc_info())
        sys.exit(NO_TEST_RAN)
