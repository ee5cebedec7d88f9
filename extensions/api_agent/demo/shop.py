"""The demo's API: a made-up shop that can list its customers and its orders, but not join them."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

CUSTOMERS = [
    {"id": number, "name": name, "address": {"city": city}}
    for number, (name, city) in enumerate(
        [
            ("Corner Cafe", "Lisbon"),
            ("Harbour Books", "Oslo"),
            ("Tile Works", "Lisbon"),
            ("Fjord Bikes", "Oslo"),
        ],
        1,
    )
]
ORDERS = [
    {"id": n, "customer_id": n % 7 % 4 + 1, "total": n * 37 % 90 + 10, "status": "paid" if n % 5 else "open"}
    for n in range(1, 2001)
]


def _listing(summary: str, fields: dict[str, Any], *filters: str) -> dict[str, Any]:
    schema = {"type": "array", "items": {"type": "object", "properties": fields}}
    return {
        "get": {
            "summary": summary,
            "parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in filters],
            "responses": {
                "200": {"description": summary, "content": {"application/json": {"schema": schema}}}
            },
        }
    }


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/customers": _listing(
            "All customers", {"id": WHOLE, "name": TEXT, "address": {"properties": {"city": TEXT}}}
        ),
        "/orders": _listing(
            "Orders", {"id": WHOLE, "customer_id": WHOLE, "total": WHOLE, "status": TEXT}, "status"
        ),
    },
}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        status = dict(parse_qsl(url.query)).get("status")
        orders = [order for order in ORDERS if status in (None, order["status"])]
        found = {"/openapi.json": DOCUMENT, "/customers": CUSTOMERS, "/orders": orders}.get(url.path)
        self.send_response(404 if found is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    def log_message(self, *_: Any, **__: Any) -> None:
        """The demo prints the calls itself."""


@contextmanager
def open_shop() -> Iterator[str]:
    """Start the shop, and yield the address of its OpenAPI document."""
    # We avoid HTTPServer, because it looks up its own host name, which can hang when offline.
    with ThreadingTCPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/openapi.json"
        finally:
            server.shutdown()
