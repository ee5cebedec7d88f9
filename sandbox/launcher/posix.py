"""Starts the command on Linux or a Mac, and stays beside it until it and all its children have ended."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` itself is slow to import
import os
import resource
import sys
import time
from _thread import start_new_thread

from . import linux, suppress
from .watcher import Watcher

BACKGROUND_ENDED = "[A background job was still running, and was ended. Start it and use it in one command.]"


def launch(command: list[str], settings: dict[str, list[str]]) -> int:
    def stop(*_: object) -> None:
        """It does all the work itself, because a second signal could interrupt a `finally`."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        _end_all(child)
        os._exit(1)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until there is a child, and in the watcher
    signal.signal(signal.SIGTERM, stop)  # the agent sends it to stop the command
    abi, listener = _prepare_linux(settings) if sys.platform == "linux" else (0, None)
    if not (child := os.fork()):
        os.setsid()
        if abi:
            linux.drop_capabilities()
            linux.restrict_files(abi, settings["readable"], settings["writable"])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a shell must not inherit that
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.execvp(command[0], command)
    try:
        if listener is not None:
            watcher = Watcher(settings["writable"], settings["packages"], settings["network"] == ["all"])
            start_new_thread(watcher.serve, (listener,))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        while (ended := os.wait())[0] != child:
            pass
        if _children_live_on():
            print(BACKGROUND_ENDED, file=sys.stderr)
    finally:
        _end_all(child)
    if (code := os.waitstatus_to_exitcode(ended[1])) < 0:  # a signal ended it, and so it ends us too
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    return code


def _prepare_linux(settings: dict[str, list[str]]) -> tuple[int, int | None]:
    """Return the version of Landlock to use, which is 0 for none, and the watcher's descriptor."""
    memory, network = int(settings["memory"][0]), settings["network"][0]
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[0]
    memory = memory if ceiling == resource.RLIM_INFINITY else min(memory, ceiling)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    if settings["namespaces"] == ["True"]:
        linux.enter_namespaces(linux.CLONE_NEWNS | (linux.CLONE_NEWNET if network == "loopback" else 0))
        settings["writable"] += linux.private_terminals()
    if network == "loopback":
        linux.start_loopback()
    linux.call("prctl", linux.PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)  # even after `kill -9` of the agent
    linux.call("prctl", linux.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a process that loses its parent is ours
    if abi := int(settings["abi"][0]):
        abi = min(abi, linux.landlock_abi())
    return abi, linux.filter_calls(abi, network) if abi else None


def _children_live_on() -> bool:
    """Helpers, such as those of multiprocessing, end a moment after their parent. We wait for that."""
    with suppress(ChildProcessError):
        for _ in range(100):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.002)
        return True
    return False


def _end_all(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with suppress(OSError):  # this ends when no child is left. A Mac has no such list
        while True:
            with open(f"/proc/self/task/{os.getpid()}/children") as children:
                for child in children.read().split():
                    os.kill(int(child), signal.SIGKILL)
            os.wait()
