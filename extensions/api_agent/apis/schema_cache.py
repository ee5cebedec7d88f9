"""Fetches each target's schema, and keeps it in a cache."""

import threading
import time
from dataclasses import dataclass, field
from functools import lru_cache

from httpx2 import URL

from extensions.api_agent.apis import graphql_api
from extensions.api_agent.apis.graphql_api import GraphApi, GraphSchema
from extensions.api_agent.apis.openapi import RestSchema, read_openapi
from extensions.api_agent.apis.rest_api import RestApi, base_url
from extensions.api_agent.network.addresses import same_origin, without_query
from extensions.api_agent.network.client import Call, Client, Response
from functions.errors import ToolError
from runtime.settings import hide

Api = RestApi | GraphApi
KEPT_CALLERS, KEPT_DOCUMENTS = 64, 16


@dataclass
class CacheEntry:
    """The lock makes one caller's requests share one fetch. Other callers do not wait for it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    loaded: tuple[RestSchema | GraphSchema, URL] | None = None  # the schema, and where it was found
    expires: float = 0


class Schemas:
    """Each caller fetches with its own credentials. Equal documents are parsed once, as that is slow."""

    def __init__(self) -> None:
        self._entry = lru_cache(KEPT_CALLERS)(lambda owner: CacheEntry())
        self.parse = lru_cache(KEPT_DOCUMENTS)(lambda read, document: read(document))
        self._lock = threading.Lock()

    def open(self, client: Client) -> Api:
        with self._lock:
            entry = self._entry(client.target.owner)
        with entry.lock:
            if entry.loaded is None or time.monotonic() >= entry.expires:
                response = _fetch(client)
                document = hide(response.body.decode(), client.credentials.long).encode()
                read = read_openapi if client.target.kind == "rest" else graphql_api.read_introspection
                entry.loaded = self.parse(read, document), response.url
                entry.expires = time.monotonic() + client.options.schema_ttl
            schema, document_url = entry.loaded
        if isinstance(schema, GraphSchema):
            return GraphApi(client, schema)
        return RestApi(client, schema, base_url(client, schema, document_url))


def _fetch(client: Client) -> Response:
    target = client.target

    def check(call: Call) -> None:
        if not same_origin(call.url, target.url):
            raise ToolError(f"It leads to another host. If you trust {without_query(call.url)}, name that.")

    try:
        if target.kind == "graphql":
            return graphql_api.introspect(client)
        return client.send(Call("GET", target.url), check)
    except ToolError as error:
        problem = f"The schema at X-Target-URL could not be read. {error}"
        if target.headers and not target.headers_for(target.url):
            problem += " (X-Target-Headers go to the host of X-Base-URL only, so this request had none.)"
        raise ToolError(problem) from None
