"""collect_system_health."""

import csv
import json
import os
import shutil
import time
from pathlib import Path

import psutil

from sandbox.process import run_process

GPU_FIELDS = {
    "name": "name",
    "utilization.gpu": "used_percent",
    "memory.used": "memory_used_mib",
    "memory.total": "memory_total_mib",
}


def system_health() -> str:
    memory, disk = psutil.virtual_memory(), psutil.disk_usage("/")
    return json.dumps(
        {
            "cpu": {
                "used_percent": psutil.cpu_percent(interval=0.1),
                "cores": psutil.cpu_count(),
                "load_average": [round(load, 2) for load in psutil.getloadavg()],
            },
            "memory": {"used_percent": memory.percent, "total_gb": round(memory.total / 1e9, 1)},
            "disk": {"used_percent": disk.percent, "free_gb": round(disk.free / 1e9, 1)},
            "gpus": _gpus(),
            "uptime_hours": round((time.time() - psutil.boot_time()) / 3600, 1),
        }
    )


def _gpus() -> list[dict[str, str]] | str:
    if not (program := shutil.which("nvidia-smi")):
        return "not measured: nvidia-smi is not installed"
    command = [program, f"--query-gpu={','.join(GPU_FIELDS)}", "--format=csv,noheader,nounits"]
    done = run_process(command, Path("/"), {"PATH": os.defpath}, timeout=10)
    if not done.succeeded:
        return "not measured: nvidia-smi failed"
    rows = csv.reader(done.stdout.splitlines(), skipinitialspace=True)
    return [dict(zip(GPU_FIELDS.values(), row, strict=False)) for row in rows]
