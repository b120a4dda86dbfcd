"""Estimates how many streams a worker can serve on time, from the CPU time that its streams have used."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import monotonic

MAX_UTILIZATION = 0.6  # of the cores; the rest is for uploads, and keeps the queue of interim results short
MAX_FINAL_DELAY_SECONDS = 0.6  # of the last final result, if live streams that start together also end together
FINALS_FRACTION = 0.5  # of the spare cores, which final results share with uploads and with streams that start
MIN_OPEN_STREAMS = 12  # for each thread, at any load: they may be recordings, which can wait as uploads do
# CPU time outside the jobs: for a stream's frames and database writes, and to store its final result and close it.
OVERHEAD_CORES, CLOSE_CPU_SECONDS = 0.003, 0.005
COST_TIME_CONSTANT_SECONDS = 60
EFFICIENCY_TIME_CONSTANT_SECONDS = 5
# The weights of the initial estimates, in the units of each mean's denominator.
INITIAL_AUDIO_SECONDS, INITIAL_FINAL_COUNT, INITIAL_WALL_SECONDS = 20, 2, 0.3

type Clock = Callable[[], float]


@dataclass(frozen=True)
class StreamCost:
    cores: float  # CPU seconds for each second of audio
    final_seconds: float  # CPU seconds for the final result


class DecayingRatio:
    """A ratio of two exponentially decaying sums. Without recent samples, it returns to `initial_value`."""

    def __init__(self, initial_value: float, initial_weight: float, time_constant: float, clock: Clock) -> None:
        self._initial_value, self._initial_weight = initial_value, initial_weight
        self._time_constant, self._clock = time_constant, clock
        self._numerator = self._denominator = 0.0
        self._updated_at = clock()

    def add_sample(self, numerator: float, denominator: float) -> None:
        decay = math.exp((self._updated_at - (timestamp := self._clock())) / self._time_constant)
        self._numerator = decay * self._numerator + numerator
        self._denominator = decay * self._denominator + denominator
        self._updated_at = timestamp

    @property
    def value(self) -> float:
        self.add_sample(0, 0)
        weight = self._initial_weight
        return (self._numerator + weight * self._initial_value) / (self._denominator + weight)


class CapacityModel:
    """The streams of a worker with `thread_count` threads and a share of `core_count` cores. Not thread-safe.

    Every stream passes `try_open`, and one that arrives in real time must then pass `try_admit_live`. Streams of one
    `kind` share their costs, which count from admission, so that a burst is limited before it has used any CPU time.
    `scale` multiplies the measured capacity.
    """

    def __init__(self, thread_count: int, core_count: float, scale: float = 1, clock: Clock = monotonic) -> None:
        self._thread_count, self._core_count, self._scale, self._clock = thread_count, core_count, scale, clock
        self._open_counts: Counter[Hashable] = Counter()
        self._live_counts: Counter[Hashable] = Counter()
        self._cores: dict[Hashable, DecayingRatio] = {}
        self._final_seconds: dict[Hashable, DecayingRatio] = {}
        # CPU time over wall time of the jobs. It falls when uploads, other processes or the GIL delay the threads.
        self._efficiency = DecayingRatio(1, INITIAL_WALL_SECONDS, EFFICIENCY_TIME_CONSTANT_SECONDS, clock)
        # A leaky bucket: the CPU seconds of the final results of recently admitted streams. Spare cores drain it.
        self._burst_seconds, self._drained_at = 0.0, clock()

    @property
    def load(self) -> float:
        """The cores that the open streams need, as a fraction of those that streams may use."""
        return self._compute_demand(self._open_counts) / (MAX_UTILIZATION * self._compute_supply())

    def try_open(self, kind: Hashable, initial_cost: StreamCost) -> bool:
        """Count a new stream if the worker has CPU time for it. `initial_cost` applies until `kind` is measured."""
        if kind not in self._cores:
            timing = COST_TIME_CONSTANT_SECONDS, self._clock
            self._cores[kind] = DecayingRatio(initial_cost.cores, INITIAL_AUDIO_SECONDS, *timing)
            self._final_seconds[kind] = DecayingRatio(initial_cost.final_seconds, INITIAL_FINAL_COUNT, *timing)
        counts = self._open_counts + Counter([kind])
        has_capacity = self._compute_demand(counts) <= MAX_UTILIZATION * self._compute_supply()
        if counts.total() > MIN_OPEN_STREAMS * self._thread_count and not (has_capacity and self._fits_live(kind)):
            return False
        self._open_counts = counts
        return True

    def try_admit_live(self, kind: Hashable) -> bool:
        """Count an open stream as live if all live streams would stay on time.

        One stream for each thread is always admitted, so that the measurements continue.
        """
        if not self._fits_live(kind) and self._live_counts.total() >= self._thread_count:
            return False
        self._live_counts[kind] += 1
        self._burst_seconds += self._get_final_seconds(kind)
        return True

    def release(self, kind: Hashable, is_live: bool) -> None:
        """Stop counting an open stream."""
        self._open_counts[kind] -= 1
        self._live_counts[kind] -= is_live
        final_seconds = sum(count * self._get_final_seconds(other) for other, count in self._live_counts.items())
        self._burst_seconds = min(self._burst_seconds, final_seconds)

    def record_job(
        self, kind: Hashable, audio_seconds: float, cpu_seconds: float, wall_seconds: float, is_final: bool = False
    ) -> None:
        """Record a live stream's job that processed `audio_seconds`. `wall_seconds` excludes the wait for a thread."""
        self._efficiency.add_sample(cpu_seconds, wall_seconds)
        self._cores[kind].add_sample(cpu_seconds, audio_seconds)
        if is_final:
            self._final_seconds[kind].add_sample(cpu_seconds, 1)

    def _fits_live(self, kind: Hashable) -> bool:
        """Drain the bucket, and return whether the live streams would stay on time with another of `kind`."""
        timestamp, supply = self._clock(), self._compute_supply()
        demand = self._compute_demand(self._live_counts + Counter([kind]))
        spare_cores = max(supply - demand, 0)
        drained_seconds = FINALS_FRACTION * spare_cores * (timestamp - self._drained_at)
        self._burst_seconds, self._drained_at = max(self._burst_seconds - drained_seconds, 0), timestamp
        burst_seconds = self._burst_seconds + self._get_final_seconds(kind)
        return demand <= MAX_UTILIZATION * supply and burst_seconds <= MAX_FINAL_DELAY_SECONDS * spare_cores

    def _get_final_seconds(self, kind: Hashable) -> float:
        return self._final_seconds[kind].value + CLOSE_CPU_SECONDS

    def _compute_supply(self) -> float:
        return min(self._thread_count * self._efficiency.value, self._core_count) * self._scale

    def _compute_demand(self, counts: Counter[Hashable]) -> float:
        return sum(count * (self._cores[kind].value + OVERHEAD_CORES) for kind, count in counts.items())
