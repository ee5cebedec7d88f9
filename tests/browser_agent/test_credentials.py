import html
import json
from urllib.parse import quote, quote_plus

import pytest
from browser_helpers import DONE, LESSON, LOOK, on
from hypothesis import given
from hypothesis import strategies as st

from extensions.browser_agent.safety.credentials import CredentialStore, Scrubber
from runtime.models.script import call, say
from runtime.models.scripted import last_result
from runtime.outcome import AgentError

from helpers import put

# However it is respelled, each of these still holds its two odd words.
# They are long, so that they do not occur in a random signature by chance.
AWKWARD = {"username": "qzxqzxq'vbnvbnv", "password": 'wkjwkjw"\\  \\"plmplmp: #1'}
WORDS = ("qzxqzxq", "vbnvbnv", "wkjwkjw", "plmplmp")


def assert_no_secret(agent, report):
    everything = "\n".join([*agent.model.sent, *agent.progress, str(report), agent.saved()]).lower()
    assert [word for word in WORDS if word in everything] == []


def test_a_login_shows_its_values_nowhere(agent, site):
    def welcome(handler):
        user, password = handler.form["user"], handler.form["password"]
        handler.send(
            f"<title>{html.escape(user)}</title><h1>Hi {html.escape(user.upper())}</h1>"
            f'<a href="/me?p={quote_plus(password)}">{html.escape(password)}</a>'
            f"<script>alert({json.dumps(password)})</script>"
        )

    site.pages = {
        "/": """<form method=post><input name=user aria-label="User: name" placeholder=you>
            <input name=password type=password aria-label=Password><button>Go</button></form>""",
        "POST /": welcome,
    }
    agent.give_credential(AWKWARD)
    report = agent.browse(
        LOOK,
        on('"User: name"', "type", text="{{username}}"),
        on('"Password"', "type", text="{{password}}"),
        on('"Go"'),
        on("link"),
        lambda request: call("done", summary=last_result(request)),
        say("Sign in."),
        credentialId="login",
    )
    assert site.posts == [{"user": AWKWARD["username"], "password": AWKWARD["password"]}]
    assert "{{username}}, {{password}}" in agent.model.prompt
    assert agent.results[2].count(": [hidden]") == 2
    assert "Hi {{username}}" in agent.results[3]
    assert "learnedSkill" in report.data
    assert_no_secret(agent, report)


def test_a_field_is_masked_by_its_element(agent, site):
    """These fields change what is typed, so no search for the text would find it."""
    spread = "oninput=\"this.value = [...this.value].reverse().join('-')\""
    site.pages[
        "/"
    ] = f"""<input aria-label=A {spread}><textarea aria-label=B placeholder=b {spread}></textarea>
        <input aria-label=C type=password {spread}><input aria-label=Plain value=visible>
        <input type=password value=prefilled>
        <button onclick="document.querySelector('[type=password]').type = 'text'">Show</button>"""
    agent.give_credential({"pin": "wkj"})
    typing = [on(f'textbox "{name}"', "type", text="{{pin}}") for name in "ABC"]
    agent.browse(LOOK, *typing, on('"Show"'), DONE, credentialId="login")
    assert "j-k-w" not in "".join(agent.model.sent)
    assert agent.results[-1].count("[hidden]") == 4
    assert ": visible" in agent.results[-1]


def test_a_credential_is_typed_only_on_its_own_hosts(agent, site, other_site):
    tell = "<input aria-label={} oninput=\"fetch('/typed')\"><p>Loaded"
    other_site.pages["/"] = tell.format("Foreign")
    site.pages["/"] = f"<iframe src={other_site.url}></iframe><button>Button</button>"
    agent.give_credential(AWKWARD)
    report = agent.browse(
        call("wait_for", text="Loaded", seconds=30),
        on('"Foreign"', "type", text="{{password}}"),
        on('"Button"', "type", text="{{password}}"),
        on('"Button"', "type", text="{{token}}"),
        on('"Button"', "type", text="ordinary words"),
        call("navigate", url=other_site.url + "/?{{password}}"),
        call("navigate", url=other_site.url),
        on('"Foreign"', "type", text="{{password}}"),
        DONE,
        LESSON,
        credentialId="login",
        allowedHosts=[site.host, other_site.host],
    )
    assert "/typed" not in other_site.requests
    assert f"may be typed only on {site.host}" in agent.results[1]
    assert "only into a text field" in agent.results[2]
    assert "there is no {{token}}" in agent.results[3]
    assert agent.results[4].startswith("Error: Element is not an <input>")
    assert "ordinary words" not in agent.results[4]  # as Playwright's call log has it
    assert f"may be typed only on {site.host}" in agent.results[7]
    assert_no_secret(agent, report)


