"""Learns centering and WCCN for plain cosine scorers, from labeled in-domain calls.

A projection changes the scale and offset of the scores, so the calibration must be refitted with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, length_normalize
from eigenvox.engine.backend.projection import Projection
from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer
from eigenvox.trainer.speaker.adapters import CALLS_PER_DIMENSION, MAX_SPEAKER_WEIGHT
from eigenvox.trainer.speaker.scatter import Scatter

MIN_WCCN_WEIGHT = 0.1  # of the in-domain covariance; 43 repeat calls reach it in 192 dimensions


@dataclass(frozen=True, eq=False)
class ProjectionTrainer:
    """Shrinkage depends on the size of all the data, never on a fold's, so all folds' scores have the final scale."""

    normalized_scorer: NormalizedScorer
    embeddings: Floats  # [calls, D], of unit length
    speakers: Integers  # [calls], counting from 0

    @classmethod
    def from_voiceprints(
        cls, normalized_scorer: NormalizedScorer, voiceprints: Sequence[Voiceprint], speakers: Integers
    ) -> Self | None:
        """Return a trainer for `normalized_scorer`, or None unless it is a plain cosine scorer."""
        if not isinstance(normalized_scorer.scorer, EmbeddingScorer) or normalized_scorer.scorer.projection:
            return None
        return cls(normalized_scorer, length_normalize(normalized_scorer.scorer.transform(voiceprints)), speakers)

    @property
    def supports_wccn(self) -> bool:
        return self._wccn_weight >= MIN_WCCN_WEIGHT

    def add_projection(self, call_indices: Integers, wccn: bool) -> NormalizedScorer:
        """Return the scorer with a center, and WCCN if `wccn` is set, estimated from the calls at `call_indices`."""
        scatter = Scatter.from_vectors(self.embeddings[call_indices], self.speakers[call_indices])
        center = scatter.center * min(1, MAX_SPEAKER_WEIGHT * (self.speakers.max() + 1))
        matrix = np.eye(len(center))
        if wccn and scatter.example_count > scatter.class_count:
            in_domain = scatter.within * len(center) / np.trace(scatter.within)
            within = (1 - self._wccn_weight) * matrix + self._wccn_weight * in_domain
            matrix = np.linalg.inv(np.linalg.cholesky(within)).T
        projection = Projection(center.astype(np.float32), matrix.astype(np.float32))
        scorer, cohort = self.normalized_scorer.scorer, self.normalized_scorer.cohort
        assert isinstance(scorer, EmbeddingScorer)
        if cohort:
            cohort = QuantizedArray.from_values(projection(length_normalize(cohort.dequantize())))
        return NormalizedScorer(replace(scorer, projection=projection), cohort)

    @property
    def _wccn_weight(self) -> float:
        repeat_count = len(self.speakers) - self.speakers.max() - 1
        return float(repeat_count / (repeat_count + CALLS_PER_DIMENSION * self.embeddings.shape[1]))
