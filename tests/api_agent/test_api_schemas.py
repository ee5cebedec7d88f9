"""Reading schemas, and turning arguments into the request that the schema asks for."""

import json
import re
import threading
from contextlib import closing
from email import message_from_bytes
from urllib.parse import parse_qsl

import pytest
from api_agent.api_helpers import document, installed

from extensions.api_agent.answering.session import Session
from extensions.api_agent.apis.graphql_api import read_introspection
from extensions.api_agent.apis.openapi import read_openapi
from extensions.api_agent.apis.parameter_styles import Parameter
from extensions.api_agent.apis.schema_summary import search, summarise
from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import Options
from extensions.api_agent.service import Service
from functions.errors import ToolError

pytestmark = pytest.mark.slow

COLOURS, MIX = ["blue", "black"], {"R": 100, "G": 200}


def api_of(service, headers):
    with service.session(read_target(headers, service.options), threading.Event()) as session:
        return session.api


@pytest.fixture
def open_api(site, stack, tmp_path):
    def opened(content, credentials=None, ttl=0, **headers):
        site.routes["/openapi.json"] = content
        options = Options(schema_ttl=ttl)
        service = stack.enter_context(closing(Service(options, tmp_path, print)))
        return api_of(service, site.headers(credentials, **headers))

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
        ("query", {"style": "deepObject"}, {"id": [1, 2], "no": None}, "?c[id][]=1&c[id][]=2"),
        ("query", {"style": "deepObject"}, ["a"], "?c[]=a"),
        ("query", {"style": "deepObject"}, [{"a": 1}, {"a": 2}], "?c[0][a]=1&c[1][a]=2"),
        ("query", {"content": {"application/json": {}}}, "a", "?c=%22a%22"),
        ("query", {"content": {"text/plain": {}}}, "a", "?c=a"),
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


# OpenAPI 3.1's table of styles. The columns are "", "blue", COLOURS and MIX. None marks an undefined cell.
STYLE_TABLE = {
    ("path", "matrix", False): (";c", ";c=blue", ";c=blue,black", ";c=R,100,G,200"),
    ("path", "matrix", True): (";c", ";c=blue", ";c=blue;c=black", ";R=100;G=200"),
    ("path", "label", False): (".", ".blue", ".blue,black", ".R,100,G,200"),
    ("path", "label", True): (".", ".blue", ".blue.black", ".R=100.G=200"),
    ("path", "simple", False): ("", "blue", "blue,black", "R,100,G,200"),
    ("header", "simple", True): ("", "blue", "blue,black", "R=100,G=200"),
    ("query", "form", False): ("c=", "c=blue", "c=blue,black", "c=R,100,G,200"),
    ("query", "form", True): ("c=", "c=blue", "c=blue&c=black", "R=100&G=200"),
    ("cookie", "form", False): ("c=", "c=blue", "c=blue,black", "c=R,100,G,200"),
    ("cookie", "form", True): ("c=", "c=blue", "c=blue; c=black", "R=100; G=200"),
    ("query", "spaceDelimited", False): (None, None, "c=blue%20black", "c=R%20100%20G%20200"),
    ("query", "pipeDelimited", False): (None, None, "c=blue%7Cblack", "c=R%7C100%7CG%7C200"),
    ("query", "deepObject", True): (None, None, None, "c[R]=100&c[G]=200"),
}


@pytest.mark.parametrize("row", STYLE_TABLE)
def test_each_row_of_the_table_of_styles(row):
    for value, written in zip(("", "blue", COLOURS, MIX), STYLE_TABLE[row], strict=True):
        assert written is None or Parameter("c", *row).write(value) == written


def taking(*kinds, **media):
    operation = {"requestBody": {"content": dict.fromkeys(kinds, media)}}
    return document({"/x": {"post": operation, "patch": operation}})


JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
JSON_PATCH, MERGE_PATCH = "application/json-patch+json", "application/merge-patch+json"
OPERATIONS = [{"op": "remove", "path": "/a"}]


