"""Records on disk what was begun, so that a row or a message is not acted on twice, even after a crash."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from extensions.browser_agent.safety.audit import timestamp
from functions.text import write_atomically
from runtime.runs.files import make_private_folder, private


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    """One file, named by a fingerprint. It holds a status and a time, and nothing that was sent."""

    path: Path

    def read(self) -> tuple[str, str] | None:
        try:
            stored = json.loads(self.path.read_bytes())
            return stored["status"], stored["time"]
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError):  # a crash cut it short
            return "unknown", "an unknown time"

    def claim(self) -> bool:
        """Call this before acting. Of any number of tasks and workers, only one gets True."""
        make_private_folder(self.path.parent)
        with suppress(FileExistsError), open(self.path, "xb", buffering=0, opener=private) as file:
            file.write(_content("unknown"))
            os.fsync(file.fileno())
            return True
        return False

    def end(self, status: str | None) -> None:
        """None forgets it. If the disk fails, the status stays unknown, which is the safe one."""
        with suppress(OSError):
            return write_atomically(self.path, _content(status), 0o600) if status else self.path.unlink()


def _content(status: str) -> bytes:
    return json.dumps({"version": 1, "status": status, "time": timestamp()}).encode()
