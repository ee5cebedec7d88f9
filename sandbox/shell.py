"""Writes a command for a person: to paste into their shell, or to read before they allow it."""

import os
import re
import shlex
from collections.abc import Sequence


def to_paste(words: Sequence[str]) -> str:
    return _for_powershell(words) if os.name == "nt" else shlex.join(words)


def _for_powershell(words: Sequence[str]) -> str:
    quoted = [word if re.fullmatch(r"[\w\\/:.-]+", word) else _in_quotes(word) for word in words]
    return ("& " if quoted[0] != words[0] else "") + " ".join(quoted)  # quoted text alone is not run


def _in_quotes(word: str) -> str:
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"  # PowerShell takes curly quotes too


def show_command(words: Sequence[str]) -> str:
    """A snippet of code is shown as it was written, since quoting would make it hard to read."""
    if len(words) > 2 and words[1] == "-c":
        return f"$ {to_paste([*words[:2], 'CODE', *words[3:]])}, where CODE is:\n{words[2]}"
    return f"$ {to_paste(words)}"
