"""Score normalization against an impostor cohort (Hubeika 2008, 2.5.1).

Z-norm standardizes by the model's cohort scores, and T-norm by the test's. ZT-norm is T-norm applied to Z-normed
scores. S-norm is the mean of Z-norm and T-norm. With `top_n` set, only the highest cohort scores are used, which is
adaptive normalization (AS-norm). The `learned` method leaves scores raw, and calibration weighs the cohort statistics.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.inference_config import InferenceConfig

STD_FLOOR = 1e-6


class NormalizationConfig(InferenceConfig):
    recipe_keys = ("method", "cohort", "closest")

    method: Literal["none", "z", "t", "zt", "s", "learned"] = "zt"
    # 0 uses the whole cohort
    top_n: int = Field(0, ge=0, validation_alias="closest", serialization_alias="closest")

    @property
    def standardizes_scores(self) -> bool:
        """False if calibration weighs the cohort statistics instead."""
        return self.method != "learned"

    @property
    def uses_model_stats(self) -> bool:
        return self.method in ("z", "zt", "s", "learned")

    @property
    def uses_test_stats(self) -> bool:
        return self.method in ("t", "zt", "s", "learned")


def compute_cohort_stats(cohort_scores: Floats, top_n: int) -> Floats:
    """Return the mean and standard deviation [N, 2] of each row of `cohort_scores` [N, cohort].

    If `top_n` is over 1, only that many of the highest scores are used.
    """
    if 1 < top_n < cohort_scores.shape[1]:
        cohort_scores = np.partition(cohort_scores, -top_n, axis=1)[:, -top_n:]
    return np.column_stack([cohort_scores.mean(axis=1), np.maximum(cohort_scores.std(axis=1), STD_FLOOR)])


def make_identity_stats(count: int) -> Floats:
    """Return [count, 2] statistics of mean 0 and standard deviation 1, which leave scores unchanged."""
    return np.tile(np.array([0, 1], np.float32), (count, 1))


def standardize_rows(scores: Floats, cohort_stats: Floats) -> Floats:
    """Standardize each row of `scores` [N, M] by its mean and standard deviation in `cohort_stats` [N, 2]."""
    return (scores - cohort_stats[:, :1]) / cohort_stats[:, 1:]


def normalize_scores(scores: Floats, model_stats: Floats, test_stats: Floats, options: NormalizationConfig) -> Floats:
    """Normalize `scores` [models, tests] with `model_stats` [models, 2] and `test_stats` [tests, 2].

    Pass `make_identity_stats` for a side that `options.method` does not normalize.
    """
    if not options.standardizes_scores:
        return scores
    z_normed = standardize_rows(scores, model_stats)
    if options.method == "s":
        return (z_normed + standardize_rows(scores.T, test_stats).T) / 2
    return standardize_rows(z_normed.T, test_stats).T
