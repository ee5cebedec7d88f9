"""Confines a command on Linux: Landlock for files, and namespaces and seccomp for the network.

Each step gives up rights that cannot be taken back. The numbers are from the kernel's header files.
"""

import ctypes
import os
import struct
import sys

from . import suppress

libc = ctypes.CDLL(None, use_errno=True)

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on every architecture
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
RIGHTS_SINCE_ABI = {1: (1 << 13) - 1, 2: REFER, 3: TRUNCATE, 5: IOCTL_DEV, 9: RESOLVE_UNIX}
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
SCOPE_SOCKETS_AND_SIGNALS = 3

X32_CALLS = 0x40000000
UNSEEN_CALLS = (425, 437, 452)  # io_uring_setup, openat2 and fchmodat2. Programs fall back on older calls
SYSTEM_CALLS = {
    "x86_64": {
        "arch": 0xC000003E, "seccomp": 317, "socket": 41, "truncate": 76, "openat": 257, "fchmodat": 268,
        "unlinkat": 263, "renameat": 264, "renameat2": 316,
        "open": 2, "creat": 85, "chmod": 90, "unlink": 87, "rename": 82,
    },
    "aarch64": {
        "arch": 0xC00000B7, "seccomp": 277, "socket": 198, "truncate": 45, "openat": 56, "fchmodat": 53,
        "unlinkat": 35, "renameat": 38, "renameat2": 276,
    },
}  # fmt: skip
# The calls that watcher.py judges: what each changes of a file, and which of its arguments are paths.
WATCHED = {
    "open": ("data", [0]), "openat": ("data", [1]), "creat": ("data", [0]), "truncate": ("data", [0]),
    "chmod": ("mode", [0]), "fchmodat": ("mode", [1]), "unlink": ("name", [0]), "unlinkat": ("name", [1]),
    "rename": ("name", [0, 1]), "renameat": ("name", [1, 3]), "renameat2": ("name", [1, 3]),
}  # fmt: skip
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCH, ARGUMENTS = 0, 4, 16  # offsets in what the filter is shown of a call
ALLOW, FAIL_WITH, ASK_WATCHER = 0x7FFF0000, 0x50000, 0x7FC00000
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32
EACCES, ENOSYS, ENETDOWN = 13, 38, 100
O_ACCMODE, O_TRUNC = 3, 0o1000
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, SOCK_DGRAM = 1, 2, 10, 16, 2
# multiprocessing needs unix sockets. Other families, such as vsock, would lead out of a private network.
SOCKET_FAMILIES = {"none": [AF_UNIX], "loopback": [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]}
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_REC, MS_SLAVE, SIOCSIFFLAGS, IFF_UP = 0x4000, 0x80000, 0x8914, 1
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38


def call(function: str, *args: int | bytes | None) -> int:
    values = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    result: int = getattr(libc, function)(*values)
    if result < 0:
        raise OSError(f"{function} {args[0]!r}: {os.strerror(ctypes.get_errno())}")
    return result


def enter_namespaces(kinds: int) -> None:
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(kinds) < 0:  # only root may do this; anyone else needs a user namespace as well
        call("unshare", CLONE_NEWUSER | kinds)
        same_ids = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in same_ids.items():
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())


def start_loopback() -> None:
    """A new network namespace has only this interface, and none of the machine's servers listen on it."""
    any_socket = call("socket", AF_INET, SOCK_DGRAM, 0)
    call("ioctl", any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.close(any_socket)


def private_terminals() -> list[str]:
    """Cover the user's terminals with an empty /dev/pts. Return the paths that a command then needs."""
    try:
        call("mount", None, b"/", None, MS_REC | MS_SLAVE, None)  # our mounts must not spread to the machine
        call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    except OSError:
        return []
    return ["/dev/pts", "/dev/ptmx"]


def landlock_abi() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        raise OSError("this kernel has no Landlock, or it is switched off") from None


def restrict_files(abi: int, readable: list[str], writable: list[str]) -> None:
    """Landlock: whatever is not granted here is denied."""
    known = sum(rights for since, rights in RIGHTS_SINCE_ABI.items() if abi >= since)
    settings = struct.pack("QQQ", known, 0, SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = call("syscall", CREATE_RULESET, settings, len(settings), 0)
    for path in readable + writable:
        if os.path.exists(path):
            rights = known if path in writable else EXECUTE | READ_FILE | READ_DIR
            rights &= known if os.path.isdir(path) else FILE_RIGHTS
            call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    call("syscall", RESTRICT_SELF, ruleset, 0)


def filter_program(machine: str, abi: int, network: str, on_change: int = ALLOW) -> bytes:
    """seccomp closes what Landlock leaves open: sockets, and on older kernels emptying a file."""
    numbers = SYSTEM_CALLS[machine]

    def step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)

    def on_call(number: int, *steps: bytes) -> bytes:
        body = b"".join(steps)
        return step(IF_EQUAL, number, 0, len(body) // 8) + body

    allow = step(RETURN, ALLOW)
    absent, denied, offline = (step(RETURN, FAIL_WITH | error) for error in (ENOSYS, EACCES, ENETDOWN))
    # Another architecture's calls have other numbers, and some calls hide from a filter what they do.
    program = step(LOAD, ARCH) + step(IF_EQUAL, numbers["arch"], 1) + absent
    program += step(LOAD, NUMBER) + step(IF_AT_LEAST, X32_CALLS, 0, 1) + absent
    program += b"".join(on_call(number, absent) for number in UNSEEN_CALLS)
    if network != "all":
        families = (step(IF_EQUAL, family, 0, 1) + allow for family in SOCKET_FAMILIES[network])
        program += on_call(numbers["socket"], step(LOAD, ARGUMENTS), *families, offline)
    if abi < 3:
        program += on_call(numbers["truncate"], denied)
    for name in sorted(WATCHED.keys() & numbers.keys()):
        first = []
        if name.startswith("open"):  # opening to read is allowed at once, but with O_TRUNC it empties a file
            first += [step(LOAD, ARGUMENTS + 8 * (WATCHED[name][1][0] + 1)), step(AND, O_ACCMODE | O_TRUNC)]
            first += [step(IF_EQUAL, 0, 0, 1), allow, step(IF_EQUAL, O_TRUNC, 0, 1), denied]
        program += on_call(numbers[name], *first, step(RETURN, on_change))
    return program + allow


def filter_calls(abi: int, network: str) -> int | None:
    """Return the descriptor on which the kernel asks the watcher, or None if the system allows no watcher."""
    machine = os.uname().machine
    if machine not in SYSTEM_CALLS or sys.maxsize < 2**32:
        raise OSError(f"there is no system-call table for this Python on {machine}")

    def install(on_change: int, flags: int) -> int:
        program = filter_program(machine, abi, network, on_change)
        buffer = ctypes.create_string_buffer(program)
        header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
        return call("syscall", SYSTEM_CALLS[machine]["seccomp"], SET_MODE_FILTER, flags, header)

    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for flags in (NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER):  # the second flag came with Linux 5.19
        with suppress(OSError):  # a process can have only one watcher, and some systems have taken that
            return install(ASK_WATCHER, flags)
    install(ALLOW, 0)
    return None


def drop_capabilities() -> None:
    """Root keeps only its four rights over file ownership. With more, it reads the agent's key in /proc."""
    header, held = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    libc.capget(header, held)
    kept = struct.unpack_from("I", held)[0] & 0b1111
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
