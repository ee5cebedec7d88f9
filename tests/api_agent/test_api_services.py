"""Through the official MCP client to three services that other people wrote. Only the model is scripted."""

import base64
import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import pytest
from api_agent.api_helpers import answering, get, installed, proposal, sql, target_headers

from helpers import wait_until

pytestmark = pytest.mark.slow

KINTO = """\
[server:main]
use = egg:waitress#main
host = 127.0.0.1
port = %(http_port)s
[app:main]
use = egg:kinto
kinto.storage_backend = kinto.core.storage.memory
kinto.cache_backend = kinto.core.cache.memory
kinto.permission_backend = kinto.core.permission.memory
kinto.userid_hmac_secret = for-tests
kinto.bucket_create_principals = system.Authenticated
multiauth.policies = basicauth
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1], f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def running(command, folder, url, **env):
    """Yields a client of the test's own, to see what the service holds."""

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(httpx2.TransportError):
            return direct.get("/")

    env |= {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with (
        (folder / "log").open("w") as log,
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as direct,
    ):
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=env, stdout=log, stderr=log)
        try:
            wait_until(answers, 120)
            yield direct
        finally:
            process.kill()
            process.wait()


def pygeoapi_settings(port, url):
    about = {"title": "Towns", "description": "Towns", "keywords": ["towns"]}
    provider = {"type": "feature", "name": "CSV", "data": "towns.csv", "id_field": "id"}
    return {
        "server": {
            "bind": {"host": "127.0.0.1", "port": port},
            "url": url,
            "mimetype": "application/json",
            "encoding": "utf-8",
            "languages": ["en-US"],
            "limits": {"default_items": 10, "max_items": 50},
            "map": {"url": url, "attribution": "none"},
        },
        "logging": {"level": "ERROR"},
        "metadata": {
            "identification": about | {"terms_of_service": url, "url": url},
            "license": {"name": "none", "url": url},
            "provider": {"name": "tests", "url": url},
            "contact": {"name": "tests", "email": "tests@example.com", "url": url},
        },
        "resources": {
            "towns": about
            | {
                "type": "collection",
                "extents": {"spatial": {"bbox": [-180, -90, 180, 90]}},
                "providers": [provider | {"geometry": {"x_field": "x", "y_field": "y"}}],
            }
        },
    }


def test_openapi_3_with_pygeoapi(serve, tmp_path):
    programs, (port, url) = installed("pygeoapi/bin"), free_address()
    towns = [f"{n},{n},{n},{'north' if n % 2 else 'south'},{n * 100}\n" for n in range(1, 61)]
    (tmp_path / "towns.csv").write_text("id,x,y,region,people\n" + "".join(towns))
    (tmp_path / "g.yml").write_text(json.dumps(pygeoapi_settings(port, url)))
    env = {"PYGEOAPI_CONFIG": "g.yml", "PYGEOAPI_OPENAPI": "o.yml"}
    generate = [programs / "pygeoapi", "openapi", "generate", "g.yml", "--output-file", "o.yml"]
    subprocess.run(generate, cwd=tmp_path, env=env, check=True, capture_output=True)
    flask = [
        programs / "flask",
        "--app",
        "pygeoapi.flask_app:APP",
        "run",
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]

    items = "/collections/towns/items"
    only = {"limit": 50, "properties": ["region", "people"]}  # declared with explode: false
    pages = [get(items, "towns", query_params=only | {"offset": n}, append=True) for n in (0, 50)]
    total = "SELECT sum(properties.people::INT) AS people FROM towns WHERE properties.region = {{region}}"
    steps = [("search_schema", {"pattern": "items"}), *pages, sql(total.replace("{{region}}", "'north'"))]
    server = serve(*answering(*steps), proposal("people", *pages, sql(total), region="north"))
    headers = target_headers(f"{url}/openapi?f=json", "rest")
    with running(flask, tmp_path, url, **env):
        assert "refused" in server.refusal(headers, "api_execute", method="POST", path=items, body={})
        assert "refused" in server.refusal(headers, "api_execute", method="DELETE", path=f"{items}/1")
        assert "climbs out" in server.refusal(headers, "api_execute", path="/../elsewhere")
        assert server.ask(headers)["rows"] == [{"people": 90_000}]
        assert server.ok(headers, "r_people", region="south")["rows"] == [{"people": 93_000}]
        assert "Collection not found" in server.refusal(headers, "api_execute", path="/collections/none")
        log = (tmp_path / "log").read_text()
    assert f"GET {items}" in server.results[0] and "reference not followed" in server.results[0]
    assert f"GET {items}?limit=50&offset=50&properties=region,people " in log
    assert not any(word in log for word in ("POST", "DELETE", "elsewhere"))


