"""Tells a refusal by the sandbox from a bug, so that the model does not "fix" working code."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

# "Network is down" is the error that our own filter gives; the others are name look-ups that it stopped.
NO_NETWORK = re.compile(
    r"Network is (down|unreachable)|ENETDOWN|name resolution|gaierror|Could not resolve|nodename nor"
    r"|Connection refused"
)
NO_ACCESS = re.compile(r"Permission denied|Operation not permitted|Invalid cross-device link")
DENIED_PATH = re.compile(r"(?m)Permission denied: '(.+)'$")
ADVICE = "This is no bug in the code: do not change the code to get around it. Tell the user."


@dataclass(frozen=True)
class Denial:
    for_model: str
    for_person: str


NETWORK = Denial(
    f"[The sandbox refused network access. {ADVICE}]",
    "The sandbox kept a script off the network. --allow-network would let it connect.",
)
FILES = Denial(
    f"[The sandbox probably refused this: it allows no access outside the working directory. {ADVICE}]",
    "The sandbox seems to have refused something that a script tried. --no-sandbox would allow it.",
)


def find_denial(output: str, folder: Path, network_allowed: bool) -> Denial | None:
    output = re.sub(r"(?m)^[ >] +.*", "", output)  # a traceback's lines of source are no evidence
    if not network_allowed and NO_NETWORK.search(output):
        return NETWORK
    if paths := DENIED_PATH.findall(output):
        return None if all(_is_locked_inside(folder, path) for path in paths) else FILES
    return FILES if NO_ACCESS.search(output) else None


def _is_locked_inside(folder: Path, name: str) -> bool:
    """Inside the folder, it is the file's own mode that says no."""
    return "\0" not in name and Path(os.path.realpath(folder / name)).is_relative_to(folder)
