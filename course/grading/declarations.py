"""Builds name their functions and arguments differently, so we read the names from their declarations."""

import re
from dataclasses import dataclass

from course.running.scripted_model import schema_of, type_of
from runtime.models.script import Json

Call = tuple[str, Json]
# For each lesson: the course's name for its function, and a pattern that finds other names for it.
FUNCTIONS = {
    "running": ("run_python_file", r"run|exec"),
    "writing": ("write_file", r"write|save"),
    "reading": ("get_file_content", r"content|read"),
    "listing": ("get_files_info", r"info|list|^ls|files"),
}
WORKING_DIRECTORY = re.compile(r"(?i)work|^cwd$")


@dataclass(frozen=True)
class Function:
    name: str
    properties: dict[str, Json]

    def parameter(self, pattern: str) -> str | None:
        own = (name for name in self.properties if not WORKING_DIRECTORY.search(name))
        return next((name for name in own if re.search(pattern, name, re.IGNORECASE)), None)

    @property
    def path(self) -> str | None:
        return self.parameter(r"path|dir|folder|file(?!.*content)|script|name") or self.parameter("")

    @property
    def arguments(self) -> str | None:
        return self.parameter(r"arg|param")

    def call(self, path: str, content: str | None = None, argument: str | None = None) -> Call:
        args: Json = {self.path: path} if self.path else {}
        if content is not None:
            args[self.parameter(r"^(?!old).*(content|text|data|code|body)") or "content"] = content
        if argument is not None and self.arguments:
            args[self.arguments] = in_the_shape_of(self.properties[self.arguments], argument)
        return self.name, args


def in_the_shape_of(schema: Json, text: str) -> object:
    """The text as a model would send it for this parameter: by itself, in a list, or in an object."""
    if type_of(schema) == "ARRAY":
        return [in_the_shape_of(schema.get("items") or {}, text)]
    if type_of(schema) == "OBJECT":
        return {
            name: in_the_shape_of(inner, text) for name, inner in (schema.get("properties") or {}).items()
        }
    return text


def functions_by_lesson(declarations: list[Json]) -> dict[str, Function]:
    declared = {str(it.get("name")): schema_of(it).get("properties") or {} for it in declarations}
    found = {
        lesson: Function(name, declared.pop(name))
        for lesson, (name, _) in FUNCTIONS.items()
        if name in declared
    }
    for lesson, (_, pattern) in FUNCTIONS.items():
        name = next((name for name in declared if re.search(pattern, name, re.IGNORECASE)), None)
        if name and lesson not in found:
            found[lesson] = Function(name, declared.pop(name))
    return {
        lesson: found[lesson] for lesson in reversed(FUNCTIONS) if lesson in found
    }  # in the lessons' order


def undeclared_function(name: str, code: str) -> Function:
    """A function as the course defines it, for call_directly.py. Some courses give a script no arguments."""
    properties: dict[str, Json] = {"path": {}}
    if re.search(rf"def {name}\([^)]*arg", code):
        properties["arguments"] = {"type": "array"}
    return Function(name, properties)
