import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from browser_helpers import DONE, LESSON, LOOK, BrowserAgent, held_until, on, ref_of

from extensions.browser_agent.browser.chromium import Chromium
from extensions.browser_agent.browsing.snapshots import PART_CHARS
from runtime.models.script import call, calls, say
from runtime.models.scripted import last_result
from runtime.outcome import AgentError


def test_each_tool_and_a_json_result(agent, site):
    site.pages = {
        "/": """<form method=post><input name=q aria-label=Query>
            <select name=size aria-label=Size><option value=s>Small<option value=l>Large</select>
            <input type=checkbox name=gift aria-label=Gift></form>""",
        "POST /": "<body><script>setTimeout(() => document.body.append('Found 3'), 400)</script>",
    }
    report = agent.browse(
        call("navigate", url=site.url),
        on('combobox "Size"', "select", options=["Huge"]),
        on('combobox "Size"', "select", options=["Large"]),
        on('checkbox "Gift"'),
        on('textbox "Query"', "type", text="blue kettle", submit=True),
        call("wait_for", text="Found 3", seconds=30),
        call("wait_for", text="Found 3", gone=True, seconds=0.1),
        call("done", summary="x", result="{oops"),
        call("done", summary="Three.", result='{"found": 3}'),
        LESSON,
        url=None,
    )
    assert site.posts == [{"q": "blue kettle", "size": "l", "gift": "on"}]
    assert (report.state, report.summary, report.data["result"]) == ("completed", "Three.", {"found": 3})
    assert 'no option "Huge"' in agent.results[1]
    assert agent.results[6].startswith("Error: that did not happen")
    assert "valid JSON" in agent.results[7]
    assert agent.progress[4] == 'Step 5: type textbox "Query"'


@pytest.mark.parametrize(
    ("given", "status", "named"),
    [
        ({"allowedHosts": None}, "invalid_input", "allowedHosts is missing"),
        ({"allowedHosts": []}, "invalid_input", "allowedHosts"),
        ({"allowedHosts": ["http://a.test"]}, "invalid_input", "allowedHosts"),
        ({"intent": " "}, "invalid_input", "intent"),
        ({"maxSteps": 151}, "invalid_input", "maxSteps: it must be less than or equal to 150"),
        ({"maxSeconds": 601}, "invalid_input", "maxSeconds: it must be less than or equal to 600"),
        ({"tenant_name": "other"}, "invalid_input", "no field called tenant_name"),
        ({"credentialId": "nope"}, "unknown_credential", '"nope"'),
        ({"intent": "Log in and buy the red one"}, "prohibited", "financial"),
        ({"url": "file:///x"}, "host_not_allowed", "url"),
    ],
)
def test_bad_input_fails_by_name_before_any_page_opens(site, tmp_path, given, status, named):
    report = BrowserAgent(None, site, tmp_path).browse(**given)  # there is no browser to open one with
    assert (report.state, report.status) == ("failed", status)
    assert named in report.summary


def test_a_card_field_ends_the_task(agent, site):
    site.pages["/"] = "<input aria-label=Card autocomplete=cc-number>"
    assert agent.browse(LOOK, on("textbox", "type", text="4111")).status == "prohibited"


def test_a_ref_from_an_earlier_page_never_hits_the_new_one(agent, site):
    site.pages = {
        "/": "<a href=/next target=_blank>next</a><button>keep</button>",
        "/next": """<a href=/>back</a><button onclick="fetch('/deleted')">delete</button>""",
    }

    def both_at_once(request):
        refs = [ref_of(label, last_result(request)) for label in ('link "next"', 'button "keep"')]
        wait = ("wait_for", {"text": "delete", "seconds": 30})
        return calls(("click", {"ref": refs[0]}), wait, ("click", {"ref": refs[1]}))

    agent.browse(LOOK, both_at_once, call("click", ref="e2 >> button"), DONE, LESSON)
    assert "/deleted" not in site.requests
    for result in agent.results[1:]:
        assert result.startswith("Error: that ref is stale")
        assert 'button "delete"' in result


def test_dialogs(agent, site):
    site.pages["/"] = """<button onclick="out.append(confirm('Sure?') + ';')">ask</button>
        <button onclick="alert('Hi'); out.append(prompt('Name?'))">name</button><p id=out></p>"""
    agent.browse(LOOK, on('"ask"'), on('"ask"', accept_dialog=True), on('"name"', dialog_text="Ada"), DONE)
    assert 'A dialog (confirm) said "Sure?", and was dismissed' in agent.results[1]
    assert "false;true;Ada" in agent.results[3]


def test_new_tabs_are_followed_and_left(agent, site):
    site.pages = {
        "/": "<h1>First</h1><button onclick=\"window.open('/2')\">open</button>",
        "/2": "<h1>Second</h1><button onclick='window.close()'>close</button>",
    }
    arrive, back = call("wait_for", text="Second", seconds=30), call("wait_for", text="First", seconds=30)
    switch = [call("snapshot", tab=1), call("snapshot", tab=2)]
    agent.browse(LOOK, on('"open"'), arrive, *switch, on('"close"'), back, DONE, LESSON)
    assert f"Tab 2 (current): {site.url}/2" in agent.results[2]
    assert '"First"' in agent.results[3]
    assert '"First"' in agent.results[6]


