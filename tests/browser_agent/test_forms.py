import json
import os
import shlex
import shutil
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from browser_helpers import BrowserAgent, Site, confirm_row, redirect
from form_helpers import ROWS, SIMPLE, batch, simple, statuses

from extensions.browser_agent.browser.chromium import PROGRAMS, Chromium
from extensions.browser_agent.forms.rows import read_rows
from extensions.browser_agent.forms.schema import FormSchema
from extensions.browser_agent.forms.spellings import is_same_value
from runtime.models.script import say

from helpers import put

ORDER = """<form><input name=search></form>
<form method=post id=order><input type=hidden name=token value=t>
<label>Full name * <input name=name required maxlength=20></label>
<label for=z>Zip code</label><input id=z name=zip pattern="\\d{5}">
<input type=email name=email aria-label=Email>
<input type=number name=id min=1 max=9><input type=date name=day>
<label>Land <select name=land onchange="setTimeout(() => town.innerHTML = '<option value=lyo>Lyon', 50)">
    <option value="">Choose<option value=fr>France<option value=pe>Peru</select></label>
<select name=town id=town></select>
<fieldset><legend>Speed</legend><label><input type=radio name=speed value=s checked>Slow</label>
    <label><input type=radio name=speed value=f style="display: none">Fast</label></fieldset>
<label><input type=checkbox name=news checked>News</label>
<label><input type=checkbox name=extras value=a>Bag</label>
<label><input type=checkbox name=extras value=b>Box</label>
<textarea name=note></textarea><input type=file name=photo>
<button type=button>Help</button><button>Send</button></form>"""


def test_learn_a_form_and_fill_every_kind_of_field(agent, site):
    site.pages = {"/order": ORDER, "POST /order": confirm_row}
    invented = {"dependsOn": {"town": ["land", "ghost"]}, "notes": "Land first.", "fields": [{"name": "x"}]}
    script = [say(f"```json\n{json.dumps(invented)}\n```")]
    learned = agent.perform("learn-form-schema", script, url=f"{site.url}/order")
    schema, ref = learned.data["schema"], learned.data["schemaRef"]
    fields = {field["name"]: field for field in schema["fields"]}
    assert ref == "sites/127-0-0-1/forms/order"
    assert " ".join(fields) == "name zip email id day land town speed news extras note photo"
    assert (fields["name"]["label"], fields["name"]["required"], fields["name"]["maxLength"]) == (
        "Full name *",
        True,
        20,
    )
    assert fields["land"]["options"] == [{"value": "fr", "label": "France"}, {"value": "pe", "label": "Peru"}]
    assert (fields["town"]["dependsOn"], schema["notes"]) == (["land"], "Land first.")
    assert "photo" in learned.summary

    full = {"Full Name": "Zoë <b>", "ZIP CODE": "01234", "id": 7.0, "day": "31.12.2026", "town": "Lyon"}
    full |= {"land": "france", "speed": "Fast", "news": "no", "extras": "Bag; b", "note": "a\nb"}
    report = batch(agent, [full, {"name": "Bo", "photo": ""}], schemaRef=ref)
    assert (report.status, agent.model.requests) == ("done", [])
    assert site.posts == [
        {"token": "t", "name": "Zoë <b>", "zip": "01234", "id": "7", "day": "2026-12-31", "land": "fr"}
        | {"town": "lyo", "speed": "f", "extras": "a,b", "note": "a\r\nb"},
        {"token": "t", "name": "Bo", "speed": "s", "news": "on"},
    ]
    assert agent.progress[-2:] == ["Row 1 of 2: submitted", "Row 2 of 2: submitted"]
    assert "01234" not in agent.saved()

    site.posts.clear()
    bad = [{"zip": "123"}, {"email": "x"}, {"id": "10"}, {"day": "1/2/2026"}, {"day": "soon"}, {"land": "Mu"}]
    bad += [{"news": "maybe"}, {"name": ""}, {"name": "x" * 21}]
    report = batch(agent, [{"name": "good"}, *({"name": "n"} | row for row in bad)], schemaRef=ref)
    assert statuses(report) == ["skipped"] + ["invalid"] * len(bad)
    assert [row["detail"].split(":")[0] for row in report.data["rows"][1:]] == [name for (name,) in bad]
    upload = batch(agent, [{"name": "n", "photo": "me.png"}], schemaRef=ref)
    assert upload.summary == '"photo" is a file upload, which is not supported.'
    assert '"colour" is not a field' in batch(agent, [{"name": "n", "colour": "red"}], schemaRef=ref).summary
    assert batch(agent, schemaRef=ref, tenant="other").status == "unknown_schema"
    assert batch(agent, schemaRef=f"../../acme/skills/{ref}", tenant="other").status == "invalid_input"
    assert site.posts == []


