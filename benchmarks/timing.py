"""Compares the time that several ways of doing a job take."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def medians_of(rounds: Iterable[Sequence[float]]) -> list[float]:
    """Each round has one time for each job. Return each job's median."""
    return [statistics.median(of_one_job) for of_one_job in zip(*rounds, strict=True)]


def medians(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """Each job's median time. The jobs take turns, so that other load on the machine slows them all alike."""
    return medians_of([seconds(job) for job in jobs] for _ in range(rounds))
