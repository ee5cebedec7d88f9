"""Recipes: which are kept, who sees them, and how they run."""

import asyncio
import json
from pathlib import Path

import pytest
from api_agent.api_helpers import NO_RECIPE, answering, document, get, proposal, sql

from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import Options
from extensions.common.gemini_json import results_in
from runtime.models.script import http_error

pytestmark = pytest.mark.slow

PETS = {
    "1": [{"name": "Rex", "kind": "dog"}, {"name": "Tom", "kind": "cat"}],
    "2": [{"name": "Kit", "kind": "cat"}, {"name": "Odd", "kind": "x' OR '1'='1"}],
    "3": [],
}
TAKEN = [get("/shops/1/pets", "pets"), sql("SELECT name FROM pets WHERE kind='cat';")]
TEMPLATE = [
    get("/shops/{id}/pets", "pets", path_params={"id": {"$param": "shop"}}),
    sql("select name FROM pets WHERE kind = {{kind}}"),
]
LEARNING = [*answering(*TAKEN), proposal("Pets of a kind", *TEMPLATE, shop=1, kind="cat")]
NAME = "r_pets_of_a_kind"


@pytest.fixture
def site(site):
    site.routes |= {f"/shops/{shop}/pets": {"items": pets} for shop, pets in PETS.items()}
    return site


def recipes(server, headers):
    return list(server.tools(headers))[2:]


def test_a_recipe_runs_with_no_model_also_after_a_restart(serve, site):
    assert serve(*LEARNING).ask(site.headers())["recipe"] == NAME
    server, headers = serve(), site.headers()
    shop = server.tools(headers)[NAME].input_schema["properties"]["shop"]
    assert (shop["type"], shop["default"]) == ("integer", 1)
    assert server.ok(headers, NAME)["rows"] == [{"name": "Tom"}]
    answer = server.ok(headers, NAME, shop=2, kind="x' OR '1'='1")
    assert (answer["rows"], answer["calls"][0]["url"]) == ([{"name": "Odd"}], f"{site.url}/shops/2/pets")
    assert server.call(headers, NAME, shop=2, return_directly=True).content[0].text == "name\r\nKit\r\n"
    assert server.call(headers, NAME, shop=3, return_directly=True).content[0].text == "name\r\n"
    assert "none of the expected fields" in server.refusal(headers, NAME, shop=4)
    assert "must be of type integer" in server.refusal(headers, NAME, shop="../admin")
    assert 'no argument "colour"' in server.refusal(headers, NAME, colour="red")
    assert server.model.requests == []


def test_an_older_client_hears_of_a_recipe_with_its_answer(serve, site):
    heard = asyncio.Event()

    async def hear(message):
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            heard.set()

    async def conversation(client):
        assert client.server_capabilities.tools.list_changed
        await client.call_tool("api_query", {"question": "?"})
        await asyncio.wait_for(heard.wait(), 30)

    serve(*LEARNING).talk(site.headers(), conversation, mode="legacy", message_handler=hear)


def test_a_listening_client_hears_of_a_recipe(serve, site):
    async def conversation(client):
        async with client.listen(tools_list_changed=True) as changes:
            await client.call_tool("api_query", {"question": "?"})
            await asyncio.wait_for(anext(aiter(changes)), 30)
        return [tool.name for tool in (await client.list_tools()).tools]

    assert NAME in serve(*LEARNING).talk(site.headers(), conversation)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (proposal("p", *TEMPLATE, shop=2, kind="cat"), "step 1 gives"),
        (proposal("p", *TEMPLATE, shop=1, kind="Cat"), "step 2 gives"),
        (proposal("p", TEMPLATE[0], shop=1), "all the steps"),
        (proposal("p", *TEMPLATE, shop=1), "declared and used: kind"),
        (proposal("p", *TEMPLATE, shop=1, kind="cat", spare=1), "declared and used: spare"),
        (proposal("p", TAKEN[0], sql("SELECT name FROM pets WHERE {{w}}"), w="kind='cat'"), "step 2 gives"),
        (proposal("p", get("/shops/1/pets", "pets", method="DELETE"), TAKEN[1]), "step 1 gives"),
    ],
)
def test_a_recipe_that_does_not_give_the_real_steps_is_not_kept(serve, site, wrong, message):
    server = serve(*answering(*TAKEN), wrong, NO_RECIPE)
    assert "recipe" not in server.ask(site.headers())
    assert message in results_in(server.model.requests[-1])[0]
    assert (recipes(server, site.headers()), site.calls) == ([], ["GET /shops/1/pets"])


