"""Reading schemas, and turning arguments into the request that the schema asks for."""

import json
import re
import threading
from contextlib import closing

import pytest
from api_agent.api_helpers import document, installed

from extensions.api_agent.apis.graphql_api import read_introspection
from extensions.api_agent.apis.openapi import read_openapi
from extensions.api_agent.apis.schema_summary import search, summarise
from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import Options
from extensions.api_agent.service import Service
from functions.errors import ToolError

COLOURS, MIX = ["blue", "black"], {"R": 100, "G": 200}


@pytest.fixture
def open_api(site, stack, tmp_path):
    def opened(content, credentials=None, ttl=0, **headers):
        site.routes["/openapi.json"] = content
        options = Options(schema_ttl=ttl)
        service = stack.enter_context(closing(Service(options, tmp_path, print)))
        return service.open(read_target(site.headers(credentials, **headers), options), threading.Event())

    return opened


def swagger(paths, **more):
    return {"swagger": "2.0", "paths": paths, **more}


@pytest.mark.parametrize(
    ("place", "declared", "value", "sent"),
    [
        ("query", {}, COLOURS, "?c=blue&c=black"),
        ("query", {}, MIX, "?R=100&G=200"),
        ("query", {}, "a&b=c d+é#", "?c=a%26b%3Dc%20d%2B%C3%A9%23"),
        ("query", {}, False, "?c=false"),
        ("query", {"explode": False}, ["a,b", "c"], "?c=a%2Cb,c"),
        ("query", {"explode": False}, MIX, "?c=R,100,G,200"),
        ("query", {"style": "spaceDelimited"}, COLOURS, "?c=blue%20black"),
        ("query", {"style": "pipeDelimited"}, COLOURS, "?c=blue%7Cblack"),
        ("query", {"style": "pipeDelimited", "explode": True}, COLOURS, "?c=blue&c=black"),
        ("query", {"style": "deepObject", "explode": True}, MIX, "?c[R]=100&c[G]=200"),
        ("query", {"style": "deepObject"}, {"age": {"gt": 3}}, "?c[age][gt]=3"),
        ("query", {"allowReserved": True}, "a/b:c&d", "?c=a/b:c%26d"),
        ("query", {"content": {"application/json": {}}}, {"a": 1}, "?c=%7B%22a%22%3A1%7D"),
        ("path", {}, "a/b?c", "/a%2Fb%3Fc"),
        ("path", {}, COLOURS, "/blue,black"),
        ("path", {"explode": True}, MIX, "/R=100,G=200"),
        ("path", {"style": "label"}, COLOURS, "/.blue,black"),
        ("path", {"style": "label", "explode": True}, COLOURS, "/.blue.black"),
        ("path", {"style": "matrix"}, MIX, "/;c=R,100,G,200"),
        ("path", {"style": "matrix", "explode": True}, COLOURS, "/;c=blue;c=black"),
        ("path", {"style": "matrix", "explode": True}, MIX, "/;R=100;G=200"),
    ],
)
def test_style_and_explode(open_api, site, place, declared, value, sent):
    path = "/x/{c}" if place == "path" else "/x"
    api = open_api(document({path: {"parameters": [{"name": "c", "in": place, **declared}], "get": {}}}))
    api.send(api.prepare(path, **{f"{place}_params": {"c": value}}))
    assert site.calls == [f"GET /x{sent}"]


@pytest.mark.parametrize(
    ("form", "sent"),
    [(None, "a,b"), ("ssv", "a%20b"), ("tsv", "a%09b"), ("pipes", "a%7Cb"), ("multi", "a&c=b")],
)
def test_swaggers_collection_format_on_a_path_that_is_filled_in(open_api, site, form, sent):
    parameter = {"name": "c", "in": "query", "type": "array"} | ({"collectionFormat": form} if form else {})
    api = open_api(swagger({"/x/{id}": {"get": {"parameters": [parameter]}}}, basePath="/v2"))
    api.send(api.prepare("/x/7", query_params={"c": ["a", "b"]}))
    assert site.calls == [f"GET /v2/x/7?c={sent}"]


def test_declared_headers_and_cookies_go_but_never_over_the_callers(open_api, site):
    declared = [{"name": n, "in": "header"} for n in ("X-Ids", "X-Tenant")] + [{"name": "v", "in": "cookie"}]
    api = open_api(document({"/x": {"get": {"parameters": declared}}}), {"X-Tenant": "ours"})
    api.send(api.prepare("/x", header_params={"x-ids": [1, 2], "X-Tenant": "theirs", "v": "a;b"}))
    sent = site.seen[-1].headers
    assert (sent["x-ids"], sent["x-tenant"], sent["cookie"]) == ("1,2", "ours", "v=a%3Bb")
    with pytest.raises(ToolError, match="no header X-Other"):
        api.prepare("/x", header_params={"X-Other": "1"})


def taking(kind):
    return document({"/x": {"post": {"requestBody": {"content": {kind: {}}}}}})


@pytest.mark.parametrize(
    ("content", "kind", "sent"),
    [
        (document(), "application/json", b'{"q": "a b"}'),
        (taking("application/vnd.api+json"), "application/vnd.api+json", b'{"q": "a b"}'),
        (taking("multipart/form-data"), "multipart/form-data; boundary=", b'name="q"\r\n\r\na b\r\n'),
        (
            swagger({"/x": {"post": {"parameters": [{"name": "q", "in": "formData"}]}}}),
            "application/x-www-form-urlencoded",
            b"q=a%20b",
        ),
    ],
)
def test_a_body_goes_in_the_declared_form(open_api, site, content, kind, sent):
    api = open_api(content, Allow_Unsafe_Paths=["/x"])
    api.send(api.prepare("/x", "post", body={"q": "a b"}))
    assert site.seen[-1].headers["content-type"].startswith(kind)
    assert sent in site.seen[-1].body


