"""A row's status must be true, however the site says yes or no."""

import threading
from urllib.parse import quote

import pytest
from browser_helpers import confirm_row, redirect
from form_helpers import ROWS, SIMPLE, batch, simple, statuses

from extensions.browser_agent.forms import verdicts
from extensions.browser_agent.forms.traffic import Traffic

FORM = SIMPLE.replace("post>", "post action=/save>")
INVALID_FIELD = FORM.replace("required", "aria-invalid=true aria-describedby='help why'")
HELP = "<p id=help>The family name.</p>"
KEPT = FORM.replace("required", "value=CELL")
ERROR_BOX = f"<p class=error>Vergeben</p>{KEPT}"
STEP_TWO = "<form method=post action=/commit><input name=city><button>Weiter</button></form>"
EDITABLE_LIST = "<form method=post><table><thead><th>Note<tbody><td><input name=note></table></form>"
MENU = "<form method=post><select name=action required><option value=''>---<option>Delete</select>"
LIST_WITH_MENU = f"{MENU}<table><thead><th>Name<tbody><td><input type=checkbox name=chosen></table></form>"
BANNER = "<p class='alert alert-danger'>Drei Mitglieder schulden Geld.</p>"

# For each row: the site's answer, its status, and words that the detail must have.
# "=> a | b" is a redirect to a page that shows a once, and b always.
CLEAR_ANSWERS = [
    (f"<ul class=errorlist id=why><li>Vergeben</ul>{INVALID_FIELD}{HELP}", "failed", "name: Vergeben"),
    (f"<p id=why>Vergeben</p>{INVALID_FIELD}{HELP}", "failed", "says: name: Vergeben"),
    (ERROR_BOX, "failed", "Vergeben"),
    (lambda handler: handler.send(ERROR_BOX, 422), "failed", "HTTP 422. The site says: Vergeben"),
    (lambda handler: handler.send("<p class=error>Disk full", 500), "unknown", "Disk full"),
    (lambda handler: handler.send("Danke", 201), "submitted", ""),
    (f"<p class=success>Gespeichert</p>{FORM}", "submitted", ""),
    ("=> <p class='alert alert-success'>Gespeichert</p> | Liste", "submitted", ""),
    ("=> | <table><tr><td>Ann<tr><td>CELL</table>", "submitted", ""),
    (f"=> <p class=success>Gespeichert</p> | {BANNER}", "submitted", ""),
    (f"=> <p class=success>Gespeichert</p> | {EDITABLE_LIST}", "submitted", ""),
    (f"=> <p class=success>Gespeichert</p> | {LIST_WITH_MENU}", "submitted", ""),  # as in Django's admin
    (
        "=> <p class=success>Gespeichert</p> | <table><tr class=error><td>Due</table><a class=btn-danger>X",
        "submitted",
        "",
    ),
]
UNCLEAR_ANSWERS = [
    (redirect("/?error=7"), "unknown", ""),
    (f"<p>Vergeben</p>{FORM}", "unknown", "Vergeben"),
    (f"<p>Gespeichert</p>{KEPT}", "unknown", "Gespeichert"),
    (BANNER + FORM, "unknown", "schulden"),
    (f"<p>Gespeichert</p><span class=bg-danger>Neu</span>{KEPT}", "unknown", "Neu"),
    ("=> <p class=success>1/2</p> | <form method=post><input type=checkbox required>", "unknown", "another"),
    (f"=> <p class=success>1/2</p> | {MENU}</form>", "unknown", "another form"),
    ("=> | <input name=reason required><button>Confirm</button>", "unknown", "another form"),
    ("<h1>Error</h1><p>We are closed.</p>", "unknown", "We are closed"),
    ("<script>alert('Vergeben'); location = '/list'</script>", "unknown", "Vergeben"),
    (STEP_TWO, "unknown", "another form"),
    ("=> | Danke", "unknown", "needs a successIndicator. The site says: Danke"),
    ("=> | The guest list is full.", "unknown", "is full"),
    ("=> | <b class=bg-success>Open today</b><p>Leider ausgebucht.", "unknown", "ausgebucht"),
    ("=> | <table><tr><td>Ann<tr><td>CELLx</table>", "unknown", "Ann"),
    ("=> <p>Vergeben</p> | <table><tr><td>CELL</table>", "unknown", "Vergeben"),
    ("The guest list is full.", "unknown", "is full"),
    ("=> <p class='bg-red-100 text-red-700'>Vergeben</p> | Liste", "unknown", "says: Vergeben"),
    ("=> <p class='alert alert-danger'>Keine Mail verschickt</p> | Liste", "unknown", "Keine Mail"),
    ("=> <script>alert('Vergeben')</script> | Liste", "unknown", "Vergeben"),
    ("=> <p class=success>Stored</p><p class='alert error'>No mail was sent</p> |", "unknown", "No mail"),
    (f"=> | {BANNER}", "unknown", "schulden"),
    ("=> | Sorry, we are closed.", "unknown", "we are closed"),
    (f"=> | {STEP_TWO}", "unknown", "another form"),
    (f"=> <p class=success>Schritt 1 gespeichert</p> | {STEP_TWO}", "unknown", "another form"),
    ("=> | <form method=post action=/commit><button>Confirm</button></form>", "unknown", "another form"),
]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(verdicts, "SCRIPT_SECONDS", 0.3)


