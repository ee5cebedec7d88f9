"""Decides what became of a row, from the requests that were made and from what the page says.

A wrong "submitted" loses a row, and a wrong "failed" makes someone send it twice. So where the signs
disagree, the verdict is "unknown".
"""

import math
import re
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from extensions.browser_agent.forms.page_state import Message, PageState
from extensions.browser_agent.forms.traffic import Traffic

SUBMITTED, INVALID, FAILED, UNKNOWN, SKIPPED = "submitted", "invalid", "failed", "unknown", "skipped"
SCRIPT_SECONDS = 2  # that a page's scripts get to show another result
SHORT_TEXT, QUOTED_CHARS = 300, 1000

# These are only for text that the site does not mark as an error or a success.
ERROR_WORDS = re.compile(
    r"\b(errors?|invalid|is required|already( \w+)?|taken|exists|duplicate|must|cannot|failed|refused"
    r"|rejected|sorry|(could not|not|not be|not been) (\w+ed|valid))\b",
    re.IGNORECASE,
)
ERROR_ADDRESS = re.compile(r"/error(\.\w+|/)?($|\?)|[?&]errors?=(?!0|false|&|$)", re.IGNORECASE)
SUCCESS_WORDS = re.compile(r"\b(saved|added|created|received|success(ful|fully)?|thanks?)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Verdict:
    status: str
    detail: str = ""
    wait: float = 0  # it is final once it has stayed the same for this many seconds

    def __str__(self) -> str:
        return f"{self.status} ({self.detail})" if self.detail else self.status


NO_ANSWER_YET = Verdict(
    UNKNOWN, "sent, but no answer came in time. A slow site needs more maxRowSeconds", math.inf
)


def judge_failed_page(traffic: Traffic) -> Verdict:
    """For a page that did not load at all."""
    if not traffic.has_sent:
        return Verdict(FAILED, "not sent. No connection could be made to the form's address")
    return Verdict(UNKNOWN, "no answer came, or it led to a host that is not allowed")


def judge(before: PageState, after: PageState, traffic: Traffic, has_indicator: bool) -> Verdict:
    """The caller has looked for the successIndicator already, and has not found it."""
    messages = [_with_kind(message, traffic) for message in after.messages_since(before)]
    errors = [message for message in messages if message.kind == "error"]
    words = " ".join(map(str, errors or messages)) or " ".join(after.lines_since(before))
    said = f". The site says: {words[:QUOTED_CHARS].rstrip('.')}" if words else ""

    if not traffic.has_sent:
        wait = SCRIPT_SECONDS if errors else math.inf
        return Verdict(FAILED, f"not sent. The button was pressed, but the page sent nothing{said}", wait)
    is_new_page = after.document != before.document
    if traffic.is_waiting and not is_new_page:
        return NO_ANSWER_YET
    if is_new_page and after.is_sign_in_page(before.url) and not before.has_sign_in_form:
        return _judge_sign_in_page(before, after, traffic)
    if verdict := _judge_requests(traffic, said):
        return verdict

    status = _status_shown(before, after, traffic, messages)
    if status == FAILED:
        return Verdict(FAILED, f"refused{said}", 0 if is_new_page and after.fields else SCRIPT_SECONDS)
    if has_indicator:
        return Verdict(UNKNOWN, f"sent, but successIndicator did not appear{said}", math.inf)
    if status == SUBMITTED:
        return Verdict(SUBMITTED)
    return Verdict(
        UNKNOWN, f"sent, but the answer is unclear. This form needs a successIndicator{said}", math.inf
    )


def _judge_sign_in_page(before: PageState, after: PageState, traffic: Traffic) -> Verdict:
    """The session may have ended before the row arrived, or just after the site had stored it."""
    posted_to = urlsplit(traffic.sent[0].request.url).path if traffic.sent else ""
    way_back = unquote(urlsplit(after.url).query)  # such as next=/orders/add/
    leads_back = any(len(path) > 1 and path in way_back for path in (posted_to, urlsplit(before.url).path))
    if _is_direct_answer(traffic) or (len(traffic.pages) == 2 and leads_back):
        return Verdict(FAILED, "refused, because the session had ended")
    return Verdict(UNKNOWN, "sent, and then the site asked for a sign-in")


def _judge_requests(traffic: Traffic, said: str) -> Verdict | None:
    """An error after a redirect, or the server's own error, does not tell whether the row was stored."""
    wrong = [exchange for exchange in traffic.sent if exchange.went_wrong]
    if traffic.pages and not traffic.page_went_wrong and traffic.pages[0] in traffic.sent:
        return None  # the browser itself sent the form, so a script's requests were about something else
    if not (wrong or traffic.page_went_wrong):
        return None
    last = traffic.pages[-1] if traffic.page_went_wrong else wrong[-1]
    deciding = [last] if traffic.page_went_wrong and _is_direct_answer(traffic) else traffic.sent
    is_refused = all(400 <= sent.status < 500 and sent.request.method != "GET" for sent in deciding)
    problem = f"the site answered HTTP {last.status}" if last.status else "no answer came"
    wait = 0 if traffic.page_went_wrong else SCRIPT_SECONDS
    return Verdict(FAILED if is_refused else UNKNOWN, problem + said, wait)


def _status_shown(before: PageState, after: PageState, traffic: Traffic, messages: list[Message]) -> str:
    errors = [message for message in messages if message.kind == "error"]
    page_kinds = {message.kind for message in messages if message.is_banner or not message.field}
    has_form = bool(before.fields) and set(before.fields) <= set(after.fields)
    is_direct = _is_direct_answer(traffic)
    if errors:
        is_about_row = has_form or is_direct or any(error.is_banner for error in errors)
        return FAILED if is_about_row and "success" not in page_kinds else UNKNOWN
    if "success" in page_kinds and traffic.sent:
        return SUBMITTED
    if any(message.kind == "warning" and message.is_banner for message in messages):
        return UNKNOWN

    # The site marks no message, so its plain text and its address are all that is left.
    text = " ".join(after.lines_since(before)) if after.document != before.document else ""
    kind = _kind_of_text(text, traffic) if len(text) <= SHORT_TEXT else ""
    if kind == "error":
        form_came_back = has_form and (is_direct or after.is_at(before.url))
        return FAILED if form_came_back or ERROR_WORDS.match(text) else UNKNOWN
    if has_form and is_direct:  # most sites show the form again to refuse it, and some to take the next row
        return SUBMITTED if kind == "success" else UNKNOWN
    has_moved = after.url.removesuffix("#") != before.url
    has_moved_to_error = bool(ERROR_ADDRESS.search(after.url))
    return SUBMITTED if kind == "success" or (has_moved and not has_moved_to_error) else UNKNOWN


def _is_direct_answer(traffic: Traffic) -> bool:
    """True if the page is the answer to the form's own request, with no redirect in between."""
    return len(traffic.pages) == 1 and traffic.pages[0] in traffic.sent


def _with_kind(message: Message, traffic: Traffic) -> Message:
    return replace(message, kind=message.kind or _kind_of_text(message.text, traffic))


def _kind_of_text(text: str, traffic: Traffic) -> str:
    for value in traffic.values:  # the site may repeat the row, and its words prove nothing
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", " ", text)
    rest, error_count = ERROR_WORDS.subn(" ", text)
    if SUCCESS_WORDS.search(rest):
        return "" if error_count else "success"
    return "error" if error_count else ""
