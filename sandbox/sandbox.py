"""Runs commands that can use the working directory, read the system's folders, and little else.

It guards against accidents, not hostile code. docs/safety.md lists what it does not cover.
"""

import os
import platform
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
from sandbox.access import (
    SYSTEM_READABLE,
    SYSTEM_WRITABLE,
    environment,
    installed_packages,
    worktree_repository,
)
from sandbox.bytecode import fresh_bytecode, project_items
from sandbox.errors import SandboxError
from sandbox.interpreter import (
    QUESTION,
    Interpreter,
    ask_interpreter,
    behind_shim,
    choose_python,
    own_interpreter,
)
from sandbox.own_files import ROOT
from sandbox.process import Completed, run_process
from sandbox.seatbelt import sandbox_exec
from sandbox.shell import show_command
from sandbox.user_programs import find_user_programs

Paths = Sequence[Path]
LAUNCH = f"import sys; sys.path.append({str(Path(__file__).parent)!a}); import launcher; launcher.main()"
# A shell starts much faster than Python. Its argument says whether we can write to the folder ourselves.
SELF_TEST = """
true < . || exit
if [ "$1" = True ] && [ ! -w . ]; then echo "the working directory is not writable" >&2; exit 1; fi
if true < /var; then echo "a folder outside was not refused" >&2; exit 1; fi
if true > "$HOME/packages"; then echo "there is no watcher"; fi
"""
NO_WATCHER = "On this system, a script can change installed packages, and the modes of files outside."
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
    ask: Callable[[str, str], str] | None = None  # (question, subject) -> answer, where there is no sandbox
    _may_run_next: bool = field(default=False, init=False)  # the user's answers to that question
    _may_run_all: bool = field(default=False, init=False)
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
        if not self.confined:
            return None
        if sys.platform not in ("linux", "darwin"):
            return f"there is none for {platform.system()}"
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
        tried = self._probe(command, [], namespaces)
        if tried.succeeded and tried.stdout and not self.network:
            self.advise(NO_WATCHER)
        return None if tried.succeeded else tried.stopped or tried.stderr.strip().rpartition("\n")[2] or "?"

    @cached_property
    def interpreter(self) -> Interpreter:
        python, origin = (self.python, "") if self.python else choose_python(self.folder)
        python = behind_shim(python, self.folder)
        if origin and self.folder != ROOT / "calculator":  # the sample belongs to the agent's own project
            self.advise(f"Scripts run on {origin}, {python}. --python chooses another.")
        if str(python) == sys.executable:
            return own_interpreter()
        if not self._may_run_next:  # to start a project's Python runs its code too
            self.require([str(python), "-c", QUESTION])
            self._may_run_next = False
        try:
            return ask_interpreter(python, self._probe)
        except SandboxError as error:
            self.advise(f"{python}: {error}")
            raise

    @cached_property
    def _user_programs(self) -> tuple[list[Path], dict[str, str]]:
        is_needed = self.user_programs and self.confined and not self.problem
        return find_user_programs(self.folder, self.scratch) if is_needed else ([], {})

    def require(self, command: Sequence[str]) -> None:
        """There is no silent fallback: without the sandbox, a command runs only if the user agrees."""
        if not self.problem or self._may_run_all:
            return
        reason = f"the sandbox is unavailable here ({self.problem})"
        if not self.ask:
            self.advise(f"No script can run: {reason}. --no-sandbox would run scripts unconfined.")
            raise SandboxError(f"nothing was run: {reason}. Tell the user, who can pass --no-sandbox.")
        self.advise(f"You are asked before each script, as {reason}. A script can do all that you can.")
        choice, self._may_run_next = "", False
        while choice not in ("y", "yes", "n", "no", "a", "always"):
            choice = self.ask("Run it? [y]es, [n]o, [a]lways, for this run: ", show_command(command)).lower()
        if choice.startswith("n"):
            raise SandboxError("nothing was run: the user did not allow it.")
        self.confined, self._may_run_next, self._may_run_all = False, True, choice.startswith("a")

    def advise(self, text: str) -> None:
        if self.notify and text not in self._advised:
            self._advised.add(text)
            self.notify(text)

    def run(
        self,
        command: Sequence[str],
        timeout: float = config.TIMEOUT,
        *,
        readable: Paths = (),
        writable: Paths | None = None,
        env: Mapping[str, str] | None = None,
        output_limit: int = config.MAX_CHARS,
        pass_fds: Sequence[int] = (),
        cwd: Path | None = None,
    ) -> Completed:
        """Run a command in the working directory, which it can write to unless `writable` names others."""
        python = self.interpreter
        if not self._may_run_next:
            self.require(command)
        self._may_run_next = False
        programs, their_variables = self._user_programs
        path = f"{python.path.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        env = {**their_variables, **self.variables, "PATH": path, **(env or {})}
        readable = [self.folder, *python.folders, *programs, *worktree_repository(self.folder), *readable]
        writable = [self.folder] if writable is None else writable
        items, namespaces = project_items(self.folder), self.confined and not self._namespace_problem
        words = self._launcher(command, readable, writable, installed_packages(items), namespaces)
        env = environment(self.scratch, self._shares_network) | env
        with fresh_bytecode(self.folder, items):
            done = run_process(words, cwd or self.folder, env, timeout, self.cancel, output_limit, pass_fds)
        # Small models copy the paths in a traceback into their next call, so we make them relative.
        inside = f'File "{self.folder}{os.sep}'
        done = replace(done, stderr=done.stderr.replace(inside, 'File "'))
        for advice in hints.flags_that_may_help(done, self.confined, self.network):
            self.advise(advice)
        if self.confined and not (done.succeeded or self.has_explained_itself):
            self.has_explained_itself = True
            return done.noting(hints.what_is_hidden(self.network, self.has_private_loopback))
        return done

    def _probe(self, command: Sequence[str], readable: Paths, namespaces: bool = False) -> Completed:
        """Run a question of our own. It may not write to "packages", which shows if the watcher works."""
        words = self._launcher(command, readable, [self.folder], [self.scratch / "packages"], namespaces)
        env = environment(self.scratch, self._shares_network)
        return run_process(words, self.folder, env, SETUP_TIMEOUT, self.cancel)

    def _launcher(
        self, command: Sequence[str], readable: Paths, writable: Paths, packages: Paths, namespaces: bool
    ) -> list[str]:
        """The command line that starts `command` behind the launcher."""
        writable = [*writable, self.scratch]
        if self.confined and sys.platform == "darwin":
            command = [*sandbox_exec(readable, writable, self.network, packages), *command]
        settings: dict[str, Sequence[object]] = {
            "memory": [config.MAX_MEMORY_BYTES],
            "abi": [self.newest_abi if self.confined else 0],
            "namespaces": [namespaces],
            "network": ["all" if self._shares_network else "loopback" if namespaces else "none"],
            "readable": [*SYSTEM_READABLE, *readable],
            "writable": [*SYSTEM_WRITABLE, *writable],
            "packages": packages,
        }
        words = [f"{name}={value}" for name, values in settings.items() for value in values]
        return [sys.executable, "-I", "-S", "-c", LAUNCH, *words, "--", *command]
