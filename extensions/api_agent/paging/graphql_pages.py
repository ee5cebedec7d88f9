"""Builds the request for another page of a GraphQL query.

Only `pageInfo` tells whether a list is complete, and a query may not ask for it. So we add it to each
field that has one, under an alias of our own, and remove it from the response.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import graphql
from graphql import FieldNode

from extensions.api_agent.apis.graphql_api import GraphApi, errors_in, parse
from extensions.api_agent.network.client import Call
from extensions.api_agent.paging.page import Page
from extensions.api_agent.paging.parameters import Paging
from functions.errors import ToolError

Json = dict[str, Any]
ALIAS, VARIABLE = "agentSmithPageInfo", "agentSmithPage"
FORWARD = {"more": "hasNextPage", "cursor": "endCursor"}
BACKWARD = {"more": "hasPreviousPage", "cursor": "startCursor"}


class GraphPages:
    is_read_only = True

    def __init__(self, api: GraphApi, request: Json, paging: Paging) -> None:
        self.api = api
        api.prepare(**request)  # this validates the query as it was written
        self._variables = request.get("variables") or {}
        self._document = parse(request["query"])
        self.warnings: list[str] = []

        finder = FieldFinder(api.schema.types, paging)
        graphql.visit(self._document, graphql.TypeInfoVisitor(finder.types, finder))
        self._page_infos = finder.page_infos
        # With two paged fields in one query, each new page of one would repeat the rows of the other.
        self._field: FieldNode | None = None
        self.declared: Json = {}
        if len(finder.outermost) == 1:
            self._field, self.declared = finder.outermost[0]
        self.name = self._field.name.value if self._field else request["query"]
        arguments = (self._field and self._field.arguments) or ()
        values = {a.name.value: graphql.value_from_ast_untyped(a.value, self._variables) for a in arguments}
        self.given = {name: value for name, value in values.items() if value not in (None, graphql.Undefined)}
        self._queries: dict[str, tuple[str, str]] = {}  # printing a query for each page would be slow
        self.first = api.prepare(self._query(), self._variables)

    def call_with(self, name: str, value: Any) -> Call:
        """The first call, with one argument of its paged field changed."""
        if name not in self.declared:
            raise ToolError(f'The query has no single paged field with the argument "{name}".')
        if name not in self._queries:
            self._queries[name] = self._query_with_variable_for(name)
        query, variable = self._queries[name]
        body = json.dumps({"query": query, "variables": self._variables | {variable: value}})
        return replace(self.first, body=body.encode())

    def _query_with_variable_for(self, name: str) -> tuple[str, str]:
        """Return a query that takes this argument from a variable, and the variable's name."""
        assert self._field
        arguments = {argument.name.value: argument for argument in self._field.arguments or ()}
        if name in arguments and isinstance(variable := arguments[name].value, graphql.VariableNode):
            return self._query(), variable.name.value
        sample = _operation(f"query (${VARIABLE}: {self.declared[name].type}) {{ f({name}: ${VARIABLE}) }}")
        arguments[name] = sample.selection_set.selections[0].arguments[0]
        return self._query(tuple(arguments.values()), sample.variable_definitions), VARIABLE

    def _query(self, arguments: tuple[Any, ...] = (), variables: tuple[Any, ...] = ()) -> str:
        """The query with pageInfo added, and perhaps with more variables and other arguments."""
        paged_field, page_infos = self._field, self._page_infos

        class Editor(graphql.Visitor):
            def enter_operation_definition(self, node: Any, *_: object) -> Any:
                return replace(node, variable_definitions=(*(node.variable_definitions or ()), *variables))

            def enter_field(self, node: FieldNode, *_: object) -> FieldNode:
                edited = replace(node, arguments=arguments) if arguments and node is paged_field else node
                if node.selection_set and (page_info := page_infos.get(id(node))):
                    selections = (*node.selection_set.selections, page_info)
                    return replace(edited, selection_set=graphql.SelectionSetNode(selections=selections))
                return edited

        return graphql.print_ast(graphql.visit(self._document, Editor()))

    def send(self, call: Call, rows_path: list[str] | None) -> Page:
        response = self.api.send(call)
        self.warnings += filter(None, [errors_in(response)])
        if ALIAS.encode() not in response.body:
            return Page(response, rows_path)
        data = json.loads(response.body)
        infos = list(_take_page_infos(data))
        page = Page(replace(response, body=json.dumps(data).encode()), rows_path)
        page.data = data
        for name, info, is_in_list in infos:
            if self._field and not is_in_list and name == (self._field.alias or self._field.name).value:
                page.fields.update(hasmore=info.get("more"), nextcursor=info.get("cursor"))
            elif info.get("more"):
                self.warnings.append(
                    f'The field "{name}" has more pages, which were not fetched. '
                    "Only a query's one outermost paged field can be followed."
                )
        return page


class FieldFinder(graphql.Visitor):
    """Finds the fields of a query that have pages."""

    def __init__(self, schema: graphql.GraphQLSchema, paging: Paging) -> None:
        super().__init__()
        self.paging = paging
        self.types = graphql.TypeInfo(schema)
        self.page_infos: dict[int, FieldNode] = {}  # what to add to a field, by the id() of its node
        self.outermost: list[tuple[FieldNode, Json]] = []  # each with the arguments that it takes
        self._hides_children: list[bool] = []  # for each field that we are in: is it paged, or a list?

    def enter_field(self, node: FieldNode, *_: object) -> None:
        definition = self.types.get_field_def()
        assert definition, "the query was validated"
        is_paged = any(map(self.paging.is_position, definition.args))
        if is_paged and not any(self._hides_children):
            self.outermost.append((node, definition.args))
        self._hides_children.append(
            is_paged or graphql.is_list_type(graphql.get_nullable_type(definition.type))
        )

        if page_info := _fields_of(definition.type).get("pageInfo"):
            is_backward = any(argument.name.value == "last" for argument in node.arguments or ())
            wanted = BACKWARD if is_backward else FORWARD
            parts = [
                f"{alias}: {name}" for alias, name in wanted.items() if name in _fields_of(page_info.type)
            ]
            if parts:
                operation = _operation(f"{{ {ALIAS}: pageInfo {{ {' '.join(parts)} }} }}")
                self.page_infos[id(node)] = operation.selection_set.selections[0]

    def leave_field(self, *_: object) -> None:
        self._hides_children.pop()


def _fields_of(kind: graphql.GraphQLOutputType) -> Json:
    return getattr(graphql.get_named_type(kind), "fields", {})


def _operation(text: str) -> Any:
    return parse(text).definitions[0]


def _take_page_infos(
    value: Any, name: str = "", is_in_list: bool = False
) -> Iterator[tuple[str, Json, bool]]:
    """Remove what we added from the response. Yield each one with the name of its field."""
    if isinstance(value, dict):
        if ALIAS in value:
            yield name, value.pop(ALIAS) or {}, is_in_list
        for key, child in value.items():
            yield from _take_page_infos(child, key, is_in_list)
    elif isinstance(value, list):
        for item in value:
            yield from _take_page_infos(item, name, True)