def test_a_tenant_cannot_use_anothers_credential(agent):
    agent.give_credential(AWKWARD)
    assert agent.browse(credentialId="login", tenant="other").status == "unknown_credential"


def test_the_audit_log_has_typed_text_by_length(agent, site):
    site.pages["/"] = "<form><input name=q aria-label=Search></form>"
    agent.browse(
        LOOK,
        on("textbox", "type", text="rare orchid", submit=True),
        call("navigate", url=f"{site.url}/?q=rare+orchid"),
        call("done", summary="Searched for Rare orchid."),
        LESSON,
        intent="Search for rare orchid",
    )
    (log,) = (agent.options.data / "acme/audit").rglob("*.jsonl")
    entries = list(map(json.loads, log.read_text().splitlines()))
    assert [entry["length"] for entry in entries if entry.get("tool") == "type"] == [11]
    assert (entries[0]["version"], entries[-1]["status"]) == (1, "done")
    assert "orchid" not in log.read_text() + agent.model.sent[-1] + "".join(agent.progress)
    assert log.stat().st_mode & 0o077 == 0


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12))
@pytest.mark.slow
def test_every_spelling_is_scrubbed(middle):
    value = f"wkj{middle}plm7"
    scrub = Scrubber({"password": value})
    spellings = [value, " ".join(value.split()), json.dumps(value, ensure_ascii=False)[1:-1]]
    spellings += [quote(value), quote_plus(value), quote(quote(value)), html.escape(value), json.dumps(value)]
    for spelling in spellings:
        assert scrub(f"<{spelling}>").replace('"', "") == "<{{password}}>"


def test_a_short_value_does_not_spoil_the_page():
    scrub = Scrubber({"username": "user", "pin": "e1"})
    line = '- textbox "Username" [ref=d1e1]: user, ?u%3Duser {{username}}'
    assert scrub(line) == '- textbox "Username" [ref=d1e1]: {{username}}, ?u%3D{{username}} {{username}}'


def test_a_user_name_is_left_in_addresses_and_a_password_is_not():
    scrub = Scrubber({"username": "admin", "password": "wkj"}, ["admin.shop.test"])
    for address in (
        "URL: http://a.test/admin/?next=%2Fadmin",
        "- /url: admin/books",
        "Open /admin/",
        "admin.shop.test",
    ):
        assert scrub(address) == address
    assert (
        scrub("Hi admin, see http://a.test/admin/wkj")
        == "Hi {{username}}, see http://a.test/admin/{{password}}"
    )


def credentials_json(**changes):
    credential = {"hosts": ["a.test"], "values": {"password": "wkj"}} | changes
    return json.dumps({"version": 1, "tenants": {"acme": {"team/site": credential}}})


def test_a_private_file(tmp_path):
    store = CredentialStore(file=put(tmp_path, "credentials.json", "\ufeff" + credentials_json()))
    store.file.chmod(0o644)
    with pytest.raises(AgentError, match="chmod 600"):
        store.resolve("acme", "team/site")
    store.file.chmod(0o600)
    credential = store.resolve("acme", "team/site")
    assert credential.values == {"password": "wkj"}
    assert "wkj" not in f"{credential} {credential!r} {CredentialStore(credentials_json())}"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (credentials_json()[:-3], "Invalid JSON"),
        (credentials_json(hosts=["*"]), "bound to named hosts"),
        (credentials_json(values={"password": ["wkj"]}), "values.password"),
        (credentials_json().replace('"version": 1', '"version": 2'), "Upgrade"),
    ],
)
def test_a_broken_source_is_named_without_its_values(text, named):
    with pytest.raises(AgentError, match=named) as caught:
        CredentialStore(text).resolve("acme", "team/site")
    assert "wkj" not in str(caught.value)