def test_swagger_2_with_kinto(serve, tmp_path):
    program, (port, url) = installed("kinto/bin/kinto"), free_address()
    (tmp_path / "k.ini").write_text(KINTO)
    records = "/buckets/shop/collections/{}/records".format

    def signed_in(user, **more):
        basic = base64.b64encode(f"{user}:password-of-{user}".encode()).decode()
        return target_headers(f"{url}/v1/__api__", "rest", {"Authorization": f"Basic {basic}"}, **more)

    def steps(least):
        return [
            get(records("orders"), "orders", query_params={"min_total": least, "_sort": ["total", "id"]}),
            get(records("buyers"), "buyers"),
            sql("SELECT name, sum(total) AS spent FROM orders JOIN buyers ON buyer = buyers.id GROUP BY 1"),
        ]

    server = serve(*answering(*steps(20)), proposal("spent", *steps({"$param": "least"}), least=20))
    with running([program, "start", "--ini", "k.ini", "--port", port], tmp_path, f"{url}/v1") as direct:
        direct.auth = ("owner", "password-of-owner")
        for path in ("", "/collections/orders", "/collections/buyers"):
            direct.put(f"/buckets/shop{path}").raise_for_status()
        direct.put(f"{records('buyers')}/b1", json={"data": {"name": "Corner Cafe"}})
        for total in (10, 20, 30):
            direct.put(f"{records('orders')}/o{total}", json={"data": {"buyer": "b1", "total": total}})
        before = direct.get(records("orders")).json()

        owner = signed_in("owner", Allow_Unsafe_Paths=[f"{records('buyers')}/*"])
        assert server.ask(owner)["rows"] == [{"name": "Corner Cafe", "spent": 50}]
        assert server.ok(owner, "r_spent", least=0)["rows"] == [{"name": "Corner Cafe", "spent": 60}]
        assert server.ok(owner, "r_spent", least=99)["rows"] == []
        assert "r_spent" not in server.tools(signed_in("other"))
        assert "403" in server.refusal(signed_in("other"), "api_execute", path=records("orders"))

        for method, path in [
            ("POST", records("orders")),
            ("PUT", f"{records('orders')}/o10"),
            ("PATCH", f"{records('orders')}/o10"),
            ("DELETE", f"{records('buyers')}/../../orders/records"),
        ]:
            change = {"method": method, "path": path, "body": {"data": {"total": 0}}}
            assert "refused" in server.refusal(owner, "api_execute", **change)
            assert direct.get(records("orders")).json() == before
        server.ok(owner, "api_execute", method="DELETE", path=f"{records('buyers')}/b1")
        assert direct.get(records("buyers")).json() == {"data": []}


@pytest.fixture
def json_graphql_server(tmp_path):
    program, (port, url) = installed("node/node_modules/.bin/json-graphql-server"), free_address()
    posts = [{"id": n, "title": f"Post {n}", "views": n * 10, "user_id": n % 2 + 1} for n in range(1, 7)]
    users = [{"id": 1, "name": "even"}, {"id": 2, "name": "odd"}]
    (tmp_path / "db.json").write_text(json.dumps({"posts": posts, "users": users}))
    with running([program, "db.json", "--host", "127.0.0.1", "--port", port], tmp_path, url) as direct:
        yield url, direct


def test_graphql_with_json_graphql_server(serve, json_graphql_server):
    url, direct = json_graphql_server

    def steps(least):
        query = f"{{ allPosts(filter: {{views_gte: {least}}}) {{ views User {{ name }} }} }}"
        by_user = sql('SELECT "User".name, sum(views) AS views FROM posts GROUP BY 1 ORDER BY 1')
        return [("graphql_query", {"query": query, "table": "posts"}), by_user]

    server = serve(*answering(*steps(30)), proposal("views", *steps("{{least}}"), least=30))
    headers = target_headers(url, "graphql")
    assert server.ask(headers)["rows"] == [{"name": "even", "views": 100}, {"name": "odd", "views": 80}]
    assert server.ok(headers, "r_views", least=60)["rows"] == [{"name": "even", "views": 60}]
    one = {"query": "query($id: ID!) { Post(id: $id) { title } }", "variables": {"id": 2}}
    assert server.ok(headers, "api_execute", **one)["data"] == {"Post": {"title": "Post 2"}}

    def count():
        return len(direct.post("/", json={"query": "{ allPosts { id } }"}).json()["data"]["allPosts"])

    removal = "mutation { removePost(id: 1) { id } }"
    assert "refused" in server.refusal(headers, "api_execute", query=removal)
    assert count() == 6
    direct.post("/", json={"query": removal})
    assert count() == 5  # so it was our refusal that kept the post
