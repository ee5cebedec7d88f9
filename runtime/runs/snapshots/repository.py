"""What snapshots need to know about the files in a .git folder.

We never run git for this. A script may have changed the repository's settings, and they can name
programs for git to run.
"""

import hashlib
import re
import struct

OBJECT = re.compile(r"objects/.*[0-9a-f]{38}")  # named after its content, so it never changes
TEMPORARY = (".lock", ".ipc")  # a git that is running owns these
HOOK = re.compile(r"(modules/.+/)?hooks(/.*(?<!\.sample))?")
SETTINGS = re.compile(r"((modules|worktrees)/.+/)?config(\.worktree)?")
STATUS_BYTES = 40  # each entry of the index starts with its file's times, inode, mode, owner and size


def is_in_repository(name: str) -> bool:
    return name.startswith(".git/") or "/.git/" in name


def settings(config: bytes) -> set[tuple[str, str, str]]:
    """Each setting's name, such as core.hooksPath, its subsection and its value. Only names are no secret."""
    found, section, subsection = set(), "", ""
    text = config.decode(errors="replace").replace("\\\n", "")
    for header, rest, name, value in re.findall(r"(?m)^\s*(?:\[([\w.-]+)([^]]*)\][ \t]*)?([\w-]*)(.*)", text):
        section, subsection = (header, rest) if header else (section, subsection)
        if name:
            found.add((f"{section}.{name}", subsection, value))
    return found


def staged_files(index: bytes) -> bytes:
    """The index without the files' times. Even `git status` rewrites those, and that is not a change.

    The format is described at https://git-scm.com/docs/index-format
    """
    hash_bytes = 32 if hashlib.sha256(index[:-32]).digest() == index[-32:] else 20
    entries, start = [], 12
    try:
        signature, version, number = struct.unpack_from(">4sII", index)
        for _ in range(number):
            flags = start + STATUS_BYTES + hash_bytes
            path = flags + (4 if index[flags] & 0x40 else 2)
            end = index.index(b"\0", path + 1) + 1
            mode = index[start + 24 : start + 28]
            entries.append(mode + index[start + STATUS_BYTES : end])
            padding = 0 if version == 4 else (start - end) % 8
            start = end + padding
    except (struct.error, IndexError, ValueError):
        return index
    is_split = index.startswith(b"link", start)  # then the rest of the entries are in another file
    return b"".join(entries) if signature == b"DIRC" and not is_split else index
