"""Reads a YAML file and checks it. Each mistake is reported with its file, its line and a suggestion."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from runtime.outcome import AgentError
from runtime.settings import Settings

VERSION = 1
Place = tuple[str | int, ...]  # the keys and list positions that lead to a value
Findings = Iterator[tuple[Place, str]]  # messages, each about one place in a file

# Text that is pasted from a web page often has these. They look like spaces, but YAML reads them as text.
NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")
MISTYPED_LIST = re.compile("[\u2013\u2014\u2022] |-\\S.* -")
SYNTAX_ADVICE = (
    "Check the indentation and the space after each key's colon, "
    "and put quotes around text that holds a colon or starts with a symbol."
)
TYPE_ADVICE = {
    "string_type": "should be text. Put quotes around it if it holds a colon, or looks like a number.",
    "string_too_short": "is empty. Fill it in, or remove it.",
    "too_short": "is empty. Add at least one item.",
    "list_type": 'should be a list. Put each item on a line of its own, after "- ".',
    "model_type": 'should hold lines of the form "key: value". Check the indentation and the colons.',
    "missing": "is missing. Add it.",
    "invalid_key": "has a key that is not a word. Check the indentation and the colons.",
}


def _digits_as_text(value: Any) -> Any:
    # Other numbers and dates must be in quotes, because YAML would read 1.10 as 1.1.
    return str(value) if type(value) is int else value


def as_list(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    if isinstance(value, str) and MISTYPED_LIST.match(value):  # YAML has joined its lines into one text
        raise ValueError('each item of a list starts with a plain hyphen and a space, "- ".')
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, Field(min_length=1), BeforeValidator(_digits_as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]


class Section(BaseModel):
    # A group of keys in a YAML file. A key that the class does not list is a mistake.
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key: value for key, value in given.items() if value is not None or key not in cls.model_fields
        }


S = TypeVar("S", bound=Section)


class FileMistakes(AgentError):
    def __init__(self, *mistakes: str) -> None:
        super().__init__("\n".join(mistakes), status="invalid")


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any  # ruamel's own dicts and lists, which know their line numbers

    @classmethod
    def read(cls, path: Path, draft: str = "") -> Self:
        """A `draft` is the text of a file that has not been written yet."""
        text = NO_BREAK_SPACES.sub(" ", draft or _text_of(path))
        try:
            return cls(path, YAML().load(text))
        except MarkedYAMLError as error:
            raise FileMistakes(_syntax_mistake(path, text, error)) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            problem = "there is a control character here. Remove it, and save the file as UTF-8."
            raise FileMistakes(f"{path}:{line}: {problem}") from None
        except (ValueError, TypeError, RecursionError) as error:  # such as the date 2026-13-45
            raise FileMistakes(f"{path}: a value cannot be read ({error}). Put quotes around it.") from None

    def parse(self, model: type[S], variables: Settings | None = None) -> S:
        if self.data is None:
            raise FileMistakes(
                f"{self.path}:1: the file is empty. Its keys are: {', '.join(model.model_fields)}."
            )
        version = self.data.get("version") if isinstance(self.data, dict) else None
        if isinstance(version, int) and version > VERSION:
            problem = f"this file has format version {version}, and this release reads up to {VERSION}."
            raise FileMistakes(self.mistake(("version",), f"{problem} Upgrade Agent Smith."))
        try:
            return model.model_validate(self.data, context=variables)
        except ValidationError as error:
            found = sorted(error.errors(), key=lambda details: self.line_of(details["loc"]))
            raise FileMistakes(*(self.mistake(one["loc"], _explain(one, model)) for one in found)) from None

    def mistake(self, place: Place, problem: str) -> str:
        return f"{self.path}:{self.line_of(place)}: {problem}"

    def messages(self, findings: Iterable[tuple[Place, str]]) -> tuple[str, ...]:
        return tuple(self.mistake(place, text) for place, text in findings)

    def line_of(self, place: Place) -> int:
        """Return the line of a value. For a missing value, return the line of the section around it."""
        node, line = self.data, 0
        for step in place:
            positions = getattr(getattr(node, "lc", None), "data", None) or {}
            if step not in positions:
                break
            node, line = node[step], positions[step][0]
        return line + 1


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = 'this is not UTF-8 (Windows also saves as "Unicode" or "ANSI"). Save it again as UTF-8.'
        raise FileMistakes(f"{path}:{line}: {problem}") from None
    except OSError as error:
        misnamed = (path.with_name(name) for name in (f"{path.name}.txt", f"{path.stem}.yml") if path.name)
        found = next(filter(Path.is_file, misnamed), None)
        advice = f"Rename {found.name} to {path.name}." if found else "Check the path."
        raise FileMistakes(f"{path}: {error.strerror}. {advice}") from None


def _syntax_mistake(path: Path, text: str, error: MarkedYAMLError) -> str:
    lines = text.split("\n")
    line = min(error.problem_mark.line, len(lines) - 1)
    if isinstance(error, DuplicateKeyError):
        key = lines[line][error.problem_mark.column :].partition(":")[0]
        return f'{path}:{line + 1}: the key "{key}" is given twice. Merge the two, or remove one.'
    if "\t" in lines[line]:
        return f"{path}:{line + 1}: this line has a tab, where YAML takes only spaces. Replace it."
    if lines[line].startswith("```"):
        return f"{path}:{line + 1}: this is a Markdown code fence. Remove it, and the one at the end."
    if "escape" in str(error.problem):
        return f"{path}:{line + 1}: a backslash in double quotes starts an escape. Use single quotes."
    if error.context_mark and "scanning" in str(error.context):  # an open quote, or a key with no colon
        line = error.context_mark.line
    return f"{path}:{line + 1}: this is not valid YAML ({error.problem}). {SYNTAX_ADVICE}"


def _explain(details: ErrorDetails, model: type[Section]) -> str:
    keys = tuple(step for step in details["loc"] if isinstance(step, str))
    kind, name = details["type"], ".".join(keys) or "the file"
    if kind == "extra_forbidden":
        return _unknown_key(keys, model)
    if keys == ("version",) and kind == "literal_error":
        return f"version must be the number {VERSION}, without quotes."
    if kind == "literal_error":
        choices = re.findall(r"\w+", details["ctx"]["expected"].replace(" or ", " "))
        return f"{name} cannot be {details['input']!r}. {suggest(str(details['input']), choices)}"
    if kind == "value_error":
        return f"{name}: {details['ctx']['error']}"
    return f"{name} {TYPE_ADVICE.get(kind) or details['msg'].removeprefix('Input ') + '.'}"


def _unknown_key(keys: tuple[str, ...], model: type[Section]) -> str:
    sections, key = dict(_sections(model)), keys[-1]
    parents = [".".join(place) for place, section in sections.items() if key in section.model_fields]
    if parents:
        where = " or ".join(f'under "{parent}:"' if parent else "at the top level" for parent in parents)
        return f"the key {key!r} does not belong here. It goes {where}."
    return f"unknown key {key!r}. {suggest(key, sections[keys[:-1]].model_fields)}"


def _sections(kind: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], type[Section]]]:
    if isinstance(kind, type) and issubclass(kind, Section):
        yield place, kind
        for name, field in kind.model_fields.items():
            yield from _sections(field.annotation, (*place, name))
    for inner in get_args(kind):
        yield from _sections(inner, place)


def suggest(given: str, choices: Collection[str]) -> str:
    close = get_close_matches(given.lower(), choices, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(choices)}."


def to_yaml(data: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1000
    yaml.dump(data, text)
    return text.getvalue()
