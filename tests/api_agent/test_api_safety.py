"""Refusals, each checked at the target, and where credentials may go."""

import base64
import json
import shutil
import ssl
import subprocess

import httpx2
import pytest
from api_agent.api_helpers import NO_RECIPE, Site, answering, document, get, proposal, served, sql

from runtime.models.script import call

pytestmark = pytest.mark.slow

TOKEN = "tok/en+of-the-caller-0123456789"
CREDENTIALS = {"Authorization": f"Bearer {TOKEN}"}
OWN_KEY = "key-to-our-own-server"
SDL = """
type Query { pet(id: Int!): Pet, broken: String }
type Pet { name: String }
type Mutation { drop: Boolean }
type Subscription { news: String }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("safety"), [], schema_ttl=0) as running:
        yield running


@pytest.fixture
def site():
    with Site() as target:
        target.routes["/openapi.json"] = document(servers=[{"url": "/v1"}])
        yield target


@pytest.mark.parametrize("method", ["POST", "put", "PATCH", "DELETE"])
def test_writes_need_a_matching_glob(server, site, method):
    allowed = site.headers(Allow_Unsafe_Paths=["/drafts/*"])
    assert "X-Allow-Unsafe-Paths" in server.refusal(
        site.headers(), "api_execute", method=method, path="/drafts/1"
    )
    assert "X-Allow-Unsafe-Paths" in server.refusal(allowed, "api_execute", method=method, path="/users/1")
    assert site.calls == []
    server.ok(allowed, "api_execute", method=method, path="users/..//%64rafts/./1", body={"a": 1})
    assert (site.calls, site.seen[-1].json) == ([f"{method.upper()} /v1/drafts/1"], {"a": 1})


@pytest.mark.parametrize(
    "request_",
    [
        {"method": "DELETE", "path": "/drafts/../users/1"},
        {"method": "DELETE", "path": "/drafts/%2e%2E/users/1"},
        {"method": "DELETE", "path": "/drafts/%252e%252e/users/1"},
        {"method": "DELETE", "path": "/drafts/..;/users/1"},
        {"method": "DELETE", "path": "/drafts/..\\users/1"},
        {"method": "DELETE", "path": "/drafts%2f1"},
        {"method": "DELETE", "path": "/users/1?x=/drafts/1"},
        {"method": "DELETE", "path": "/drafts/{id}", "path_params": {"id": "../users/1"}},
        {"method": "DELETE", "path": "/drafts/{id}", "path_params": {"id": ""}},
        {"method": "TRACE", "path": "/drafts/1"},
        {"path": "/users/1", "query_params": {"_method": "DELETE"}},
        {"path": "/../admin"},
        {"path": "/users/{id}/x", "path_params": {"id": ".."}},
        {"path": "/users/{id}"},
        {"path": "{site}/admin"},
        {"path": "{other}/v1/users"},
        {"path": "//{other_host}/v1/users"},
    ],
)
def test_no_spelling_gets_round_the_globs_or_the_base(server, site, new_site, request_):
    other = new_site()
    path = request_["path"].replace("{site}", site.url).replace("{other}", other.url)
    path = path.replace("{other_host}", other.url.removeprefix("http://"))
    server.refusal(site.headers(Allow_Unsafe_Paths=["/drafts/*"]), "api_execute", **request_ | {"path": path})
    assert (site.calls, other.seen) == ([], [])


def test_redirects_are_followed_only_where_a_call_could_go(server, site, new_site):
    other = new_site()
    moves = {"in": "/v1/new", "up": "/admin", "away": f"{other.url}/v1/x", "loop": "/v1/loop"}
    site.routes |= {f"/v1/{name}": (307, b"", {"Location": to}) for name, to in moves.items()}
    site.routes["/v1/made"] = (303, b"", {"Location": "/v1/new"})
    headers = site.headers(CREDENTIALS, Allow_Unsafe_Paths=["/in", "/made"])
    assert server.ok(headers, "api_execute", path=f"{site.url}/v1/in")["data"] == {"ok": True}
    server.ok(headers, "api_execute", method="POST", path="/made")
    assert "must stay under" in server.refusal(headers, "api_execute", path="/up")
    assert "must stay under" in server.refusal(headers, "api_execute", path="/away")
    assert "POST /new was refused" in server.refusal(headers, "api_execute", method="POST", path="/in")
    assert [line.replace("/v1", "") for line in site.calls] == [
        *("GET /in", "GET /new", "POST /made", "GET /new", "GET /up", "GET /away", "POST /in")
    ]
    assert "more than 5" in server.refusal(headers, "api_execute", path="/loop")
    site.routes["/openapi.json"] = (302, b"", {"Location": f"{other.url}/openapi.json"})
    assert "another host" in server.refusal(headers, "api_execute", path="/x")
    assert other.seen == []


def test_only_the_caller_chooses_the_host_that_gets_its_credentials(server, site, new_site):
    named, real = new_site(), new_site()
    site.routes["/openapi.json"] = document(servers=[{"url": named.url}])
    assert "X-Base-URL" in server.refusal(site.headers(CREDENTIALS), "api_execute", path="/x")
    server.ok(site.headers(CREDENTIALS, Base_URL=f"{real.url}/v2"), "api_execute", path="/x")
    assert named.seen == []
    assert "authorization" not in site.seen[-1].headers
    assert (real.calls, real.seen[0].headers["authorization"]) == (["GET /v2/x"], f"Bearer {TOKEN}")
    server.ok(site.headers(), "api_execute", path="/x")
    assert named.calls == ["GET /x"]


def test_the_operators_list_holds_for_every_way_to_name_a_host(serve, site, new_site):
    other = new_site()
    server = serve(allowed_targets=(site.url,))
    site.routes["/openapi.json"] = document(servers=[{"url": other.url}])
    for headers in (other.headers(), site.headers(Base_URL=other.url), site.headers()):
        assert "API_AGENT_ALLOWED_TARGETS" in server.refusal(headers, "api_execute", path="/x")
    assert other.seen == []


def test_our_own_key_lets_a_caller_in_and_goes_no_further(serve, site):
    server, key = serve(key=OWN_KEY), {"Authorization": f"Bearer {OWN_KEY}"}
    assert httpx2.post(f"{server.url}/mcp", headers=site.headers(), trust_env=False).status_code == 401
    server.ok(site.headers() | key, "api_execute", path="/x")
    assert "own key" in server.refusal(site.headers(key) | key, "api_execute", path="/x")
    assert "own key" in server.refusal(site.headers() | key, "api_execute", path=f"/x?k={OWN_KEY}")
    in_url = site.headers(Target_URL=f"{site.url}/openapi.json?key={OWN_KEY}")
    assert "own key" in server.refusal(in_url | key, "api_execute", path="/x")
    assert "own key" in server.refusal(site.headers() | key, "r_any", word=OWN_KEY)
    assert site.calls == ["GET /v1/x"] and OWN_KEY not in repr(site.seen)


def test_one_callers_cookie_is_not_sent_for_the_next(server, site):
    site.routes["/v1/login"] = (200, {}, {"Set-Cookie": "session=first; Path=/"})
    server.ok(site.headers(CREDENTIALS), "api_execute", path="/login")
    server.ok(site.headers(), "api_execute", path="/me")
    assert not any("cookie" in seen.headers for seen in site.seen)


def test_echoed_credentials_reach_no_model_answer_run_or_recipe(serve, site, tmp_path, capfd):
    basic = "Basic " + base64.b64encode(b"me:hunter2").decode()
    secrets = CREDENTIALS | {"X-Api-Key": "s3cr3t", "Proxy-Authorization": basic, "Cookie": "id=crumb9; a=b"}
    site.routes["/openapi.json"] = document({"/echo": {"get": {"summary": f"Try {TOKEN}"}}})
    site.routes["/echo"] = lambda seen: json.dumps([seen.headers]).replace("/", "\\/").encode()
    site.routes["/fail"] = (401, f"<p>{TOKEN}, hunter2, crumb9 and in-the-address are wrong</p>".encode(), {})
    echo = get("/echo", "echo")
    server = serve(*answering(get("/fail", "t"), echo), proposal("echo", echo))
    headers = site.headers(secrets, Target_URL=f"{site.url}/openapi.json?api_key=in-the-address")
    answer = server.ask(headers, f"Is {TOKEN} mine?")
    direct = server.ok(headers, "api_execute", path="/echo")
    assert answer["rows"][0]["x-api-key"] == "[hidden key]" and answer["recipe"] == "r_echo"
    files = [file.read_text() + str(file) for file in tmp_path.rglob("*.json*")]
    assert len(files) == 2
    everything = json.dumps([server.model.requests, answer, direct, files, capfd.readouterr()])
    for secret in ("of-the-caller", "s3cr3t", "hunter2", basic.split()[1], "crumb9", "in-the-address"):
        assert secret not in everything


@pytest.mark.parametrize(
    ("credentials", "word"),
    [
        ({"X-Organization": "acme-industries"}, "acme-industries"),
        ({"Authorization": "Basic " + base64.b64encode(b"admin:admin").decode()}, "admin"),
    ],
)
def test_sql_computes_with_what_a_mask_hides(serve, site, credentials, word):
    site.routes["/v1/users"] = [{"of": word}, {"of": word}, {"of": "other"}]
    counts = [sql(f"SELECT count(*) AS n FROM t WHERE t.of = '{text}'") for text in ("[hidden key]", word)]
    server = serve(*answering(get("/users", "t"), sql("SELECT t.of::INT FROM t"), *counts), NO_RECIPE)
    assert server.ask(site.headers(credentials), f"How many has {word}?")["rows"] == [{"n": 2}]
    assert word in json.dumps(server.model.requests[0]["contents"])
    assert word not in " ".join(server.results)
    assert "Conversion Error" in server.results[1] and "the data holds the real one" in server.results[2]


def test_a_credential_is_masked_before_a_text_is_cut(serve, site):
    text = ("x" * 1985 + TOKEN).encode()
    site.routes |= {
        "/v1/text": (200, text, {"Content-Type": "text/plain"}),
        "/v1/error": (400, text[35:], {}),
    }
    server, headers = serve(max_tool_response_chars=2000), site.headers(CREDENTIALS)
    assert TOKEN[:6] not in server.ok(headers, "api_execute", path="/text")["data"]
    assert TOKEN[:6] not in server.refusal(headers, "api_execute", path="/error")
    site.routes["/v1/cut"] = json.dumps([TOKEN]).replace("/", "\\/").encode()[:-1]
    assert server.ok(headers, "api_execute", path="/cut")["data"] == '["[hidden key]"'


def test_a_direct_call_keeps_the_digits_of_a_decimal(server, site):
    site.routes["/v1/x"] = b"[98765432.123456789, 19.99]"
    assert server.ok(site.headers(), "api_execute", path="/x")["data"] == ["98765432.123456789", 19.99]


def test_a_certificate_on_this_machine_is_trusted_if_ssl_cert_file_names_it(serve, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    command = [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls, site = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Site()
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    site.socket, site.url = tls.wrap_socket(site.socket, server_side=True), site.url.replace("http", "https")
    with site:
        assert "CERTIFICATE_VERIFY_FAILED" in serve().refusal(site.headers(), "api_execute", path="/x")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert serve().ok(site.headers(), "api_execute", path="/x")["data"] == {"ok": True}


def test_a_short_password_that_is_a_word_leaves_names_alone(server, site):
    site.routes["/v1/admin"] = {"admin": "administrator"}
    answer = server.ok(site.headers({"X-Password": "admin"}), "api_execute", path="/admin")
    assert answer["data"] == {"admin": "administrator"}


def test_the_model_is_refused_too_and_gets_the_useful_part_of_an_error(serve, site):
    site.routes["/v1/json"] = (422, {"stack": "at x\n" * 900, "echo": "y" * 9000, "detail": "limit > 50"}, {})
    page = b"<html><style>p {color: red}</style><h1>Slow &amp; steady</h1></html>"
    site.routes["/v1/page"] = (429, page, {"Retry-After": "7"})
    server = serve(*answering(get("/x", "t", method="DELETE"), get("/json", "t"), get("/page", "t")))
    assert server.ask(site.headers())["calls"] == []
    refused, from_json, from_page = server.results
    assert refused.startswith("Error: DELETE /x was refused")
    assert "422" in from_json and "limit > 50" in from_json and "at x" not in from_json
    assert len(from_json) < 2100
    assert from_page == "Error: The API answered 429 Too Many Requests (Retry-After: 7): Slow & steady"
    assert site.calls == ["GET /v1/json", "GET /v1/page"]


def test_a_response_has_a_size_limit(serve, site):
    site.routes["/v1/big"] = b" " * 1_100_000
    assert "over 1 MB" in serve(max_response_mb=1).refusal(site.headers(), "api_execute", path="/big")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("mutation { drop }", "mutation is refused"),
        ("# query\n,,mutation\tX{drop}", "mutation is refused"),
        ("query A { broken } mutation B { drop }", "mutation is refused"),
        ("subscription { news }", "subscription is refused"),
        ("query A { broken } query B { broken }", "exactly one"),
        ("{ pet(id: 1) { nme } }", "Did you mean 'name'"),
        ("query($id: Int!) { pet(id: $id) { name } }", "$id"),
        ("{ pet(", "not valid GraphQL"),
    ],
)
def test_graphql_is_checked_before_it_is_sent(server, site, query, message):
    headers = site.offer_graphql(SDL, {}) | {"X-Allow-Unsafe-Paths": '["*"]'}
    assert message in server.refusal(headers, "api_execute", query=query)
    assert all(b"__schema" in seen.body for seen in site.seen)


def test_graphql_errors_with_and_without_data(serve, site):
    def broken(_):
        raise ValueError("out of order")

    headers = site.offer_graphql(SDL, {"pet": {"name": "Rex"}, "broken": broken})
    partial = call("graphql_query", query="{ mutation: pet(id: 1) { name } broken }", table="t")
    server = serve(partial, *answering(), NO_RECIPE)
    assert "out of order" in server.ask(headers)["warnings"][0]
    assert "partial" in server.results[0] and "Rex" in server.results[0]
    assert "out of order" in server.refusal(headers, "api_execute", query="{ broken }")
    site.routes["/closed"] = {"errors": [{"message": "introspection is off"}]}
    closed = headers | {"X-Target-URL": f"{site.url}/closed"}
    assert "introspection is off" in server.refusal(closed, "api_execute", query="{ broken }")
