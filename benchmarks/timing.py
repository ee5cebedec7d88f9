"""Compares the time that several ways of doing a job take."""

import statistics
import time
from collections.abc import Callable


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def medians(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """Each job's median time. The jobs take turns, so that other load on the machine slows them all alike."""
    times = [[seconds(job) for job in jobs] for _ in range(rounds)]
    return [statistics.median(of_one_job) for of_one_job in zip(*times, strict=True)]
