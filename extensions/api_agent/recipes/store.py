"""Defines a recipe, and stores each one as a file in a folder named after its owner's hash."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Literal

from google.genai import types
from pydantic import TypeAdapter

from extensions.api_agent.answering.session import Session
from extensions.api_agent.answering.steps import SQL, Step
from extensions.api_agent.apis.schema_cache import Api
from extensions.api_agent.network.target import slug
from extensions.api_agent.recipes.templates import parameters_in, pattern_of
from extensions.api_agent.sql.sql_text import render_sql
from extensions.common.declarations import argument, declare
from functions.errors import ToolError
from functions.text import write_atomically
from runtime.runs.files import make_private_folder

FORMAT, FORMAT_VERSION = "agent-smith-recipe", 3  # version 2 added `paging`, and 3 a parameter's `sql`
LONGEST_NAME = 60
AS_CSV = "return_directly"
RESERVED_NAMES = ("r_query", "r_execute")  # the fixed tools of an API that is named "r"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Literal["string", "integer", "number", "boolean", "array"]
    value: Any  # the value in the original question, which is also the default
    description: str = ""
    sql: str = ""  # if this is set, it finds the value in the earlier tables, and the caller gives none

    def look_up(self, session: Session, values: dict[str, Any]) -> Any:
        found = session.look_up(sql := render_sql(self.sql, values))
        if not found or (len(found) > 1 and self.type != "array"):
            raise ToolError(f"The earlier steps found {len(found)} values for {self.name}, with: {sql}")
        return found if self.type == "array" else found[0]

    @property
    def schema(self) -> dict[str, Any]:
        schema = argument(self.type, self.description) | {"default": self.value}
        if self.type == "array":
            kinds = {str: "string", bool: "boolean", int: "number", float: "number"}
            first = self.value[0] if isinstance(self.value, list) and self.value else ""
            schema["items"] = {"type": kinds.get(type(first), "string")}
        return schema


@dataclass(frozen=True)
class Recipe:
    """This is a stored format (docs/api.md), with all the classes in it. Add fields, but change none."""

    name: str
    description: str
    parameters: list[Parameter]
    steps: list[Step]
    schema_hash: str
    format: str = FORMAT
    version: int = FORMAT_VERSION

    @property
    def declaration(self) -> types.FunctionDeclaration:
        arguments = {parameter.name: parameter.schema for parameter in self.parameters if not parameter.sql}
        arguments[AS_CSV] = argument("boolean", "True returns the rows as CSV instead of JSON.")
        return declare(self.name, self.description, **arguments)

    @property
    def defaults(self) -> dict[str, Any]:
        return {parameter.name: parameter.value for parameter in self.parameters}

    @property
    def templates(self) -> list[Step]:
        """Everything that can use a parameter."""
        return [*self.steps, *(Step(SQL, {"sql": p.sql}) for p in self.parameters if p.sql)]

    def first_looked_up_in(self, step: Step) -> list[Parameter]:
        earlier = takewhile(lambda other: other is not step, self.steps)
        names = parameters_in([step]) - parameters_in(list(earlier))
        return [parameter for parameter in self.parameters if parameter.sql and parameter.name in names]


RECIPE = TypeAdapter(Recipe)


class RecipeStore:
    """A file's modification time records its last use. So a restart does not forget which is oldest."""

    def __init__(self, folder: Path, size: int, warn: Callable[[str], None]) -> None:
        self.folder, self.size, self.warn = folder, size, warn
        self._lock = threading.Lock()

    def has_any(self, owner: str) -> bool:
        return any((self.folder / owner).glob("r_*.json"))

    def current(self, api: Api) -> list[Recipe]:
        """Return this caller's recipes that were made for the API's current schema."""
        recipes = []
        for path in sorted((self.folder / api.client.target.owner).glob("r_*.json")):
            try:
                recipes.append(_read(path))
            except ToolError as error:
                self.warn(f"{path.parent}: {error}")
        return [recipe for recipe in recipes if recipe.schema_hash == api.schema.fingerprint]

    def use(self, name: str, api: Api) -> Recipe:
        path = self._path(name, api)
        if name != slug(name) or not os.path.isfile(path):
            raise ToolError(f"There is no recipe {name} for this API and these headers. List the tools.")
        recipe = _read(path)
        if recipe.schema_hash != api.schema.fingerprint:
            raise ToolError(f"The API's schema has changed since {name} was made. Ask the question again.")
        with suppress(OSError):  # a read-only store can still be used
            _mark_used(path)
        return recipe

    def add(self, recipe: Recipe, api: Api) -> Recipe:
        """Save the recipe under a free name and return it. If an equivalent one exists, return that."""
        with self._lock:
            pattern = pattern_of(recipe.templates)
            twins = [other for other in self.current(api) if pattern_of(other.templates) == pattern]
            if twins and twins[0].version == FORMAT_VERSION:
                return self.use(twins[0].name, api)
            stem = f"r_{slug(recipe.name).removeprefix('r_') or 'recipe'}"
            endings = (f"_{number}" if number > 1 else "" for number in count(1))
            names = (stem[: LONGEST_NAME - len(ending)].rstrip("_") + ending for ending in endings)
            # An equivalent recipe from an earlier release is now checked. Its callers keep their names.
            free = next(name for name in names if self._is_free(name, api))
            recipe = replace(twins[0], version=FORMAT_VERSION) if twins else replace(recipe, name=free)
            path = self._path(recipe.name, api)
            make_private_folder(path.parent)
            write_atomically(path, RECIPE.dump_json(recipe, indent=2), 0o600)
            _mark_used(path)
            self._evict()
        return recipe

    def _path(self, name: str, api: Api) -> Path:
        return self.folder / api.client.target.owner / f"{name}.json"

    def _is_free(self, name: str, api: Api) -> bool:
        """A recipe for an older schema may be replaced. A file that cannot be read is never replaced."""
        with suppress(ToolError):
            path = self._path(name, api)
            is_taken = path.exists() and _read(path).schema_hash == api.schema.fingerprint
            return not is_taken and name not in RESERVED_NAMES
        return False

    def _evict(self) -> None:
        used = {}
        for path in self.folder.glob("*/r_*.json"):
            with suppress(OSError, ToolError):
                _read(path)  # this raises for a newer release's file, which we must not delete
                used[path] = path.stat().st_mtime_ns
        for path in sorted(used, key=used.__getitem__, reverse=True)[self.size :]:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # this succeeds only if the folder is empty


def _mark_used(path: Path) -> None:
    os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock is too coarse to order two uses


def _read(path: Path) -> Recipe:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError(record["format"])
        if record["version"] > FORMAT_VERSION:
            raise ToolError(f"The recipe {path.stem} was saved by a newer Agent Smith. Upgrade to use it.")
        recipe = RECIPE.validate_python(record)
        if not recipe.steps or not parameters_in(recipe.templates) <= recipe.defaults.keys():
            raise ValueError("its steps do not fit its parameters")
        return replace(recipe, name=path.stem)
    except (OSError, ValueError, LookupError, TypeError):
        raise ToolError(f"The recipe {path.stem} is damaged. Delete its file, and ask again.") from None
