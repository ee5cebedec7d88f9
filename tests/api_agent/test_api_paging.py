"""A count is either right or comes with a warning, however the API divides its pages."""

import json
import threading
import time
from contextlib import closing
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

import pytest
from api_agent.api_helpers import NO_RECIPE, answering, document, get, proposal, sql

from extensions.api_agent.answering.model_steps import perform_for_model
from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import Options
from extensions.api_agent.service import Service
from extensions.common.gemini_json import results_in
from functions.errors import ToolError


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    options = Options(schema_ttl=0, max_pages=10)
    with closing(Service(options, tmp_path_factory.mktemp("recipes"), print)) as opened:
        yield opened


@pytest.fixture
def session_for(service, stack):
    return lambda headers: stack.enter_context(
        service.session(read_target(headers, service.options), threading.Event())
    )


def query_of(seen):
    return dict(parse_qsl(urlsplit(seen.path).query))


def offer(site, parameter, reply, count=12, first=0, step=1, rows=None):
    """Serve /orders, five rows to a page. `reply` gets the rows and the parameter's next value, if any."""

    def route(seen):
        position = int((query_of(seen) | json.loads(seen.body or b"{}")).get(parameter, first))
        start = (position - first) * 5 // step
        orders = [{"id": n + 1} for n in range(count)] if rows is None else rows
        return reply(orders[start : start + 5], position + step if start + 5 < len(orders) else None)

    operation = {"parameters": [{"name": parameter, "in": "query"}]}
    site.routes |= {"/openapi.json": document({"/orders": {"get": operation}}), "/orders": route}


def fetch(session, tool="rest_call", **arguments):
    """Return the table's row count, the caller's warnings, and what the model was told."""
    request = {"path": "/orders"} if tool == "rest_call" else {}
    told = perform_for_model(session, tool, **request | {"table": "t"} | arguments).text
    return session.tables.count("t"), " ".join(session.report.get("warnings", [])), told


def linked(rows, after):
    return (
        200,
        rows,
        {"Link": f'</orders?p=0>; rel="first", </orders?p={after}>; rel="next"'} if after else {},
    )


def link(after):
    return after and f"/orders?p={after}"


def kubernetes(after):
    return {"resourceVersion": "230"} | ({"continue": str(after), "remainingItemCount": 2} if after else {})


STYLES = {
    "Link header": ("p", linked, {}),
    "link in the body": ("p", lambda rows, after: {"results": rows, "next": link(after)}, {}),
    "OData": ("p", lambda rows, n: {"value": rows} | ({"@odata.nextLink": link(n)} if n else {}), {}),
    "HAL": ("p", lambda rows, n: {"_embedded": {"o": rows}, "_links": {"next": {"href": link(n)}}}, {}),
    "list of links": ("p", lambda rows, n: {"items": rows, "links": [{"rel": "next", "href": link(n)}]}, {}),
    "cursor": ("cursor", lambda rows, n: {"o": rows, "meta": {"next_cursor": str(n or "")}}, {}),
    "token": ("pageToken", lambda rows, n: {"o": rows} | ({"nextPageToken": str(n)} if n else {}), {}),
    "cursor in a header": ("cursor", lambda rows, n: (200, rows, {"X-Next-Cursor": n} if n else {}), {}),
    "Kubernetes": ("continue", lambda rows, n: {"items": rows, "metadata": kubernetes(n)}, {}),
    "last id": ("starting_after", lambda rows, n: {"data": rows, "has_more": bool(n)}, {"step": 5}),
    "pages from 0": ("page", lambda rows, _: rows, {}),
    "pages from 1": ("page[number]", lambda rows, _: rows, {"first": 1}),
    "404 past the end": ("page", lambda rows, _: rows or (404, {}, {}), {"first": 1}),
    "null past the end": ("page", lambda rows, _: {"items": rows or None}, {"first": 1}),
    "last page again": ("page", lambda rows, _: rows or [{"id": 11}, {"id": 12}], {"first": 1}),
    "offset": ("$skip", lambda rows, _: {"items": rows, "total": 12}, {"step": 5}),
}


