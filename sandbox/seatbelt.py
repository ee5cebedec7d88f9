"""The sandbox on macOS: a deny-by-default profile for sandbox-exec. It has not been run on a real Mac."""

import os
from collections.abc import Sequence
from pathlib import Path

SYSTEM_FOLDERS = [
    "/usr", "/bin", "/sbin", "/System/Library", "/System/Volumes/Preboot", "/Library", "/opt/homebrew",
    "/opt/local", "/private/etc", "/private/var/db", "/private/var/select", "/dev", "/Applications/Xcode.app",
]  # fmt: skip
BASE_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow system-socket (socket-domain AF_UNIX))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
NETWORK_PROFILE = """\
(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd")
  (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent"))
"""


def sandbox_exec(readable: Sequence[Path], writable: Sequence[Path], network: bool) -> list[str]:
    """The words to put before a command. Paths go in as parameters, so none can break the profile."""
    profile, parameters = BASE_PROFILE + NETWORK_PROFILE * network, []
    for number, path in enumerate([*writable, *readable, *map(Path, SYSTEM_FOLDERS)]):
        place = f'(subpath (param "P{number}"))'
        parameters += ["-D", f"P{number}={os.path.realpath(path)}"]
        profile += f"(allow file-read* file-map-executable {place})\n"
        if number < len(writable):
            profile += f"(allow file-write* {place})\n(allow network-bind network-outbound {place})\n"
    return ["/usr/bin/sandbox-exec", "-p", profile, *parameters]
