"""Bounds the cost of a long recording: two minutes of evenly spaced speech are enough to identify its language."""

import math
from collections.abc import Iterable, Sequence

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint

MAX_PROCESSED_SECONDS = 120
BUFFER_FACTOR = 4  # windows buffered for each window that is selected


def extract_subsampled(extractor: Extractor, blocks: Iterable[Floats], sample_rate: int) -> Voiceprint:
    """Run `extractor` on evenly spaced speech windows of the sample `blocks`. Quality covers the whole recording."""
    sampler = _WindowSampler(extractor.preprocessing)
    quality = sampler.extract(blocks, sample_rate).quality
    windows = select_windows(sampler.buffer, extractor.preprocessing)
    return Voiceprint(sum(map(extractor.extract_window, windows), AccumulatedStats()), quality)


def select_windows[Window](windows: Sequence[Window], preprocessing: PreprocessingOptions) -> list[Window]:
    """Return as many of `windows` as fit in `MAX_PROCESSED_SECONDS`, from the middles of equal intervals."""
    count = min(_get_max_window_count(preprocessing), len(windows))
    return [windows[(2 * index + 1) * len(windows) // (2 * count)] for index in range(count)]


def _get_max_window_count(preprocessing: PreprocessingOptions) -> int:
    return math.ceil(MAX_PROCESSED_SECONDS / (preprocessing.window_seconds or MAX_PROCESSED_SECONDS))


class _WindowSampler(Extractor):
    """Buffers the windows of one recording instead of processing them.

    The recording's length is not known in advance, so it keeps every nth window and doubles n when the buffer is full.
    """

    def __init__(self, preprocessing: PreprocessingOptions) -> None:
        self._preprocessing = preprocessing
        self.buffer: list[Floats] = []
        self._window_count, self._stride = 0, 1

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self._preprocessing

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        if self._window_count % self._stride == 0:
            self.buffer.append(speech.copy())  # a view would keep its whole block in memory
        if len(self.buffer) > BUFFER_FACTOR * _get_max_window_count(self._preprocessing):
            self.buffer, self._stride = self.buffer[::2], 2 * self._stride
        self._window_count += 1
        return AccumulatedStats()
