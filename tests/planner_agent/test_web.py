"""Every request here goes to a server of the test itself. Other addresses meet only the pure check."""

import gzip
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("tree_sitter")

from planner_agent.support import toolbox

from extensions.planner_agent.setups import make_setup
from extensions.planner_agent.tools.web import MAX_BYTES, is_public

pytestmark = pytest.mark.slow

PAGES = {
    "/page": (
        "text/html; charset=latin-1",
        "<h1>Café</h1><script>x()</script><a href=/b>B</a>".encode("latin-1"),
    ),
    "/long": ("text/plain", b"a" * 10000 + b"end"),
    "/image": ("image/png", b"pixels"),
    "/bomb": ("text/plain", gzip.compress(b"a" * (MAX_BYTES + 1))),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.headers["Host"], self.path))
        leads_to = {
            "/hop": "/page",
            "/loop": "/loop",
            "/away": f"http://127.0.0.1:{self.server.server_port}/page",
        }
        kind, body = PAGES.get(self.path, ("text/plain", b""))
        self.send_response(302 if self.path in leads_to else 404 if self.path == "/absent" else 200)
        self.send_header("Location", leads_to.get(self.path, ""))
        self.send_header("Content-Type", kind)
        self.send_header("Content-Encoding", "gzip" if self.path == "/bomb" else "identity")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            while self.path == "/drip" and not self.server.ended.wait(0.05):
                self.wfile.write(b"a")

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.asked, server.ended = [], threading.Event()
        server.url = f"http://named.test:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


@pytest.fixture
def fetch(folder, site, monkeypatch):
    looked_up = []

    def only_our_site(host, *_, **__):
        looked_up.append(host)
        return [(2, 1, 6, "", ("127.0.0.1", 0))]

    monkeypatch.setattr("socket.getaddrinfo", only_our_site)

    def fetch(path, allowed=("Named.test",), timeout=30, **more):
        setup = replace(make_setup(folder), network=True, timeout=timeout)
        with toolbox(folder, setup, allowed_hosts=allowed) as tool:
            return tool("web_fetch", url=site.url + path, **more)

    fetch.looked_up = looked_up
    return fetch


def test_it_is_off_unless_the_network_is_allowed(tool, site):
    assert "Unknown function" in tool("web_fetch", url=f"http://127.0.0.1:{site.server_port}/page")


def test_a_page_comes_as_markdown_after_one_look_up_for_each_hop(fetch, site):
    assert fetch("/hop").strip() == f"# Café\n\n[B]({site.url}/b)"
    assert site.asked[-1] == (f"named.test:{site.server_port}", "/page") and len(fetch.looked_up) == 2


def test_a_long_page_is_read_on(fetch):
    assert fetch("/long").endswith("offset=10000.]") and fetch("/long", offset=10000) == "end"


def test_a_private_address_is_refused_before_any_request(fetch, site):
    assert "private address" in fetch("/page", allowed=()) and not site.asked


def test_a_redirect_to_a_private_address_is_refused(fetch, site):
    assert "127.0.0.1 is a private address" in fetch("/away")
    assert [path for _, path in site.asked] == ["/away"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/loop", "redirects"), ("/absent", "404"), ("/image", "image/png"), ("/bomb", "bytes")],
)
def test_what_cannot_be_fetched_is_an_error(fetch, path, cause):
    assert (result := fetch(path)).startswith("Error:") and cause in result


def test_a_server_that_drips_is_cut_off(fetch):
    assert "within 0.5 seconds" in fetch("/drip", timeout=0.5)


def test_only_http_is_fetched(fetch, site, folder):
    site.url = folder.as_uri()
    assert "must start with http" in fetch("/a")


def test_which_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 "
    private += "fe80::1%1 fc00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 2002:a00:1:: 64:ff9b::a00:1"
    assert not list(filter(is_public, private.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))
