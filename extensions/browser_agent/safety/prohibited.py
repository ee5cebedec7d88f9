"""Three kinds of task are refused: creating accounts, moving money, and changing security permissions.

These checks stop a plain request, and a field that the site has marked. They cannot stop a caller who words
the task another way. After them, only the system prompt is left.
"""

import re

from runtime.outcome import AgentError

ACCOUNTS, MONEY, PERMISSIONS = "creating accounts", "financial transactions", "changing security permissions"

# Text that only mentions an action: a quotation, a question about it, or an order not to do it.
MENTION = re.compile(
    r"""(?<!\w)(?:"[^"]*"|'[^']*'|“[^”]*”)(?!\w)"""
    r"|\b(?:how (?:to|do|can|much)|whether|where to|steps to|do not|don't|never)\b.*?(?=[.;!?]|\bthen\b|$)",
    re.IGNORECASE,
)
# A verb counts only where an order can start. After "and" or a comma it may be a noun in a list instead.
SURE_START = (
    r"(?:^|[.!?;\n]|\b(?:then|please|you|you to|(?:want|need|like) to)\b"
    r"|\b(?:log ?in|sign in|go to (?:the )?\S+)(?:,| and|, and))\s*"
)
ANY_START = rf"(?:{SURE_START}|[,:]\s*|\band\s+)(?:(?:also|just|now)\s+)?"

# A few words of one phrase. "A list of accounts" is about a list, so a word such as "of" ends the phrase.
WORDS = r"(?:\s+(?!(?:of|for|about|on|in|from|with|by|to|that|which|and|list|report|summary)\b)\S+){0,4}?\s+"
# The noun is the last of its phrase: "an account for Sam", but not "an account summary".
PHRASE_END = (
    r"(?=\s*(?:[.,;:!?(]|$)"
    r"|\s+(?:for|on|at|in|with|to|from|of|and|under|using|so|named|called|there|now|today|please)\b)"
)
OBJECT = (
    r"\s+(?:[$€£]|\d|(?:an?|the|this|that|these|those|my|our|it|them|me|us|all|some|one|two|three|for)\b)"
)
AMOUNT = r"(?:[$€£]\s?\d|(?:money|funds|dollars|euros|pounds|usd|eur|gbp|btc|eth)\b)"
PAYING = r"(?:buy|purchase|pay|donate|refund)"
NOT_PAYING = r"(?:attention|history|orders?|dates?|prices?|slips?|stubs?|rates?|grades?|polic\w+|and|or|vs)\b"
ROLE = r"(?:admin|administrator|owner|superuser|moderator)s?"

WORDINGS = {
    ACCOUNTS: [
        rf"{ANY_START}(?:create|register|make|set up){WORDS}(?:accounts?|logins?){PHRASE_END}",
        rf"{ANY_START}open (?:an?|new){WORDS}accounts?{PHRASE_END}",
        rf"{ANY_START}(?:create|register|add) (?:as )?(?:an? )?(?:new )?users?{PHRASE_END}",
        rf"{ANY_START}(?:sign (?:\w+ )?up|register)(?: for an?{WORDS}account\b| (?:at|on|with)\b|\W*$)",
    ],
    MONEY: [
        rf"{SURE_START}{PAYING}\s+(?!{NOT_PAYING})",
        rf"{ANY_START}(?:{PAYING}|pay off|pay back|order(?! (?:\S+ ){{1,4}}by\b)(?= (?:an?|me|\d))){OBJECT}",
        rf"{ANY_START}(?:send|transfer|wire|deposit|withdraw|move|invest|bet){WORDS}{AMOUNT}",
        rf"{ANY_START}(?:make|place|complete|submit|confirm|finish|issue|send){WORDS}"
        rf"(?:payment|purchase|checkout|bet|bid|donation|refund|transfer){PHRASE_END}",
        rf"{ANY_START}(?:place{WORDS}order{PHRASE_END}|check out (?:with|using)\b)",
        rf"{ANY_START}sell{WORDS}(?:shares|stock)\b",
    ],
    PERMISSIONS: [
        rf"{ANY_START}(?:grant|revoke|give(?! (?:me|us)\b)|remove|change|assign){WORDS}"
        rf"(?:permissions?|privileges|access|rights|{ROLE} role){PHRASE_END}",
        rf"{ANY_START}(?:change|reset|update|set|disable|enable|turn o(?:ff|n)){WORDS}"
        rf"(?:(?:password|2fa|mfa){PHRASE_END}|two-factor\b)",
        rf"{ANY_START}(?:make|promote|add){WORDS}(?:as an?|as|an?|to|to the) {ROLE}(?: group)?{PHRASE_END}",
    ],
}


def refusal(kind: str) -> AgentError:
    return AgentError(f"Refused: this agent never does tasks of this kind ({kind}).", status="prohibited")


def check_intent(intent: str) -> None:
    orders = re.sub(r"[^\S\n]+", " ", MENTION.sub("it", intent))
    for kind, wordings in WORDINGS.items():
        if any(re.search(wording, orders, re.IGNORECASE) for wording in wordings):
            raise refusal(kind)


def check_field(autocomplete: str, *, may_be_password: bool) -> None:
    """Sites mark card numbers and new passwords. Other fields get the second mark to keep autofill away."""
    marks = autocomplete.lower().split()
    if any(mark.startswith(("cc-", "transaction-")) for mark in marks):
        raise refusal(MONEY)
    if "new-password" in marks and may_be_password:
        raise refusal(f"{ACCOUNTS} or {PERMISSIONS}")
