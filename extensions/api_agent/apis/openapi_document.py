"""Loads an OpenAPI 3 or Swagger 2 document, and follows the references in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from extensions.api_agent.network.target import METHODS
from extensions.common.declarations import Json
from functions.errors import ToolError

JSON = "application/json"
LONGEST_REFERENCE_CHAIN, LONGEST_EXPANDED_YAML = 20, 100_000_000


@dataclass(frozen=True)
class Endpoint:
    """One method of one path, as the document describes it."""

    method: str
    path: str
    node: Json
    parameters: list[Json]  # its own parameters and those of its path
    content: Json  # its request body, by media type


@dataclass(frozen=True)
class Document:
    root: Json

    @property
    def is_swagger(self) -> bool:
        return "openapi" not in self.root

    @property
    def named_types(self) -> Json:
        components = as_object(self.root.get("components"))
        return as_object(components.get("schemas") or self.root.get("definitions"))

    def servers(self) -> list[str]:
        if self.is_swagger:
            host, path = self.root.get("host"), "/" + str(self.root.get("basePath") or "").lstrip("/")
            schemes = [f"{name}:" for name in ("https", "http") if name in as_array(self.root.get("schemes"))]
            return [f"{scheme}//{host}{path}" for scheme in schemes or [""]] if host else [path]
        places = [self.root, *map(as_object, as_object(self.root.get("paths")).values())]
        lists = [as_array(place.get("servers")) for place in places]
        urls = []
        for server in map(as_object, next(filter(None, lists), [])):
            url = str(server.get("url") or "/")
            for name, variable in as_object(server.get("variables")).items():
                url = url.replace(f"{{{name}}}", str(as_object(variable).get("default", "")))
            urls.append(url)
        return urls or ["/"]

    def follow(self, start: Any) -> Json:
        """Return what a local $ref points to. A remote, broken or circular $ref is left as it is."""
        node = as_object(start)
        for _ in range(LONGEST_REFERENCE_CHAIN):
            reference = node.get("$ref")
            if not isinstance(reference, str) or not reference.startswith("#/"):
                break
            found: Any = self.root
            for step in unquote(reference).split("/")[1:]:
                children = {str(i): item for i, item in enumerate(as_array(found))} or as_object(found)
                found = children.get(step.replace("~1", "/").replace("~0", "~"))
            if not isinstance(found, dict):
                break
            node = found | {key: value for key, value in node.items() if key != "$ref"}
        return node

    def endpoints(self) -> Iterator[Endpoint]:
        for path, item in as_object(self.root.get("paths")).items():
            item = self.follow(item)
            for method, node in item.items():
                if method.upper() in METHODS and isinstance(node, dict) and not path.startswith("x-"):
                    declared = as_array(item.get("parameters")) + as_array(node.get("parameters"))
                    # An operation's own parameter replaces its path's.
                    followed = map(self.follow, declared)
                    unique = {(p.get("in"), p.get("name"), p.get("$ref")): p for p in followed}
                    content = as_object(self.follow(node.get("requestBody")).get("content"))
                    yield Endpoint(method.upper(), path, node, list(unique.values()), content)


def load_document(data: bytes) -> Document:
    root = _decode(data)
    version = root.get("openapi", root.get("swagger")) if isinstance(root, dict) else None
    if not re.match(r"[23]\b", str(version)):
        raise ToolError(
            "X-Target-URL is not an OpenAPI 3 or Swagger 2 document. It must be the JSON or YAML file "
            "itself (often /openapi.json), not the API's address or its documentation page."
        )
    return Document(root)


def _decode(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        if data.lstrip().startswith(b"<"):
            return None
    reader = YAML(typ="safe")
    reader.allow_duplicate_keys = True
    reader.constructor.yaml_constructors = reader.constructor.yaml_constructors | {
        # JSON has no dates, and documents hold examples that only look like one.
        f"tag:yaml.org,2002:{tag}": lambda _, node: node.value
        for tag in ("timestamp", "value")
    }
    try:
        tree = reader.load(data)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 1})" if mark else ""
        raise ValueError(f"it is neither JSON nor YAML{place}.") from None
    # Converting to JSON makes every key a string. YAML aliases can expand hugely, so we watch the size.
    text = bytearray()
    for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(tree):
        text += piece.encode()
        if len(text) > min(LONGEST_EXPANDED_YAML, 100_000 + 100 * len(data)):
            raise ValueError("its YAML aliases expand too far.")
    return json.loads(text)


def as_object(value: Any) -> Json:
    """Real documents have mistakes. A part of the wrong type counts as empty, so the rest stays usable."""
    return value if isinstance(value, dict) else {}


def as_array(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
