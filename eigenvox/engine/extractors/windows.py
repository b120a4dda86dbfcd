"""Cuts speech into fixed windows and sums their statistics, so that the result does not depend on chunk sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import AccumulatedStats

MIN_WINDOW_SECONDS = 0.25

type WindowFunction = Callable[[Floats, int], AccumulatedStats]  # takes one window of speech and its sample rate


@dataclass(frozen=True)
class Windowing:
    seconds: float  # of speech; 0 makes the whole recording one window
    is_wideband: bool = False  # takes 16 kHz speech when the source has more bandwidth than the VAD's signal


class WindowAccumulator:
    """The running sum of `extract_window` over consecutive windows of one stream's speech."""

    def __init__(self, extract_window: WindowFunction, window_seconds: float, sample_rate: int) -> None:
        self._extract_window = extract_window
        self._sample_rate = sample_rate
        self._window_size = round(window_seconds * sample_rate)
        self._buffer: Floats = np.zeros(0, np.float32)
        self._total = AccumulatedStats()
        # The windows of the last `compute_total`, by hash. Most recur in the next call, or in `append`.
        self._provisional: dict[int, AccumulatedStats] = {}

    def append(self, speech: Floats) -> None:
        """Add `speech` that the VAD will not revise."""
        windows, self._buffer = split_into_windows(np.concatenate([self._buffer, speech]), self._window_size)
        for window in windows:
            self._total += self._extract_or_reuse(window)[1]

    def compute_total(self, provisional_speech: Floats, omitted_seconds: float = 0) -> AccumulatedStats:
        """Return the sum as if the stream ended `omitted_seconds` before the end of `provisional_speech`.

        Windows that `append` has completed are never omitted. The stream can continue.
        """
        speech = np.concatenate([self._buffer, provisional_speech])
        speech = speech[: max(len(speech) - round(omitted_seconds * self._sample_rate), 0)]
        windows, remainder = split_into_windows(speech, self._window_size)
        if len(remainder) >= MIN_WINDOW_SECONDS * self._sample_rate:
            windows.append(remainder)
        results = [self._extract_or_reuse(window) for window in windows]
        self._provisional = dict(results)
        return sum((stats for _, stats in results), self._total)

    def _extract_or_reuse(self, window: Floats) -> tuple[int, AccumulatedStats]:
        key = hash(window.tobytes())
        return key, self._provisional.get(key) or self._extract_window(window, self._sample_rate)


class WindowCache:
    """Shares recent windows' statistics among the accumulators of one stream."""

    def __init__(self) -> None:
        self._used: dict[tuple[int, int], AccumulatedStats] = {}
        self._previous: dict[tuple[int, int], AccumulatedStats] = {}

    def wrap_function(self, function_index: int, extract_window: WindowFunction) -> WindowFunction:
        """Return `extract_window` with caching. Functions with the same `function_index` share their results."""

        def extract_or_reuse(window: Floats, sample_rate: int) -> AccumulatedStats:
            key = function_index, hash(window.tobytes())
            self._used[key] = self._used.get(key) or self._previous.get(key) or extract_window(window, sample_rate)
            return self._used[key]

        return extract_or_reuse

    def evict_unused(self) -> None:
        """Discard the windows that were not used since the last call."""
        self._previous, self._used = self._used, {}


def split_into_windows(speech: Floats, window_size: int) -> tuple[list[Floats], Floats]:
    """Return whole windows of `window_size` samples and a remainder, which is at least half a window if any is cut."""
    count = max(0, (len(speech) - window_size // 2) // window_size) if window_size else 0
    windows = [speech[index * window_size : (index + 1) * window_size] for index in range(count)]
    return windows, speech[count * window_size :]
