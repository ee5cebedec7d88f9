"""This program runs inside the sandbox. It is the only place that imports a registered tool's code.

Usage: runner.py FILE FUNCTION [ARGUMENTS.json]
It prints the function's result or, without arguments, the JSON Schema of its parameters.
"""

import asyncio
import contextlib
import importlib
import inspect
import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, validate_call


def describe(function: Any) -> Any:
    schema = TypeAdapter(function).json_schema()
    if schema.get("type") != "object":
        sys.exit("Every parameter must be one that can be passed by name.")
    return schema


def call(function: Any, arguments: dict[str, Any]) -> Any:
    result = validate_call(function)(**arguments)  # it converts JSON values, such as text to a date
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def main(file: str, name: str, arguments: str = "") -> None:
    sys.path.insert(0, str(Path(file).parent))
    with contextlib.redirect_stdout(sys.stderr):  # what the tool prints is not its result
        function = getattr(importlib.import_module(Path(file).stem), name, None)
        if not inspect.isroutine(function) and not inspect.isroutine(getattr(function, "__wrapped__", None)):
            sys.exit(f"{Path(file).name} has no function named {name}.")
        result = call(function, json.loads(Path(arguments).read_bytes())) if arguments else describe(function)
    print(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
