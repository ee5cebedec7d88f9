"""The server as the official MCP client meets it."""

import asyncio
import json
import threading

import pytest
from api_agent.api_helpers import NO_RECIPE, answering, connected, get, proposal, sql
from mcp.shared.exceptions import MCPError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from extensions.common.gemini_json import declarations_in, results_in
from runtime.models.script import call, http_error, say

from helpers import wait_until

pytestmark = pytest.mark.slow

BOTH_PROTOCOLS = pytest.mark.parametrize("mode", ["auto", "legacy"])


def test_each_caller_gets_tools_of_its_own(serve, site):
    server = serve()
    shop, graph = site.headers(API_Name="Shop"), site.headers(API_Name="Pets", API_Type="graphql")
    assert list(server.tools(shop)) == ["shop_query", "shop_execute"]
    assert list(server.tools(graph)["pets_execute"].input_schema["properties"]) == ["query", "variables"]
    assert "use shop_query or shop_execute" in server.refusal(shop, "pets_query", question="?")
    assert '"question" is missing' in server.refusal(shop, "shop_query")
    assert "empty" in server.refusal(shop, "shop_query", question=" ")
    assert site.seen == []


@BOTH_PROTOCOLS
def test_a_missing_header_is_named(serve, mode):
    async def conversation(client):
        with pytest.raises(MCPError, match="X-Target-URL is missing"):
            await client.list_tools()
        return await client.call_tool("api_query", {"question": "?"})

    assert "X-Target-URL is missing" in serve().talk({}, conversation, mode=mode).content[0].text


@BOTH_PROTOCOLS
def test_an_answer_comes_with_progress_and_its_calls_and_sql(serve, site, mode):
    site.routes["/n"] = lambda seen: {
        "items": [{"n": 2**60 + int(seen.path[-1])}],
        "next": seen.path[-1] + "+",
    }
    pages = [get("/n", "numbers", query_params={"page": page}, append=True) for page in (1.0, 2.0)]
    total = sql("SELECT sum(n) AS total FROM numbers")
    server, heard = serve(*answering(*pages, sql("SELECT nope FROM numbers"), total), NO_RECIPE), []

    async def hear(progress, total, message):
        heard.append((progress, message))

    def conversation(client):
        return client.call_tool("api_query", {"question": "What is the sum?"}, progress_callback=hear)

    answer = server.talk(site.headers(), conversation, mode=mode).structured_content
    assert (answer["answer"], answer["sql"]) == ("Done.", [total[1]["sql"]])
    assert answer["calls"] == [
        {"method": "GET", "url": f"{site.url}/n?page={n}", "status": 200} for n in (1, 2)
    ]
    assert answer["rows"] == [{"total": 2**61 + 3}]
    assert sorted(heard)[:3] == [(1, "Turn 1"), (2, "Turn 1: rest_call"), (3, "Turn 2")]
    assert "2 rows, 1 of them from this page" in server.results[1] and '{"next":"2+"}' in server.results[1]
    assert server.results[2].startswith("Error: Binder Error")


def test_a_question_gets_thirty_turns(serve, site):
    server = serve(*(call("search_schema", pattern=f"word{n}") for n in range(31)))
    answer = json.loads(server.refusal(site.headers(), "api_query", question="?"))
    assert (answer["status"], len(server.model.requests)) == ("limit", 30)


def test_a_response_that_makes_no_table_leaves_the_earlier_one(serve, site):
    site.routes["/a"] = [{"n": 1}]
    server = serve(*answering(get("/a", "t"), get("/b", "t", rows="nope"), sql("FROM t")), NO_RECIPE)
    assert server.ask(site.headers())["rows"] == [{"n": 1}]
    assert "The call succeeded" in server.results[1]


def test_a_direct_call_that_is_too_long_gives_whole_rows(serve, site):
    site.routes |= {"/all": {"items": [{"n": n} for n in range(9000)], "next": 2}, "/none": (204, b"", {})}
    server = serve()
    answer = server.ok(site.headers(), "api_execute", path="/all")
    assert answer["rows"] == [{"n": n} for n in range(9000 - answer["rows_left_out"])]
    assert answer["rest"] == {"next": 2} and len(json.dumps(answer)) < 32_000
    assert server.ok(site.headers(), "api_execute", path="/none") == {"status": 204, "data": None}


def test_text_is_text_and_a_long_one_shows_its_start(serve, site):
    log, plain = "[2026-01-02] worker is ready\n" * 4000, {"Content-Type": "text/plain"}
    site.routes |= {"/log": (200, log.encode(), plain), "/list": (200, [1, 2], plain)}
    steps = [get("/log", "log"), get("/list", "as_text"), get("/list", "as_json", rows=".")]
    server = serve(*answering(*steps), proposal("logs", *steps))
    answer = server.ok(site.headers(), "api_execute", path="/log")
    assert (answer["data"], answer["characters_left_out"]) == (log[:32_000], len(log) - 32_000)
    assert server.ok(site.headers(), "api_execute", path="/list")["data"] == "[1, 2]"
    server.ask(site.headers())
    assert log[:30_000] in server.results[0] and len(server.results[0]) <= 32_000
    assert '{"text":"[1, 2]"}' in server.results[1]
    assert server.ok(site.headers(), "r_logs")["rows"] == [{"value": 1}, {"value": 2}]


def test_the_model_may_put_any_keys_in_a_free_form_object(serve, site):
    def objects(schema):
        if schema.get("type") == "object" and "properties" not in schema:
            yield schema
        for child in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
            yield from objects(child)

    server = serve(*answering(get("/x", "t")), NO_RECIPE)
    server.ask(site.headers())
    declared = [tool for request in server.model.requests[-2:] for tool in declarations_in(request)]
    found = [schema for tool in declared for schema in objects(tool["parameters_json_schema"])]
    assert [schema["additionalProperties"] for schema in found] == [True] * 4