@pytest.mark.parametrize("style", STYLES)
def test_all_pages_are_fetched_and_one_page_gets_a_warning(session_for, site, style):
    parameter, reply, more = STYLES[style]
    offer(site, parameter, reply, **more)
    session = session_for(site.headers())
    count, warnings, told = fetch(session)
    assert (count, warnings, session.calls[0]["pages"]) == (12, "", 3)
    assert all(f'{{"id":{n}}}' in told for n in range(1, 13))
    count, warnings, told = fetch(session, all_pages=False)
    assert count == 5 and "5 rows were fetched. The API has more pages." in warnings
    assert "all_pages=true" in told


def test_a_call_that_names_a_size_gets_one_page_unless_it_asks_for_all(session_for, site):
    offer(site, "page", lambda rows, _: rows, first=1)
    session = session_for(site.headers())
    assert fetch(session, query_params={"limit": 5})[0] == 5
    assert fetch(session, path="/orders?limit=100&fields=a,b&page=1", all_pages=True)[:2] == (12, "")
    assert site.calls[-1] == "GET /orders?limit=100&fields=a,b&page=4"


def test_pages_that_the_model_appends_are_counted_once(session_for, site):
    offer(site, "page", lambda rows, _: rows, first=1)
    session = session_for(site.headers())
    results = [fetch(session, query_params={"page": n}, append=True)[:2] for n in (1, 2, 3)]
    assert [(count, bool(warnings)) for count, warnings in results] == [(5, True), (10, True), (12, False)]
    fetch(session)
    with pytest.raises(ToolError, match="in t already"):
        fetch(session, query_params={"page": 2}, append=True)


def test_unusual_names_can_be_given(session_for, site):
    offer(site, "from", lambda rows, n: {"items": rows, "has_more": bool(n), "resume": {"at": n}}, step=5)
    session = session_for(site.headers())
    assert "parameter that chooses one is not known" in fetch(session)[1]
    assert fetch(session, offset_parameter="from")[:2] == (12, "")
    assert fetch(session, cursor_parameter="from", cursor_field="resume.at")[:2] == (12, "")


def test_pages_are_followed_even_if_each_becomes_one_row(session_for, site):
    offer(site, "page", lambda rows, _: {"data": {"orders": rows}}, first=1)
    assert fetch(session_for(site.headers()), rows="data")[:2] == (3, "")


def test_a_post_is_repeated_only_when_the_call_asks_for_it(session_for, site):
    offer(site, "offset", lambda rows, _: rows, step=5)
    session = session_for(site.headers(Allow_Unsafe_Paths=["/orders"]))
    search = {"method": "POST", "body": {"q": "x", "offset": 0}}
    assert "may have more pages" in fetch(session, **search)[1]
    assert site.calls == ["POST /orders"]
    assert fetch(session, **search, all_pages=True)[:2] == (12, "")
    assert site.seen[-1].json == {"q": "x", "offset": 12}
    with pytest.raises(ToolError, match="DELETE has no pages"):
        fetch(session, method="DELETE", all_pages=True)


def failing(reply):
    return lambda rows, after: reply if after == 2 else {"items": rows, "next": link(after)}