def test_no_model_turn_without_a_choice_and_no_two_forms_under_one_name(agent, site):
    site.pages["/"] = SIMPLE
    urls = [f"{site.url}/?form={number}" for number in (1, 2, 1)]
    refs = [agent.perform("learn-form-schema", url=url).data["schemaRef"] for url in urls]
    assert agent.model.requests == []
    assert refs[0] == refs[2] != refs[1]


def test_a_failed_model_turn_costs_only_the_notes(agent, site):
    site.pages["/"] = ORDER
    report = agent.perform("learn-form-schema", [], url=site.url)
    assert (report.status, len(agent.model.requests), "notes" in report.data["schema"]) == ("done", 1, False)


@pytest.mark.parametrize(
    ("mode", "expected", "sent"),
    [
        ("abort-on-first", ["submitted", "failed", "skipped"], "ab"),
        ("continue", ["submitted", "failed", "submitted", "invalid"], "abc"),
    ],
)
def test_modes(agent, site, mode, expected, sent):
    def answer(handler):
        handler.send(*(("No", 422) if handler.form["name"] == "b" else ("<p id=ok>Saved",)))

    site.pages = {"/": SIMPLE, "POST /": answer}
    rows = ROWS + [{"name": ""}] * (mode == "continue")
    report = batch(agent, rows, mode=mode, successIndicator="#ok")
    assert (report.state, statuses(report)) == ("failed", expected)
    assert "".join(post["name"] for post in site.posts) == sent


def test_a_list_whose_values_count_from_0_and_labels_from_1(agent, site):
    options = "".join(f"<option value={number}>{number + 1}" for number in range(3))
    site.pages = {"/": f"<form method=post><select name=n>{options}</select>", "POST /": confirm_row}
    schema = agent.perform("learn-form-schema", url=site.url).data["schema"]
    assert batch(agent, [{"n": "2"}, {"n": "3"}], schema=schema).status == "done"
    assert site.posts == [{"n": "1"}, {"n": "2"}]


def test_a_form_that_submits_in_place(agent, site):
    site.pages["POST /"] = "ok"
    site.pages["/"] = f"""{SIMPLE}<p id=ok hidden>Saved</p><script>onsubmit = event => {{
        event.preventDefault();
        const body = new URLSearchParams(new FormData(event.target));
        if (confirm('Sure?')) fetch('/', {{method: 'POST', body}}).then(() => ok.hidden = false);
    }}</script>"""
    schema = simple(site, url=f"{site.url}/#new")
    assert batch(agent, schema=schema, successIndicator="#ok", acceptConfirm="Sure").status == "done"
    assert len(site.posts) == 3
    report = batch(agent, maxRowSeconds=4, acceptConfirm="Sure")
    assert statuses(report) == ["unknown", "skipped", "skipped"]
    assert "needs a successIndicator" in report.summary
    assert len(site.posts) == 4


@pytest.mark.parametrize("indicator", ["button", "##"])
def test_a_useless_indicator_sends_nothing(agent, site, indicator):
    site.pages["/"] = SIMPLE
    report = batch(agent, successIndicator=indicator)
    assert (statuses(report), site.posts) == (["failed", "skipped", "skipped"], [])


def hang_up(handler):
    handler.close_connection = True


@pytest.mark.parametrize("answer", [hang_up, lambda handler: handler.send("Oops", 500), redirect("/lost")])
def test_a_row_with_no_clear_answer_is_unknown_and_is_sent_once(agent, site, answer):
    site.pages = {"/": SIMPLE, "POST /": answer}
    report = batch(agent, ROWS * 2, mode="continue")
    assert statuses(report) == ["unknown"] * 6
    assert site.posts == ROWS * 2


