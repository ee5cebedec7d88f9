"""The sandbox on macOS: a deny-by-default profile for sandbox-exec. It has not been run on a real Mac."""

import os
from collections.abc import Sequence
from pathlib import Path

# Of /dev, we open only a few files, because it also holds the user's terminals.
SYSTEM_FOLDERS = [
    "/usr", "/bin", "/sbin", "/System/Library", "/System/Volumes/Preboot", "/Library", "/opt/homebrew",
    "/opt/local", "/private/etc", "/private/var/db", "/private/var/select", "/Applications/Xcode.app",
    "/dev/fd", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper",
]  # fmt: skip
BASE_PROFILE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
; Apple's python3 and git are started through xcrun, which keeps a cache.
(allow mach-lookup (global-name "com.apple.bsd.dirhelper"))
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(allow system-socket (socket-domain AF_UNIX))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx") (literal "/dev/tty")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
CACHES = r'(regex #"/__pycache__|/node_modules/\.(cache|vite|tmp)")'
NETWORK_PROFILE = """\
(allow network* system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd")
  (global-name "com.apple.SecurityServer") (global-name "com.apple.trustd.agent"))
"""


def sandbox_exec(
    readable: Sequence[Path], writable: Sequence[Path], network: bool, packages: Sequence[Path] = ()
) -> list[str]:
    """The words to put before a command. Paths go in as parameters, so none can break the profile."""
    profile, parameters = BASE_PROFILE + NETWORK_PROFILE * network, []
    for number, path in enumerate([*writable, *readable, *map(Path, SYSTEM_FOLDERS)]):
        place = f'(subpath (param "P{number}"))'
        parameters += ["-D", f"P{number}={os.path.realpath(path)}"]
        profile += f"(allow file-read* file-map-executable {place})\n"
        if number < len(writable):
            profile += f"(allow file-write* {place})\n(allow network-bind network-outbound {place})\n"
    for number, path in enumerate([] if network else packages):  # a later rule overrides an earlier one
        parameters += ["-D", f"R{number}={os.path.realpath(path)}"]
        profile += f'(deny file-write* (require-all (subpath (param "R{number}")) (require-not {CACHES})))\n'
    return ["/usr/bin/sandbox-exec", "-p", profile, *parameters]
