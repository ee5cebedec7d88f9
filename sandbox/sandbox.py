"""Runs commands that can use the working directory, read the system's folders, and little else.

It guards against accidents, not hostile code. It does not stop a command from:
- seeing that a file outside exists, or changing that file's mode or times;
- reading a .env, or changing .git, inside the working directory;
- reaching unix sockets (below Landlock ABI 9), or signalling your other processes (below ABI 6);
- filling the disk, or starting a child in a session of its own, which outlives it.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Self

import config
from sandbox.denials import find_denial
from sandbox.errors import SandboxError
from sandbox.forwarding import forwarding
from sandbox.interpreter import Interpreter, ask_interpreter, own_interpreter, project_python
from sandbox.process import Completed, run_process
from sandbox.seatbelt import sandbox_exec

LAUNCHER = Path(__file__).with_name("launcher.py")
SYSTEM_READABLE = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/proc", "/sys", "/nix/store",
    "/home/linuxbrew/.linuxbrew", "/dev/random", "/dev/urandom",
    "/etc/resolv.conf",  # often a link to elsewhere
]  # fmt: skip
SYSTEM_WRITABLE = ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm"]
INHERITED = ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "LD_LIBRARY_PATH"]
INHERITED_WITH_NETWORK = [
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
]  # fmt: skip
PROBE = """
import os, sys
os.listdir(".")
if sys.argv[1] != str(os.access(".", os.W_OK)):  # in a user namespace, root loses other users' files
    sys.exit("the working directory is no longer writable")
try:
    os.listdir("/var")
except PermissionError:
    sys.exit(0)