def test_the_answer_stands_whatever_becomes_of_the_recipe(serve, site, tmp_path):
    assert serve(*answering(*TAKEN), http_error(400, "No.")).ask(site.headers())["rows"] == [{"name": "Tom"}]
    assert "recipe" not in serve(*answering(*TAKEN), enable_recipes=False).ask(site.headers())
    (tmp_path / "recipes").write_text("in the way")
    assert "could not be saved" in serve(*LEARNING).ask(site.headers())["warnings"][0]


@pytest.mark.parametrize(
    "second",
    [
        get("/shops/2/pets", "pets"),
        get("/shops/{n}/pets", "pets", path_params={"n": 2}),
        get("/pets", "pets", query_params={"shopId": [2]}),
        get("/pets?shop_id=2", "pets"),
        get("/pets", "pets", query_params={"shop": 2, "limit": 2}),
        get("/pets", "pets", query_params={"filter": "shop eq 2"}),
        sql("SELECT round(1.234, 2) FROM shops WHERE id IN (5, 2) LIMIT 2"),
    ],
)
def test_an_id_from_an_earlier_response_is_not_frozen_into_a_recipe(serve, site, second):
    site.routes["/shops"] = [{"id": 2, "town": "Oslo"}]
    steps = [get("/shops", "shops"), second]
    server = serve(
        *answering(*steps), proposal("p", *steps), NO_RECIPE, *answering(*steps), proposal("p", *steps)
    )
    assert "recipe" not in server.ask(site.headers(), "Which pets are in Oslo?")
    assert "Step 2 keeps 2," in results_in(server.model.requests[-1])[0]
    assert server.ask(site.headers(), "Which pets are in shop 2?")["recipe"] == "r_p"


PEOPLE = {"Alice": [7], "Bob": [8], "Kim": [5, 6], "Zed": []}
ORDERS = [{"customer": 7 + (n > 1), "status": "paid" if n else "open"} for n in range(7)]
BY_NAME = {"name": {"$param": "name"}}
FOUND = {"customer": "SELECT id FROM customers"}


def order_steps(customers, customer, in_sql):
    return [
        get("/customers", "customers", query_params=customers),
        get("/orders", "orders", query_params={"customer": customer, "limit": 7}),
        sql(f"SELECT count(*) AS n FROM orders WHERE customer = {in_sql} AND status <> 'lost' LIMIT 7"),
    ]


ALICE = answering(*order_steps({"name": "Alice"}, 7, 7))
ANYONE = order_steps(BY_NAME, {"$param": "customer"}, "{{customer}}")


@pytest.fixture
def shop(site):
    site.routes["/customers"] = lambda seen: [{"id": n} for n in PEOPLE[seen.path.partition("=")[2]]]
    site.routes["/orders"] = lambda seen: [
        row for row in ORDERS if f"customer={row['customer']}" in seen.path
    ]
    return site


def test_a_step_uses_an_earlier_steps_result(serve, shop):
    server = serve(*ALICE, proposal("count", *ANYONE, found_by=FOUND, name="Alice", customer=7))
    headers = shop.headers()
    assert server.ask(headers, "How many orders has Alice?")["rows"] == [{"n": 2}]
    assert list(server.tools(headers)["r_count"].input_schema["properties"]) == ["name", "return_directly"]
    assert server.ok(headers, "r_count", name="Bob")["rows"] == [{"n": 5}]
    assert "found 2 values for customer" in server.refusal(headers, "r_count", name="Kim")
    assert "found 0 values for customer" in server.refusal(headers, "r_count", name="Zed")


