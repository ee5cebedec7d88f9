"""Starts the command on Windows, inside a Job Object. When we end, Windows ends every process in the job."""

import ctypes
import shutil
import struct
import subprocess
import sys

assert sys.platform == "win32"

EXTENDED_LIMITS, LIMIT_PROCESS_MEMORY, KILL_ON_JOB_CLOSE = 9, 0x100, 0x2000
LIMITS = struct.Struct("2qI2NI N2I 6Q 4N")  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION


def launch(command: list[str], settings: dict[str, list[str]]) -> int:
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    job, this_process = ctypes.c_void_p(kernel.CreateJobObjectW(None, None)), ctypes.c_void_p(-1)
    memory = min(int(settings["memory"][0]), sys.maxsize)
    limits = LIMITS.pack(0, 0, LIMIT_PROCESS_MEMORY | KILL_ON_JOB_CLOSE, *[0] * 12, memory, 0, 0, 0)
    is_limited = kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))
    if not (is_limited and kernel.AssignProcessToJobObject(job, this_process)):
        raise ctypes.WinError(ctypes.get_last_error())
    # Windows would look for "python" beside our own Python first, and only then on the PATH.
    code = subprocess.call([shutil.which(command[0]) or command[0], *command[1:]])
    return ctypes.c_int(code).value  # the code of a crash is too large for sys.exit