sys.exit("a folder outside was not refused")
"""
SETUP_TIMEOUT = 30  # seconds for our own probes, whatever --timeout says


@dataclass
class Sandbox:
    """Costs nothing until the first command. Close it, or use `with`, to remove its temporary folder."""

    working_directory: str | Path
    confined: bool = True
    network: bool = False
    python: Path | None = None
    notify: Callable[[str], None] | None = None  # for advice to the person
    cancel: Event | None = None
    newest_abi: int = 99  # a lower one makes this kernel behave as an older one
    _advised: set[str] = field(default_factory=set, init=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_temporary" in vars(self):
            self._temporary.cleanup()

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.working_directory))

    @cached_property
    def _temporary(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(prefix="agent-smith-", ignore_cleanup_errors=True)

    @property
    def scratch(self) -> Path:
        """A private folder that commands can write to. It is their HOME and their TMPDIR."""
        return Path(os.path.realpath(self._temporary.name))

    @cached_property
    def problem(self) -> str | None:
        """Why commands cannot be confined here. Only trying tells: WSL's /mnt/c denies even this folder."""
        if sys.platform == "win32":
            return "native Windows cannot run scripts; use WSL"
        if not self.confined:
            return None
        if sys.platform not in ("linux", "darwin"):
            return f"there is none for {sys.platform}"
        return None if self.has_private_loopback else self._try(self._network)

    @cached_property
    def has_private_loopback(self) -> bool:
        """Whether each command gets a 127.0.0.1 of its own, where it reaches only the servers that it starts.

        That needs Linux, and a system that allows namespaces. Without it, a command can open no network
        socket at all. It is False with `network=True` or `confined=False`, which share the machine's network.
        """
        return sys.platform == "linux" and self.confined and not self.network and not self._try("loopback")

    @property
    def _network(self) -> str:
        if self.network or not self.confined:
            return "all"
        return "loopback" if self.has_private_loopback else "none"

    def _try(self, network: str) -> str | None:
        """Start a small program in the sandbox. Return what went wrong, if anything did."""
        command = [sys.executable, "-I", "-S", "-c", PROBE, str(os.access(self.folder, os.W_OK))]
        readable = own_interpreter().folders
        tried = self._launch(command, SETUP_TIMEOUT, readable, [self.folder], {}, network=network)
        return None if tried.succeeded else tried.stopped or tried.stderr.strip().rpartition("\n")[2] or "?"

    @cached_property
    def interpreter(self) -> Interpreter:
        self.require()
        python = self.python or project_python(self.folder)
        if python is None or str(python) == sys.executable:
            return own_interpreter()
        try:
            return ask_interpreter(
                python,
                lambda command, readable: self._launch(command, SETUP_TIMEOUT, readable, [self.folder], {}),
            )
        except SandboxError as error:
            self.advise(f"{python}: {error}")
            raise

    def require(self) -> None:
        """There is no silent fallback: without the sandbox, nothing runs."""
        if self.problem:
            reason = f"the sandbox is unavailable here ({self.problem})"
            self.advise(f"No script can run: {reason}. --no-sandbox would run scripts unconfined.")
            raise SandboxError(f"nothing was run: {reason}. Tell the user, who can pass --no-sandbox.")

    def advise(self, text: str) -> None:
        if self.notify and text not in self._advised:
            self._advised.add(text)
            self.notify(text)

    def run(
        self,
        command: Sequence[str],
        timeout: float = config.TIMEOUT,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] | None = None,
        env: Mapping[str, str] | None = None,
        output_limit: int = config.MAX_CHARS,
        forward_port: int = 0,
    ) -> Completed:
        """Run a command from the working directory, which it can write to unless `writable` names others.

        With `forward_port`, the command reaches the caller's TCP server on that port of 127.0.0.1, under the
        same address, and nothing else outside. That needs `has_private_loopback`. Where the command shares
        the machine's network, it reaches the server anyway, and the argument is ignored.
        """
        python = self.interpreter
        if forward_port and self._network == "none":
            raise SandboxError("a port cannot be forwarded, since this system allows no private loopback")
        self._forget_bytecode()
        env = {"PATH": f"{python.path.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}", **(env or {})}
        readable = [self.folder, *python.folders, *readable]
        writable = [self.folder] if writable is None else writable
        done = self._launch(
            command, timeout, readable, writable, env, output_limit, forward_port=forward_port
        )
        if done.succeeded:
            return done
        output = f"{done.stdout}\n{done.stderr}"
        if "ModuleNotFoundError" in output:
            self.advise(f"A script missed a module. It ran on {python.path}; --python chooses another.")
        if "MemoryError" in output:
            done = done.noting(f"[A process may use {config.MAX_MEMORY_BYTES:,} bytes of memory at most.]")
        if self.confined and (denial := find_denial(output, self.folder, self.network)):
            self.advise(denial.for_person)
            return done.noting(denial.for_model)
        return done

    def _forget_bytecode(self) -> None:
        """Python trusts a .pyc whose source has the same size and second, as after a quick edit.

        So bytecode goes under our own prefix, and the project's share is dropped before each command.
        """
        cached = self.scratch / "bytecode" / self.folder.relative_to(self.folder.anchor)
        if cached.is_dir() and cached.resolve() == cached:
            for entry in cached.iterdir():
                if entry.is_symlink() or not entry.is_dir():
                    entry.unlink(missing_ok=True)
                elif self.folder / entry.name not in self.interpreter.folders:
                    shutil.rmtree(entry, ignore_errors=True)

    def _environment(self) -> dict[str, str]:
        """An allow-list, since a secret can have any name. A proxy's address may hold a password."""
        names = INHERITED + (INHERITED_WITH_NETWORK if self.network or not self.confined else [])
        env = {name: os.environ[name] for name in names if "@" not in os.environ.get(name, "@")}
        env |= {"HOME": str(self.scratch), "TMPDIR": str(self.scratch), "PATH": os.defpath, "NO_COLOR": "1"}
        env |= {"PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode"), "PYTHONUTF8": "1"}
        return env | {"PYTHONUNBUFFERED": "1"}  # or a timeout would lose what had been printed

    def _launch(
        self,
        command: Sequence[str],
        timeout: float,
        readable: Sequence[Path],
        writable: Sequence[Path],
        env: Mapping[str, str],
        output_limit: int = config.MAX_CHARS,
        network: str = "",
        forward_port: int = 0,
    ) -> Completed:
        network = network or self._network
        port = forward_port if network == "loopback" else 0
        writable = [*writable, self.scratch]
        if self.confined and sys.platform == "darwin":
            command = [*sandbox_exec(readable, writable, self.network), *command]
        limits = [config.MAX_MEMORY_BYTES, self.newest_abi if self.confined else 0, network, port]
        grants = [f"r{path}" for path in (*SYSTEM_READABLE, *readable)]
        grants += [f"w{path}" for path in (*SYSTEM_WRITABLE, *writable)]
        env = {**self._environment(), **env}
        with forwarding(port) if port else nullcontext(0) as channel:
            words = map(str, [LAUNCHER, *limits, channel, *grants, "--", *command])
            launch, pass_fds = [sys.executable, "-I", "-S", *words], [channel] if port else []
            return run_process(launch, self.folder, env, timeout, self.cancel, output_limit, pass_fds)
