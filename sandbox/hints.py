"""What we say when a command fails. The kernel does not tell us what it refused, so we name no cause."""

import errno
import re
import socket
from collections.abc import Iterator

from sandbox.process import Completed

FILE_ERRORS = ("EACCES", "EPERM", "EROFS", "EXDEV")
NETWORK_ERRORS = ("ENETDOWN", "ENETUNREACH", "EADDRNOTAVAIL", "ECONNREFUSED", "EAI_AGAIN", "EAI_NONAME")


def what_is_hidden(network: bool, private_loopback: bool) -> str:
    """One line for the model, which cannot know that there is a sandbox."""
    local = "the user's servers" if private_loopback else "even a script's own servers"
    servers = "" if network else f", the network, {local}"
    return (
        f"[Scripts run in a sandbox, which hides the files outside the working directory{servers} "
        "and most environment variables. Installed packages are read-only. That may or may not matter here.]"
    )


def flags_that_may_help(done: Completed, confined: bool, network: bool) -> Iterator[str]:
    """Lines for the person, only after a limit was hit or the system gave one of its error codes."""
    if done.timed_out:
        yield f"A script {done.stopped}. --timeout sets that limit."
    if _has_code(done, "ENOMEM") or _raised(done, "MemoryError"):
        yield "A script may have met its memory limit. MAX_MEMORY_BYTES in config.py sets it."
    if _raised(done, "ModuleNotFoundError"):
        yield "A script missed a module. It may have run on the wrong Python: --python chooses another."
    if confined and not network and _has_code(done, *NETWORK_ERRORS):
        yield "The sandbox may have kept a script off the network. --allow-network would let it connect."
    if confined and _has_code(done, *FILE_ERRORS):
        yield "The sandbox may have refused something that a script tried. --no-sandbox would allow it."


def _has_code(done: Completed, *names: str) -> bool:
    """Python prints a code as "[Errno 13]", Rust as "(os error 13)", and Node as "code: 'EACCES'"."""
    numbers = "|".join(str(getattr(errno, name, None) or getattr(socket, name, name)) for name in names)
    pattern = rf"\[Errno ({numbers})\]|\(os error ({numbers})\)|code: '({'|'.join(names)})'"
    return bool(re.search(pattern, done.longer_output))


def _raised(done: Completed, exception: str) -> bool:
    return bool(re.search(rf"(?m)^(E +)?{exception}\b", done.longer_output))  # pytest puts "E" in front
