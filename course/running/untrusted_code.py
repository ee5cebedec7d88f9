"""Runs code that neither we nor the user wrote: a student's build, or a model's changes."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Event

from course.errors import CourseError
from course.running.forwarding import run_with_port
from sandbox import Sandbox
from sandbox.process import Completed

MAX_OUTPUT = 1_000_000  # bytes of each stream
MADE_UP_KEY = "a-made-up-key"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="agent-smith-course-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def require_sandbox(what: str) -> None:
    with scratch_folder() as folder, Sandbox(folder) as sandbox:
        if problem := sandbox.problem:
            raise CourseError(
                f"{what} cannot be confined here ({problem}).\n"
                "If you trust it with all of your files, add --no-sandbox."
            )


@cache
def has_private_network() -> bool:
    """Whether the sandbox can let a program reach one server of ours, and nothing else."""
    with scratch_folder() as folder, Sandbox(folder) as sandbox:
        return sandbox.has_private_loopback


def run_python(
    arguments: Sequence[str],
    folder: Path,
    timeout: float,
    *,
    confined: bool,
    port: int = 0,
    python: Path = Path(sys.executable),
    env: Mapping[str, str] | None = None,
    writable: Path | None = None,
    cancel: Event | None = None,
) -> Completed:
    """With the `port` of our model server, the program gets that server's address and a made-up key."""
    command = [str(python), *arguments]
    env = {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
    if port:
        server = f"http://127.0.0.1:{port}"
        env |= {"GEMINI_API_KEY": MADE_UP_KEY, "GOOGLE_GEMINI_BASE_URL": server}
        # Where the network is open, this stops a request to the internet: our server is not a real proxy.
        env |= {"https_proxy": server, "http_proxy": server, "no_proxy": "127.0.0.1"}
    needs_network = bool(port) and confined and not has_private_network()
    with Sandbox(folder, confined, network=needs_network, python=python, cancel=cancel) as sandbox:
        return run_with_port(
            sandbox, port, command, timeout, writable=[writable or folder], env=env, output_limit=MAX_OUTPUT
        )


def last_words(done: Completed) -> str:
    """One line that says how a program ended."""
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    return done.stopped or (lines[-1] if lines else f"no output, and exit code {done.code}")