def test_a_huge_page_comes_in_parts_and_old_snapshots_are_dropped(agent, site):
    site.pages["/"] = "".join(f"<p>Entry number {n}</p>" for n in range(1500)) + "<a href=/end>the end</a>"
    both = calls(("snapshot", {"part": 1}), ("snapshot", {"part": 2}))
    find = call("snapshot", containing="THE END")
    agent.browse(LOOK, both, call("snapshot", part=99), find, on('"the end"'), DONE, LESSON)
    assert len(agent.results[0]) < PART_CHARS + 500
    assert re.search(r"\[Part 1 of \d", agent.results[0])
    assert agent.results[2].startswith("Error: part must be from 1 to")
    assert "/end" in site.requests
    assert [sent.count("Snapshot of the page") for sent in agent.model.sent[:6]] == [0, 1, 2, 1, 1, 1]


def test_a_search_in_a_long_table_gives_the_row_and_its_place(agent, site):
    rows = "".join(f"<tr><td>Bolt {n}x<td>{n * 7} kg<td><a href=/{n}>open</a>" for n in range(300))
    site.pages["/"] = f"<table><tr><th>Part<th>Weight<th>{rows}</table>"

    def that_part(request):
        return call("snapshot", part=int(re.search(r"In part (\d+)", last_result(request))[1]))

    agent.browse(call("snapshot", containing="bolt 250X"), that_part, DONE)
    found, part = agent.results
    for words in ("Weight", "row 252 of a table", "1750 kg", 'link "open"'):
        assert words in found, found
    assert ("Bolt 251x" in found, "Bolt 250x" in part, "[Part 1 " in part) == (False, True, False)


def test_a_slow_answer_to_a_click_is_not_a_missing_button(agent, site, monkeypatch):
    monkeypatch.setattr("extensions.browser_agent.browser.chromium.ACTION_SECONDS", 3)
    monkeypatch.setattr("extensions.browser_agent.browsing.tabs.ANSWER_SECONDS", 0.1)
    release = threading.Event()
    site.pages["/"] = "<form method=post><button>Send</button></form>"
    site.pages["POST /"] = lambda handler: (release.wait(60), handler.send("<p>Thanks"))
    agent.browse(LOOK, on("button"), lambda _: release.set() or call("wait_for", text="Thanks"), DONE, LESSON)
    assert agent.results[1].startswith("That was done, and the site is slow")
    assert ("Thanks" in agent.results[2], len(site.posts)) == (True, 1)


def test_the_step_budget(agent, site):
    site.pages["/"] = "<p>x"
    assert agent.browse(LOOK, LOOK, DONE, maxSteps=2.0).status == "done"
    report = agent.browse(calls(*[("snapshot", {})] * 3), maxSteps=2)
    assert (report.status, report.data["steps"]) == ("out_of_steps", 2)


def test_the_time_budget_does_not_wait_for_the_model(agent, site):
    site.pages["/"], release = "<p>x", threading.Event()
    report = agent.browse(held_until(release), maxSeconds=1.5)
    release.set()
    assert report.status == "out_of_time"
    assert not agent.chromium.browser.contexts


def test_words_alone_are_no_verdict(agent):
    assert (
        agent.browse(say("I think so."), call("fail", reason="No way in."), url=None).summary == "No way in."
    )
    assert agent.browse(say("I think so."), say("Yes."), url=None).status == "unfinished"


def test_tasks_share_a_browser_and_no_cookies(agent, site, tmp_path):
    site.pages["/"] = "<body><script>document.cookie = location.search.slice(1) + '=1'</script>"
    site.pages["/jar"] = lambda handler: handler.send(f"<p>jar: {handler.headers['cookie']}.</p>")
    together = threading.Barrier(3, timeout=120)

    def visit(name):
        own = BrowserAgent(agent.chromium, site, tmp_path)
        look = lambda _: (together.wait(), call("navigate", url=f"{site.url}/jar"))[1]  # noqa: E731
        own.browse(look, DONE, LESSON, url=f"{site.url}/?{name}")
        return re.search(r"jar: (.*)\.", own.results[0])[1]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(visit, "abc")) == ["a=1", "b=1", "c=1"]


def test_after_a_crash_the_next_task_works(agent, site):
    site.pages["/"] = "<p>alive"

    async def browser_id():
        devtools = await agent.chromium.browser.new_browser_cdp_session()
        processes = (await devtools.send("SystemInfo.getProcessInfo"))["processInfo"]
        return next(process["id"] for process in processes if process["type"] == "browser")

    def crash(_):
        os.kill(agent.chromium.background.call(browser_id), signal.SIGKILL)
        return LOOK

    assert agent.browse(crash, LOOK, LOOK).status == "browser_crashed"
    assert agent.browse(LOOK, DONE).status == "done"
    assert "alive" in agent.results[0]


@pytest.mark.slow
def test_a_missing_browser_gets_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with Chromium() as browser, pytest.raises(AgentError, match=r"-m playwright install .*chromium"):
        browser.start()


@pytest.mark.slow
def test_a_browser_that_does_not_start_is_named():
    with Chromium(shutil.which("false")) as browser, pytest.raises(AgentError, match="false did not start"):
        browser.start()
