"""Variables such as ${HOME} in agent.yaml. Each one is filled in, refused, or reported as plain text."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from extensions.yaml_agent.spec.documents import Findings, Place, Text
from runtime.settings import Settings

VARIABLE = re.compile(
    r"""
      \$\$                                                   # one literal dollar sign
    | \$(?P<bare>[A-Za-z_]\w*)                               # $NAME
    | \$\{(?P<name>\w+)(:-(?P<default>[^${}]*))?\}           # ${NAME} or ${NAME:-default}
    | (?P<other>\$[{(].*|\{\{.*|%[A-Za-z_]\w+%)              # the forms of other programs
    """,
    re.VERBOSE,
)
IN_PLAIN_TEXT = re.compile(r"\$\{[^}]+\}|\$[A-Z_]{3,}\b|\{\{[^}]+\}\}")
SECRET_NAME = re.compile(r"(^|_)(API)?(KEY|TOKEN|SECRET|PASSWORD)S?($|_)", re.IGNORECASE)


def fill_variables(text: str, settings: Settings) -> str:
    """Return the text with its variables filled in. Raise ValueError if one of them cannot be."""

    def value_of(match: re.Match[str]) -> str:
        name = match["bare"] or match["name"]
        if match["other"]:
            raise ValueError(f'"{match[0]}" cannot be filled in. Write ${{NAME}} or ${{NAME:-default}}.')
        if not name:
            return "$"
        # These values are shown, saved and sent to the file's server, so none of them may be a key.
        if SECRET_NAME.search(name):
            raise ValueError(f"{name} looks like a secret, so it is not used. A key goes in AGENT_API_KEY.")
        value: str | None = settings.get(name) or match["default"]
        if value is None:
            raise ValueError(f"the variable {name} is not set. Set it, or write $$ for a dollar sign.")
        return value

    return VARIABLE.sub(value_of, text)


def _fill(value: Any, info: ValidationInfo) -> Any:
    return fill_variables(value, info.context or Settings({})) if isinstance(value, str) else value


FilledText = Annotated[Text, BeforeValidator(_fill)]
FilledNumber = Annotated[int, BeforeValidator(_fill, json_schema_input_type=int | str)]


def unfilled_variables(data: Any) -> Findings:
    """Find variables in text for the model. Such text often quotes a script, so we do not change it."""
    for place, text in _texts_in(data, ()):
        if match := IN_PLAIN_TEXT.search(text):
            yield place, f"{match[0]} stays as it is written. Variables are not filled in under this key."


def _texts_in(data: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(data, str):
        yield place, data
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts_in(value, (*place, key))