@pytest.mark.parametrize(
    ("parameter", "reply", "more", "count", "warning"),
    [
        ("p", linked, {"count": 50}, 50, ""),
        ("p", linked, {"count": 51}, 50, "limit of 10 pages (API_AGENT_MAX_PAGES)"),
        ("p", failing((429, {}, {"Retry-After": "0"})), {}, 5, "429 Too Many Requests (Retry-After: 0)"),
        ("p", failing((429, {}, {"Retry-After": "700"})), {}, 5, "a wait of 700 s"),
        ("p", lambda rows, _: {"items": rows, "scroll_id": "x"}, {}, 5, '"scrollid", which may lead'),
        ("from", lambda rows, _: {"items": rows, "paging": {"from": "x7"}}, {}, 5, '"from", which may lead'),
        ("p", lambda rows, _: {"items": rows, "count": 12, "next": None}, {}, 5, "reports a total of 12"),
        ("status", lambda rows, _: {"items": rows, "status": "ok"}, {"count": 4}, 4, ""),
        ("p", lambda rows, _: {"items": rows, "pageSize": 5}, {}, 5, "last page is full"),
        ("p", lambda rows, _: {"items": rows, "pageSize": 5}, {"count": 4}, 4, ""),
        ("p", lambda rows, n: {"items": rows, "count": len(rows), "next": link(n)}, {}, 12, ""),
        ("p", linked, {"rows": [{"paid": True}] * 12}, 12, ""),
        ("p", linked, {"rows": [{"id": n} for n in (1, 2, 3, 4, 5, 5, 7)]}, 7, "An id came twice"),
        (
            "page",
            lambda rows, _: rows or [{"id": n} for n in range(6, 11)],
            {"count": 10},
            10,
            "page is full",
        ),
        ("p", failing({"error": "too fast"}), {}, 5, "too fast"),
        ("p", lambda rows, _: linked(rows, 1), {}, 10, "already fetched"),
        ("p", lambda rows, _: {"items": rows, "next_max_id": 5}, {}, 5, '"nextmaxid"'),
        ("p", lambda rows, _: {"items": rows, "LastEvaluatedKey": {"id": [5]}}, {}, 5, "lastevaluatedkey"),
        ("p", lambda rows, _: {"items": rows, "meta": {"total_pages": 3}}, {}, 5, '"totalpages"'),
        ("p", lambda rows, _: {"items": rows, "total_pages": 1, "next_id": None}, {}, 5, ""),
        ("p", lambda rows, _: {"items": rows, "has_more": 1}, {}, 5, "has more pages"),
        ("p", lambda rows, _: {"hits": {"hits": rows, "total": {"value": 12}}}, {}, 5, "total of 12"),
        ("p", lambda rows, _: (200, rows, {"X-Pagination": '{"TotalCount": 12}'}), {}, 5, "total of 12"),
        ("p", lambda rows, _: (200, rows, {"X-Total-Count": "12"}), {}, 5, "reports a total of 12"),
        ("p", lambda _, after: linked(b"id\n1\n", after), {}, 1, "no JSON list"),
        ("page", lambda rows, _: rows, {"rows": [{"paid": True}] * 12}, 5, "same rows again"),
        ("page", lambda *_: [{"id": 1}, {"id": 2}], {}, 2, ""),
        ("p", lambda *_: {"id": 1, "tags": ["a"], "total": 9, "next": "/orders/2"}, {}, 1, ""),
    ],
)
def test_where_paging_stops(session_for, site, parameter, reply, more, count, warning):
    offer(site, parameter, reply, **more)
    found, warnings, _ = fetch(session_for(site.headers()))
    assert found == count and warning in warnings and bool(warning) == bool(warnings)


@pytest.mark.parametrize(
    ("schema", "given", "is_full"),
    [({}, 5, True), ({"default": 5}, None, True), ({"maximum": 5}, 500, True), ({"default": 5}, 6, False)],
)
def test_a_full_page_with_no_way_to_the_next_gets_a_warning(session_for, site, schema, given, is_full):
    operation = {"parameters": [{"name": "limit", "in": "query", "schema": schema}]}
    site.routes["/openapi.json"] = document({"/orders": {"get": operation}})
    site.routes["/orders"] = [{"id": n} for n in range(5)]
    warnings = fetch(session_for(site.headers()), query_params={"limit": given}, all_pages=True)[1]
    assert ("page is full" in warnings) == is_full


@pytest.mark.parametrize("changes", [1, 99])
@pytest.mark.parametrize(("step", "has_total"), [(1, True), (1, False), (-1, True)])
def test_a_collection_that_changes_is_fetched_again(session_for, site, changes, step, has_total):
    orders, left = [{"id": n} for n in range(14, 0, -1)], [changes]

    def reply(rows, after):
        page = {"results": rows, "next": link(after)} | ({"count": len(orders)} if has_total else {})
        if after == 1 and left[0]:  # the newest comes first, so each row moves
            left[0] -= 1
            orders[:] = [{"id": len(orders) + 1}, *orders] if step > 0 else orders[1:]
        return page

    offer(site, "p", reply, rows=orders)
    session = session_for(site.headers())
    warnings = fetch(session)[1]
    if changes == 1:
        assert (session.look_up("SELECT id FROM t"), warnings) == ([row["id"] for row in orders], "")
    else:
        assert "may have changed" in warnings


