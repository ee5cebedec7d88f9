"""Measures the peak memory of one whole run of the agent, with a scripted model."""

import os
import subprocess
import sys
from pathlib import Path

from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import Step, say
from sandbox.own_files import ROOT


def peak_megabytes(work: Path, steps: list[Step], expected: str) -> float:
    """`expected` must reach the model. It proves that the run did all of its work."""
    with ScriptedServer([*steps, say("Done.")]) as server:
        env = {"HOME": str(work.parent), "GEMINI_API_KEY": "x", "GOOGLE_GEMINI_BASE_URL": server.url}
        command = [sys.executable, str(ROOT / "main.py"), "go", "--working-dir", str(work), "--base-url", ""]
        process = subprocess.Popen([*command, "--model", "m"], env=env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status or expected not in str(server.requests[-1]):
        sys.exit(f'The run failed, or "{expected}" did not reach the model.')
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
