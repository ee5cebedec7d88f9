"""URLs and paths: their one normal form, and whether one lies under another."""

import re
from urllib.parse import quote, unquote

from httpx2 import URL, InvalidURL

from functions.errors import ToolError

PATH_PUNCTUATION = "/%:@!$&'()*+,;="
UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)


def parse_url(text: str, name: str) -> URL:
    """Errors never quote the text, which may hold a key."""
    try:
        url = URL(text)
        is_sound = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536
    except (InvalidURL, ValueError):
        is_sound = False
    if not is_sound or re.search(r"\s", text):
        raise ToolError(f"{name} must be a full address, such as https://api.example.com/v1.")
    if url.userinfo:
        raise ToolError(f"{name} must hold no user name or password. Those go in X-Target-Headers.")
    return url.copy_with(fragment=None)


def shown(url: URL) -> str:
    """Without the query, where keys sometimes travel."""
    return f"{url.scheme}://{url.netloc.decode()}{path_of(url)}"


def path_of(url: URL) -> str:
    """As it is sent, with its percent signs."""
    return url.raw_path.decode().partition("?")[0]


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def path_under(url: URL, base: URL) -> str | None:
    """What follows the base's path, or None if the URL does not lie under it."""
    path, root = path_of(url), path_of(base).rstrip("/")
    if not same_origin(url, base) or url.userinfo or not f"{path}/".startswith(f"{root}/"):
        return None
    return None if hides_dots(path) else path.removeprefix(root) or "/"


def hides_dots(path: str) -> bool:
    """Some servers decode twice, take a backslash for a slash, or drop what follows a semicolon."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(re.fullmatch(r"\.\.?\s*([;\0].*)?", part, re.DOTALL) for part in re.split(r"[/\\]", path))


def normalise(path: str) -> str:
    """One spelling for each path. It is this spelling that is both checked and sent."""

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
