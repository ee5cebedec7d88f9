"""Banners, widgets and buttons, as real pages have them."""

import json
import os
from pathlib import Path

import pytest
from browser_helpers import DONE, LOOK, confirm_row, on
from form_helpers import SIMPLE, batch, statuses

CHOICES = """<form method=dialog><input type=checkbox name=ads><input type=checkbox name=stats>
    <button>OK</button></form>"""


def learn_and_send(agent, page, rows, **given):
    agent.site.pages |= {"/": page, "POST /": confirm_row}
    learned = agent.perform("learn-form-schema", url=agent.site.url)
    return batch(agent, rows, schemaRef=learned.data["schemaRef"], **given)


@pytest.mark.parametrize("style", ["", "hidden"])
def test_the_default_button_is_the_first_submit_button(agent, site, style):
    buttons = f"<button name=do value=save {style}>Save</button>"
    buttons += "<button type=submit name=do value=drop>Drop</button>"
    learn_and_send(agent, f"<form method=post><input name=name>{buttons}</form>", [{"name": "a"}])
    assert site.posts == [{"name": "a", "do": "save"}]


@pytest.mark.parametrize(
    "banner",
    [
        f"<div id=cookies style='position: fixed; inset: 0'>{CHOICES}</div>",
        f"<dialog id=consent>{CHOICES}</dialog><script>consent.showModal()</script>",
    ],
)
def test_a_cookie_banner_is_not_in_the_way(agent, site, banner):
    report = learn_and_send(agent, SIMPLE + banner, [{"name": "a"}])
    assert (report.status, site.posts) == ("done", [{"name": "a"}])


def test_hidden_lists_and_read_only_fields(agent, site):
    page = """<form method=post><input name=day readonly><input name=total readonly value=5>
        <select name=size hidden><option value=s>Small<option value=l>Large</select><div>Small</div>
        <select name=town hidden></select><div><input role=combobox oninput=found.hidden=false></div>
        <button>Send</button></form>
        <ul id=found hidden
        onclick="document.forms[0].town.add(new Option(event.target.innerText, event.target.id))">
        <li role=option id=1>Lyon Sud<li role=option id=2>Lyon</ul>"""
    rows = [{"day": "2026-12-31", "total": "5", "size": "Large", "town": "Lyon"}, {"total": "6"}]
    report = learn_and_send(agent, page, rows)
    assert site.posts == [{"day": "2026-12-31", "total": "5", "size": "l", "town": "2"}]
    assert "total: the field is read-only" in report.data["rows"][1]["detail"]


def test_a_date_picker_that_overrules_the_typing_never_stores_another_date(agent, site):
    page = """<form method=post onmousedown="day.value = this.read ?? ''"><input name=day onkeyup="
        const date = new Date(value); form.read = isNaN(date) ? '' : date.toISOString().slice(0, 10)">
        <button>Send</button></form>"""
    rows = [{"day": day} for day in ("2026-12-31", "2026-02-31", "2026-13-01")]
    report = learn_and_send(agent, page, rows, mode="continue")
    assert (statuses(report), site.posts) == (["submitted", "failed", "failed"], rows[:1])
    assert 'holds "2026-03-03" in day' in report.summary


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        ("<input name=more onblur='value = Math.min(100, value)'>", "250"),
        ("<select name=more onchange='selectedIndex = 0'><option value=1>0<option value=0>1</select>", "1"),
        ("<input name=more type=checkbox onclick='return false'>", "yes"),
        ("<input name=more type=radio value=a checked><input name=more type=radio value=b disabled>", "b"),
        ("<input name=more><input name=name oninput='form.more.value = value'>", "typed first"),
    ],
)
def test_a_row_is_not_sent_if_a_field_holds_another_value(agent, site, field, cell):
    page = (
        f"<form method=post>{field}{'' if 'name=name' in field else '<input name=name>'}<button>Go</button>"
    )
    report = learn_and_send(agent, page, [{"more": cell, "name": "a"}])
    assert (statuses(report), site.posts, "in more" in report.summary) == (["failed"], [], True)


@pytest.fixture
def bundle():
    """The script that .ci/setup/browser.sh builds from widgets/, with the real packages."""

    def read(name):
        path = Path(os.environ.get("BROWSER_WIDGETS", "absent"), f"{name}.js")
        return path.read_text() if path.exists() else pytest.skip("not built: see .ci/setup/browser.sh")

    return read


@pytest.mark.parametrize("library", ["antd", "mui"])
def test_the_drop_downs_of_a_real_library(agent, site, bundle, library):
    stored = []

    def save(handler):
        stored.append(json.loads(handler.body))
        handler.send("{}", 201)

    site.pages = {"/app.js": bundle(library), "POST /save": save}
    rows = [
        {"Team": "Blue", "Town": "Town 110", "Tags": "Red; Green", "Score": "7"},
        {"Team": "Purple"},
        {"Score": "250"},
    ]
    report = learn_and_send(agent, "<div id=root></div><script src=/app.js></script>", rows, mode="continue")
    assert statuses(report) == ["submitted", "failed", "failed"]
    assert stored == [{"team": "b", "town": "Town 110", "tags": ["r", "g"], "score": 7}]

    steps = [on("combobox", "select", options=["Green"]), on('button "Save"')]
    steps += [on('combobox "Town', "type", text="Town 3")]
    assert agent.browse(LOOK, *steps, DONE).status == "done"
    assert stored[-1]["team"] == "g"


def test_a_blocked_script_is_named(agent, site, other_site):
    site.pages["/"] = f"<input hidden><script src={other_site.url}/app.js></script>"
    assert other_site.host in batch(agent, maxRowSeconds=1).summary
    site.pages["/"] += "<select hidden></select>"
    assert other_site.host in agent.perform("learn-form-schema", url=site.url, formSelector="#no").summary
