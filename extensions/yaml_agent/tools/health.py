"""The collect_system_health tool."""

import csv
import heapq
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from extensions.yaml_agent.spec.agent_file import Json
from sandbox.process import run_process

SAMPLE_SECONDS = 0.3  # CPU use is measured over this time
TOP_PROCESSES, MAX_PROGRAMS, MAX_DISKS = 5, 60, 20
CPU_ALERT, MEMORY_ALERT, DISK_ALERT, GPU_MEMORY_ALERT = 85, 90, 85, 85  # in percent
GPU_TEMPERATURE_ALERT = 82  # in degrees Celsius
GPU_FIELDS = {  # nvidia-smi's names, and ours
    "name": "name",
    "utilization.gpu": "used_percent",
    "memory.used": "memory_used_mib",
    "memory.total": "memory_total_mib",
    "temperature.gpu": "temperature_c",
}


def system_health() -> str:
    watched = list(_watch_processes())
    cpu_percent = psutil.cpu_percent(interval=SAMPLE_SECONDS)
    processes = list(_usage_of(watched))
    memory = psutil.virtual_memory()
    by_memory = sorted(processes, key=lambda process: process["memory_mb"], reverse=True)
    programs = list(dict.fromkeys(one["name"] for one in by_memory if one["memory_mb"]))
    health = {
        "cpu": {
            "used_percent": cpu_percent,
            "cores": psutil.cpu_count(),
            "load_average": [round(load, 2) for load in psutil.getloadavg()],
        },
        "memory": {
            "used_percent": memory.percent,
            "total_gb": round(memory.total / 1e9, 1),
            "available_mb": round(memory.available / 1e6),  # it includes caches that the system can free
        },
        "disk": _disk_usage("/"),
        "other_disks": _other_disks(),
        "gpus": _gpus(),
        "uptime_hours": round((time.time() - psutil.boot_time()) / 3600, 1),
        "process_count": len(processes),
        "top_processes_cpu": heapq.nlargest(TOP_PROCESSES, by_memory, key=lambda one: one["cpu_percent"]),
        "top_processes_memory": by_memory[:TOP_PROCESSES],
        "largest_programs": programs[:MAX_PROGRAMS],
    }
    return json.dumps({"alerts": alerts_for(health), **health})


def _watch_processes() -> Iterator[psutil.Process]:
    for pid in psutil.pids():  # process_iter shares its objects between threads, and a server has many
        with suppress(psutil.Error):  # the process has just ended
            (process := psutil.Process(pid)).as_dict(["cpu_percent"])  # the next reading counts from this one
            yield process


def _usage_of(processes: list[psutil.Process]) -> Iterator[Json]:
    """We leave out command lines, because they can hold passwords. A value that we may not read is 0."""
    for process in processes:
        with suppress(psutil.Error):
            usage = process.as_dict(["pid", "name", "cpu_percent", "memory_info"], ad_value=0)
            memory = usage.pop("memory_info")
            yield usage | {"memory_mb": memory and round(memory.rss / 1e6, 1)}


def _disk_usage(folder: str) -> Json:
    usage = psutil.disk_usage(folder)
    return {"path": folder, "used_percent": usage.percent, "free_gb": round(usage.free / 1e9, 1)}


def _other_disks() -> list[Json]:
    disks = []
    for partition in psutil.disk_partitions():
        # A read-only image, such as a snap package, is always full. A container also mounts single files.
        is_writable = "ro" not in partition.opts.split(",")
        if is_writable and partition.mountpoint != "/" and os.path.isdir(partition.mountpoint):
            with suppress(OSError):
                disks.append(_disk_usage(partition.mountpoint))
    return heapq.nlargest(MAX_DISKS, disks, key=lambda disk: disk["used_percent"])


def _gpus() -> list[dict[str, str]] | str:
    if not (program := shutil.which("nvidia-smi")):
        return "not measured: nvidia-smi is not installed"
    command = [program, f"--query-gpu={','.join(GPU_FIELDS)}", "--format=csv,noheader,nounits"]
    done = run_process(command, Path("/"), {"PATH": os.defpath}, timeout=10)
    if not done.succeeded:
        return "not measured: nvidia-smi failed"
    rows = csv.reader(done.stdout.splitlines(), skipinitialspace=True)
    return [dict(zip(GPU_FIELDS.values(), row, strict=False)) for row in rows]


def alerts_for(health: Json) -> list[str]:
    """The alerts have AgentForge's names and limits."""
    fullest_disk = max(disk["used_percent"] for disk in [health["disk"], *health["other_disks"]])
    checks = [
        ("cpu_high", health["cpu"]["used_percent"] > CPU_ALERT),
        ("memory_high", health["memory"]["used_percent"] > MEMORY_ALERT),
        ("disk_high", fullest_disk > DISK_ALERT),
    ]
    for gpu in health["gpus"] if isinstance(health["gpus"], list) else []:
        with suppress(ValueError, KeyError, ZeroDivisionError):  # nvidia-smi can print [N/A] for a value
            used_percent = 100 * float(gpu["memory_used_mib"]) / float(gpu["memory_total_mib"])
            checks.append(("gpu_vram_high", used_percent > GPU_MEMORY_ALERT))
        with suppress(ValueError, KeyError):
            checks.append(("gpu_temp_high", float(gpu["temperature_c"]) > GPU_TEMPERATURE_ALERT))
    return sorted({name for name, is_raised in checks if is_raised})
