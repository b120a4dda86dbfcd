"""A scorer with the cohort that normalizes its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.backend.normalization import (
    NormalizationConfig,
    compute_cohort_stats,
    make_identity_stats,
    normalize_scores,
    standardize_rows,
)
from eigenvox.engine.bundle.parameters import Key, Parameters, QuantizedArray
from eigenvox.engine.speaker.scorers import Scorer


@dataclass(frozen=True, eq=False)
class NormalizedScorer(Parameters):
    scorer: Annotated[Scorer, Key("scorer")]
    cohort: Annotated[QuantizedArray | None, Key("cohort")]  # `scorer.transform` of each impostor

    def compute_model_stats(self, models: Floats) -> Floats:
        """Return the mean and standard deviation [M, 2] of each enrollment vector's scores against the cohort."""
        if not self._options.uses_model_stats:
            return make_identity_stats(len(models))
        return compute_cohort_stats(self.scorer.score(models, self._cohort_tests), self._options.top_n)

    def compute_test_stats(self, tests: Floats) -> Floats:
        """Return the mean and standard deviation [T, 2] of each test vector's scores against the cohort."""
        if not self._options.uses_test_stats:
            return make_identity_stats(len(tests))
        scores = self.scorer.score(self._cohort_models, tests)
        if self._options.method == "zt":
            scores = standardize_rows(scores, self._cohort_stats)
        return compute_cohort_stats(scores.T, self._options.top_n)

    def score(self, models: Floats, model_stats: Floats, tests: Floats, test_stats: Floats) -> Floats:
        """Return the normalized scores [M, T], given the cohort statistics of both sides."""
        return normalize_scores(self.scorer.score(models, tests), model_stats, test_stats, self._options)

    @property
    def _options(self) -> NormalizationConfig:
        return self.scorer.options.normalization

    def _dequantize_cohort(self) -> Floats:
        assert self.cohort is not None
        return self.cohort.dequantize()

    @cached_property
    def _cohort_models(self) -> Floats:
        return self.scorer.compute_enrollment_vectors(self._dequantize_cohort())

    @cached_property
    def _cohort_tests(self) -> Floats:
        return self.scorer.compute_test_vectors(self._dequantize_cohort())

    @cached_property
    def _cohort_stats(self) -> Floats:
        """The Z-norm statistics of each impostor against the others, which excludes the target trials."""
        scores = self.scorer.score(self._cohort_models, self._cohort_tests)
        return compute_cohort_stats(
            scores[~np.eye(len(scores), dtype=bool)].reshape(len(scores), -1), self._options.top_n
        )
