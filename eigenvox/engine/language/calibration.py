"""Calibration of language scores, in two linear stages whose weights depend on the speech duration.

N  recordings     L  languages     K  languages that the extractor scores directly     F  fusion features
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.quality import MIN_SPEECH_SECONDS

REFERENCE_SECONDS = 4  # the duration at which the log-duration term is 0


def compute_duration_basis(seconds: Floats, max_seconds: float) -> Floats:
    """Return [N, 2]: a constant and the log of `seconds` [N].

    Durations are clipped to `max_seconds`, so that confidence is not extrapolated beyond the calibration data.
    """
    clipped_seconds = np.clip(seconds, MIN_SPEECH_SECONDS, max_seconds)
    return np.stack([np.ones_like(clipped_seconds), np.log(clipped_seconds / REFERENCE_SECONDS)], axis=1)


def log_mean_exp(values: Floats) -> Floats:
    """Reduce the last axis of `values` to length 1. SciPy's `logsumexp` is ten times slower on arrays this small."""
    maximum = values.max(axis=-1, keepdims=True)
    log_mean: Floats = maximum + np.log(np.exp(values - maximum).mean(axis=-1, keepdims=True))
    return log_mean


@dataclass(frozen=True, eq=False)
class ScoreBiasCorrection(Parameters):
    """Scales the extractor's scores, and removes their bias toward the languages most frequent in its training data.

    A language's bias is estimated from its scores on speech in other languages, so it needs no data of that language.
    """

    biases: Annotated[Floats, Key("biases")]  # [2, K]: coefficients of the duration basis
    weights: Annotated[Floats, Key("weights")]  # [2, 2]: the same, for the weights of the score and of the bias

    def apply(self, scores: Floats, duration_basis: Floats) -> Floats:
        """Convert raw `scores` [N, K] to the LLR of each language against the mean of all K, [N, K]."""
        score_weight, bias_weight = (duration_basis @ self.weights).T
        debiased_scores = score_weight[:, None] * scores + bias_weight[:, None] * (duration_basis @ self.biases)
        llrs: Floats = debiased_scores - log_mean_exp(debiased_scores)
        return llrs


@dataclass(frozen=True, eq=False)
class ScoreFusion(Parameters):
    """Multiclass logistic regression whose weights are shared by all languages of one `LanguageModelType`."""

    weights: Annotated[Floats, Key("weights")]  # [model types, 2, F]: coefficients of the duration basis

    def apply(self, features: Floats, model_types: Integers, duration_basis: Floats) -> Floats:
        """Fuse `features` [N, L, F] into scores [N, L], given `model_types` [L] and `duration_basis` [N, 2]."""
        weights = np.einsum("nb,lbt->nlt", duration_basis, self.weights[model_types])
        fused_scores: Floats = np.einsum("nlt,nlt->nl", features, weights)
        return fused_scores
