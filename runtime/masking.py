"""Masks the values of a project's secret files, and our own keys, in what the model and the logs get.

A mask is only for eyes. It is put on at that edge, and never on data that code computes with or writes.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from functions.secret_files import PRIVATE_KEY, has_secret_name
from runtime.settings import MASK, hide
from runtime.tools import Result
from runtime.turn import Call, Guard
from sandbox.folders import walk

LARGEST_FILE = 1_000_000  # bytes
SHORTEST_PASSWORD = 6
KEY_BLOCK = re.compile(rf"{PRIVATE_KEY}.*?(-----END [A-Z0-9 ]*-----|\Z)", re.DOTALL)
# NAME=value, name: value, "name": "value", and the "password value" of .netrc.
SETTING = re.compile(
    r"""(?m)(?<![\w.-])([\w.-]+)["']?(?:[ \t]*[=:][ \t]*|(?<=password) +)"""
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(\S.*?)(?=\s+#|\s*$))"""
)
SECRET_WORD = r"(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key|auth|salt|credentials?)"
SECRET_NAME = re.compile(rf"(?i){SECRET_WORD}(_?(base|\d+))?$")
SECRET_IN_NAME = re.compile(rf"(?i)(^|_){SECRET_WORD}_")  # DB_PASSWORD_PROD, but also TOKEN_TYPE
# A setting inside a line, as in a connection string or one line of JSON.
INNER_SETTING = re.compile(rf"""(?i)({SECRET_WORD})["']?(?:=|(?<=")\s*:\s*)(?:"([^"\n]*)"|([^\s"';&,]+))""")
VAGUE = ("key", "auth")  # as in sort_key=name
IN_ADDRESS = re.compile(r"://([^/\s:@]*):([^/\s]+)@")
IN_PGPASS = re.compile(r"(?m)^[^\s:=]+:(?:\d+|\*):[^\s:]+:([^\s:]+):(\S+)")
NO_PASSWORD = re.compile(rf"{SECRET_WORD}|\$\{{.*|\./.*|/[^A-Z]*|/.*\.\w+")  # a variable or a path too
LONG_WORD = re.compile(r"[\w+-]{16,}")
MIXED_RUN = re.compile(r"(?i)(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{10}")
LETTER_BESIDE_DIGIT = re.compile(r"(?i)[a-z](?=\d)|\d(?=[a-z])")
NAME_IN_CODE = re.compile(r"[a-z]+|[a-z][a-z\d]*(_[a-z\d]+)+")


class Secrets(Guard):
    """As a guard, it masks each result before the model gets it."""

    def __init__(self, keys: Iterable[str], folder: Path | None = None) -> None:
        self.keys, self.folder = tuple(keys), folder
        self.values: set[str] = set()  # a value stays secret after its file has changed
        self.look()

    def look(self) -> None:
        if self.folder:
            paths = [f"{self.folder}/.git/config", *(item.path for _, item in walk(self.folder))]
            for path in map(Path, filter(has_secret_name, paths)):
                with suppress(OSError):
                    if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                        text = path.read_text("utf-8-sig", "replace").replace("\0", "")  # UTF-16 has NULs
                        self.values.update(secret_values(text))

    def hide(self, text: str) -> str:
        text = KEY_BLOCK.sub(MASK, hide(text, self.keys))
        for value in sorted(self.values, key=len, reverse=True):
            if value in text:  # a short password may be a part of an ordinary word
                edges = ("", "") if len(value) >= 12 else (r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])")
                text = re.sub(re.escape(value).join(edges), MASK, text)
        return text

    def after(self, call: Call, result: Result) -> Result:
        if result.changed:
            self.look()  # a script may have made a new secret, and printed it
        return replace(result, text=self.hide(result.text), summary=self.hide(result.summary))


def secret_values(text: str) -> Iterator[str]:
    """A secret file also holds ordinary values, such as a port. To mask those would spoil other text."""
    settings = [(name, "".join(spellings)) for name, *spellings in SETTING.findall(text)]
    inner = [(name, "".join(spellings)) for name, *spellings in INNER_SETTING.findall(text)]
    logins = IN_ADDRESS.findall(text) + IN_PGPASS.findall(text)
    values = {value for name, value in settings if _is_password(name, value)}
    values |= {value for name, value in inner if name not in VAGUE or not NAME_IN_CODE.fullmatch(value)}
    values |= {password for _, password in logins}
    # A password that is also the user's name, such as "postgres", is ordinary.
    values -= {value for name, value in settings if not re.search(SECRET_WORD, name.lower())}
    for value in values - {user for user, _ in logins}:
        if len(value) >= SHORTEST_PASSWORD and not NO_PASSWORD.fullmatch(value):
            yield from (value, repr(value)[1:-1])  # a traceback may show it with escapes
    for value in [value for _, value in settings] or [text]:
        yield from filter(_looks_random, LONG_WORD.findall(value))


def _is_password(name: str, value: str) -> bool:
    is_mixed = len(value) >= 8 and re.search(r"\d", value) and re.search("[A-Za-z]", value)
    may_be_one = is_mixed and "/" not in value and not NAME_IN_CODE.fullmatch(value)
    return bool(SECRET_NAME.search(name) or (SECRET_IN_NAME.search(name) and may_be_one))


def _looks_random(word: str) -> bool:
    """A name such as text-embedding-3-small has digits too, but it hardly mixes them with its letters."""
    return bool(MIXED_RUN.search(word)) or len(LETTER_BESIDE_DIGIT.findall(word)) >= 4
