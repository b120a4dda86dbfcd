"""Fusion and calibration in one step: the scores of K scorers in, a log-likelihood ratio (LLR) out.

    llr = compress(sum_k s_k e' W_k t  +  e' W_K t  +  sum_k c_k . (m_k + p_k))

s_k are the scores. Their weights and the offset depend on Q quality measures of the enrollment (e) and of the test (t).
m_k and p_k are the mean and standard deviation of each side's scores against scorer k's cohort, which measure the
side's distance from the training speakers.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters

COMPRESSION_THRESHOLD = 7.0  # about 1,000 to 1: calibration data has too few trials to support longer odds
COMPRESSION_SCALE = 3.0


@dataclass(frozen=True, eq=False)
class Calibration(Parameters):
    weights: Annotated[Floats, Key("weights")]  # W: [K + 1, Q, Q]
    cohort_weights: Annotated[Floats | None, Key("cohort_weights")] = None  # c: [K, 2]

    @property
    def measure_count(self) -> int:
        """Q, the number of quality measures that the weights cover."""
        return int(self.weights.shape[-1])

    def compute_llr(
        self, scores: Floats, model_measures: Floats, test_measures: Floats, cohort_offsets: Floats | float = 0
    ) -> Floats:
        """Return LLRs [models, tests] from `scores` [K, models, tests] and quality measures [models or tests, Q].

        `cohort_offsets` [models, tests] is the sum of `compute_cohort_offsets` over both sides and all scorers.
        """
        gains = model_measures @ self.weights @ test_measures.T
        return compress_llr((gains[:-1] * scores).sum(axis=0) + gains[-1] + cohort_offsets)

    def compute_cohort_offsets(self, cohort_stats: Floats) -> Floats:
        """Return each scorer's term of the LLR [N, K], from `cohort_stats` [N, K, 2]."""
        weights = 0 if self.cohort_weights is None else self.cohort_weights
        return np.asarray((cohort_stats * weights).sum(axis=-1))

    def scale(self, factor: float) -> Self:
        """Return the calibration whose uncompressed LLRs are `factor` times these."""
        cohort_weights = None if self.cohort_weights is None else self.cohort_weights * np.float32(factor)
        return type(self)(self.weights * np.float32(factor), cohort_weights)


def compress_llr(llr: Floats) -> Floats:
    """Strictly increasing: the identity within ±`COMPRESSION_THRESHOLD`, and logarithmic beyond it."""
    clipped = llr.clip(-COMPRESSION_THRESHOLD, COMPRESSION_THRESHOLD)
    compressed: Floats = clipped + COMPRESSION_SCALE * np.arcsinh((llr - clipped) / COMPRESSION_SCALE)
    return compressed
