"""Turns a plain function or a LangChain tool into the core's Tool."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from google.genai import types
from pydantic import PydanticUserError, TypeAdapter

from extensions.common.background import Background
from extensions.planner_agent.tools.schemas import simplify
from runtime.outcome import UsageError
from runtime.tools import Result, Tool


def from_function(function: Any) -> Tool:
    """The function's signature becomes the schema, and its docstring becomes the description."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(function)
        schema = adapter.json_schema()
    except PydanticUserError:
        raise UsageError(f"{function.__name__} takes an argument that JSON cannot hold.") from None
    # validate_python converts the arguments, and then calls the function.
    return _tool(function.__name__, inspect.getdoc(function), schema, adapter.validate_python)


def from_langchain(tool: Any) -> Tool:
    from langchain_core.utils.function_calling import convert_to_openai_function

    schema = convert_to_openai_function(tool)["parameters"]
    invoke = tool.ainvoke if getattr(tool, "coroutine", None) else tool.invoke
    return _tool(tool.name, tool.description, schema, invoke)


def _tool(name: str, description: str | None, schema: dict[str, Any], invoke: Callable[..., Any]) -> Tool:
    declaration = types.FunctionDeclaration(
        name=name, description=description, parameters_json_schema=simplify(schema)
    )
    return Tool(declaration, partial(_call, invoke))


def _call(invoke: Callable[[dict[str, Any]], Any], /, **args: Any) -> str | Result:
    value = invoke(args)
    if inspect.isawaitable(value):
        awaitable = value
        with Background() as background:
            value = background.call(lambda: awaitable)
    return value if isinstance(value, str | Result) else json.dumps(value, ensure_ascii=False, default=str)