@pytest.mark.parametrize(("answers", "seconds"), [(CLEAR_ANSWERS, 60), (UNCLEAR_ANSWERS, 30)])
def test_the_sites_answer_decides(agent, site, answers, seconds):
    def save(handler):
        answer = answers[int(handler.form["name"].removeprefix("n"))][0]
        if callable(answer):
            answer(handler)
        elif answer.startswith("=> "):  # after a redirect
            answer = answer.replace("CELL", handler.form["name"])
            message, _, page = answer.removeprefix("=> ").partition("|")
            once = iter([message])
            site.pages["/next"] = lambda handler: handler.send(next(once, "") + page)
            redirect("/next", 303)(handler)
        else:
            handler.send(answer.replace("CELL", handler.form["name"]))

    site.pages = {"/": f"<p class=error>An old notice</p>{FORM}{HELP}", "POST /save": save, "/list": "Liste"}
    rows = [{"name": f"n{number}"} for number in range(len(answers))]
    report = batch(agent, rows, mode="continue", maxRowSeconds=seconds)
    assert statuses(report) == [status for _, status, _ in answers]
    for row, (_, _, words) in zip(report.data["rows"], answers, strict=True):
        assert words in row.get("detail", "")
    assert site.posts == rows


def test_a_refusal_is_seen_with_an_indicator_too_and_the_cell_is_not_logged(agent, site):
    site.pages = {
        "/": FORM,
        "POST /save": f"<p class=error>Orchid is taken</p>{KEPT}".replace("CELL", "Orchid"),
    }
    report = batch(agent, [{"name": "Orchid"}], successIndicator="#ok")
    assert (statuses(report), "Orchid is taken" in report.summary) == (["failed"], True)
    assert "Orchid" not in agent.saved()


def test_a_form_that_a_script_checks_and_sends(agent, site):
    site.pages["POST /"] = lambda handler: handler.send(
        *(('{"name": "In use"}', 409) if handler.body == "b" else ("{}",))
    )
    site.pages["/"] = f"""{SIMPLE}<p id=out></p><script>onsubmit = async event => {{
        event.preventDefault();
        const body = document.querySelector('input').value;
        if (body === 'a') return Object.assign(out, {{className: 'error', innerText: 'Too short'}});
        const response = await fetch('/', {{method: 'POST', body}});
        if (response.ok) Object.assign(out, {{className: 'success', innerText: 'Stored'}});
    }}</script>"""
    report = batch(agent, mode="continue")
    assert (statuses(report), len(site.posts)) == (["failed", "failed", "submitted"], 2)
    first, second, _ = report.data["rows"]
    assert first["detail"].startswith("not sent") and "Too short" in first["detail"]
    assert "In use" in second["detail"]


@pytest.mark.parametrize("indicator", [None, "#ok"])
def test_a_row_is_not_judged_before_the_page_has_sent_it(agent, site, indicator, monkeypatch):
    monkeypatch.setattr(verdicts, "SCRIPT_SECONDS", 2)
    site.pages = {"POST /token": "{}", "POST /save": lambda handler: handler.send("Vergeben", 422)}
    site.pages[
        "/"
    ] = f"""{SIMPLE}<p id=ok class=success hidden>Gespeichert</p><script>onsubmit = async event => {{
        event.preventDefault();
        history.pushState(null, '', '/saving');
        ok.hidden = false;
        await fetch('/token', {{method: 'POST'}});
        setTimeout(() => fetch('/save', {{method: 'POST', body: new FormData(event.target)}}), 500);
    }}</script>"""
    report = batch(agent, [{"name": "Orchid"}], successIndicator=indicator)
    assert (statuses(report), "HTTP 422" in report.summary) == (["failed"], True)


def test_a_question_is_declined_unless_the_caller_gives_its_words(agent, site):
    asks = """onsubmit="return confirm('Overwrite them and  erase their history?')\""""
    site.pages = {"/": SIMPLE.replace("post>", f"post {asks}>"), "POST /": confirm_row}
    for words in (None, ["Are you sure?"]):
        report = batch(agent, ROWS[:1], acceptConfirm=words)
        assert (statuses(report), site.posts) == (["failed"], []) and "erase their history?" in report.summary
    assert batch(agent, ROWS[:1], acceptConfirm=[" "]).status == "invalid_input"
    assert batch(agent, ROWS[:1], acceptConfirm="overwrite them and erase").status == "done"