@pytest.mark.parametrize(
    ("steps", "more", "message"),
    [
        (order_steps(BY_NAME, 7, 7), {}, "Step 2 keeps 7"),
        (ANYONE, {"customer": 7}, "Step 2 keeps 7"),
        (
            order_steps(BY_NAME, {"$param": "customer"}, 7),
            {"customer": 7, "found_by": FOUND},
            "Step 3 keeps 7",
        ),
        (ANYONE, {"customer": 7, "found_by": {"customer": "FROM customers WHERE id = 7"}}, "Step 2 keeps 7"),
        (ANYONE, {"customer": 7, "found_by": {"customer": "SELECT 7"}}, "Step 2 keeps 7"),
        (ANYONE, {"customer": 7, "found_by": {"customer": "FROM customers WHERE id >= 7"}}, "Step 2 keeps 7"),
        (ANYONE, {"customer": 7, "found_by": {"customer": "SELECT id + 1 FROM customers"}}, "original value"),
        (ANYONE, {"customer": 7, "found_by": {"customer": "SELECT customer FROM orders"}}, "does not exist"),
    ],
)
def test_a_recipe_that_would_keep_alices_id_is_not_saved(serve, shop, steps, more, message):
    server = serve(*ALICE, proposal("count", *steps, name="Alice", **more), NO_RECIPE)
    assert "recipe" not in server.ask(shop.headers(), "How many orders has Alice?")
    assert message in results_in(server.model.requests[-1])[0]


def test_other_credentials_neither_see_nor_run_it(serve, site):
    server, mine = serve(*LEARNING), site.headers({"X-Key": "mine"})
    server.ask(mine)
    for other in (site.headers({"X-Key": "other"}), site.headers()):
        assert recipes(server, other) == []
        assert "no recipe" in server.refusal(other, NAME)
    assert recipes(server, site.headers({"x-key": "mine"}, API_Name="Renamed")) == [NAME]
    assert len(site.calls) == 1


def test_a_recipe_may_write_only_while_its_caller_may(serve, site):
    taken = get("/find", "t", method="POST", body='{"q": "cat", "n": 1}')
    template = get("/find", "t", method="POST", body={"n": 1, "q": {"$param": "q"}})
    server = serve(*answering(taken), proposal("find", template, q="cat"))
    allowed = site.headers(Allow_Unsafe_Paths=["/find"])
    server.ask(allowed)
    server.ok(allowed, "r_find", q='", "n": 9')
    assert "X-Allow-Unsafe-Paths" in server.refusal(site.headers(), "r_find")
    assert [seen.json for seen in site.seen[1:]] == [{"q": "cat", "n": 1}, {"q": '", "n": 9', "n": 1}]


def test_a_changed_schema_retires_its_recipes(serve, site):
    server = serve(*LEARNING, *LEARNING, schema_ttl=0)
    server.ask(site.headers())
    site.routes["/openapi.json"] = json.dumps(document(), indent=4, sort_keys=True).encode()
    assert recipes(server, site.headers()) == [NAME]
    site.routes["/openapi.json"] = document({"/new": {"get": {}}})
    assert recipes(server, site.headers()) == []
    assert "schema has changed" in server.refusal(site.headers(), NAME)
    assert server.ask(site.headers())["recipe"] == NAME


def test_an_equivalent_recipe_is_not_kept_twice(serve, site):
    renamed = json.loads(json.dumps(TEMPLATE).replace('"shop"', '"store"'))
    other_values = [
        *answering(get("/shops/2/pets", "pets"), TAKEN[1]),
        proposal("b", *renamed, store=2, kind="cat"),
    ]
    server = serve(*LEARNING, *answering(*TAKEN), *other_values)  # the same steps again ask for no recipe
    assert [server.ask(site.headers())["recipe"] for _ in range(3)] == [NAME] * 3
    assert recipes(server, site.headers()) == [NAME]


def test_names_are_unique_and_short_and_the_least_used_goes(serve, site):
    steps = [get(f"/shops/{shop}/pets", "t") for shop in PETS]
    script = [turn for step in steps for turn in [*answering(step), proposal("x" * 99, step)]]
    server, headers = serve(*script, recipe_cache_size=2), site.headers()
    first, second = server.ask(headers)["recipe"], server.ask(headers)["recipe"]
    assert (first, second) == ("r_" + "x" * 58, "r_" + "x" * 56 + "_2")
    server.ok(headers, first)
    third = server.ask(headers)["recipe"]
    assert set(recipes(server, headers)) == {first, third} and third != second