@pytest.mark.parametrize("politely", [True, False])
def test_nor_is_it_sent_again_over_tls(chromium, tmp_path, politely):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    program = shlex.quote(next(filter(None, map(shutil.which, PROGRAMS))))
    trusting = put(tmp_path, "chromium", f'#!/bin/sh\nexec {program} --ignore-certificate-errors "$@"')
    trusting.chmod(0o755)

    def answer(handler):
        if handler.form["name"] == "a":
            return handler.send("<p id=ok>Saved")
        hang_up(handler)
        return handler.connection.unwrap() if politely else None

    site = Site()
    site.socket = tls.wrap_socket(site.socket, server_side=True, do_handshake_on_connect=False)
    site.url, site.pages = f"https://{site.host}", {"/": SIMPLE, "POST /": answer}
    with site, Chromium(str(trusting), sandbox=False) as browser:
        report = batch(BrowserAgent(browser, site, tmp_path), successIndicator="#ok")
    assert (statuses(report), site.posts) == (["submitted", "unknown", "skipped"], ROWS[:2])


def test_a_page_that_submits_by_itself_is_not_submitted_again(agent, site):
    form = SIMPLE.replace("required", "oninput=this.form.submit()")
    site.pages = {"/": form, "POST /": form}
    report = batch(agent, ROWS[:1], maxRowSeconds=4)
    assert (statuses(report), site.posts) == (["unknown"], ROWS[:1])


def test_a_cancelled_batch_says_how_far_it_came(agent, site):
    cancel, release = threading.Event(), threading.Event()

    def answer(handler):
        if handler.form["name"] == "b":
            cancel.set()
            release.wait(60)
        handler.send("<p id=ok>Saved")

    site.pages = {"/": SIMPLE, "POST /": answer}
    report = batch(agent, successIndicator="#ok", cancel=cancel)
    release.set()
    assert (report.state, statuses(report)) == ("canceled", ["submitted", "unknown", "skipped"])
    again = batch(agent, successIndicator="#ok")
    assert (statuses(again), site.posts) == (["submitted", "unknown", "submitted"], ROWS)
    assert "An earlier run sent 2" in again.summary
    assert batch(agent, ROWS[1:2], successIndicator="#ok", sendAgain=True).status == "done"
    assert batch(agent, successIndicator="#ok").status == "done"  # the whole file, once more
    assert site.posts == [*ROWS, ROWS[1]]


def test_a_corrected_batch_sends_only_what_is_missing_and_a_finished_one_can_be_repeated(agent, site):
    site.pages = {"/": SIMPLE, "POST /": lambda h: h.send("Answer", 422 if h.form["name"] == "x" else 201)}
    assert statuses(batch(agent, [{"name": name} for name in "aaxb"]))[2:] == ["failed", "skipped"]
    for _ in range(2):
        assert batch(agent, [{"name": name} for name in "caab"]).status == "done"
    assert "".join(post["name"] for post in site.posts) == "aax" + "cb" + "caab"


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        (["axb", "c", "acb"], "axcb"),  # the corrected row is sent alone
        (["xab", "c", "cab"], "xcab"),  # and the first batch had stored nothing
        (["axb", "c", "b", "acb"], "axcb"),
        (["axb", "a", "acb"], "axcb"),
    ],
)
def test_a_row_that_a_smaller_file_has_stored_is_not_sent_with_the_whole_file(agent, site, files, sent):
    site.pages = {"/": SIMPLE, "POST /": lambda h: h.send("Answer", 422 if h.form["name"] == "x" else 201)}
    reports = [batch(agent, [{"name": name} for name in file]) for file in files]
    assert "".join(post["name"] for post in site.posts) == sent
    assert reports[-1].status == "done" and "An earlier run sent" in reports[-1].summary


def test_a_batch_that_was_given_up_does_not_hold_back_later_ones(agent, site):
    site.pages = {"/": SIMPLE, "POST /": lambda h: h.send("Answer", 422 if h.form["name"] == "x" else 201)}
    batch(agent, [{"name": name} for name in "xab"])
    [mark] = agent.library.folder.glob("rows/*/*.unfinished")
    os.utime(mark, (0, 0))
    assert [batch(agent, [{"name": "c"}]).status for _ in range(2)] == ["done", "done"]
    assert "".join(post["name"] for post in site.posts) == "xcc"


def test_a_stored_record_of_a_row_still_counts(agent, site):
    """The sample's name comes from the form's address and the row, so that is a part of the format."""
    shutil.copytree(Path(__file__).parent / "records_v1", agent.library.folder / "rows")
    report = batch(agent, ROWS[:1], schema=simple(site, url="http://shop.test/"), allowedHosts=["shop.test"])
    assert (statuses(report), "2026-12-25" in report.data["rows"][0]["detail"]) == (["submitted"], True)


