"""The interface between language extractors and the back end: named vectors for each window of speech."""

from abc import abstractmethod

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import AccumulatedStats

# Keys of stored voiceprints.
SCORES_KEY = "scores"
SECONDS_KEY = "seconds"


class LanguageExtractor(Extractor):
    """A recording's output vectors are the duration-weighted means of its windows' vectors."""

    @property
    @abstractmethod
    def languages(self) -> tuple[str, ...]:
        """The codes of the languages that this extractor scores directly."""

    @abstractmethod
    def compute_vectors(self, speech: Floats) -> Arrays:
        """Return the output vectors for one window of `speech` samples, by name.

        `SCORES_KEY` has one score for each of `languages`, higher for a more likely one. The others are embeddings.
        """

    def compute_span_vectors(self, speech: Floats, span_count: int) -> list[Arrays]:
        """Return the output vectors of the window `speech`, and then those of each of its `span_count` equal spans."""
        return [self.compute_vectors(samples) for samples in (speech, *np.array_split(speech, span_count))]

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        return create_window_stats(self.compute_vectors(speech), len(speech) / self.preprocessing.sample_rate)


def create_window_stats(vectors: Arrays, seconds: float) -> AccumulatedStats:
    """Return the statistics of a window with the output `vectors` and the duration `seconds`."""
    weighted_vectors = {name: vector * np.float32(seconds) for name, vector in vectors.items()}
    return AccumulatedStats({SECONDS_KEY: np.array([seconds], np.float32), **weighted_vectors})


def get_processed_seconds(stats: AccumulatedStats) -> float:
    """Return the total duration of the windows in `stats`. A subsampled recording has more speech than that."""
    return float(stats.sums[SECONDS_KEY][0]) if stats.sums else 0


def compute_mean_vectors(stats: AccumulatedStats) -> Arrays:
    """Return the duration-weighted mean of each output vector in `stats`."""
    return {name: total / get_processed_seconds(stats) for name, total in stats.sums.items() if name != SECONDS_KEY}
