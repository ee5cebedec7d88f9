"""Credentials. A caller gives an id and the model types placeholders, so neither of them sees a value."""

import html
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from extensions.browser_agent.browser.hosts import Hosts
from extensions.browser_agent.json_model import HostList, JsonModel, Version
from functions.errors import ToolError
from runtime.outcome import AgentError

PLACEHOLDER = re.compile(r"\{\{ *([\w-]+) *\}\}")
SHORT_WORD = 8  # a shorter value made of letters, such as "al", is hidden only where it stands as a word
# These name an account and are no secret in an address, where "admin" is an ordinary word.
USER_NAMES = ("username", "user", "login", "email", "identifier")
ADDRESS = r"(?:https?://|(?<=/url: )|(?<![\w/<])/)\S+"
BROKEN = "credentials_unreadable"

ValueName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Value = Annotated[str, Field(pattern=r"\S")]


class Credential(JsonModel):
    kind: str = "username-password"
    hosts: HostList
    values: dict[ValueName, Value] = Field(repr=False, min_length=1)
    sign_in_url: str | None = None  # for a site that does not lead visitors there by itself

    @field_validator("hosts")
    @classmethod
    def _bound(cls, hosts: list[str]) -> list[str]:
        if any(rule.host == "*" for rule in Hosts(hosts).rules):
            raise ValueError("a credential must be bound to named hosts, not to *")
        return hosts

    @property
    def placeholders(self) -> str:
        return ", ".join(map(placeholder, self.values))

    @property
    def secrets(self) -> dict[str, str]:
        return {name: value for name, value in self.values.items() if not _is_user_name(name)}

    def name_of_user(self) -> str:
        if name := next(filter(_is_user_name, self.values), None):
            return name
        raise ToolError('the credential has no value called "username".')

    def name_of_password(self) -> str:
        names = [name for name in self.secrets if name.lower() == "password"] or list(self.secrets)
        if len(names) != 1:
            raise ToolError('the credential has no value called "password".')
        return names[0]

    def fill(self, text: str, page_url: str) -> str:
        """The text with its placeholders filled in, if the page is on one of this credential's hosts."""
        if unknown := [name for name in PLACEHOLDER.findall(text) if name not in self.values]:
            raise ToolError(f"there is no {placeholder(unknown[0])}. The credential has {self.placeholders}.")
        if not Hosts(self.hosts).allow_url(page_url):
            raise ToolError(f"this credential may be typed only on {', '.join(self.hosts)}, not here.")
        return PLACEHOLDER.sub(lambda match: self.values[match[1]], text)


def _is_user_name(name: str) -> bool:
    return re.sub("[_-]", "", name).lower() in USER_NAMES


def placeholder(name: str) -> str:
    return "{{" + name + "}}"


class CredentialFile(JsonModel):
    version: Version = 1
    tenants: dict[str, dict[str, Credential]]


@dataclass(frozen=True)
class CredentialStore:
    """Reads its sources at each task, so a password can be changed without a restart."""

    inline: str = field(default="", repr=False)
    file: Path | None = None

    def resolve(self, tenant: str, credential_id: str) -> Credential:
        for source in self.read_all():
            if credential := source.tenants.get(tenant, {}).get(credential_id):
                return credential
        problem = f'There is no credential "{credential_id}" for the tenant {tenant}. Check credentialId.'
        raise AgentError(problem, status="unknown_credential")

    def read_all(self) -> list[CredentialFile]:
        texts = {"BROWSER_AGENT_CREDENTIALS": self.inline} if self.inline else {}
        texts |= {"BROWSER_AGENT_CREDENTIALS_FILE": _read_private(self.file)} if self.file else {}
        return [CredentialFile.read(text, setting, BROKEN) for setting, text in texts.items()]


def _read_private(path: Path) -> str:
    try:
        if os.stat(path).st_mode & 0o077:
            raise AgentError(f"Others can read or change {path}. Run: chmod 600 {path}", status=BROKEN)
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise AgentError(f"Cannot read BROWSER_AGENT_CREDENTIALS_FILE: {reason}.", status=BROKEN) from None


class Scrubber:
    """Puts placeholders back wherever a site repeats a value: in its text, a link or an error.

    It is the second protection. The first is that a field which got a credential is masked in snapshots.
    """

    def __init__(self, values: Mapping[str, str], hosts: Iterable[str] = ()) -> None:
        # Our own marks are kept, or a value such as "e1" would spoil them.
        marks = [r"\[ref=d\d+(?:f\d+)?e\d+\]", *(re.escape(placeholder(name)) for name in values)]
        addresses = [ADDRESS, *(re.escape(host) for host in Hosts(hosts).names if "." in host)]
        secrets = {name: value for name, value in values.items() if not _is_user_name(name)}
        user_names = {name: value for name, value in values.items() if _is_user_name(name)}
        self._hide_secrets = _replacer(secrets, kept=marks)
        self._hide_user_names = _replacer(user_names, kept=marks + addresses)

    def __call__(self, text: str) -> str:
        return self._hide_user_names(self._hide_secrets(text))


def _replacer(values: Mapping[str, str], kept: list[str]) -> Callable[[str], str]:
    """A function that turns each value into its placeholder, except inside a match of a `kept` pattern."""
    names = sorted(values, key=lambda name: -len(values[name]))  # one may contain another
    groups = ["|".join(kept), *(_spellings(values[name]) for name in names)]
    pattern = re.compile("|".join(f"({group})" for group in groups), re.IGNORECASE)

    def replacement(match: re.Match[str]) -> str:
        group = match.lastindex or 1
        return match[0] if group == 1 else placeholder(names[group - 2])

    return partial(pattern.sub, replacement) if names else str


def _spellings(value: str) -> str:
    """A pattern for the value as YAML, JSON, HTML or a URL would write it."""
    codes = [code for blank in {" ", *filter(str.isspace, value)} for code in _codes_of(blank)]
    space = "(?:" + "|".join([r"\s", r"\+", r"\\+[nrt]", *codes]) + ")+"
    pattern = space.join("".join(map(_spellings_of_character, word)) for word in value.split())
    if len(value) < SHORT_WORD and value.isascii() and value.isalpha():
        return rf"(?:(?<![a-z])|(?<=%[\da-f]{{2}})|(?<=\\[nrt])){pattern}(?![a-z])"
    return pattern


def _spellings_of_character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    entity = [html.escape(character)] if character in "&<>\"'" else []
    escaped = r"\\{0,7}" + ("''?" if character == "'" else re.escape(character))
    is_dropped = character in "\u200b\u00ad"  # by snapshots
    return f"(?:{'|'.join([*_codes_of(character), *entity, escaped])}){'?' if is_dropped else ''}"


def _codes_of(character: str) -> list[str]:
    return [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode()),
        "".join(rf"\\+u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split()),
        f"&#{ord(character)};",
    ]