@pytest.mark.parametrize(
    ("servers", "base"),
    [
        ([], "/"),
        ([{"url": "/api/v3"}], "/api/v3"),
        ([{"url": "./v1/"}], "/v1/"),
        ([{"url": "/{v}", "variables": {"v": {"default": "v9"}}}], "/v9"),
        ([{"url": "wss://feed.example"}, {"url": "https://live.example"}, {"url": "/here"}], "/here"),
    ],
)
def test_servers(open_api, site, servers, base):
    assert str(open_api(document(servers=servers)).base) == site.url + base


YAML = """\
openapi: 3.0.3
paths:
  /nodes/{id}:
    get:
      summary: One nœud
      parameters:
        - $ref: '#/components/parameters/Id'
        - {name: country, in: query, schema: {enum: [no, on, 12:30, =], default: 2024-13-45}}
        - $ref: '#/components/parameters/Loop'
        - $ref: 'REMOTE/more.yaml#/limit'
      responses:
        200: {content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: integer}}
    Loop: {$ref: '#/components/parameters/Loop'}
  schemas:
    Node:
      required: [name]
      properties:
        name: {type: [string, 'null']}
        children: {type: array, items: {$ref: '#/components/schemas/Node'}}
        next: {$ref: '#/components/schemas/Node/properties/next'}
        owner: {$ref: 'REMOTE/more.yaml#/Owner'}
"""


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_yaml_with_circular_and_remote_references(open_api, new_site, saved):
    remote = new_site()
    text = summarise(open_api(saved(YAML.replace("REMOTE", remote.url))).schema.entries, 32_000)
    assert text.splitlines() == [
        "GET /nodes/{id}  One nœud",
        "  path id: integer",
        '  query country?: "no" | "on" | "12:30" | "=" = 2024-13-45',
        "  parameter Loop (reference not followed)",
        "  parameter limit (reference not followed)",
        "  returns: Node",
        "type Node = {name: string | null, children?: [Node], next?: next (reference not followed), "
        "owner?: Owner (reference not followed)}",
    ]
    assert remote.seen == []


BOMB = "openapi: 3.0.0\na0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an OpenAPI 3 or Swagger 2"),
        (b"<!doctype html><title>Docs: {</title>", "documentation page"),
        ({"swagger": "1.2"}, "not an OpenAPI 3 or Swagger 2"),
        (b"openapi: 3.0.0\npaths: [\n", "neither JSON nor YAML"),
        (BOMB.encode(), "aliases expand too far"),
        ((404, {"detail": "Not here"}, {}), "could not be read.*404.*Not here"),
    ],
)
def test_a_document_that_is_none_says_why(open_api, content, message):
    with pytest.raises(ToolError, match=message):
        open_api(content)


def test_a_schema_is_fetched_once_per_caller_and_parsed_once(site, tmp_path):
    def open_as(service, who):
        return service.open(read_target(site.headers({"X-Key": who}), service.options), threading.Event())

    with closing(Service(Options(), tmp_path, print)) as service:
        assert len({id(open_as(service, who).schema) for who in "aab"}) == 1
        assert [seen.headers["x-key"] for seen in site.seen] == ["a", "b"]
    with closing(Service(Options(schema_ttl=0), tmp_path, print)) as service:
        first, second = open_as(service, "a"), open_as(service, "a")
        site.routes["/openapi.json"] = document({"/new": {"get": {}}})
        assert first.schema is second.schema
        assert open_as(service, "a").schema.fingerprint != first.schema.fingerprint


def test_githubs_openapi_document_is_summarised_and_searched():
    file = installed("node/node_modules/@octokit/openapi/generated/api.github.com.json")
    entries = read_openapi(file.read_bytes()).entries
    summary = summarise(entries, 32_000)
    assert 30_000 < len(summary) <= 32_000
    assert "of 1234 operations" in summary and "pulls (" in summary
    wanted = "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews "
    assert wanted not in summary
    found = search(entries, 32_000, "GET pulls reviews")
    assert found.startswith(wanted) and "query per_page?: integer = 30" in found
    first = search(entries, 32_000, "repository")
    offset = int(re.search(r"offset=(\d+)", first)[1])
    assert len(first) <= 32_000
    assert search(entries, 32_000, "repository", offset).splitlines()[0] not in first.splitlines()
    assert search(entries, 32_000, "(a+)+$ zzz").startswith("Nothing")


def test_githubs_graphql_schema_validates_queries(site, serve):
    introspection = installed("node/node_modules/@octokit/graphql-schema/schema.json").read_bytes()
    answer = b'{"data": %s}' % introspection
    entries = read_introspection(answer).entries
    assert "query repository(" in summarise(entries, 32_000)
    assert search(entries, 32_000, "PullRequest").startswith("type PullRequest ")

    site.routes["/graphql"] = lambda seen: answer if b"__schema" in seen.body else {"data": {"viewer": {}}}
    server, headers = serve(), site.headers(Target_URL=f"{site.url}/graphql", API_Type="graphql")
    assert "Did you mean 'login'" in server.refusal(headers, "api_execute", query="{ viewer { logn } }")
    assert server.ok(headers, "api_execute", query="{ viewer { login } }")["data"] == {"viewer": {}}
    assert [json.loads(seen.body)["query"].split() for seen in site.seen[1:]] == [
        [*["{", "viewer", "{", "login", "}", "}"]]
    ]
