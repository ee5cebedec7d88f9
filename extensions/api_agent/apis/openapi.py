"""Reads OpenAPI 3.0 and 3.1 and Swagger 2.0 into operations, which say how to write each request."""

import json
from dataclasses import dataclass, field

from extensions.api_agent.apis.openapi_document import Document, Endpoint, as_array, as_object, load_document
from extensions.api_agent.apis.openapi_text import describe_operation, describe_type
from extensions.api_agent.apis.parameter_styles import Parameter
from extensions.api_agent.apis.schema_summary import Entry, one_line
from extensions.common.declarations import Json
from functions.errors import ToolError
from functions.text import digest

Fields = dict[str, Parameter]  # how the fields of a form are written, by name
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
COLLECTION_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    parameters: dict[tuple[str, str], Parameter] = field(default_factory=dict)  # by place and name
    bodies: dict[str, Fields] = field(default_factory=dict)  # by each content type that it takes
    limits: dict[str, list[object]] = field(default_factory=dict)  # each parameter's default and maximum


@dataclass(frozen=True)
class RestSchema:
    fingerprint: str
    entries: list[Entry]
    operations: list[Operation]
    servers: list[str]  # these may be relative to the document's own address

    def find(self, method: str, path: str) -> Operation:
        """The path may be a template or filled in. Documents omit operations, so unknown ones pass too."""
        found = [op for op in self.operations if op.method == method and _fits(op.path, path)]
        return min(found or [Operation(method, path)], key=lambda op: (op.path != path, op.path.count("{")))


def _fits(template: str, path: str) -> bool:
    expected, given = template.strip("/").split("/"), path.strip("/").split("/")
    return len(expected) == len(given) and all(
        "{" in a or a == b for a, b in zip(expected, given, strict=True)
    )


def read_openapi(data: bytes) -> RestSchema:
    try:
        return _schema(load_document(data))
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolError(f"The document at X-Target-URL is malformed: {one_line(str(error))}") from None


def _schema(document: Document) -> RestSchema:
    operations, entries = [], []
    for endpoint in document.endpoints():
        operation = _operation(document, endpoint)
        operations.append(operation)
        entries.append(describe_operation(document, endpoint, operation.bodies))
    entries += [describe_type(document, name, node) for name, node in document.named_types.items()]
    fingerprint = digest(json.dumps(document.root, sort_keys=True).encode())
    return RestSchema(fingerprint, entries, operations, document.servers())


def _operation(document: Document, endpoint: Endpoint) -> Operation:
    parameters = [_parameter(document, p) for p in endpoint.parameters if "name" in p and "in" in p]
    bodies = {kind: _form_fields(document, kind, as_object(node)) for kind, node in endpoint.content.items()}
    if document.is_swagger and any(p.place in ("body", "formData") for p in parameters):
        bodies = _swagger_bodies(document, endpoint.node, parameters)
    schemas = {str(p.get("name")): document.follow(p.get("schema", p)) for p in endpoint.parameters}
    limits = {name: [schema.get("default"), schema.get("maximum")] for name, schema in schemas.items()}
    by_name = {(p.place, p.name): p for p in parameters}
    return Operation(endpoint.method, endpoint.path, by_name, bodies, limits)


def _swagger_bodies(document: Document, node: Json, parameters: list[Parameter]) -> dict[str, Fields]:
    offered = [str(kind) for kind in as_array(node.get("consumes") or document.root.get("consumes"))]
    fields = {parameter.name: parameter for parameter in parameters if parameter.place == "formData"}
    if any(parameter.is_file for parameter in fields.values()):
        offered = [MULTIPART]
    elif fields:
        offered = [kind for kind in offered if kind.startswith((FORM, MULTIPART))] or [FORM]
    return dict.fromkeys(offered, fields)


def _form_fields(document: Document, content_type: str, media: Json) -> Fields:
    if not content_type.startswith((FORM, MULTIPART)):
        return {}
    schema, encodings = document.follow(media.get("schema")), as_object(media.get("encoding"))
    properties: Json = {}
    for part in (schema, *map(document.follow, as_array(schema.get("allOf")))):
        properties |= as_object(part.get("properties"))
    fields = {}
    for name in properties | encodings:
        encoding, value = as_object(encodings.get(name)), document.follow(properties.get(name))
        if encoding.keys() & {"style", "explode", "allowReserved"}:
            fields[name] = _parameter(document, encoding | {"name": name, "in": "formData"})
            continue
        value = document.follow(value.get("items", value))
        is_file = value.get("format") == "binary" or "contentMediaType" in value
        kinds = str(encoding.get("contentType") or value.get("contentMediaType") or "")
        first_kind = kinds.partition(",")[0]
        fields[name] = Parameter(name, "formData", style="", content_type=first_kind, is_file=is_file)
    return fields


def _parameter(document: Document, node: Json) -> Parameter:
    name, place = str(node["name"]), str(node["in"])
    style = "simple" if place in ("path", "header") else "form"
    if node.get("type") == "file":
        return Parameter(name, place, style="", is_file=True)
    if document.is_swagger:
        form = str(node.get("collectionFormat", "csv"))
        return Parameter(name, place, COLLECTION_STYLES.get(form, style), form == "multi")
    if content := as_object(node.get("content")):
        return Parameter(name, place, style="", content_type=next(iter(content)))
    style = str(node.get("style", style))
    explode = bool(node.get("explode", style == "form"))
    return Parameter(name, place, style, explode, bool(node.get("allowReserved")))
