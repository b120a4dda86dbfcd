"""CPU pinning and timers."""

import os
import random
import time
from collections.abc import Callable, Mapping

import psutil
from threadpoolctl import threadpool_limits

type Job = Callable[[], object]
type Clock = Callable[[], float]


def pin_to_one_core() -> None:
    """Limit this process and its future children to one core. macOS has no CPU affinity: only threads are limited."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    threadpool_limits(1)
    if hasattr(process := psutil.Process(), "cpu_affinity"):
        process.cpu_affinity(process.cpu_affinity()[-1:])


def measure_seconds(job: Job, clock: Clock = time.perf_counter) -> float:
    start = clock()
    job()
    return clock() - start


def measure_interleaved[Key](
    jobs: Mapping[Key, Job], round_count: int, clock: Clock = time.perf_counter
) -> dict[Key, list[float]]:
    """Return the seconds that each of `jobs` took in each round, after one untimed warm-up round.

    Every round runs all jobs in a new random order, so that load and cache contents affect all of them equally.
    """
    rng = random.Random(0)
    durations: dict[Key, list[float]] = {key: [] for key in jobs}
    for _ in range(1 + round_count):
        for key in rng.sample(list(jobs), len(jobs)):
            durations[key].append(measure_seconds(jobs[key], clock))
    return {key: values[1:] for key, values in durations.items()}
