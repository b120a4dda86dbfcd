"""Admits streams by the worker's measured capacity, and measures the jobs of those that it admits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eigenvox.app import metrics
from eigenvox.app.errors import UnavailableError
from eigenvox.app.executors import Executors
from eigenvox.app.streaming.capacity import CapacityModel, StreamCost
from eigenvox.app.streaming.options import StreamOptions
from eigenvox.engine.extractors.online_extractor import Extractor

PROBE_SECONDS = 4
# Until a kind of stream is measured, its costs are multiples of the time to extract its speech, plus UPDATE_CPU_SECONDS
# for the VAD, diarization and scoring. Early stopping extracts speech repeatedly, but seldom needs a final score.
EXTRACTIONS_PER_SECOND, WINDOWS_PER_FINAL = 1.3, 1
EARLY_EXTRACTIONS_PER_SECOND, EARLY_WINDOWS_PER_FINAL = 2, 0.3
UPDATE_CPU_SECONDS = 0.003
OVERLOADED_DETAIL = "This worker has no CPU time for another stream. Try again shortly, or add workers."


class StreamKind(NamedTuple):
    """The options that determine the cost of a stream."""

    verifies: bool
    screens: bool
    routes: bool
    may_stop_early: bool
    frequent_scores: bool
    selects_voices: bool

    @classmethod
    def from_options(cls, options: StreamOptions) -> StreamKind:
        selects_voices = bool(options.exclude or options.exclude_group) or options.speaker_index is not None
        return cls(
            options.speaker_id is not None,
            options.watchlist is not None,
            options.has_language_task,
            options.may_stop_early,
            options.frequent_scores,
            selects_voices,
        )


class AdmissionController:
    """Use it on the event loop only. `scale` multiplies the measured capacity."""

    def __init__(self, executors: Executors, scale: float) -> None:
        self.executors = executors
        self.capacity = CapacityModel(executors.thread_count, executors.core_count, scale)
        self._probe_seconds: dict[Extractor, float] = {}
        self._probe_lock = asyncio.Lock()
        self._interim_slots = asyncio.Semaphore(executors.thread_count)
        self._final_slots = asyncio.Semaphore(executors.thread_count)

    async def run_live_job[T](self, job: Callable[[], T], is_final: bool) -> T:
        """Run `job`. No interim job starts while final jobs occupy every thread, because it would slow them."""
        if is_final:
            async with self._final_slots:
                return await self.executors.finals.execute(job)
        async with self._interim_slots:
            await self._final_slots.acquire()
            self._final_slots.release()
            return await self.executors.streaming.execute(job)

    async def estimate_cost(self, extractors: Sequence[Extractor], may_stop_early: bool) -> StreamCost:
        """Return the initial cost of a stream that runs `extractors`. Each is timed on its first use."""
        for extractor in extractors:
            if extractor not in self._probe_seconds:
                async with self._probe_lock:
                    if extractor not in self._probe_seconds:
                        self._probe_seconds[extractor] = await self.executors.finals.execute(
                            _time_extraction, extractor
                        )
        cores = sum(self._probe_seconds[extractor] for extractor in extractors)
        window_cpu_seconds = sum(self._probe_seconds[one] * one.network_window_seconds for one in extractors)
        cores *= EARLY_EXTRACTIONS_PER_SECOND if may_stop_early else EXTRACTIONS_PER_SECOND
        window_cpu_seconds *= EARLY_WINDOWS_PER_FINAL if may_stop_early else WINDOWS_PER_FINAL
        return StreamCost(cores + UPDATE_CPU_SECONDS, window_cpu_seconds + UPDATE_CPU_SECONDS)


class AdmissionTicket:
    """One stream's share of the capacity."""

    def __init__(self, controller: AdmissionController) -> None:
        self._controller, self._capacity = controller, controller.capacity
        self._kind: StreamKind | None = None
        self.is_live = False

    async def admit(self, options: StreamOptions, extractors: Sequence[Extractor]) -> None:
        """Reserve capacity for a stream with `options`, replacing any earlier reservation. Raises UnavailableError."""
        if (kind := StreamKind.from_options(options)) == self._kind:
            return
        cost = await self._controller.estimate_cost(extractors, kind.may_stop_early)
        self.close()
        if not self._capacity.try_open(kind, cost):
            raise UnavailableError(OVERLOADED_DETAIL, "overloaded")
        self._kind = kind
        metrics.STREAM_LOAD.set(self._capacity.load)

    def admit_live(self) -> None:
        """Reserve timely results for an admitted stream that arrives in real time. Raises UnavailableError."""
        if not self._capacity.try_admit_live(self._kind):
            raise UnavailableError(OVERLOADED_DETAIL, "overloaded")
        self.is_live = True

    def close(self) -> None:
        """Release the reservation, if there is one."""
        if self._kind:
            self._capacity.release(self._kind, self.is_live)
            self._kind = None
            metrics.STREAM_LOAD.set(self._capacity.load)

    async def run_job[T](
        self, job: Callable[[], T], get_audio_seconds: Callable[[], float], is_final: bool = False
    ) -> T:
        """Run `job`, which advances `get_audio_seconds`. A live stream's job is measured, and skips the recordings."""
        if not self.is_live:
            return await self._controller.executors.medium.execute(job)

        def measure_job() -> tuple[T, float, float, float]:
            audio_start, cpu_start, wall_start = get_audio_seconds(), time.thread_time(), time.monotonic()
            result = job()
            cpu_seconds, wall_seconds = time.thread_time() - cpu_start, time.monotonic() - wall_start
            return result, get_audio_seconds() - audio_start, cpu_seconds, wall_seconds

        result, audio_seconds, cpu_seconds, wall_seconds = await self._controller.run_live_job(measure_job, is_final)
        self._capacity.record_job(self._kind, audio_seconds, cpu_seconds, wall_seconds, is_final)
        metrics.STREAM_LOAD.set(self._capacity.load)
        return result


def _time_extraction(extractor: Extractor) -> float:
    """Return the CPU seconds that `extractor` takes for each second of speech, after a run that loads its weights."""
    sample_rate = extractor.preprocessing.sample_rate
    noise = np.random.default_rng(0).normal(0, 0.1, PROBE_SECONDS * sample_rate).astype(np.float32)
    extractor.extract_from_speech(noise[:sample_rate])
    start = time.thread_time()
    extractor.extract_from_speech(noise)
    return (time.thread_time() - start) / PROBE_SECONDS
