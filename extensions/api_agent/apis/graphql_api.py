"""Reads a GraphQL API's schema by introspection, and validates each query before it is sent."""

import json
from dataclasses import dataclass
from typing import Any

import graphql
from graphql import GraphQLError, GraphQLSchema
from httpx2 import URL

from extensions.api_agent.apis.schema_summary import Entry, one_line
from extensions.api_agent.network.addresses import path_under, without_query
from extensions.api_agent.network.client import Call, Client, Response, useful_part
from extensions.common.declarations import Json
from functions.errors import ToolError
from functions.text import digest

MAX_TOKENS, MAX_ERRORS = 20_000, 5


@dataclass(frozen=True)
class GraphSchema:
    fingerprint: str
    entries: list[Entry]
    types: GraphQLSchema


@dataclass(frozen=True)
class GraphApi:
    client: Client
    schema: GraphSchema

    def prepare(self, query: str, variables: Json | None = None) -> Call:
        document = parse(query)
        operations = [d for d in document.definitions if isinstance(d, graphql.OperationDefinitionNode)]
        for operation in operations:
            if operation.operation != graphql.OperationType.QUERY:
                raise ToolError(f"A {operation.operation.value} is refused: the API is read-only here.")
        if len(operations) != 1:
            raise ToolError("Send exactly one query at a time.")
        errors = graphql.validate(self.schema.types, document, max_errors=MAX_ERRORS)
        if not errors:
            declared = operations[0].variable_definitions or ()
            values = graphql.get_variable_values(self.schema.types, declared, variables or {}, MAX_ERRORS)
            errors = values if isinstance(values, list) else []
        if errors:
            problems = " ".join(one_line(error.message, 300) for error in errors)
            raise ToolError(f"The query was not sent, because it does not fit the schema. {problems}")
        # We print the tree that we checked, so the server's parser cannot read the query differently.
        return _post(self.client.target.url, graphql.print_ast(document), variables or {})

    def send(self, call: Call) -> Response:
        return _send(self.client, call)


def parse(query: str) -> graphql.DocumentNode:
    try:
        return graphql.parse(query, no_location=True, max_tokens=MAX_TOKENS)
    except GraphQLError as error:
        raise ToolError(f"The query is not valid GraphQL. {one_line(str(error), 500)}") from None
    except RecursionError:
        raise ToolError("The query is nested too deeply.") from None


def errors_in(response: Response) -> str:
    """GraphQL reports errors with status 200. Raise if there is no data. Otherwise return a warning."""
    if b'"errors"' not in response.body and b'"data"' in response.body[:100]:
        return ""  # a large response without errors needs no parsing
    try:
        answer = json.loads(response.body)
        data, errors = answer.get("data"), answer.get("errors")
    except (ValueError, AttributeError):
        data, errors = None, None
    detail = useful_part(json.dumps(errors).encode() if errors else response.body)
    if not isinstance(data, dict) or (errors and all(value is None for value in data.values())):
        raise ToolError(f"The API returned no data: {detail}")
    return f"The data is partial, because the API also reported errors: {detail}" if errors else ""


def introspect(client: Client) -> Response:
    response = _send(client, _post(client.target.url, graphql.get_introspection_query(), {}))
    if b'"__schema"' not in response.body or b'"queryType"' not in response.body:
        detail = useful_part(response.body)
        raise ToolError(f"It must be a GraphQL endpoint that allows introspection, but it answered: {detail}")
    return response


def _post(url: URL, query: str, variables: Json) -> Call:
    body = json.dumps({"query": query, "variables": variables}).encode()
    return Call("POST", url, {"content-type": "application/json"}, body)


def _send(client: Client, call: Call) -> Response:
    def check(request: Call) -> None:
        if path_under(request.url, call.url) != "/":
            raise ToolError(f"Calls must stay at the endpoint, not go to {without_query(request.url)}.")

    return client.send(call, check)


def read_introspection(data: bytes) -> GraphSchema:
    try:
        result = json.loads(data)["data"]
        # Real schemas, GitHub's among them, break small rules that need not stop a query.
        schema = graphql.build_client_schema(result, assume_valid=True)
        named = [kind for name, kind in sorted(schema.type_map.items()) if not name.startswith("__")]
        types = [
            Entry(kind.name, _type_text(schema, kind))
            for kind in named
            if kind not in (schema.query_type, schema.mutation_type, schema.subscription_type)
            and not graphql.is_specified_scalar_type(kind)
        ]
        fields = sorted(schema.query_type.fields.items()) if schema.query_type else []
        queries = [Entry(name, f"query {_field_text(name, field)}", "query") for name, field in fields]
    except (GraphQLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ToolError(f"The GraphQL schema at X-Target-URL is malformed: {one_line(str(error))}") from None
    entries = [*queries, *types]
    return GraphSchema(digest("\n".join(entry.text for entry in entries).encode()), entries, schema)


def _type_text(schema: GraphQLSchema, kind: graphql.GraphQLNamedType) -> str:
    if isinstance(kind, graphql.GraphQLEnumType):
        return f"enum {kind.name} {{{' '.join(kind.values)}}}"
    if isinstance(kind, graphql.GraphQLUnionType):
        return f"union {kind.name} = {' | '.join(member.name for member in kind.types)}"
    if isinstance(kind, graphql.GraphQLInterfaceType):
        members = ", ".join(sorted(member.name for member in schema.get_possible_types(kind)))
        heading = f"interface {kind.name} (of {members})"
    elif isinstance(kind, graphql.GraphQLObjectType | graphql.GraphQLInputObjectType):
        heading = f"{'type' if isinstance(kind, graphql.GraphQLObjectType) else 'input'} {kind.name}"
    else:
        return f"scalar {kind.name}  {one_line(kind.description)}".rstrip()
    fields = [f"  {_field_text(name, field)}" for name, field in kind.fields.items()]
    return "\n".join([f"{heading}  {one_line(kind.description)}".rstrip(), *fields])


def _field_text(name: str, field: Any) -> str:
    arguments = ", ".join(f"{key}: {value.type}" for key, value in getattr(field, "args", {}).items())
    signature = f"{name}({arguments})" if arguments else name
    return f"{signature}: {field.type}  {one_line(field.description, 80)}".rstrip()
