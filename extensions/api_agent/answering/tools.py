"""The tools that the model gets for one API."""

from functools import partial

from extensions.api_agent.answering.model_steps import perform_for_model
from extensions.api_agent.answering.session import Session
from extensions.api_agent.answering.steps import POLL, SQL
from extensions.api_agent.apis import schema_summary
from extensions.api_agent.apis.graphql_api import GraphApi
from extensions.common.declarations import ANY_KEYS, argument, declare
from runtime.tools import Tool

REST_REQUEST = {
    "method": argument("string", "GET by default."),
    "path": argument("string", "As the schema has it, such as /pets/{petId}."),
    "path_params": argument("object", "A value for each {name} in the path."),
    "query_params": argument("object", "By name. Give lists and objects as they are, not encoded."),
    "header_params": argument("object", "Accept, Content-Type, and the operation's own headers and cookies."),
    "body": {"description": "The request's body: a JSON value, a form's fields as an object, or text."}
    | ANY_KEYS,
}
GRAPHQL_REQUEST = {
    "query": argument("string", "One GraphQL query. Mutations are refused."),
    "variables": argument("object", "The values of its variables."),
}
INTO_TABLE = {
    "table": argument("string", "A name for the table that the response becomes."),
    "append": argument("boolean", "True adds the rows to the table, instead of replacing it."),
    "rows": argument(
        "string",
        'The dot path to the list of rows, if the wrong one was taken. "." keeps the response whole. '
        "Give it also for JSON that the API labels as text.",
    ),
}
PAGING = {
    "all_pages": argument(
        "boolean",
        "True fetches every page into the table. False fetches one. "
        "The default is true for a read that names no page, cursor or page size.",
    ),
    "page_parameter": argument("string", "The page number's parameter, only if paging did not find it."),
    "offset_parameter": argument("string", "The offset's parameter, only if paging did not find it."),
    "cursor_parameter": argument("string", "The cursor's parameter, only if paging did not find it."),
    "cursor_field": argument("string", "The dot path to the next cursor, only if paging did not find it."),
}
UNTIL_DONE = {
    "done_field": argument("string", "A dot path into the response, such as status or trips.0.isCompleted."),
    "done_value": argument("string", "Its value once the work is done, such as COMPLETED or true."),
    "delay": argument("number", "Seconds between polls, if the API asks for a certain delay."),
}

REST_CALL = declare(
    "rest_call",
    "Call the API, and keep the response as a table.",
    "path table",
    **(REST_REQUEST | INTO_TABLE | PAGING),
)
GRAPHQL_QUERY = declare(
    "graphql_query",
    "Query the API, and keep the data as a table.",
    "query table",
    **(GRAPHQL_REQUEST | INTO_TABLE | PAGING),
)
POLL_UNTIL_DONE = declare(
    POLL,
    "Repeat a call until its response says that the work is done, and keep that response as a table. "
    "A polling.count in the body goes up by one each time.",
    "path done_field done_value table",
    **(REST_REQUEST | UNTIL_DONE | INTO_TABLE),
)
SQL_QUERY = declare(
    SQL,
    "Run one DuckDB SELECT over the tables. It sees all of their rows, shown or not.",
    "sql",
    sql=argument("string", "The statement."),
)
SEARCH_SCHEMA = declare(
    "search_schema",
    "Find operations and types in the API's whole schema, with their parameters and fields.",
    "pattern",
    pattern=argument("string", "Words that must all occur, in any letter case. | separates choices."),
    offset=argument("integer", "How many matches to skip."),
)


def make_tools(session: Session) -> list[Tool]:
    api = session.api
    if isinstance(api, GraphApi):
        calling = [GRAPHQL_QUERY]
    else:
        calling = [REST_CALL, POLL_UNTIL_DONE] if api.client.target.poll_paths else [REST_CALL]
    search = partial(schema_summary.search, api.schema.entries, session.limit)
    steps = [Tool(one, partial(perform_for_model, session, one.name or "")) for one in [*calling, SQL_QUERY]]
    return [*steps, Tool(SEARCH_SCHEMA, search, read_only=True)]
