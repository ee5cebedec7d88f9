"""Refuses the well-known slips with which a model destroys text that it meant to keep.

These rules apply to every call from a model, even where there are no guards.
"""

import re
from typing import Any

from functions.actions import Action, Command, Write
from runtime.settings import MASK
from runtime.tools import RefusedError

# The parts of a line that stands for text which the model did not repeat.
COMMENT = r"(#+|//|\{?/\*|<!--|--|;|[(\[])\s*[(\[]?\s*(the |all |keep (the )?)?"
DOTS = r"(\.\.\.|…)"
THE_REST = r"(rest|remainder|remaining|existing|previous|other|original|everything else)\b"
UNCHANGED = r"(unchanged|the same|same as (before|above)|as before|as is|omitted|not shown|shortened)\b"
CODE = r"(file|code|module|class(es)?|functions?|methods?|imports?|tests?|contents?|implementation)"
PLACEHOLDER = re.compile(
    "|".join(
        [
            rf"\s*{COMMENT}{DOTS}.*\b({THE_REST}|{UNCHANGED})",  # a comment: ... existing code ...
            rf"\s*{DOTS} \(?(the )?({THE_REST}|{UNCHANGED}) \w",  # the same, but not as a comment
            rf"\s*{COMMENT}{THE_REST}.{{0,50}}({UNCHANGED}|here|{DOTS})\W*$",  # other methods stay the same
            rf"\s*{COMMENT}(rest of( \w+){{0,2}}|existing|remaining|unchanged) {CODE}\W*$",  # rest of file
            rf"\s*{COMMENT}({DOTS}|({CODE} (\w+ )?)?{UNCHANGED})\W*$",  # a comment that says only "..."
            r'.*\[\.\.\.File ".*" truncated at',  # our own notice, copied from a result
        ]
    ),
    re.IGNORECASE,
)
MASK_PROBLEM = (
    f"nothing was changed: {MASK} stands for a real key, which was hidden from you. "
    "Edit only the lines around it, and leave its own line alone."
)


def refuse_slips(args: dict[str, Any], action: Action | None) -> None:
    if isinstance(action, Command) and any(MASK in word for word in action.words):
        raise RefusedError(MASK_PROBLEM)
    if not isinstance(action, Write):
        return
    sent = "\n".join(value for value in args.values() if isinstance(value, str))
    placeholders = [line for line in sent.splitlines() if len(line) < 300 and PLACEHOLDER.match(line)]
    has_empty_old_content = args.get("old_content") == ""
    if not (placeholders or has_empty_old_content or MASK in sent):
        return

    old = action.path.read_text("utf-8", errors="replace") if action.path.exists() else ""
    new = action.data.decode(errors="replace")
    if has_empty_old_content and old.strip():
        raise RefusedError(
            "nothing was changed: old_content is empty, and the file has text. To add text, put a line of "
            "the file in old_content, and that line and your text in content. To replace the whole file, "
            "leave out old_content."
        )
    if new.count(MASK) > old.count(MASK):
        raise RefusedError(MASK_PROBLEM)
    added = [line.strip() for line in placeholders if new.count(line.strip()) > old.count(line.strip())]
    lost = {line.strip() for line in old.splitlines()} - {line.strip() for line in new.splitlines()}
    if added and any(line and not PLACEHOLDER.match(line) for line in lost):
        raise RefusedError(
            f'nothing was changed: the line "{added[0]}" would be written as it is, and the text that it '
            "stands for would be lost. Send all of the text, or edit only the lines that change."
        )
