"""Keeps installed packages read-only, and the modes of files outside as they are. Landlock can do neither.

The kernel pauses a command that is about to change a file, and asks us. That needs no namespace.
"""

import ctypes
import os
import struct

from . import suppress
from .linux import SYSTEM_CALLS, WATCHED, libc

RECEIVE, SEND, CONTINUE, CURRENT_FOLDER, EROFS = 0xC0502100, 0xC0182101, 1, -100, 30
REQUEST = struct.Struct("QI4xi12x6Q")  # its id, the process, the number of the call, and the arguments


class Watcher:
    def __init__(self, writable: list[str], packages: list[str], may_install: bool) -> None:
        self.writable = tuple(f"{os.path.realpath(folder)}/" for folder in writable)
        self.packages, self.may_install = packages, may_install
        self.names = {number: name for name, number in SYSTEM_CALLS[os.uname().machine].items()}

    def serve(self, listener: int) -> None:
        while True:
            request = ctypes.create_string_buffer(REQUEST.size)
            if libc.ioctl(listener, ctypes.c_ulong(RECEIVE), request) < 0:
                continue  # the process ended while it waited
            request_id, process, number, *arguments = REQUEST.unpack(request.raw)
            change, positions = WATCHED[self.names[number]]
            answer = (0, CONTINUE)
            with suppress(OSError, OverflowError):  # the kernel will report a bad path itself
                paths = (_path_at(process, arguments, at, has_folder=positions[0] == 1) for at in positions)
                if any(self.refuses(change, path) for path in paths):
                    answer = (-EROFS, 0)
            libc.ioctl(listener, ctypes.c_ulong(SEND), struct.pack("QqiI", request_id, 0, *answer))

    def refuses(self, change: str, path: str) -> bool:
        if change != "mode" and not self.packages:
            return False
        parent, name = os.path.split(path.rstrip("/"))  # to remove or rename a link does not follow it
        path = f"{os.path.realpath(parent)}/{name}" if change == "name" else os.path.realpath(path)
        for folder in self.packages:
            if path == folder or path.startswith(f"{folder}/"):
                if self.may_install or _is_cache(path.removeprefix(folder)):
                    # uv and pnpm install hard links into a cache, which every project on the machine shares.
                    return change == "data" and os.stat(path).st_nlink > 1
                return True
        if change == "data" and ("/node_modules/" in path or "/site-packages/" in path):  # it may have moved
            return os.stat(path).st_nlink > 1
        return change == "mode" and not f"{path}/".startswith(self.writable)


def _is_cache(inside: str) -> bool:
    """Tools keep their caches and locks in hidden places, such as node_modules/.vite."""
    return "/__pycache__" in inside or (
        inside.startswith("/.") and not inside.startswith(("/.pnpm", "/.bin"))
    )


def _path_at(process: int, arguments: list[int], position: int, has_folder: bool) -> str:
    """A call such as openat has the folder to start from, in the argument before the path."""
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
        path = os.fsdecode(os.pread(memory.fileno(), 4096, arguments[position]).partition(b"\0")[0])
    folder = ctypes.c_int(arguments[position - 1]).value if has_folder else CURRENT_FOLDER
    start = f"/proc/{process}/cwd" if folder == CURRENT_FOLDER else f"/proc/{process}/fd/{folder}"
    return os.path.join(start, path.replace("/proc/self/", f"/proc/{process}/"))