@pytest.mark.parametrize("status", [200, 429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_for(session_for, site, monkeypatch, status, as_date):
    waits, first_try = [], iter([True])
    header = {"Retry-After": formatdate(time.time() + 50, usegmt=True) if as_date else "50"}

    def reply(rows, after):
        page = {"items": rows, "next": link(after)}
        return (status, page, header) if after == 2 and next(first_try, False) else page

    offer(site, "p", reply)
    session = session_for(site.headers())
    monkeypatch.setattr(session.api.client.cancel, "wait", waits.append)
    assert fetch(session)[:2] == (12, "")
    assert [30 < wait <= 50 for wait in waits if wait] == [True]


def test_a_link_cannot_lead_to_another_host_or_show_a_credential(session_for, site, new_site):
    other, key = new_site(), "key-of-the-caller-0123"
    session = session_for(site.headers({"X-Key": key}))
    offer(site, "p", lambda rows, n: (200, rows, {"Link": f"<{other.url}/{key}>; rel=next"}))
    count, warnings, told = fetch(session)
    assert count == 5 and "must stay under" in warnings and key not in warnings + told
    # A server behind a proxy often gives its own address wrongly.
    offer(site, "p", lambda rows, n: {"items": rows, "next": n and f"{other.url}{link(n)}&key={key}"})
    count, warnings, told = fetch(session)
    assert (count, warnings, site.calls[-1]) == (12, "", f"GET /orders?p=2&key={key}")
    assert key not in told and other.seen == []


SDL = """
type Query {
  shop: Shop, list(limit: Int, offset: Int): [Order], some(limit: Int = 5): [Order]
  paged(pagination: Part): [Order]
}
input Part { offset: Int! = 0, limit: Int }
type Shop { orders(first: Int, after: String, last: Int, before: String): Orders }
type Orders { nodes: [Order], pageInfo: PageInfo }
type Order { id: Int, related(first: Int, after: String): Orders }
type PageInfo { hasNextPage: Boolean, endCursor: String, hasPreviousPage: Boolean, startCursor: String }
"""


def connection(_, first=5, after="0", last=None, before="12"):
    start, end = (
        (max(int(before) - last, 0), int(before)) if last else (int(after), min(int(after) + first, 12))
    )
    info = {"hasNextPage": end < 12, "endCursor": end, "hasPreviousPage": start > 0, "startCursor": start}
    return {"nodes": [{"id": n, "related": connection} for n in range(start, end)], "pageInfo": info}


def listed(_, limit=5, offset=0):
    return [{"id": n} for n in range(12)][offset : offset + limit]


ROOT = {"shop": {"orders": connection}, "list": listed, "some": listed}
ROOT["paged"] = lambda _, pagination=None: listed(_, **pagination or {})


@pytest.mark.parametrize(
    ("query", "count", "warning"),
    [
        ("{ shop { orders(first: 5) { nodes { id } } } }", 12, ""),
        ("{ shop { o: orders(last: 5) { nodes { id } pageInfo { hasNextPage } } } }", 12, ""),
        (
            "query($c: String) { shop { ...F } } fragment F on Shop { orders(after: $c) { nodes { id } } }",
            12,
            "",
        ),
        ("{ list(limit: 5) { id } }", 12, ""),
        ("{ paged(pagination: {limit: 5}) { id } }", 12, ""),
        ("{ paged { id } }", 12, ""),
        ("query($n: Int = 5) { paged(pagination: {limit: $n, offset: 0}) { id } }", 12, ""),
        ("query($p: Part = {limit: 5}) { paged(pagination: $p) { id } }", 12, ""),
        ("{ shop { orders { nodes { related { nodes { id } } } } } }", 12, '"related" has more pages'),
        ("{ shop { a: orders { nodes { id } } b: orders { nodes { id } } } }", 1, '"b" has more pages'),
    ],
)
def test_graphql(session_for, site, query, count, warning):
    session = session_for(site.offer_graphql(SDL, ROOT))
    found, warnings, told = fetch(session, "graphql_query", query=query, all_pages=True)
    assert found == count and warning in warnings and bool(warning) == bool(warnings)
    assert "agentSmith" not in told
    assert "has more pages" in fetch(session, "graphql_query", query=query, all_pages=False)[1]


@pytest.mark.parametrize(
    ("query", "warning"),
    [("{ some { id } }", "page is full"), ("{ a: list { id } b: paged { id } }", '"paged" may have more')],
)
def test_graphql_lists_that_cannot_be_followed(session_for, site, query, warning):
    assert warning in fetch(session_for(site.offer_graphql(SDL, ROOT)), "graphql_query", query=query)[1]


def test_a_graphql_page_keeps_its_decimals(session_for, site):
    session = session_for(site.offer_graphql(SDL, ROOT))
    info = b'"agentSmithPageInfo": {"more": false, "cursor": "a}\\""}'
    site.routes["/graphql"] = (
        b'{"data": {"shop": {"orders": {%b, "nodes": [{"id": 0.1234567890123456789}]}}}}' % info
    )
    told = fetch(session, "graphql_query", query="{ shop { orders { nodes { id } } } }")[2]
    assert "0.1234567890123456789" in told and "agentSmith" not in told


COUNT = sql("SELECT count(*) AS n FROM orders")


@pytest.mark.slow
def test_a_recipe_is_still_right_after_the_data_has_grown(serve, site):
    steps = [get("/orders", "orders"), COUNT]
    server = serve(*answering(*steps), proposal("count", *steps))
    offer(site, "p", linked, count=4)
    assert server.ask(site.headers())["rows"] == [{"n": 4}]
    offer(site, "p", linked, count=23)
    answer = server.ok(site.headers(), "r_count")
    assert (answer["rows"], answer["calls"][0]["pages"], answer.get("warnings")) == ([{"n": 23}], 5, None)


@pytest.mark.slow
def test_a_version_one_recipe_says_when_it_stops_before_the_end(serve, site, tmp_path):
    steps = [*(get("/orders", "orders", query_params={"page": n}, append=True) for n in (1, 2)), COUNT]
    server = serve(*answering(*steps), proposal("count", *steps))
    offer(site, "page", lambda rows, _: rows, count=7, first=1)
    server.ask(site.headers())
    file = next(tmp_path.rglob("r_count.json"))
    record = json.loads(file.read_text()) | {"version": 1}
    for step in record["steps"]:
        del step["paging"]
    file.write_text(json.dumps(record))

    assert "warnings" not in server.ok(site.headers(), "r_count")
    offer(site, "page", lambda rows, _: rows, count=23, first=1)
    assert "10 rows were fetched. The API has more" in server.ok(site.headers(), "r_count")["warnings"][0]
    assert "has more" in server.call(site.headers(), "r_count", return_directly=True).content[1].text


@pytest.mark.slow
def test_the_model_and_a_direct_call_see_useful_headers(serve, site):
    site.routes["/jobs"] = (202, b"", {"Location": "jobs/71", "Set-Cookie": "a=b"})
    headers = site.headers(Allow_Unsafe_Paths=["/jobs"])
    steps = [get("/jobs", "made", method="POST"), get(f"{site.url}/jobs/71", "job")]
    server = serve(*answering(*steps), proposal("job", *steps), NO_RECIPE)
    assert "recipe" not in server.ask(headers)
    assert server.results[0].startswith(f"Headers: location: {site.url}/jobs/71\n")
    assert "keeps 71" in results_in(server.model.requests[-1])[0]
    answer = server.ok(headers, "api_execute", method="POST", path="/jobs")
    assert answer["headers"] == {"location": f"{site.url}/jobs/71"}


@pytest.mark.parametrize("token", ["abc", None])
def test_a_nested_collections_own_token_gets_a_warning(session_for, site, token):
    sdl = "type Lines { ids: [ID], nextToken: String } type One { lines: Lines } type Query { all: [One] }"
    session = session_for(site.offer_graphql(sdl, {"all": [{"lines": {"ids": [1], "nextToken": token}}]}))
    warnings = fetch(session, "graphql_query", query="{ all { lines { ids nextToken } } }")[1]
    assert ('"lines" has more pages' in warnings) == bool(token)
