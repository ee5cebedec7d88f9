"""A small parcel depot's site, with a login and a form, for the demo and the benchmark."""

import html
import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

Endpoint = Callable[[Request], Awaitable[Response]]

LOGIN = """<h1>Depot</h1><form method="post">
<label>User <input name="user"></label> <label>Password <input name="password" type="password"></label>
<button>Sign in</button></form>"""
PICKUP = """<h1>Book a pickup</h1><form method="post">
<label>Name <input name="name" required></label>
<label>Postcode <input name="postcode" required pattern="[0-9]{5}"></label>
<label>Size <select name="size"><option value="s">Small<option value="l">Large</select></label>
<fieldset><legend>Time</legend>
<label><input type="radio" name="time" value="am" required> Morning</label>
<label><input type="radio" name="time" value="pm"> Afternoon</label></fieldset>
<label><input type="checkbox" name="fragile"> Fragile</label>
<button>Book</button></form>"""


class Depot:
    def __init__(self) -> None:
        self.user, self.password = "dispatcher", secrets.token_urlsafe(12)
        self.sessions: set[str] = set()
        self.pickups: list[dict[str, str]] = []
        self.app = Starlette(
            routes=[
                Route("/", _showing(LOGIN)),
                Route("/", self.sign_in, methods=["POST"]),
                Route("/account", self._signed_in(self.account)),
                Route("/pickup", self._signed_in(_showing(PICKUP))),
                Route("/pickup", self._signed_in(self.book), methods=["POST"]),
                Route("/booked", _showing('<p id="booked">Your pickup is booked.</p>')),
            ]
        )

    async def sign_in(self, request: Request) -> Response:
        if await _form(request) != {"user": self.user, "password": self.password}:
            return _page(f"<p>Wrong user or password.</p>{LOGIN}", 401)
        response, session = RedirectResponse("/account", 303), secrets.token_hex()
        self.sessions.add(session)
        response.set_cookie("session", session)
        return response

    def _signed_in(self, page: Endpoint) -> Endpoint:
        async def check_session(request: Request) -> Response:
            if request.cookies.get("session") not in self.sessions:
                return RedirectResponse("/", 303)
            return await page(request)

        return check_session

    async def account(self, request: Request) -> Response:
        return _page(f"<h1>Hello, {html.escape(self.user)}</h1><p>Parcels waiting: 7</p>")

    async def book(self, request: Request) -> Response:
        self.pickups.append(await _form(request))
        return RedirectResponse("/booked", 303)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode()))


def _page(body: str, status: int = 200) -> Response:
    return HTMLResponse(f"<!doctype html><title>Depot</title>{body}", status)


def _showing(body: str) -> Endpoint:
    async def show(_: Request) -> Response:
        return _page(body)

    return show
