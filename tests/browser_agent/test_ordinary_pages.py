"""Banners, widgets and buttons, as real pages have them."""

import pytest
from browser_helpers import redirect
from form_helpers import SIMPLE, batch, statuses

THANKS = {"POST /": redirect("/thanks", 303), "/thanks": "Thanks"}
CHOICES = """<form method=dialog><input type=checkbox name=ads><input type=checkbox name=stats>
    <button>OK</button></form>"""


def learn_and_send(agent, page, rows, **given):
    agent.site.pages |= {"/": page} | THANKS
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
    assert 'changed day to "2026-03-03"' in report.summary


def test_a_blocked_script_is_named(agent, site, other_site):
    site.pages["/"] = f"<input hidden><script src={other_site.url}/app.js></script>"
    assert other_site.host in batch(agent, maxRowSeconds=1).summary
    site.pages["/"] += "<select hidden></select>"
    assert other_site.host in agent.perform("learn-form-schema", url=site.url, formSelector="#no").summary