def test_a_row_for_which_nothing_was_sent_has_failed(agent, site, other_site):
    site.pages["/"] = SIMPLE.replace("post>", "post onsubmit='return false'>")
    assert statuses(batch(agent, ROWS[:1], maxRowSeconds=3)) == ["failed"]
    site.pages["/"] = SIMPLE.replace("post>", f"post action={other_site.url}>")
    report = batch(agent, ROWS[:1])
    assert (statuses(report), other_site.host in report.summary) == (["failed"], True)
    assert (site.posts, other_site.connections) == ([], 0)


def test_a_row_that_a_get_request_carried_was_sent(agent, site):
    send = "fetch(`/add?${new URLSearchParams(new FormData(this))}`); return false"
    site.pages = {"/": SIMPLE.replace("post>", f"post onsubmit='{send}'>"), "/add": "{}"}
    assert statuses(batch(agent, [{"name": "Zoë"}], maxRowSeconds=3)) == ["unknown"]
    assert f"/add?name={quote('Zoë')}" in site.requests


def test_a_slow_answer_is_called_slow(agent, site):
    release = threading.Event()
    site.pages = {"/": SIMPLE}
    site.pages["POST /"] = lambda h: (h.form["name"] == "a" and release.wait(60), confirm_row(h))
    report = batch(agent, ROWS[:2], schema=simple(site), mode="continue", maxRowSeconds=4)
    release.set()
    assert (statuses(report), site.posts) == (["unknown", "submitted"], ROWS[:2])
    assert "sent, but no answer came in time" in report.summary


def test_an_answer_that_shows_no_new_page_is_still_judged(agent, site):
    """Chromium stays on the form after the first two, and shows its own error page after the others."""
    answers = {
        "nothing": lambda handler: handler.send("", 204),
        "receipt": lambda handler: handler.send("Saved", Content_Disposition="attachment; filename=a.txt"),
        "refused": lambda handler: handler.send("", 403),
        "broken": lambda handler: handler.send("", 500),
        "stored": confirm_row,
    }
    site.pages = {"/": SIMPLE, "POST /": lambda h: answers[h.form["name"]](h)}
    rows = [{"name": name} for name in answers]
    report = batch(agent, rows, mode="continue", maxRowSeconds=3)
    assert statuses(report) == ["unknown", "unknown", "failed", "unknown", "submitted"]
    assert "no answer came" not in report.summary
    assert site.posts == rows


def test_a_row_waits_until_the_answer_has_replaced_the_form(agent, site, monkeypatch):
    """On a busy machine, the answer's headers arrive long before Chromium shows its page."""
    was_waiting, answered = [], Traffic._answered

    def note_state(traffic, response):
        answered(traffic, response)
        if response.request.method == "POST":
            was_waiting.append(traffic.is_waiting_for_page)

    monkeypatch.setattr(Traffic, "_answered", note_state)
    site.pages = {"/": FORM, "POST /save": lambda handler: handler.send(ERROR_BOX, 422)}
    assert statuses(batch(agent, mode="continue")) == ["failed"] * len(ROWS)
    assert was_waiting == [True] * len(ROWS)


def test_a_row_that_a_script_has_stored_is_never_called_failed(agent, site):
    site.pages["/"] = f"""{SIMPLE}<script>onsubmit = async event => {{
        event.preventDefault();
        await fetch('/api', {{method: 'POST', body: document.querySelector('input').value}});
        event.target.submit();
    }}</script>"""
    site.pages["POST /api"] = lambda handler: handler.send("{}", 201)
    site.pages["POST /"] = lambda handler: handler.send("Not allowed", 405)
    assert statuses(batch(agent, ROWS[:1])) == ["unknown"]


def test_a_listed_row_is_not_submitted_if_the_address_may_carry_a_refusal(agent, site):
    site.pages = {"/": FORM, "POST /save": redirect("/list?error=7"), "/list": "<p>Vergeben<p>Orchid"}
    assert statuses(batch(agent, [{"name": "Orchid"}])) == ["unknown"]


def test_a_redirect_back_to_the_filled_form_is_no_success(agent, site):
    once = []
    site.pages["/"] = lambda handler: handler.send(KEPT.replace("CELL", once.pop()) if once else FORM)
    site.pages["POST /save"] = lambda handler: (once.append(handler.form["name"]), redirect("/")(handler))
    assert statuses(batch(agent, [{"name": "Orchid"}])) == ["unknown"]
