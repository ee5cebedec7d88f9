import json
import threading

import pytest
from browser_helpers import LOOK, MODULE, confirm_row, env_for, held_until, redirect, started

# isort: split
from a2a_helpers import Caller

from extensions.browser_agent.__main__ import main
from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import call

from helpers import put

ENV = {"BROWSER_AGENT_SANDBOX": "off"}
NO_KEY = ENV | {"GEMINI_API_KEY": None}


def test_the_demo(user, chromium):
    ran = user.python(*MODULE, "demo", env=NO_KEY, timeout=300)
    assert ran.code == 0
    for line in (
        "Parcels waiting: 7",
        "Of 3 rows: 3 submitted.",
        '"postcode": "01067"',
        "password is in 0 of",
    ):
        assert line in ran.out
    assert "scripted" in ran.err
    assert not (user.home / ".local/state").exists()


def test_run_a_task_through_the_real_sdk(user, site, chromium):
    site.pages["/"] = "<h1>Prices</h1>"
    script = [LOOK, LOOK, call("done", summary="Read.", result="[1]")]
    words = ("run", "Read it", "--url", site.url, "--allow", site.host, "--json")
    ran = user.python(*MODULE, *words, script=script, env=ENV)
    assert (ran.code, json.loads(ran.out)["result"]) == (0, [1])
    assert ['heading "Prices"' in result for result in ran.results] == [False, True]


def test_learn_a_form_and_send_a_spreadsheets_csv_with_no_key(user, site, chromium):
    form = "<form method=post><label>Full name <input name=name></label><input name=zip><button>Go</button>"
    site.pages = {"/": form, "POST /": redirect("/thanks"), "/thanks": "Thanks"}
    run = (*MODULE, "run", "--allow", site.host)
    learned = user.python(*run, "--skill", "learn-form-schema", "--url", site.url, "--json", env=NO_KEY)
    text = '\ufeffOrders 2026;\r\n;\r\nFULL NAME;Zip\r\nZoë;01067\r\n;\r\n"Mill; Sons";04109\r\n```'
    rows = put(user.work, "rows.csv", text)
    ref = json.loads(learned.out)["schemaRef"]
    send = (*run, "--schema-ref", ref, "--rows", rows, "--success-indicator", "text=Thanks")
    ran = user.python(*send, "--json", env=NO_KEY)
    result = json.loads(ran.out)
    assert (ran.code, result["summary"]) == (0, "Of 2 rows: 2 submitted.")
    assert [notice.split()[:2] for notice in result["notices"]] == [["Line", "7"]]
    assert site.posts == [{"name": "Zoë", "zip": "01067"}, {"name": "Mill; Sons", "zip": "04109"}]


def test_a_file_is_not_sent_until_its_decimal_mark_is_known(user, site, chromium):
    form = "<form method=post><input name=name><input name=count type=number><button>Go</button>"
    site.pages = {"/": form, "POST /": confirm_row}
    run = (*MODULE, "run", "--allow", site.host)
    learned = user.python(*run, "--skill", "learn-form-schema", "--url", site.url, "--json", env=NO_KEY)
    rows = put(user.work, "rows.csv", "name;count\nNuts;800\nBolts;2.500\n")
    send = (*run, "--schema-ref", json.loads(learned.out)["schemaRef"], "--rows", rows)
    refused = user.python(*send, env=NO_KEY)
    assert (refused.code, site.posts) == (
        1,
        [],
    ) and "(line 3): invalid: count: the mark in 2.500" in refused.out
    assert user.python(*send, "--decimal-mark", ",", env=NO_KEY).code == 0
    assert [post["count"] for post in site.posts] == ["800", "2500"]


def test_serve_ends_on_sigterm_without_waiting_for_the_model(user, chromium):
    thinking, release = threading.Event(), threading.Event()
    with ScriptedServer([held_until(release, thinking)]) as model:
        env = env_for(user, model, KEYS="acme=acme-key")
        with started(user, env, "serve", "--port", "0", ready=r"Listening on (\S+)") as server:
            Caller(server.found[1]).start({"intent": "Wait", "allowedHosts": ["a.test"]})
            assert thinking.wait(60)
        release.set()
    assert server.returncode == 0
    assert server.log().count("Searching by words alone") == 1


@pytest.mark.parametrize(
    ("words", "settings", "code", "named"),
    [
        ("", {}, 2, "command"),
        ("serve", {}, 2, "BROWSER_AGENT_KEYS"),
        ("serve", {"KEYS": "a=k,b=k"}, 2, "the same key"),
        ("serve", {"KEYS": "../a=k"}, 2, "tenant's name"),
        ("serve --port 0", {"KEYS": "a=k"}, 1, "GEMINI_API_KEY"),
        ("worker", {}, 2, "BROWSER_AGENT_AMQP_URL"),
        ("run Hello", {}, 2, "--allow"),
        ("run --allow a.test --rows x.csv", {}, 2, "--schema-ref"),
        ("run --allow a.test --rows x.csv --schema-ref nope", {}, 1, 'no schema "nope"'),
        ("run --allow a.test --rows total.csv --schema form.json", {}, 2, "Line 3 of total.csv"),
        ("run --allow a.test --rows total.csv --schema total.csv", {}, 2, "is not JSON"),
        ("run --allow a.test --rows none.csv --schema form.json", {}, 1, "Cannot read none.csv"),
        ("dream", {}, 1, "Run a task first"),
    ],
)
def test_bad_usage_names_the_cause(monkeypatch, capsys, tmp_path, words, settings, code, named):
    form = {"url": "http://a.test", "submitSelector": "b", "fields": [{"name": "name", "selector": "i"}]}
    put(tmp_path, "form.json", json.dumps(form))
    put(tmp_path, "total.csv", "name,amount\nBo,5\nTotal,5\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["browser", *words.split()])
    for name, value in settings.items():
        monkeypatch.setenv(f"BROWSER_AGENT_{name}", value)
    assert main() == code
    assert named in capsys.readouterr().err
