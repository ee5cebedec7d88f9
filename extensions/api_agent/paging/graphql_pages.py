"""Builds the request for another page of a GraphQL query.

Only `pageInfo` tells whether a list is complete, and a query may not ask for it. So we add it to each
field that has one, under an alias of our own, and remove it from the response.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import graphql
from graphql import FieldNode

from extensions.api_agent.apis.graphql_api import GraphApi, errors_in, parse
from extensions.api_agent.network.client import Call
from extensions.api_agent.paging.page import NEXT, Page, plain
from extensions.api_agent.paging.parameters import SIZE, Paging, find
from extensions.api_agent.sql.shapes import at
from extensions.common.declarations import Json
from functions.errors import ToolError

ALIAS, VARIABLE = "agentSmithPageInfo", "agentSmithPage"
ONLY_ONE = "Only a query's one outermost paged field can be followed."
FORWARD = {"more": "hasNextPage", "cursor": "endCursor"}
BACKWARD = {"more": "hasPreviousPage", "cursor": "startCursor"}
# Our field in a response, with one comma. It is cut out of the text, because parsing would round decimals.
FLAT_OBJECT = r'\{(?:[^}"]|"(?:\\.|[^"\\])*")*\}'
ADDED = re.compile(rf'(,\s*)?"{ALIAS}"\s*:\s*(?:null|{FLAT_OBJECT})(?(1)|\s*,)'.encode())


class GraphPages:
    is_read_only = True

    def __init__(self, api: GraphApi, request: Json, paging: Paging) -> None:
        self.api = api
        api.prepare(**request)  # this validates the query as it was written
        self._variables = request.get("variables") or {}
        self._document = parse(request["query"])

        finder = FieldFinder(api.schema.types, paging)
        graphql.visit(self._document, graphql.TypeInfoVisitor(finder.types, finder))
        self._page_infos = finder.page_infos
        # With two paged fields in one query, each new page of one would repeat the rows of the other.
        self._field: FieldNode | None
        self._field, self.declared = finder.outermost[0] if len(finder.outermost) == 1 else (None, {})
        self.name = self._field.name.value if self._field else request["query"]
        defaults = {name: one.default.literal for name, one in self.declared.items() if one.default}
        self.limits = {name: [_value_of(literal, {}), None] for name, literal in defaults.items()}
        self.warnings = [
            f'The field "{field.name.value}" may have more pages. {ONLY_ONE}'
            for field, _ in finder.outermost
            if paging.all_pages and not self._field and id(field) not in self._page_infos
        ]

        operation = graphql.get_operation_ast(self._document)
        defined = (operation and operation.variable_definitions) or ()
        values = {d.variable.name.value: _value_of(d.default_value, {}) for d in defined} | self._variables
        arguments = (self._field and self._field.arguments) or ()
        self._arguments = {argument.name.value: _value_of(argument.value, values) for argument in arguments}
        given = {name: at(self._arguments, name.split("/")) for name in self.declared}
        groups = {name.partition("/")[0] for name in given if "/" in name}
        self.given = {name: given[name] for name in given if given[name] is not None and name not in groups}
        self._queries: dict[str, str] = {}  # printing a query for each page would be slow
        self.first = api.prepare(self._query(), self._variables)

    def call_with(self, name: str, value: Any) -> Call:
        """The first call, with one argument of its paged field changed, or one field of an argument."""
        if name not in self.declared:
            raise ToolError(f'The query has no single paged field with the argument "{name}".')
        argument, _, inner = name.partition("/")
        if inner:
            value = (self._arguments.get(argument) or {}) | {inner: value}
        if argument not in self._queries:
            self._queries[argument] = self._query(argument)
        request = {"query": self._queries[argument], "variables": self._variables | {VARIABLE: value}}
        return replace(self.first, body=json.dumps(request).encode())

    def _query(self, argument: str = "") -> str:
        """The query with pageInfo added. The paged field takes `argument` from a variable of ours."""
        paged_field, page_infos = self._field, self._page_infos
        kind = self.declared[argument].type if argument else "Int"
        ours = _operation(f"query (${VARIABLE}: {kind}) {{ f({argument or 'unused'}: ${VARIABLE}) }}")

        class Editor(graphql.Visitor):
            def enter_field(self, node: FieldNode, *_: object) -> FieldNode:
                edited = node
                if argument and node is paged_field:
                    others = [other for other in node.arguments or () if other.name.value != argument]
                    edited = replace(node, arguments=(*others, *ours.selection_set.selections[0].arguments))
                if node.selection_set and (page_info := page_infos.get(id(node))):
                    selections = (*node.selection_set.selections, page_info)
                    return replace(edited, selection_set=graphql.SelectionSetNode(selections=selections))
                return edited

        parts = list(graphql.visit(self._document, Editor()).definitions)
        operation = next(part for part in parts if isinstance(part, graphql.OperationDefinitionNode))
        defined = (*(operation.variable_definitions or ()), *ours.variable_definitions)
        parts.remove(operation)
        # A server refuses a query that defines a variable and does not use it.
        body = " ".join(map(graphql.print_ast, [operation.selection_set, *parts]))
        used = tuple(d for d in defined if re.search(rf"\${d.variable.name.value}\b", body))
        return "\n".join(map(graphql.print_ast, [replace(operation, variable_definitions=used), *parts]))

    def send(self, call: Call, rows_path: list[str] | None) -> Page:
        response = self.api.send(call)
        self.warnings += filter(None, [errors_in(response)])
        if ALIAS.encode() not in response.body and b'"next' not in response.body:
            return Page(response, rows_path)
        data = json.loads(response.body)
        infos = list(_take_page_infos(data))
        page = Page(replace(response, body=ADDED.sub(b"", response.body)), rows_path)
        page.data = data
        for name, info, in_list in infos:
            if self._field and not in_list and name == (self._field.alias or self._field.name).value:
                page.fields.update(hasmore=info.get("more"), nextcursor=info.get("cursor"))
            elif info.get("more"):
                self.warnings.append(f'The field "{name}" has more pages, which were not fetched. {ONLY_ONE}')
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
        arguments = dict(definition.args)
        for name, argument in definition.args.items():  # such as pagination: {offset: 0, limit: 10}
            fields = {f"{name}/{inner}": field for inner, field in _fields_of(argument.type).items()}
            if find(SIZE, fields) and any(map(self.paging.is_position, fields)):
                arguments |= fields
        is_list = graphql.is_list_type(graphql.get_nullable_type(definition.type))
        is_paged = any(map(self.paging.is_position, arguments)) or (is_list and bool(find(SIZE, arguments)))
        if is_paged and not any(self._hides_children):
            self.outermost.append((node, arguments))
        self._hides_children.append(is_paged or is_list)

        if page_info := _fields_of(definition.type).get("pageInfo"):
            is_backward = any(argument.name.value == "last" for argument in node.arguments or ())
            wanted = BACKWARD if is_backward else FORWARD
            offered = _fields_of(page_info.type)
            if parts := [f"{alias}: {name}" for alias, name in wanted.items() if name in offered]:
                operation = _operation(f"{{ {ALIAS}: pageInfo {{ {' '.join(parts)} }} }}")
                self.page_infos[id(node)] = operation.selection_set.selections[0]

    def leave_field(self, *_: object) -> None:
        self._hides_children.pop()


def _fields_of(kind: graphql.GraphQLType) -> Json:
    return getattr(graphql.get_named_type(kind), "fields", {})


def _value_of(node: graphql.ValueNode | None, variables: Json) -> Any:
    value = node and graphql.value_from_ast_untyped(node, variables)
    if isinstance(value, dict):
        return {name: item for name, item in value.items() if item not in (None, graphql.Undefined)}
    return None if value is graphql.Undefined else value


def _operation(text: str) -> Any:
    return parse(text).definitions[0]


def _take_page_infos(value: Any, name: str = "", in_list: bool = False) -> Iterator[tuple[str, Json, bool]]:
    """Remove what we added from the response. Yield each one with the name of its field."""
    if isinstance(value, dict):
        if ALIAS in value:
            yield name, value.pop(ALIAS) or {}, in_list
        elif in_list and list in map(type, value.values()):  # a nested collection may have a token of its own
            yield name, {"more": any(value[key] and NEXT.fullmatch(plain(key)) for key in value)}, in_list
        for key, child in value.items():
            yield from _take_page_infos(child, key, in_list)
    elif isinstance(value, list):
        for item in value:
            yield from _take_page_infos(item, name, True)
