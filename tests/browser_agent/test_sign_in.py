"""Forms behind a sign-in."""

import json
import secrets
from dataclasses import replace

import pytest
from browser_helpers import redirect
from form_helpers import ROWS, SIMPLE, batch, simple, statuses

from extensions.browser_agent.safety.credentials import CredentialStore

LOGIN = """<form method=post action=/gate><input name=name><input name=secret type=password>
    <input type=checkbox name=remember><button>Enter</button></form>"""
STOPPED = ["failed", "skipped", "skipped"]
VALUES = {"username": "admin", "password": "wkj-plm-71"}


class Shop:
    """A site whose form at /admin/add needs a session."""

    def __init__(self, site):
        self.sessions, self.attempts, self.stored, self.received = set(), 0, [], []
        self.turn_away = redirect("/gate?next=/admin/add")
        self.end_session = lambda moment: False
        self.schema = simple(site, url=f"{site.url}/admin/add")
        site.pages = {
            "/gate": LOGIN,
            "POST /gate": self.sign_in,
            "/home": "Home",
            "POST /admin/add": self.add,
        }
        site.pages["/admin/add"] = self.protected(lambda handler: handler.send(SIMPLE))
        site.pages["/list"] = self.protected(lambda handler: handler.send(f"The list: {self.stored}"))

    def protected(self, page):
        def respond(handler):
            if self.end_session(f"{handler.command} {handler.path} {len(self.received)}"):
                self.sessions.clear()
            (page if handler.headers["cookie"] in self.sessions else self.turn_away)(handler)

        return respond

    def sign_in(self, handler):
        self.attempts += 1
        if [handler.form["name"], handler.form["secret"]] != list(VALUES.values()):
            return handler.send(f"<p class=error>{handler.form['secret']} is wrong.</p>{LOGIN}")
        self.sessions.add(cookie := f"session={secrets.token_hex()}")
        return handler.send("", 303, Location="/home", Set_Cookie=cookie)

    def add(self, handler):
        self.received.append(handler.form["name"])
        self.protected(lambda h: (self.stored.append(h.form["name"]), redirect("/list", 303)(h)))(handler)


@pytest.fixture
def shop(agent, site):
    agent.give_credential(VALUES)
    return Shop(site)


@pytest.mark.parametrize("in_place", [False, True])
def test_learning_needs_the_credential_and_says_so(agent, shop, in_place):
    if in_place:
        shop.turn_away = lambda handler: handler.send(LOGIN, 403)
    refused = agent.perform("learn-form-schema", url=shop.schema["url"])
    assert (refused.status, "credentialId" in refused.summary) == ("sign_in_required", True)
    assert not [name for name in agent.library.skills.names() if "/forms/" in name]
    unsent = batch(agent, schema=shop.schema, mode="continue")
    assert (unsent.status, statuses(unsent), shop.attempts) == ("sign_in_required", STOPPED, 0)

    learned = agent.perform("learn-form-schema", url=shop.schema["url"], credentialId="login")
    assert [field["name"] for field in learned.data["schema"]["fields"]] == ["name"]
    report = batch(agent, schemaRef=learned.data["schemaRef"], credentialId="login")
    assert (report.status, shop.stored, shop.attempts) == ("done", list("abc"), 2)
    assert agent.model.requests == []
    assert VALUES["password"] not in agent.saved()


def test_a_session_that_ends_is_renewed_and_no_row_is_sent_twice(agent, shop):
    # Before the second row's form, as the third row arrives, and just after the fourth was stored.
    moments = {"GET /admin/add 1", "POST /admin/add 3", "GET /list 4"}
    shop.end_session = lambda moment: moment in moments and not moments.remove(moment)
    rows = [{"name": name} for name in "abcde"]
    report = batch(agent, rows, schema=shop.schema, credentialId="login", mode="continue")
    assert statuses(report) == ["submitted", "submitted", "failed", "unknown", "submitted"]
    assert (shop.received, shop.stored, shop.attempts) == (list("abcde"), list("abde"), 4)


def test_a_wrong_password_is_tried_once_and_not_shown(agent, shop):
    agent.give_credential(VALUES | {"password": "qzx-vbn-00"})
    report = batch(agent, schema=shop.schema, credentialId="login", mode="continue")
    assert (report.status, statuses(report), shop.attempts) == ("sign_in_failed", STOPPED, 1)
    assert "{{password}} is wrong" in report.summary
    assert "qzx" not in f"{report} {agent.progress} {agent.saved()}"


def test_a_credential_is_not_typed_on_another_host(agent, shop, site, other_site):
    other_site.pages["/"], shop.turn_away = LOGIN, redirect(other_site.url)
    report = batch(agent, schema=shop.schema, credentialId="login", allowedHosts=[site.host, other_site.host])
    assert (report.status, other_site.posts) == ("sign_in_failed", [])
    assert f"only on {site.host}" in report.summary


def test_a_site_that_hides_its_form_from_visitors(agent, shop, site):
    shop.turn_away = lambda handler: handler.send("Not found", 404)
    assert "signInUrl" in batch(agent, schema=shop.schema, credentialId="login").summary
    credential = {"hosts": [site.host], "values": VALUES, "signInUrl": f"{site.url}/gate"}
    store = CredentialStore(json.dumps({"tenants": {"acme": {"login": credential}}}))
    agent.options = replace(agent.options, credentials=store)
    report = batch(agent, ROWS[:2], schema=shop.schema, credentialId="login")
    assert (report.status, shop.attempts) == ("done", 1)
