"""Reads OpenAPI 3.0 and 3.1 and Swagger 2.0 into operations, and into text for the model."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from extensions.api_agent.apis.parameter_styles import Parameter, as_text
from extensions.api_agent.apis.schema_summary import Entry, one_line
from extensions.api_agent.network.client import clip
from extensions.api_agent.network.target import METHODS
from functions.errors import ToolError
from functions.text import digest, encodable

Json = dict[str, Any]
Fields = dict[str, Parameter]  # how the fields of a form are written, by name
FORM, MULTIPART, JSON = "application/x-www-form-urlencoded", "multipart/form-data", "application/json"
COLLECTION_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
NAMED_TYPE = re.compile(r"#/(?:components/schemas|definitions)/([^/]+)")
DEEPEST_TYPE, LONGEST_REFERENCE_CHAIN, LONGEST_EXPANDED_YAML = 6, 20, 100_000_000


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    parameters: dict[tuple[str, str], Parameter] = field(default_factory=dict)  # by place and name
    bodies: dict[str, Fields] = field(default_factory=dict)  # by each content type that it takes


@dataclass(frozen=True)
class RestSchema:
    fingerprint: str
    entries: list[Entry]
    operations: list[Operation]
    servers: list[str]  # these may be relative to the document's own address

    def find(self, method: str, path: str) -> Operation:
        """The path may be a template or filled in. Documents omit operations, so unknown ones pass too."""
        found = [op for op in self.operations if op.method == method and _fits(op.path, path)]
        return min(
            found, key=lambda op: (op.path != path, op.path.count("{")), default=Operation(method, path)
        )


def _fits(template: str, path: str) -> bool:
    expected, given = template.strip("/").split("/"), path.strip("/").split("/")
    return len(expected) == len(given) and all(
        "{" in a or a == b for a, b in zip(expected, given, strict=True)
    )


def read_openapi(data: bytes) -> RestSchema:
    try:
        root = _decode(data)
        if not isinstance(root, dict) or not re.match(
            r"[23]\b", str(root.get("openapi", root.get("swagger")))
        ):
            raise ToolError(
                "X-Target-URL is not an OpenAPI 3 or Swagger 2 document. It must be the JSON or YAML file "
                "itself (often /openapi.json), not the API's address or its documentation page."
            )
        return Document(root).schema()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolError(
            f"The OpenAPI document at X-Target-URL is malformed: {one_line(str(error))}"
        ) from None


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
        raise ValueError(
            "it is neither JSON nor YAML" + (f" (line {mark.line + 1})." if mark else ".")
        ) from None
    # Converting to JSON makes every key a string. YAML aliases can expand hugely, so we watch the size.
    text = bytearray()
    for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(tree):
        text += piece.encode()
        if len(text) > min(LONGEST_EXPANDED_YAML, 100_000 + 100 * len(data)):
            raise ValueError("its YAML aliases expand too far.")
    return json.loads(text)


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _array(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@dataclass
class Document:
    root: Json

    @property
    def is_swagger(self) -> bool:
        return "openapi" not in self.root

    def schema(self) -> RestSchema:
        read = list(self.operations())
        named = _object(self.root.get("components")).get("schemas") or self.root.get("definitions")
        types = [Entry(name, self.definition(name, node)) for name, node in _object(named).items()]
        entries = [Entry(e.name, encodable(e.text), e.group) for e in [*(entry for _, entry in read), *types]]
        fingerprint = digest(json.dumps(self.root, sort_keys=True).encode())
        return RestSchema(fingerprint, entries, [operation for operation, _ in read], self.servers())

    def servers(self) -> list[str]:
        if self.is_swagger:
            host, path = self.root.get("host"), "/" + str(self.root.get("basePath") or "").lstrip("/")
            schemes = [f"{name}:" for name in ("https", "http") if name in _array(self.root.get("schemes"))]
            return [f"{scheme}//{host}{path}" for scheme in schemes or [""]] if host else [path]
        places = [self.root, *map(_object, _object(self.root.get("paths")).values())]
        urls = []
        for server in map(
            _object, next(filter(None, (_array(place.get("servers")) for place in places)), [])
        ):
            url = str(server.get("url") or "/")
            for name, variable in _object(server.get("variables")).items():
                url = url.replace(f"{{{name}}}", str(_object(variable).get("default", "")))
            urls.append(url)
        return urls or ["/"]

    def follow(self, start: Any) -> Json:
        """Return what a local $ref points to. A remote, broken or circular $ref is left as it is."""
        node = _object(start)
        for _ in range(LONGEST_REFERENCE_CHAIN):
            reference = node.get("$ref")
            if not isinstance(reference, str) or not reference.startswith("#/"):
                break
            found: Any = self.root
            for step in unquote(reference).split("/")[1:]:
                children = {str(i): item for i, item in enumerate(_array(found))} or _object(found)
                found = children.get(step.replace("~1", "/").replace("~0", "~"))
            if not isinstance(found, dict):
                break
            node = found | {key: value for key, value in node.items() if key != "$ref"}
        return node

    def operations(self) -> Iterator[tuple[Operation, Entry]]:
        for path, item in _object(self.root.get("paths")).items():
            item = self.follow(item)
            for method, node in item.items():
                if method.upper() in METHODS and isinstance(node, dict) and not path.startswith("x-"):
                    declared = map(
                        self.follow, _array(item.get("parameters")) + _array(node.get("parameters"))
                    )
                    # An operation's own parameter replaces its path's.
                    unique = {(p.get("in"), p.get("name"), p.get("$ref")): p for p in declared}
                    yield self.operation(method.upper(), path, node, list(unique.values()))

    def operation(self, method: str, path: str, node: Json, declared: list[Json]) -> tuple[Operation, Entry]:
        name = f"{method} {path}"
        summary = one_line(node.get("summary") or node.get("description") or node.get("operationId"))
        lines = [f"{name}  {summary}{' (deprecated)' if node.get('deprecated') else ''}".strip()]
        if node.get("summary") and (description := one_line(node.get("description"), 300)) not in (
            "",
            summary,
        ):
            lines.append(f"  {description}")
        lines += [f"  {self.parameter_line(parameter)}" for parameter in declared]

        parameters = [self.parameter(p) for p in declared if "name" in p and "in" in p]
        content = _object(self.follow(node.get("requestBody")).get("content"))
        bodies = {kind: self.form_fields(kind, _object(media)) for kind, media in content.items()}
        if self.is_swagger and any(p.place in ("body", "formData") for p in parameters):
            bodies = self.swagger_bodies(node, parameters)
        if content:
            lines.append(
                f"  body: {self.type_text(_object(content[_preferred(list(content))]).get('schema'))}"
            )
        if bodies.keys() - {JSON}:
            lines.append(f"  body types: {', '.join(bodies)}")
        if returns := self.returned(_object(node.get("responses"))):
            lines.append(f"  returns: {self.type_text(returns)}")

        operation = Operation(method, path, {(p.place, p.name): p for p in parameters}, bodies)
        group = next(iter(_array(node.get("tags"))), None) or path.strip("/").partition("/")[0] or "/"
        return operation, Entry(name, "\n".join(lines), str(group))

    def swagger_bodies(self, node: Json, parameters: list[Parameter]) -> dict[str, Fields]:
        offered = [str(kind) for kind in _array(node.get("consumes") or self.root.get("consumes"))]
        fields = {parameter.name: parameter for parameter in parameters if parameter.place == "formData"}
        if any(parameter.is_file for parameter in fields.values()):
            offered = [MULTIPART]
        elif fields:
            offered = [kind for kind in offered if kind.startswith((FORM, MULTIPART))] or [FORM]
        return dict.fromkeys(offered, fields)

    def form_fields(self, content_type: str, media: Json) -> Fields:
        if not content_type.startswith((FORM, MULTIPART)):
            return {}
        schema, encodings = self.follow(media.get("schema")), _object(media.get("encoding"))
        properties: Json = {}
        for part in (schema, *map(self.follow, _array(schema.get("allOf")))):
            properties |= _object(part.get("properties"))
        fields = {}
        for name in properties | encodings:
            encoding, value = _object(encodings.get(name)), self.follow(properties.get(name))
            if encoding.keys() & {"style", "explode", "allowReserved"}:
                fields[name] = self.parameter(encoding | {"name": name, "in": "formData"})
                continue
            value = self.follow(value.get("items", value))
            is_file = value.get("format") == "binary" or "contentMediaType" in value
            kinds = str(encoding.get("contentType") or value.get("contentMediaType") or "")
            first_kind = kinds.partition(",")[0]
            fields[name] = Parameter(name, "formData", style="", content_type=first_kind, is_file=is_file)
        return fields

    def returned(self, responses: Json) -> Any:
        status = next((status for status in sorted(responses) if status.startswith("2")), "default")
        response = self.follow(responses.get(status))
        content = _object(response.get("content"))
        return response.get("schema") or _object(content.get(_preferred(list(content)))).get("schema")

    def parameter(self, node: Json) -> Parameter:
        name, place = str(node["name"]), str(node["in"])
        style = "simple" if place in ("path", "header") else "form"
        if node.get("type") == "file":
            return Parameter(name, place, style="", is_file=True)
        if self.is_swagger:
            form = str(node.get("collectionFormat", "csv"))
            return Parameter(name, place, COLLECTION_STYLES.get(form, style), form == "multi")
        if content := _object(node.get("content")):
            return Parameter(name, place, style="", content_type=next(iter(content)))
        style = str(node.get("style", style))
        explode = bool(node.get("explode", style == "form"))
        return Parameter(name, place, style, explode, bool(node.get("allowReserved")))

    def parameter_line(self, node: Json) -> str:
        if "name" not in node:
            return f"parameter {self.type_text(node)}"
        schema = node.get("schema") or _object(next(iter(_object(node.get("content")).values()), node))
        kind = self.type_text(schema.get("schema", schema) if isinstance(schema, dict) else schema)
        label = f"{node['name']}{'' if node.get('required') else '?'}"
        place = {"formData": "body field"}.get(str(node.get("in")), node.get("in"))
        heading = "body" if place == "body" else f"{place} {label}"
        return f"{heading}: {kind}  {one_line(node.get('description'))}".rstrip()

    def definition(self, name: str, node: Any) -> str:
        return f"type {name} = {self.type_text(node)}  {one_line(_object(node).get('description'))}".rstrip()

    def type_text(self, node: Any, depth: int = 0) -> str:
        """A named type is written as its name and has its own entry, so circular types cause no loop."""
        node = _object(node)
        if isinstance(reference := node.get("$ref"), str):
            if named := NAMED_TYPE.fullmatch(reference):
                return unquote(named[1])
            if "$ref" in (found := self.follow(node)) or depth >= DEEPEST_TYPE:
                return f"{reference.rpartition('/')[2]} (reference not followed)"
            return self.type_text(found, depth + DEEPEST_TYPE // 2)
        if depth > DEEPEST_TYPE:
            return "..."
        parts = [self.own_type_text(node, depth + 1)]
        for keyword, link in (("allOf", " & "), ("oneOf", " | "), ("anyOf", " | ")):
            parts.append(link.join(self.type_text(part, depth + 1) for part in _array(node.get(keyword))))
        text = " & ".join(filter(None, parts)) or "any"
        return f"{text} = {clip(as_text(node['default']), 40)}" if "default" in node else text

    def own_type_text(self, node: Json, depth: int) -> str:
        if values := _array(node.get("enum")) or ([node["const"]] if "const" in node else []):
            return clip(" | ".join(json.dumps(value, ensure_ascii=False) for value in values), 500)
        if properties := _object(node.get("properties")):
            required = _array(node.get("required"))
            fields = (
                f"{name}{'' if name in required else '?'}: {self.type_text(child, depth)}"
                for name, child in properties.items()
            )
            return f"{{{', '.join(fields)}}}"
        if "items" in node:
            return f"[{self.type_text(node['items'], depth)}]"
        if _object(node.get("additionalProperties")):
            return f"{{*: {self.type_text(node['additionalProperties'], depth)}}}"
        kinds = " | ".join(map(str, _array(node.get("type")) or [node.get("type", "")]))
        notes = [f"{key} {node[key]}" for key in ("format", "maximum") if key in node]
        return f"{kinds} ({', '.join(notes)})" if notes else kinds


def _preferred(media_types: list[Any]) -> str:
    concrete = [str(kind) for kind in media_types]
    best = next((kind for kind in concrete if "json" in kind), next(iter(concrete), JSON))
    return JSON if JSON in concrete else best
