"""Puts a recipe's values into its steps. A value is always data, and cannot add syntax to a query."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import graphql

from extensions.api_agent.answering.steps import Step
from extensions.api_agent.apis import graphql_api
from extensions.api_agent.apis.graphql_api import GraphApi
from extensions.api_agent.apis.parameter_styles import as_text
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.sql.sql_text import PLACEHOLDER, render_sql
from functions.errors import ToolError

DATA_ARGUMENTS = ("path_params", "query_params", "header_params", "body", "variables")
MARK = re.compile(r"\$__(\w+?)__param")
REFERENCE = re.compile(rf'{PLACEHOLDER.pattern}|\{{"\$param": "(\w+)"\}}')


def render(step: Step, values: Mapping[str, Any], api: Api) -> Step:
    arguments = {k: _bind(v, values) if k in DATA_ARGUMENTS else v for k, v in step.arguments.items()}
    if "sql" in arguments:
        arguments["sql"] = render_sql(arguments["sql"], values)
    if "query" in arguments and isinstance(api, GraphApi):
        arguments["query"] = render_graphql(arguments["query"], values, api.schema.types)
    return replace(step, arguments=arguments)


def parameters_in(steps: list[Step]) -> set[str]:
    return {found[1] or found[2] for found in REFERENCE.finditer(_as_text(steps))}


def pattern_of(steps: list[Step]) -> str:
    """The result is equal for two recipes that differ only in their parameters' names."""
    names, text = dict[str, int](), _as_text(steps)
    return REFERENCE.sub(lambda found: f"<{names.setdefault(found[1] or found[2], len(names))}>", text)


def _as_text(steps: list[Step]) -> str:
    return json.dumps([[step.tool, step.arguments, vars(step.paging)] for step in steps], sort_keys=True)


def _bind(template: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(template, dict):
        if list(template) == ["$param"]:
            return values[template["$param"]]
        return {key: _bind(item, values) for key, item in template.items()}
    return [_bind(item, values) for item in template] if isinstance(template, list) else template


def render_graphql(template: str, values: Mapping[str, Any], schema: graphql.GraphQLSchema) -> str:
    """Parse the template with a variable for each placeholder, then put the values into the tree."""
    types = graphql.TypeInfo(schema)

    class Binder(graphql.Visitor):
        def leave_variable(self, node: graphql.VariableNode, *_: object) -> graphql.Node:
            found = MARK.fullmatch(f"${node.name.value}")
            is_enum = graphql.is_enum_type(graphql.get_named_type(types.get_input_type()))
            return _value_node(values[found[1]], is_enum) if found else node

        def leave_string_value(self, node: graphql.StringValueNode, *_: object) -> graphql.Node:
            text = MARK.sub(lambda found: as_text(values[found[1]]), node.value)
            return node if text == node.value else graphql.StringValueNode(value=text)

    document = graphql_api.parse(PLACEHOLDER.sub(r"$__\1__param", template))
    return graphql.print_ast(graphql.visit(document, graphql.TypeInfoVisitor(types, Binder())))


def _value_node(value: Any, is_enum: bool) -> graphql.ValueNode:
    if isinstance(value, list):
        return graphql.ListValueNode(values=tuple(_value_node(item, is_enum) for item in value))
    if not isinstance(value, str):
        return graphql.parse_value(json.dumps(value, allow_nan=False))
    if not is_enum:
        return graphql.StringValueNode(value=value)
    if not re.fullmatch(r"[A-Za-z_]\w*", value, re.ASCII):
        raise ToolError(f"{json.dumps(value)} is not one of the values that the API's enum takes.")
    return graphql.EnumValueNode(value=value)