@pytest.mark.parametrize(
    ("typed", "same", "others"),
    [
        ("250", ["250.00", "$250", " 250 "], ["100", "2.50", "-250", "25", ""]),
        ("1234.5", ["1,234.50", "1.234,50 €"], ["12345", "1234", "1235"]),
        ("-5", ["-5.0"], ["5"]),
        ("007", ["0-07"], ["7"]),
        ("5550123", ["555-0123", "(555) 0123"], ["555-012"]),
        ("9007199254740993", [], ["9007199254740992"]),
        ("2026-03-04", ["04/03/26", "March 4, 2026"], ["2026-04-03", "2026-03-05", "05/03/26", ""]),
        ("2026-03-20", ["20 Mar 2026", "3/20/26 00:00"], ["03/03/2026", "03/03/26", "3 Mar 2026"]),
        ("2.375", ["$2.375"], ["2,375"]),
        ("a.b@c.de", [], ["ab@c.de", "A.B@C.DE"]),
    ],
)
def test_a_field_may_respell_a_value_but_not_change_it(typed, same, others):
    assert [held for held in [typed, *same, *others] if is_same_value(typed, held)] == [typed, *same]


@pytest.mark.parametrize(
    ("field", "status"),
    [({"type": "password"}, "unsupported"), ({"autocomplete": "cc-number"}, "prohibited")],
)
def test_rows_carry_no_password_or_card(site, tmp_path, field, status):
    schema = simple(site, fields=[{"name": "name", "selector": "input"} | field])
    assert batch(BrowserAgent(None, site, tmp_path), schema=schema).status == status


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("date", "12/31/2026", "2026-12-31"),
        ("date", "3 Feb 2026", "2026-02-03"),
        ("date", "2026/02/03 00:00:00", "2026-02-03"),
        ("date", "03/02/2026", None),
        ("number", "1,5", "1.5"),
        ("number", "1,500", None),
        ("number", "0,125", "0.125"),
        ("number", "1.234", None),
        ("text", "1.23457E+17", None),
        ("number", "1.234,5", "1234.5"),
        ("number", "1,234,567.5", "1234567.5"),
        ("number", "1\xa0234", "1234"),
        ("text", "007", "007"),
        ("text", 1e20, None),
        ("checkbox", "TRUE", True),
        ("checkbox", "", False),
    ],
)
def test_cells_as_people_write_them(kind, cell, value):
    schema = FormSchema(url="", submit_selector="b", fields=[{"name": "f", "selector": "i", "type": kind}])
    (row,) = read_rows(schema, [{"F": cell}])
    assert (row.values.get("f"), bool(row.problems)) == (value, value is None)


@pytest.mark.parametrize(
    ("kind", "cells", "mark", "values"),
    [
        ("number", ["2.500", "19,99"], None, ["2500", "19.99"]),
        ("number", ["2,500", "1,234.5"], None, ["2500", "1234.5"]),
        ("number", ["2.500", "19,99", "1.5"], None, [None, "19.99", "1.5"]),
        ("number", [2.125, "19,99"], None, ["2.125", "19.99"]),
        ("number", ["2.500", "1,500"], ",", ["2500", "1.500"]),
        ("number", ["2.500", "1,500"], ".", ["2.500", "1500"]),
        ("date", ["02.03.2026", "31.12.2026"], None, ["2026-03-02", "2026-12-31"]),
        ("date", ["2/3/2026", "12/31/2026"], None, ["2026-02-03", "2026-12-31"]),
        ("date", ["02/03/2026", "31.12.2026"], None, [None, "2026-12-31"]),
        ("date", ["02/03/2026", "31/12/2026", "12/31/2026"], None, [None, "2026-12-31", "2026-12-31"]),
    ],
)
def test_an_ambiguous_cell_is_read_like_its_column(kind, cells, mark, values):
    schema = FormSchema(url="", submit_selector="b", fields=[{"name": "f", "selector": "i", "type": kind}])
    assert [row.values.get("f") for row in read_rows(schema, [{"f": cell} for cell in cells], mark)] == values


def test_a_decimal_comma_in_another_column_makes_a_point_ambiguous():
    fields = [{"name": name, "selector": "i", "type": "number"} for name in ("count", "price")]
    schema = FormSchema(url="", submit_selector="b", fields=fields)
    (row,) = read_rows(schema, [{"count": "2.500", "price": "19,99"}])
    assert row.values == {"price": "19.99"} and "decimalMark" in row.problems[0]
