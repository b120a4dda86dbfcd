"""The upper tail of a site's impostor scores, which sets a watchlist's threshold.

An LLR of log(N / rate) bounds the false alarms of a list of N, but is about 4 higher than necessary and misses many
members. The threshold is therefore the score that a fraction rate / N of impostor trials exceeds. Pairs of enrolled
voices are such trials. Their highest TAIL_FRACTION are fitted as the tail of a Gaussian, on uncompressed LLRs:

    threshold = mean + std * z(rate / N) + an offset for a short test

A few voices give a noisy fit, so it is shrunk toward the tail of the calibration data. The mean is shrunk only where
that raises the threshold. The constants were chosen on calibration sets; `benchmarks.accuracy.watchlist` measures them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from eigenvox.engine.arrays import Floats
from eigenvox.engine.backend.calibration import compress_llr

TAIL_FRACTION = 0.15
MIN_TAIL_COUNT = 2
PRIOR_MEAN, PRIOR_STD = -5.5, 2.8
MEAN_PRIOR_WEIGHT, STD_PRIOR_WEIGHT = 20, 100  # in speakers
MIN_MISMATCH_LLR, MISMATCH_STD_GAIN = 0.7, 0.3  # a tail that lies higher than expected is also wider
FULL_TEST_SECONDS = 20  # of speech
SHORT_TEST_WEIGHT = 2.7  # of the difference in 1 / sqrt(seconds)


@dataclass(frozen=True)
class ImpostorTail:
    """The line through the highest scores of one sample, against their expected z-scores."""

    speaker_count: int = 0
    mean_score: float = 0
    mean_z_score: float = 0
    slope: float = 0

    @classmethod
    def from_scores(cls, scores: Floats, speaker_count: int) -> Self:
        """Fit the uncompressed `scores` of all impostor pairs among `speaker_count` speakers."""
        tail_count = int(TAIL_FRACTION * len(scores))
        if tail_count < MIN_TAIL_COUNT:
            return cls()
        top_scores = np.sort(scores)[: -tail_count - 1 : -1]
        z_scores = compute_top_z_scores(tail_count, len(scores))
        slope = np.polyfit(z_scores, top_scores, 1)[0]
        return cls(speaker_count, float(top_scores.mean()), float(z_scores.mean()), float(slope))


def compute_top_z_scores(top_count: int, sample_size: int) -> Floats:
    """Return the expected `top_count` highest of `sample_size` standard normal values, descending (Blom's formula)."""
    z_scores: Floats = -ndtri((np.arange(top_count) + 0.625) / (sample_size + 0.25))
    return z_scores


def compute_watchlist_threshold(
    tails: Sequence[ImpostorTail], member_count: int, false_alarm_rate: float, speech_seconds: float
) -> float:
    """Return the LLR that a fraction `false_alarm_rate` of other callers reach against any of `member_count` members.

    `tails` are samples of one site and bundle. `speech_seconds` is the duration of the test.
    """
    z_score = -ndtri(false_alarm_rate / member_count)
    threshold = PRIOR_MEAN + PRIOR_STD * z_score
    if speaker_count := sum(tail.speaker_count for tail in tails):
        rows = [(tail.mean_score, tail.mean_z_score, tail.slope) for tail in tails]
        score, tail_z_score, slope = np.average(rows, axis=0, weights=[tail.speaker_count for tail in tails])
        excess = score - (PRIOR_MEAN + PRIOR_STD * tail_z_score)
        prior_std = PRIOR_STD + MISMATCH_STD_GAIN * max(excess - MIN_MISMATCH_LLR, 0)
        std = (speaker_count * slope + STD_PRIOR_WEIGHT * prior_std) / (speaker_count + STD_PRIOR_WEIGHT)
        shift = score + std * (z_score - tail_z_score) - threshold
        threshold += shift if shift > 0 else shift * speaker_count / (speaker_count + MEAN_PRIOR_WEIGHT)
    threshold += SHORT_TEST_WEIGHT * max(speech_seconds**-0.5 - FULL_TEST_SECONDS**-0.5, 0)
    return float(compress_llr(np.asarray(threshold)))
