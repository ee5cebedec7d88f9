"""A small parcel depot's site, with a login and a form, for the demo and the benchmark."""

import secrets
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route, Router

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
PAGES = {
    "/account": "<h1>Hello, dispatcher</h1><p>Parcels waiting: 7</p>",
    "/pickup": PICKUP,
    "/booked": '<p id="booked">Your pickup is booked.</p>',
}


class Depot:
    def __init__(self) -> None:
        self.user, self.password = "dispatcher", secrets.token_urlsafe(12)
        self.sessions: set[str] = set()
        self.pickups: list[dict[str, str]] = []
        self.app = Router([Route("/{page:path}", self.answer, methods=["GET", "POST"])])

    async def answer(self, request: Request) -> Response:
        path, form = request.url.path, dict(parse_qsl((await request.body()).decode()))
        if path == "/":
            return self.sign_in(form) if request.method == "POST" else _page(LOGIN)
        if request.cookies.get("session") not in self.sessions:
            return RedirectResponse("/", 303)
        if request.method == "POST":
            self.pickups.append(form)
            return RedirectResponse("/booked", 303)
        return _page(PAGES[path]) if path in PAGES else _page("Not found", 404)

    def sign_in(self, form: dict[str, str]) -> Response:
        if form != {"user": self.user, "password": self.password}:
            return _page(f"<p>Wrong user or password.</p>{LOGIN}", 401)
        response, session = RedirectResponse("/account", 303), secrets.token_hex()
        self.sessions.add(session)
        response.set_cookie("session", session)
        return response


def _page(body: str, status: int = 200) -> Response:
    return HTMLResponse(f"<!doctype html><title>Depot</title>{body}", status)
