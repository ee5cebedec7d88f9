"""Finds the values that are secret in the text of a secret file, such as .env."""

import re
from collections.abc import Iterator

SHORTEST_PASSWORD = 6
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