def test_graphql_values_cannot_add_syntax(serve, site):
    sdl = "enum Kind {CAT DOG} type Pet {got: String} type Query {pets(q: String, kind: Kind, n: Int): [Pet]}"
    headers = site.offer_graphql(
        sdl, {"pets": lambda _, **given: [{"got": json.dumps(given, sort_keys=True)}]}
    )

    def step(arguments, n):
        query = f"query($n: Int) {{ pets({arguments}, n: $n) {{ got }} }}"
        return "graphql_query", {"query": query, "variables": {"n": n}, "table": "t"}

    template = step('q: "name:{{q}}", kind: {{kind}}', {"$param": "n"})
    server = serve(
        *answering(step('q: "name:Tom" kind: CAT', 1)), proposal("p", template, q="Tom", kind="CAT", n=1)
    )
    server.ask(headers)
    odd = '") { got } } mutation { drop } #\\\n{{kind}}'
    got = server.ok(headers, "r_p", q=odd, kind="DOG", n=5)["rows"][0]["got"]
    assert json.loads(got) == {"q": f"name:{odd}", "kind": "DOG", "n": 5}
    assert "enum" in server.refusal(headers, "r_p", kind='CAT, q: "x"')
    assert len(site.seen) == 3


def stored(tmp_path, site, name, sample=1, **changes):
    folder = tmp_path / "recipes" / read_target(site.headers(), Options()).owner
    folder.mkdir(parents=True, exist_ok=True)
    record = json.loads((Path(__file__).parent / f"fixtures/recipe_v{sample}.json").read_text())
    (folder / f"{name}.json").write_text(json.dumps(record | changes))
    return folder / f"{name}.json"


def test_version_one_still_runs(serve, site, tmp_path):
    stored(tmp_path, site, NAME)
    assert serve().ok(site.headers(), NAME, shop=2)["rows"] == [{"name": "Kit"}]
    # The folder's name is part of the format: were it to change, every recipe would lose its owner.
    headers = {
        "X-Target-URL": "http://shop.example/o.json",
        "X-API-Type": "rest",
        "X-Target-Headers": '{"K": "v"}',
    }
    assert read_target(headers, Options()).owner == "536d6f01ff270ece8911eeaebcff5fd2"


def test_version_two_runs_and_says_which_constant_it_may_have_kept(serve, shop, tmp_path):
    stored(tmp_path, shop, "r_count", sample=2)
    answer = serve().ok(shop.headers(), "r_count", name="Bob")
    assert answer["rows"] == [{"n": 2}] and "always uses 7" in answer["warnings"][0]


def test_version_three_runs(serve, shop, tmp_path):
    stored(tmp_path, shop, "r_count", sample=3)
    answer = serve().ok(shop.headers(), "r_count", name="Bob")
    assert (answer["rows"], answer.get("warnings")) == ([{"n": 5}], None)


def test_an_old_recipe_is_checked_when_its_question_is_asked_again(serve, site, tmp_path):
    file = stored(tmp_path, site, NAME)
    file.write_text(file.read_text().replace('"layout"', '"paging": {"all_pages": true}, "layout"', 1))
    assert serve(*LEARNING).ask(site.headers())["recipe"] == NAME
    assert json.loads(file.read_text())["version"] == 3


def test_a_newer_or_damaged_file_is_named_and_left_alone(serve, site, tmp_path):
    files = [stored(tmp_path, site, NAME, version=4), stored(tmp_path, site, "r_bad", steps=[])]
    before = [file.read_text() for file in files]
    server = serve(*LEARNING, recipe_cache_size=1)
    assert "newer Agent Smith" in server.refusal(site.headers(), NAME)
    assert "damaged" in server.refusal(site.headers(), "r_bad")
    assert server.ask(site.headers())["recipe"] == f"{NAME}_2"
    assert recipes(server, site.headers()) == [f"{NAME}_2"]
    assert [file.read_text() for file in files] == before
    assert any("newer" in warning for warning in server.warnings)
