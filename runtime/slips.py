"""A guard against the slips with which a model destroys text that it meant to keep.

It judges a write by the file before and after, and never by what a comment's words mean.
"""

import ast
import json
import re
import sys
import warnings
from collections import Counter
from dataclasses import replace

from functions.actions import Action, Command, Refusal, Write
from functions.report import plural
from runtime.diffs import short_list
from runtime.settings import MASK
from runtime.tools import Result
from runtime.turn import Call, Guard

MANY_LINES = 4  # a placeholder stands for this many lost lines, or for half of a short file
LONGEST_COMMENT = 300  # characters
ELLIPSIS = r"(\.\.\.|…|。。。)"
COMMENT_WITH_ELLIPSIS = re.compile(
    rf"""(^|[\s{{])(#|//|/\*|\(\*|<!--|--|;|%|\"\"\"|''').*{ELLIPSIS}|^{ELLIPSIS}\s+(#|//)"""
    rf"|^[(\[]{ELLIPSIS}( .*)?[)\]]$|^{ELLIPSIS} (?!\w+[(.=])\S"  # in prose, which has no comment sign
    r'|\[\.\.\.File "'  # our own notice, copied from a result
)
DEFINITION = re.compile(
    r"(?:[a-z]+ ){0,3}(?:def|class|function|func|fn|struct|interface) "  # the keyword
    r"(?:\([^)]*\) )?(\w+)(?= ?[(:{<\[]|.*\{$)"
)
MASK_PROBLEM = (
    f"nothing was changed: {MASK} stands for a real key, which was hidden from you. "
    "Edit only the lines around it, and leave its own line alone."
)
EMPTY_OLD_CONTENT = (
    "nothing was changed: old_content is empty, and the file has text. To add text, put a line of the file "
    "in old_content, and that line and your text in content. To replace the whole file, "
    "leave out old_content."
)


class SlipGuard(Guard):
    def __init__(self) -> None:
        self.note = ""  # what the current write takes out of its file, or breaks in it

    def before(self, call: Call, action: Action | None) -> None:
        if isinstance(action, Command) and any(MASK in word for word in action.words):
            raise Refusal(MASK_PROBLEM)
        if not isinstance(action, Write):
            return
        old = action.path.read_text("utf-8-sig", "replace") if action.path.exists() else ""
        new = action.data.decode("utf-8-sig", "replace")
        if call.args.get("old_content") == "" and old.strip():
            raise Refusal(EMPTY_OLD_CONTENT)
        if new.count(MASK) > old.count(MASK):
            raise Refusal(MASK_PROBLEM)
        old_lines, new_lines = _lines(old), _lines(new)
        if placeholder := find_placeholder(old_lines, new_lines):
            raise Refusal(
                f'nothing was changed: the line "{placeholder}" would be written as it is, and the text that '
                "it stands for would be lost. Send all of the text, or edit only the lines that change."
            )
        self.note = describe_loss(old_lines, new_lines) + describe_syntax_error(action)

    def after(self, call: Call, result: Result) -> Result:
        note, self.note = self.note, ""
        return result if result.refused or result.failed else replace(result, text=result.text + note)


def _lines(text: str) -> list[str]:
    """Blank lines and indentation say nothing about what is lost."""
    return list(filter(None, map(str.strip, text.splitlines())))


def describe_loss(old: list[str], new: list[str]) -> str:
    gone, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    names = list(_definitions(gone) - _definitions(added))
    if not names and gone.total() <= added.total():
        return ""  # lines were changed, and none is missing
    definitions = f" These definitions are gone: {short_list(names)}." if names else ""
    return f"\n[{plural(gone.total(), 'line')} removed, {added.total():,} added.{definitions}]"


def describe_syntax_error(write: Write) -> str:
    kind = write.path.suffix.lower()
    is_escaped = b"\\n" in write.data and b"\n" not in write.data.strip()
    cause = " It is one line, with \\n in place of its line ends." if is_escaped else ""
    try:
        if kind in (".json", ".ipynb"):
            json.loads(write.data)
        with warnings.catch_warnings(action="ignore"):  # such as of an unknown escape in a string
            if kind == ".py" and not ast.parse(write.data).body and cause:
                return f"\n[Now the whole file is a comment.{cause}]"
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        language = "Python {}.{}".format(*sys.version_info) if kind == ".py" else "JSON"
        return f"\n[Now the file is not valid {language}: {str(error).replace('<unknown>, ', '')}.{cause}]"
    return ""


def _definitions(lines: Counter[str]) -> Counter[str]:
    return Counter(found[1] for line in lines.elements() if (found := DEFINITION.match(line)))


def find_placeholder(old: list[str], new: list[str]) -> str | None:
    """A new comment with an ellipsis, in a place where the file loses many lines."""
    in_old, in_new = Counter(old), Counter(new)
    # A line that each version has once tells us where we are in both.
    landmarks = {line: at for at, line in enumerate(old) if in_old[line] == in_new[line] == 1}
    landmarks[""] = len(old)  # the end of the file
    start, written = 0, list[str]()
    for line in [*new, ""]:
        if line not in landmarks:
            written.append(line)
            continue
        added = [each for each in written if in_new[each] > in_old[each]]
        comments = [each for each in added if COMMENT_WITH_ELLIPSIS.search(each[-LONGEST_COMMENT:])]
        if comments:
            lost = sum(in_old[each] > in_new[each] for each in old[start : landmarks[line]])
            if lost - (len(written) - len(comments)) >= min(MANY_LINES, len(old) / 2):
                return comments[0]
        start, written = landmarks[line] + 1, []
    return None
