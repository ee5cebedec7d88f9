"""The one rule for which files are secret. Reads, searches, diffs and the extensions all use it."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import config

CHUNK = 100_000  # bytes
# Code, a manual or a template that only names the marker has no key after it.
KEY_FOLLOWS = r"( *\r?\n\s*|(\\+[rn])+)[A-Za-z0-9+/]|[\s\S]{0,100}?[A-Za-z0-9+/]{40}"
PRIVATE_KEY = rf"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?={KEY_FOLLOWS})"


def is_secret(path: str | Path) -> bool:
    return has_secret_name(path) or _holds_private_key(path)


def has_secret_name(path: str | Path) -> bool:
    """This opens no file, so it suits a list of names."""
    text = "/" + "/".join(str(path).replace(os.sep, "/").lower().split("/")[-3:])
    if not _pattern(tuple(config.SECRET_FILES)).search(text):
        return False
    return set(config.EXAMPLE_MARKS).isdisjoint(re.split(r"[._-]", text.rpartition("/")[2]))


def has_private_key(data: bytes) -> bool:
    return b"PRIVATE KEY" in data and bool(re.search(PRIVATE_KEY.encode(), data))


def _holds_private_key(path: str | Path) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            chunk = b""
            # Past the limit, a key is only masked. The chunks overlap, so that no marker is cut in two.
            while file.tell() < config.MAX_FILE_BYTES and (more := file.read(CHUNK)):
                if has_private_key(chunk := chunk[-200:] + more):
                    return True
    return False


@cache
def _pattern(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Each pattern matches the end of a path, and its * stays inside one name."""
    each = (re.escape(pattern.lower()).replace(r"\*", "[^/]*") for pattern in patterns)
    return re.compile(f"/(?:{'|'.join(each)})$")
