"""Decides what became of a row, from the request that carried it and from what the page then shows.

A wrong "submitted" loses a row, and a wrong "failed" makes someone send it twice. So each of the two needs
evidence, and everything else is "unknown".
"""

import math
import re
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus, urlsplit

from extensions.browser_agent.forms.page_state import PageState
from extensions.browser_agent.forms.traffic import Traffic

SUBMITTED, INVALID, FAILED, UNKNOWN, SKIPPED = "submitted", "invalid", "failed", "unknown", "skipped"
SCRIPT_SECONDS = 2  # that a page's scripts get to show another result
QUOTED_CHARS = 1000


@dataclass(frozen=True)
class Verdict:
    status: str
    detail: str = ""
    wait: float = 0  # it is final once it has stayed the same for this many seconds

    def __str__(self) -> str:
        return f"{self.status} ({self.detail})" if self.detail else self.status


NO_ANSWER_YET = Verdict(UNKNOWN, "sent, but no answer came in time. Give more maxRowSeconds", math.inf)


def judge(before: PageState, after: PageState, traffic: Traffic, indicator: bool | None) -> Verdict | None:
    """`indicator` says whether the successIndicator is shown, if one was given.

    None means that the site redirected, and only `judge_redirect` can tell more.
    """
    news, is_new_page = after.since(before), after.document != before.document
    said, is_created = _quote(traffic, news), any(sent.status == 201 for sent in traffic.carriers)
    if not traffic.has_sent:
        wait: float = SCRIPT_SECONDS if news.errors or news.invalid or traffic.dialogs else math.inf
        return Verdict(FAILED, f"not sent. The button was pressed, but the page sent nothing{said}", wait)
    if traffic.is_waiting and not is_new_page:
        return NO_ANSWER_YET
    if is_new_page and after.is_sign_in_page(before.url) and not before.has_sign_in_form:
        return _judge_sign_in_page(before, after, traffic)
    if wrong := [sent for sent in [*traffic.about_row, *traffic.pages[-1:]] if sent.went_wrong]:
        # An error after a redirect, or the server's own error, does not tell whether the row was stored.
        is_refused = all(400 <= sent.status < 500 and sent.is_write for sent in traffic.about_row)
        problem = f"the site answered HTTP {wrong[0].status}" if wrong[0].status else "no answer came"
        wait = 0 if traffic.page_went_wrong else SCRIPT_SECONDS
        return Verdict(FAILED if is_refused and not is_created else UNKNOWN, problem + said, wait)
    if indicator:
        return Verdict(SUBMITTED, "", 0 if traffic.carriers else SCRIPT_SECONDS)

    if not (is_created or news.successes) and _asks_for_correction(before, news, traffic):
        return Verdict(FAILED, f"refused{said}", 0 if is_new_page else SCRIPT_SECONDS)
    if indicator is not None:
        return Verdict(UNKNOWN, f"sent, but successIndicator did not appear{said}", math.inf)
    if traffic.was_redirected and not traffic.dialogs:
        return None
    if traffic.carriers and (is_created or news.successes) and not _has_doubts(news, traffic):
        if not (is_created or is_new_page) and _keeps_row(before, news, traffic):
            return Verdict(SUBMITTED, "", SCRIPT_SECONDS / 2)  # so far, the page may only have checked it
        return Verdict(SUBMITTED, "", 0 if news.successes or is_new_page else SCRIPT_SECONDS / 10)
    return _unclear(traffic, news, SCRIPT_SECONDS)


def _asks_for_correction(before: PageState, news: PageState, traffic: Traffic) -> bool:
    """The form itself is the answer. A site that has stored a row may show it too, but empty or unmarked."""
    if not (traffic.carriers and before.values and before.values.keys() <= news.values.keys()):
        return False
    is_kept = _keeps_row(before, news, traffic)
    if traffic.is_answer_shown:
        return bool(news.invalid or (is_kept and news.errors and set(news.lines) <= set(news.errors)))
    return bool(news.invalid) and is_kept and not traffic.pages


def _keeps_row(before: PageState, after: PageState, traffic: Traffic) -> bool:
    return any(value in traffic.values for _, value in after.values.items() - before.values.items())


def judge_redirect(before: PageState, after: PageState, again: PageState, traffic: Traffic) -> Verdict:
    """`again` is the same page, loaded again. Only a message that is gone from it is about this row."""
    news = after.since(before)
    once = news.since(again)
    if once.successes and not _has_doubts(once, traffic) and not any(news.forms.values()):
        return Verdict(SUBMITTED)
    has_message = once.lines or urlsplit(after.url).query  # a message in a query survives the reload
    if not has_message and not _has_doubts(news, traffic) and _lists_row(news, traffic):
        return Verdict(SUBMITTED)
    return _unclear(traffic, once if once.lines and not news.forms else news)


def _lists_row(page: PageState, traffic: Traffic) -> bool:
    """Does the page show every value of the row? A value that is in its address may be only an echo."""
    text, address = "\n".join(page.lines), unquote_plus(page.url.split("/", 3)[-1])
    values = [re.compile(rf"(?<!\w){re.escape(value)}(?!\w)") for value in traffic.values]
    return bool(values) and all(value.search(text) and not value.search(address) for value in values)


def _has_doubts(news: PageState, traffic: Traffic) -> bool:
    return bool(news.errors or news.invalid or news.forms or traffic.dialogs)


def _unclear(traffic: Traffic, news: PageState, wait: float = 0) -> Verdict:
    seen = "another form came next" if news.forms else "nothing shows that it was stored"
    advice = "" if news.forms or news.errors else ". This form needs a successIndicator"
    return Verdict(UNKNOWN, f"sent, but {seen}{advice}{_quote(traffic, news)}", wait)


def _quote(traffic: Traffic, news: PageState) -> str:
    words = " ".join([*traffic.dialogs, *(news.invalid or news.errors or news.lines)])
    return f". The site says: {words[:QUOTED_CHARS].rstrip('.')}" if words else ""


def _judge_sign_in_page(before: PageState, after: PageState, traffic: Traffic) -> Verdict:
    """The session may have ended before the row arrived, or just after the site had stored it."""
    posted_to = urlsplit(traffic.sent[0].request.url).path if traffic.sent else ""
    way_back = unquote(urlsplit(after.url).query)  # such as next=/orders/add/
    leads_back = any(len(path) > 1 and path in way_back for path in (posted_to, urlsplit(before.url).path))
    if traffic.is_answer_shown or (len(traffic.pages) == 2 and leads_back):
        return Verdict(FAILED, "refused, because the session had ended")
    return Verdict(UNKNOWN, "sent, and then the site asked for a sign-in")
