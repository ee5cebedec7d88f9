"""The file operations of saved runs that differ between Windows, Linux and macOS."""

import os
import secrets
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from functions.text import digest
from sandbox.folders import is_real_folder, walk

if sys.platform == "win32":
    import msvcrt

    LOCK_BYTES = 2**30
    CHANGE_TIME = "st_mtime_ns"  # here, st_ctime says when a file was created

    @contextmanager
    def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
        """Windows locks only bytes of a file, and shares no lock. So a sharer takes one byte, not all."""
        name = digest(os.fsencode(os.path.normcase(os.path.realpath(folder))))
        (place := Path(tempfile.gettempdir(), "agent-smith-locks")).mkdir(exist_ok=True)
        with open(place / name, "ab", buffering=0) as file:
            file.seek(secrets.randbelow(LOCK_BYTES) if shared else 0)
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1 if shared else LOCK_BYTES)
            except OSError:
                raise BlockingIOError from None
            yield

    def allow_removal(path: Path) -> None:
        """Windows does not remove or replace a read-only file, and git's objects are read-only."""
        inside = [item.path for _, item in walk(path, enter=bool)] if is_real_folder(path) else []
        for place in (str(path), *inside):
            if stat.S_ISREG(os.lstat(place).st_mode):
                os.chmod(place, 0o600)

    def is_in_use(path: Path) -> bool:
        try:
            os.rename(path, path)
        except PermissionError:
            return True
        return False

else:
    import fcntl

    CHANGE_TIME = "st_ctime_ns"  # no program can set this one back

    @contextmanager
    def lock(folder: Path, *, shared: bool = False) -> Iterator[None]:
        """Raise BlockingIOError if another process has the lock. It is freed when that process ends."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                raise
            except OSError:
                pass  # some network file systems cannot lock a folder
            yield
        finally:
            os.close(descriptor)

    def allow_removal(path: Path) -> None:
        """Here, a file's own mode does not protect it."""

    def is_in_use(path: Path) -> bool:
        """Whether a program has this SQLite database open."""
        try:
            if sys.platform != "linux":
                return bool(subprocess.run(["/usr/sbin/lsof", "-t", path], capture_output=True).stdout)
            with path.open("rb") as file:  # Linux gives a "lease" only on a file that nobody else has open
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default signal would end us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError as error:  # if the system cannot tell, SQLite's own sign must do
            return isinstance(error, BlockingIOError) or os.path.exists(f"{path}-shm")
        return False


def clone(source: str | Path, target: Path) -> None:
    """Copy to a new, private file. On Btrfs, XFS and APFS, the two share their blocks, at no cost."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0:
            return target.chmod(0o600)
    target.touch(0o600)
    if sys.platform == "linux":
        with suppress(OSError), open(source, "rb") as old, target.open("wb") as new:
            fcntl.ioctl(new, 0x40049409, old.fileno())  # FICLONE
            return None
    shutil.copyfile(source, target)
    return None
