"""Scripted rules, which see only snapshots, solve ten MiniWoB++ pages. This tests the tools, not a model."""

import os
from pathlib import Path

import browser_helpers  # noqa: F401  (skips without the extra)
import pytest

from benchmarks.miniwob import RULES, ScoredPages, scripted_setup
from runtime.models.script import call

HTML = os.environ.get("MINIWOB_HTML")
pytestmark = pytest.mark.skipif(not HTML, reason="MINIWOB_HTML is not set: see .ci/setup/browser.sh")


@pytest.fixture(scope="module")
def pages():
    pages = ScoredPages(Path(HTML))
    with pages.open():
        yield pages


@pytest.mark.parametrize("name", RULES)
def test_the_tools_suffice(pages, chromium, name):
    reward, report = pages.play(name, chromium, scripted_setup(name))
    assert reward == 1, report.summary


def test_the_runner_takes_the_pages_word_and_not_the_models(user, chromium):
    script = [call("click", text="Submit"), call("done", summary="Solved!")]
    words = ("-m", "benchmarks.miniwob", HTML, "enter-text")
    ran = user.python(*words, script=script, env={"BROWSER_AGENT_SANDBOX": "off"})
    assert "reward -1.00" in ran.out
    assert "0 of 1 solved" in ran.out
