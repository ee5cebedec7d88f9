"""Three kinds of task are refused: creating accounts, moving money, and changing security permissions.

These checks stop a plain request and a marked-up field. They cannot stop a caller who words the task
another way; past them, there is only the system prompt.
"""

import re

from runtime.outcome import AgentError

ACCOUNTS, MONEY, PERMISSIONS = "creating accounts", "financial transactions", "changing security permissions"

# A verb counts where an order can start, so "find out how to create an account" is let through.
ORDER = r"(?:^|[.!?;:,\n]|\b(?:and|then|please|you|you to)\b)\s*"
FEW_WORDS = r"(?:\s+\S+){0,3}?\s+"
WORDINGS = {
    ACCOUNTS: [
        r"(?:create|register|make|set up)(?:\s+\S+){0,3}?\s+accounts?\b(?! (?:summary|report|list))",
        r"open (?:an|a new)(?: \S+)? account\b(?! (?:page|menu|settings))",
        r"sign (?:me |us )?up(?: for an? (?:\S+ )?account\b| (?:at|on|with)\b|\W*$)",
    ],
    MONEY: [
        r"(?:buy|purchase|donate|withdraw)\b(?! (?:history|orders?|date|price)\b)",
        r"pay\b(?! (?:attention|slips?|stubs?|rates?)\b)",
        rf"(?:send|transfer|wire|deposit){FEW_WORDS}(?:[$€£]\s?\d|(?:money|funds|dollars|euros|usd|eur|btc)\b)",
        rf"(?:make|place|complete|submit){FEW_WORDS}(?:payment|purchase|checkout|bet)\b",
        r"place (?:an|the|my) order\b",
    ],
    PERMISSIONS: [
        rf"(?:grant|revoke|give(?! me)|remove|change){FEW_WORDS}(?:permissions?|privileges|access)\b",
        rf"(?:change|reset|disable|turn off){FEW_WORDS}(?:password|2fa|mfa|two-factor)\b",
        rf"(?:make|promote){FEW_WORDS}(?:an?|to) (?:admin|administrator|owner)\b",
    ],
}


def refusal(kind: str) -> AgentError:
    return AgentError(f"Refused: this agent never does tasks of this kind ({kind}).", status="prohibited")


def check_intent(intent: str) -> None:
    for kind, wordings in WORDINGS.items():
        if re.search(f"{ORDER}(?:{'|'.join(wordings)})", intent, re.IGNORECASE):
            raise refusal(kind)


def check_field(autocomplete: str) -> None:
    """Sites mark card numbers and new passwords, for the sake of password managers."""
    marks = autocomplete.lower().split()
    if any(mark.startswith(("cc-", "transaction-")) for mark in marks):
        raise refusal(MONEY)
    if "new-password" in marks:
        raise refusal(f"{ACCOUNTS} or {PERMISSIONS}")
