"""Runs commands that can use the working directory, read the system's folders, and little else.

It guards against accidents, not hostile code. It does not stop a command from:
- seeing that a file outside exists, or changing that file's mode or times;
- reading a .env, or changing .git, inside the working directory;
- reaching unix sockets (below Landlock ABI 9), or signalling your other processes (below ABI 6);
- filling the disk, or starting a child in a session of its own, which outlives it.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Self

import config
from sandbox import hints
from sandbox.access import SYSTEM_READABLE, SYSTEM_WRITABLE, environment, worktree_repository
from sandbox.bytecode import fresh_bytecode
from sandbox.errors import SandboxError
from sandbox.interpreter import Interpreter, ask_interpreter, behind_shim, choose_python, own_interpreter
from sandbox.own_files import ROOT
from sandbox.process import Completed, run_process
from sandbox.seatbelt import sandbox_exec
from sandbox.user_programs import find_user_programs

LAUNCHER = Path(__file__).with_name("launcher.py")
# A shell starts much faster than Python. Its argument says whether we can write to the folder ourselves.
SELF_TEST = """
true < . || exit
if [ "$1" = True ] && [ ! -w . ]; then echo "the working directory is not writable" >&2; exit 1; fi
if true < /var; then echo "a folder outside was not refused" >&2; exit 1; fi
"""
SETUP_TIMEOUT = 30  # seconds for our own questions, whatever --timeout says
LONG_TMPDIR = 25  # characters


@dataclass
class Sandbox:
    """It costs nothing until the first command. Close it, or use `with`, to remove its temporary folder."""

    working_directory: str | Path
    confined: bool = True
    network: bool = False
    python: Path | None = None
    notify: Callable[[str], None] | None = None  # for advice to the person
    cancel: Event | None = None
    newest_abi: int = 99  # a lower one makes this kernel behave as an older one
    user_programs: bool = False  # whether commands can run the programs on the user's PATH
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # for every command
    has_explained_itself: bool = False  # the model is told of the sandbox at the first failure only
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
        # A unix socket's path is limited to about 100 bytes, so we must not make a long TMPDIR longer.
        is_long = len(os.path.realpath(tempfile.gettempdir())) > LONG_TMPDIR
        parent = "/tmp" if is_long and os.access("/tmp", os.W_OK) else None
        return tempfile.TemporaryDirectory(prefix="agent-smith-", dir=parent, ignore_cleanup_errors=True)

    @property
    def scratch(self) -> Path:
        """A private folder that commands can write to. It is their HOME and their TMPDIR."""
        return Path(os.path.realpath(self._temporary.name))

    @cached_property
    def problem(self) -> str | None:
        """Why commands cannot be confined here. We must try it: WSL's /mnt/c denies even this folder."""
        if sys.platform == "win32":
            return "native Windows cannot run scripts; use WSL"
        if not self.confined:
            return None
        if sys.platform not in ("linux", "darwin"):
            return f"there is none for {sys.platform}"
        return self._namespace_problem and self._self_test(namespaces=False)

    @property
    def has_private_loopback(self) -> bool:
        """Whether each command gets a 127.0.0.1 of its own, where it reaches only the servers that it starts.

        That needs Linux, and a system that allows namespaces. Without it, a command can open no network
        socket at all. It is False with `network=True` or `confined=False`, which share the machine's network.
        """
        return not self._shares_network and not self._namespace_problem

    @property
    def _shares_network(self) -> bool:
        return self.network or not self.confined

    @cached_property
    def _namespace_problem(self) -> str | None:
        """Ubuntu 24.04 and many containers forbid namespaces, some only at the last step of making one."""
        return self._self_test(namespaces=True) if sys.platform == "linux" else "only Linux has them"

    def _self_test(self, namespaces: bool) -> str | None:
        """Start a small program in the sandbox. Return what went wrong, if anything did."""
        command = ["/bin/sh", "-c", SELF_TEST, "sh", str(os.access(self.folder, os.W_OK))]
        tried = self._launch(command, [], [self.folder], namespaces=namespaces)
        return None if tried.succeeded else tried.stopped or tried.stderr.strip().rpartition("\n")[2] or "?"

    @cached_property
    def interpreter(self) -> Interpreter:
        self.require()
        python, origin = (self.python, "") if self.python else choose_python(self.folder)
        python = behind_shim(python, self.folder)
        if origin and self.folder != ROOT / "calculator":  # the sample belongs to the agent's own project
            self.advise(f"Scripts run on {origin}, {python}. --python chooses another.")
        if str(python) == sys.executable:
            return own_interpreter()
        try:
            return ask_interpreter(python, lambda words, folders: self._launch(words, folders, [self.folder]))
        except SandboxError as error:
            self.advise(f"{python}: {error}")
            raise

    @cached_property
    def _user_programs(self) -> tuple[list[Path], dict[str, str]]:
        return (
            find_user_programs(self.folder, self.scratch)
            if self.user_programs and self.confined
            else ([], {})
        )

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
        pass_fds: Sequence[int] = (),
        cwd: Path | None = None,
    ) -> Completed:
        """Run a command in the working directory, which it can write to unless `writable` names others."""
        python = self.interpreter
        programs, their_variables = self._user_programs
        path = f"{python.path.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        env = {**their_variables, **self.variables, "PATH": path, **(env or {})}
        with fresh_bytecode(self.folder):
            done = self._launch(
                command,
                [self.folder, *python.folders, *programs, *worktree_repository(self.folder), *readable],
                [self.folder] if writable is None else writable,
                namespaces=self.confined and not self._namespace_problem,
                timeout=timeout,
                env=env,
                output_limit=output_limit,
                pass_fds=pass_fds,
                cwd=cwd,
            )
        # Small models copy the paths in a traceback into their next call, so we make them relative.
        inside = f'File "{self.folder}{os.sep}'
        done = replace(done, stderr=done.stderr.replace(inside, 'File "'))
        for advice in hints.flags_that_may_help(done, self.confined, self.network):
            self.advise(advice)
        if self.confined and not (done.succeeded or self.has_explained_itself):
            self.has_explained_itself = True
            return done.noting(hints.what_is_hidden(self.network, self.has_private_loopback))
        return done

    def _launch(
        self,
        command: Sequence[str],
        readable: Sequence[Path],
        writable: Sequence[Path],
        *,
        namespaces: bool = False,
        timeout: float = SETUP_TIMEOUT,
        env: Mapping[str, str] | None = None,
        output_limit: int = config.MAX_CHARS,
        pass_fds: Sequence[int] = (),
        cwd: Path | None = None,
    ) -> Completed:
        writable = [*writable, self.scratch]
        if self.confined and sys.platform == "darwin":
            command = [*sandbox_exec(readable, writable, self.network), *command]
        abi = self.newest_abi if self.confined else 0
        settings = [config.MAX_MEMORY_BYTES, abi, int(namespaces), int(self.network)]
        grants = [f"r{path}" for path in (*SYSTEM_READABLE, *readable)]
        grants += [f"w{path}" for path in (*SYSTEM_WRITABLE, *writable)]
        env = {**environment(self.scratch, self._shares_network), **(env or {})}
        launch = [sys.executable, "-I", "-S", *map(str, [LAUNCHER, *settings, *grants, "--", *command])]
        return run_process(launch, cwd or self.folder, env, timeout, self.cancel, output_limit, pass_fds)
