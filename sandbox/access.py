"""What every command may use besides its working directory: system folders, git's folder and variables."""

import os
from contextlib import suppress
from pathlib import Path

from sandbox.folders import Item, is_vendored

SYSTEM_READABLE = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/proc", "/sys", "/nix/store",
    "/home/linuxbrew/.linuxbrew", "/dev/random", "/dev/urandom",
    "/etc/resolv.conf",  # often a link to another folder
]  # fmt: skip
# A command starts in a new session, so /dev/tty can only be a terminal that it opened itself.
SYSTEM_WRITABLE = ["/dev/null", "/dev/zero", "/dev/full", "/dev/shm", "/dev/tty"]
INHERITED = ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "LD_LIBRARY_PATH"]
INHERITED_ON_WINDOWS = ["SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "USERNAME", "APPDATA"]
INHERITED_WITH_NETWORK = [
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
]  # fmt: skip


def environment(home: Path, network: bool) -> dict[str, str]:
    """We list what is allowed, since a secret can have any name. A value with "@" may hold a password."""
    names = INHERITED + INHERITED_ON_WINDOWS + (INHERITED_WITH_NETWORK if network else [])
    env = {name: os.environ[name] for name in names if "@" not in os.environ.get(name, "@")}
    env |= {"HOME": str(home), "TMPDIR": str(home), "PATH": os.defpath, "PYTHONUTF8": "1"}
    if os.name == "nt":
        env |= dict.fromkeys(["USERPROFILE", "TEMP", "TMP"], str(home))
    if any((user_base := Path.home() / ".local").glob("lib/python*/site-packages")):
        env["PYTHONUSERBASE"] = str(user_base)  # Python would look for `pip install --user` under HOME
    return env | {"PYTHONUNBUFFERED": "1"}  # otherwise a timeout would lose what had been printed


def installed_packages(items: list[Item]) -> list[Path]:
    """The folders that a package manager fills. Undo keeps no copy of them, so commands only read them."""
    folders = [item for item in items if item.is_dir(follow_symlinks=False) and item.name != ".git"]
    return [Path(item.path) for item in folders if item.name == "site-packages" or is_vendored(item.path)]


def worktree_repository(folder: Path) -> list[Path]:
    """In a git worktree, .git is a file that names a folder inside the main repository's .git."""
    with suppress(OSError, ValueError):
        if (folder / ".git").is_file():
            own = (folder / (folder / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
            # A script can rewrite that file, so we believe it only if the repository points back to it.
            points_back = (own / (own / "gitdir").read_text().strip()).samefile(folder / ".git")
            if points_back and own.parent.name == "worktrees":
                return [own.parent.parent]
    return []