@pytest.mark.parametrize(
    ("offered", "body", "requested", "kind", "sent"),
    [
        ([JSON_PATCH, MERGE_PATCH], {"a": 1}, None, MERGE_PATCH, '{"a": 1}'),
        ([JSON, MERGE_PATCH, JSON_PATCH], OPERATIONS, None, JSON_PATCH, json.dumps(OPERATIONS)),
        ([JSON_PATCH, "text/json", JSON], [1], None, JSON, "[1]"),
        ([JSON, MERGE_PATCH], {"a": 1}, MERGE_PATCH, MERGE_PATCH, '{"a": 1}'),
        ([JSON, FORM], {"a": 1}, FORM, FORM, "a=1"),
        (["application/xml", FORM], {"a": 1}, None, FORM, "a=1"),
        ([JSON, "application/xml"], "<a/>", None, "application/xml", "<a/>"),
        ([JSON, "text/plain"], '{"a":1}', None, JSON, '{"a": 1}'),
        (["text/plain"], "[1,2]", None, "text/plain", "[1,2]"),
        ([JSON], "a", None, JSON, '"a"'),
        (["*/*"], {"a": 1}, None, JSON, '{"a": 1}'),
        (["text/*"], "a,b", "text/csv", "text/csv", "a,b"),
        (["application/octet-stream"], "é", None, "application/octet-stream", "é"),
        (["application/x-ndjson"], [{"a": 1}, {}], None, "application/x-ndjson", '{"a": 1}\n{}\n'),
        (["application/yaml"], {"a": 1}, None, "application/yaml", '{"a": 1}'),
    ],
)
def test_the_content_type_fits_the_body(open_api, site, offered, body, requested, kind, sent):
    api = open_api(taking(*offered), {"Content-Type": JSON}, Allow_Unsafe_Paths=["/x"])
    headers = {"Content-Type": requested} if requested else {}
    request = {"path": "/x", "method": "PATCH", "body": body, "header_params": headers}
    api.send(api.prepare(**Session(api, None).clean_arguments(request)))
    assert (site.seen[-1].headers["content-type"], site.seen[-1].body.decode()) == (kind, sent)


@pytest.mark.parametrize(
    ("offered", "request_", "message"),
    [
        (JSON_PATCH, {"body": {"a": 1}}, "takes a JSON Patch"),
        ("application/xml", {"body": {"a": 1}}, "as a string"),
        (FORM, {"body": [1]}, "as an object"),
        (FORM, {"body": {"_method": "DELETE"}}, "overrides the method"),
        (JSON, {"body": "a", "header_params": {"Content-Type": FORM}}, f"It takes: {JSON}"),
    ],
)
def test_a_body_that_does_not_fit_is_not_sent(open_api, offered, request_, message):
    with pytest.raises(ToolError, match=message):
        open_api(taking(offered)).prepare("/x", "PATCH", **request_)


@pytest.mark.parametrize(
    ("encoding", "value", "pairs"),
    [
        ({}, MIX, [("c", '{"R":100,"G":200}')]),
        ({}, COLOURS, [("c", "blue"), ("c", "black")]),
        ({}, [{"a": 1}, {"a": 2}], [("c", '{"a":1}'), ("c", '{"a":2}')]),
        ({}, True, [("c", "true")]),
        ({}, None, []),
        ({"contentType": JSON}, "a", [("c", '"a"')]),
        ({"explode": False}, COLOURS, [("c", "blue,black")]),
        ({"style": "form"}, MIX, [("R", "100"), ("G", "200")]),
        ({"style": "spaceDelimited"}, COLOURS, [("c", "blue black")]),
        ({"style": "pipeDelimited"}, COLOURS, [("c", "blue|black")]),
        ({"style": "deepObject"}, {"z": "a&b", "d": [1]}, [("c[z]", "a&b"), ("c[d][]", "1")]),
        ({"allowReserved": True}, "a/b&c", [("c", "a/b&c")]),
    ],
)
def test_the_encoding_of_a_field_in_both_kinds_of_form(open_api, encoding, value, pairs):
    api = open_api(taking(FORM, MULTIPART, encoding={"c": encoding}))
    body, expected = {"c": value, "z": "last"}, [*pairs, ("z", "last")]
    assert parse_qsl(api.prepare("/x", "POST", body=body).body.decode()) == expected
    call = api.prepare("/x", "POST", body=body, header_params={"Content-Type": MULTIPART})
    assert [(name, text) for name, _, _, text in parts_of(call)] == expected


def parts_of(call):
    message = message_from_bytes(f"Content-Type: {call.headers['content-type']}\n\n".encode() + call.body)
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(),
        )
        for part in message.get_payload()
    ]


def test_a_multipart_body_names_its_files_and_content_types(open_api):
    files = {"a": {"items": {"format": "binary"}}, "b": {"contentMediaType": "text/csv"}}
    encoding = {"d": {"contentType": "application/xml, text/xml"}}
    api = open_api(taking(MULTIPART, schema={"allOf": [{"properties": files}]}, encoding=encoding))
    assert parts_of(api.prepare("/x", "POST", body={"a": ["1"], "b": "2", "c": {}, "d": "<d/>"})) == [
        ("a", "a", "application/octet-stream", "1"),
        ("b", "b", "text/csv", "2"),
        ("c", None, JSON, "{}"),
        ("d", None, "application/xml", "<d/>"),
    ]
    fields = [
        {"name": "a", "in": "formData", "type": "file"},
        {"name": "b", "in": "formData", "type": "array"},
    ]
    api = open_api(swagger({"/x": {"post": {"parameters": fields}}}))
    assert parts_of(api.prepare("/x", "POST", body={"a": "1", "b": [2, 3]})) == [
        ("a", "a", "application/octet-stream", "1"),
        ("b", None, None, "2,3"),
    ]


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
        return api_of(service, site.headers({"X-Key": who}))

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
