"""Parses URLs, gives each path one normal spelling, and checks whether one address lies under another."""

import re
from urllib.parse import quote, unquote

from httpx2 import URL, InvalidURL

from functions.errors import ToolError

PATH_PUNCTUATION = "/%:@!$&'()*+,;="
UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)


def parse_url(text: str, name: str) -> URL:
    """The error messages never quote the text, because it may hold a key."""
    try:
        url = URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536
    except (InvalidURL, ValueError):
        is_valid = False
    if not is_valid or re.search(r"\s", text):
        raise ToolError(f"{name} must be a full address, such as https://api.example.com/v1.")
    if url.userinfo:
        raise ToolError(f"{name} must hold no user name or password. Those go in X-Target-Headers.")
    return url.copy_with(fragment=None)


def without_query(url: URL) -> str:
    """Return the address for use in a message. The query is left out, because it may hold a key."""
    return f"{url.scheme}://{url.netloc.decode()}{path_of(url)}"


def path_of(url: URL) -> str:
    """Return the path as it is sent, which means percent-encoded."""
    return url.raw_path.decode().partition("?")[0]


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def path_under(url: URL, base: URL) -> str | None:
    """Return the part of the path after the base's path, or None if the URL is not under the base."""
    path, root = path_of(url), path_of(base).rstrip("/")
    if not same_origin(url, base) or url.userinfo or not f"{path}/".startswith(f"{root}/"):
        return None
    return None if has_hidden_dots(path) else path.removeprefix(root) or "/"


def has_hidden_dots(path: str) -> bool:
    """Look for a disguised "..". Some servers decode twice, read \\ as /, or drop all after a semicolon."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(re.fullmatch(r"\.\.?\s*([;\0].*)?", part, re.DOTALL) for part in re.split(r"[/\\]", path))


def normalise(path: str) -> str:
    """Return the path's normal spelling. We check and send the same spelling, so the two cannot differ."""

    def plain(escape: re.Match[str]) -> str:
        character = unquote(escape[0])
        return character if UNRESERVED.fullmatch(character) else escape[0].upper()

    encoded = quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", path), safe=PATH_PUNCTUATION)
    segments: list[str] = []
    for segment in re.sub(r"%..", plain, encoded).split("/"):
        if segment == "..":
            if not segments:
                raise ToolError(f'The path "{path}" climbs out of the API\'s base URL. Leave out the "..".')
            segments.pop()
        elif segment not in ("", "."):
            segments.append(segment)
    return "/" + "/".join(segments) + ("/" if segments and path.endswith("/") else "")
