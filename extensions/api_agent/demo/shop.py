"""The demo's API: a made-up shop that can list its customers and its orders, but not join them."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, Router

from extensions.common.serving import Gate, listen, serving
from extensions.common.workers import Workers

CITIES = {"Corner Cafe": "Lisbon", "Harbour Books": "Oslo", "Tile Works": "Lisbon", "Fjord Bikes": "Oslo"}
CUSTOMERS = [{"id": n, "name": name, "address": {"city": CITIES[name]}} for n, name in enumerate(CITIES, 1)]
ORDERS = [
    {"id": n, "customer_id": n % 7 % 4 + 1, "total": n * 37 % 90 + 10, "status": "paid" if n % 5 else "open"}
    for n in range(1, 2001)
]
PATHS = {
    "/customers": {"get": {"summary": "All customers"}},
    "/orders": {"get": {"summary": "Orders", "parameters": [{"name": "status", "in": "query"}]}},
}
DOCUMENT = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": PATHS}


async def answer(request: Request) -> JSONResponse:
    status = request.query_params.get("status")
    orders = [order for order in ORDERS if status in (None, order["status"])]
    found = {"/openapi.json": DOCUMENT, "/customers": CUSTOMERS, "/orders": orders}.get(request.url.path)
    return JSONResponse(found, 404 if found is None else 200)


@contextmanager
def open_shop() -> Iterator[str]:
    """Start the shop, and yield the address of its OpenAPI document."""
    with serving(Gate(Router([Route("/{name}", answer)])), listen("127.0.0.1", 0), Workers()) as address:
        yield f"{address}/openapi.json"
