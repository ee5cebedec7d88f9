"""A verdict is a value in a JSON object, which we ask for under a schema. Prose is never read as one."""

import json
import re
from contextlib import suppress
from typing import Any

from extensions.common.declarations import Json, object_schema
from extensions.common.model_wrapper import Request, Response, Wrapper
from runtime.arguments import PYTHON_TYPES
from runtime.models.base import BadRequestError, Model


def under_schema(model: Model, fields: Json) -> Model:
    """The model, made to reply with these fields. Name them in the prompt too: a server may ignore this."""
    schema = object_schema(fields, required=list(fields))

    def send(request: Request) -> Response:
        strict = request.with_settings(response_mime_type="application/json", response_json_schema=schema)
        with suppress(BadRequestError):  # some servers take no schema
            return strict.send_to(model)
        return request.send_to(model)

    return Wrapper(model.name, send)


def read_verdict(reply: str, key: str, fields: Json) -> dict[str, Any] | None:
    """Return the object in which `key` has a value of its declared type. None means "unknown".

    Without a schema, models put a code fence or some words around the object. It must then have lines of its
    own, because an object inside a sentence may be only a quote. If there are two, they must agree.
    """
    found = []
    for start in re.finditer(r"(?m)^(```\w* ?)?(?=\{)", reply := reply.strip()):
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder(strict=False).raw_decode(reply, start.end())
            if key in value and not reply[end:].partition("\n")[0].strip(" \r`"):
                found.append(value)
    if not found or any(other[key] != found[0][key] for other in found):
        return None
    return found[0] if type(found[0][key]) in PYTHON_TYPES[fields[key]["type"]] else None