def polling(path, **more):
    until = {"done_field": "trips.0.isCompleted", "done_value": "True"}
    return "poll_until_done", {"path": path, "method": "POST", "table": "trips", **until, **more}


def test_polling(serve, site):
    site.routes["/search"] = lambda seen: {"trips": [{"isCompleted": seen.json["polling"]["count"] == 3}]}
    steps = [
        polling("/book"),
        polling("/never"),
        polling("/search", body={"polling": {"count": 1}, "q": "x"}),
    ]
    server = serve(*answering(*steps), proposal("trips", steps[2]), poll_delay=0, max_polls=4)
    headers = site.headers(Poll_Paths=["/search", "/never"])
    assert server.ask(headers)["rows"] == [{"isCompleted": True}]
    assert "cannot be polled" in server.results[0] and "after 4 polls" in server.results[1]
    assert site.calls == ["POST /never"] * 4 + ["POST /search"] * 3
    assert [seen.json for seen in site.seen[-3:]] == [{"polling": {"count": n}, "q": "x"} for n in (1, 2, 3)]
    assert server.ok(headers, "r_trips")["rows"] == [{"isCompleted": True}]
    server.ok(headers, "api_execute", method="POST", path="/never")
    assert "refused" in server.refusal(headers, "api_execute", method="DELETE", path="/never")


def test_the_polling_tool_needs_its_header(serve, site):
    server = serve(say("Nothing."))
    server.ask(site.headers())
    names = [declaration["name"] for declaration in declarations_in(server.model.requests[0])]
    assert names == ["rest_call", "sql_query", "search_schema"]


@BOTH_PROTOCOLS
def test_past_the_cap_it_is_busy_until_the_caller_gives_up(serve, site, mode):
    server = serve(call(polling("/slow")[0], **polling("/slow")[1]), poll_delay=600, max_workers=1)
    headers = site.headers(Poll_Paths=["/slow"])

    async def conversation(client):
        asking = asyncio.create_task(client.call_tool("api_query", {"question": "?"}))
        await asyncio.to_thread(wait_until, lambda: site.calls)
        busy = await client.call_tool("api_execute", {"path": "/x"})
        asking.cancel()
        await asyncio.to_thread(
            wait_until, lambda: not server.call(headers, "api_execute", path="/x").is_error
        )
        return busy.content[0].text

    assert "busy" in server.talk(headers, conversation, mode=mode)
    assert site.calls == ["POST /slow", "GET /x"]


def test_sixteen_callers_at_once_never_see_each_others_data(serve, new_site):
    sites, together = [new_site() for _ in range(4)], threading.Barrier(16, timeout=100)
    for number, site in enumerate(sites):
        site.routes["/mine"] = lambda seen, number=number: [
            {"mark": f"mark-{number}-{seen.headers['x-key']}"}
        ]
    steps = [get("/mine", "mine"), sql("FROM mine")]

    def step(request):
        if declarations_in(request)[0]["name"] == "save_recipe":
            return proposal(
                f"of {json.loads(request['contents'][0]['parts'][0]['text'])['question']}", *steps
            )
        results = results_in(request)
        if len(results) == 1:
            together.wait()  # every caller's table is loaded, under the same name, before any is read
        return answering(*steps)[len(results)] if len(results) < 2 else say(results[-1])

    server = serve(*[step] * 64)

    async def caller(number, key):
        async with connected(server.url, sites[number].headers({"X-Key": key})) as client:
            answer = await client.call_tool("api_query", {"question": f"{number}{key}"})
            names = [tool.name for tool in (await client.list_tools()).tools]
            rerun = await client.call_tool(names[-1], {})
        assert names[2:] == [f"r_of_{number}{key}"]
        for result in (answer, rerun):
            assert result.structured_content["rows"] == [{"mark": f"mark-{number}-{key}"}]
            assert result.content[0].text.count("mark-") == result.content[0].text.count(
                f"mark-{number}-{key}"
            )

    async def everyone():
        await asyncio.gather(*(caller(number, key) for number in range(4) for key in "abcd"))

    asyncio.run(everyone())


def test_spans_go_out_over_otlp(serve, site, new_site):
    collector = new_site()
    collector.routes["/v1/traces"] = b""
    site.routes["/rows"] = [{"word": "confidential"}]
    script = [*answering(get("/rows", "t"), sql("SELECT confidential")), NO_RECIPE, http_error(400, "No.")]
    server = serve(*script, otlp_endpoint=collector.url)
    server.ask(site.headers({"X-Key": "confidential-key"}), "A confidential question")
    server.refusal(site.headers(), "api_query", question="?")
    server.service.close()

    exports = [ExportTraceServiceRequest.FromString(seen.body) for seen in collector.seen]
    spans = [span for export in exports for span in export.resource_spans[0].scope_spans[0].spans]
    first, second = (span for span in spans if span.name == "invoke_agent api_query")
    turn = ("generate_content scripted", False)
    assert [(s.name, bool(s.status.code)) for s in spans if s.parent_span_id == first.span_id] == [
        *(turn, ("execute_tool rest_call", False), turn, ("execute_tool sql_query", True), turn, turn)
    ]
    assert [bool(s.status.code) for s in spans if s.trace_id == second.trace_id] == [True, True]
    assert "gen_ai.usage.input_tokens" in [attribute.key for attribute in spans[0].attributes]
    assert "confidential" not in str(exports)
