"""Domain adaptation of each kind of scorer, from aggregates of the in-domain calls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import scipy.linalg

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.backend.plda import Plda
from eigenvox.engine.backend.projection import Projection
from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer, compute_embeddings
from eigenvox.trainer.speaker.scatter import Scatter, compute_class_means

CALLS_PER_DIMENSION = 2  # with this many repeat calls, the in-domain covariance has the same weight as the bundle's
SAMPLING_VARIANCE_FACTOR = 3  # shrinks a mean until what remains is the channel's, not the sampled speakers'
MAX_SPEAKER_WEIGHT = 1 / 40  # of one speaker in a mean: that speaker's own scores move by about twice this


class Adapter(Protocol):
    def compute_features(self, normalized_scorer: NormalizedScorer, voiceprints: Sequence[Voiceprint]) -> Floats | None:
        """Return what `adapt` needs of each call, [calls, ...], or None if there is nothing to adapt."""

    def adapt(
        self, normalized_scorer: NormalizedScorer, features: Floats, speakers: Integers, is_labeled: bool
    ) -> NormalizedScorer:
        """Return the adapted scorer. `speakers` counts from 0, and is from clustering unless `is_labeled`."""


class EmbeddingAdapter:
    """Moves the center to the in-domain mean, and with labels adapts PLDA.

    A plain cosine scorer is left alone: a center would change the scale and offset that its calibration expects.
    """

    def compute_features(self, normalized_scorer: NormalizedScorer, voiceprints: Sequence[Voiceprint]) -> Floats | None:
        assert isinstance(normalized_scorer.scorer, EmbeddingScorer)
        if normalized_scorer.scorer.projection is None:
            return None
        return compute_embeddings(
            voiceprints, normalized_scorer.scorer.options.source, normalized_scorer.scorer.total_variability
        )

    def adapt(
        self, normalized_scorer: NormalizedScorer, features: Floats, speakers: Integers, is_labeled: bool
    ) -> NormalizedScorer:
        scorer = normalized_scorer.scorer
        assert isinstance(scorer, EmbeddingScorer) and scorer.projection
        projection = scorer.projection
        shift = _shrink_mean(compute_class_means((features - projection.center) @ projection.matrix, speakers))
        center = projection.center + shift @ np.linalg.pinv(projection.matrix)
        projection = Projection(center.astype(np.float32), projection.matrix)
        plda = _adapt_plda(scorer.plda, projection(features), speakers) if scorer.plda and is_labeled else scorer.plda
        return replace(normalized_scorer, scorer=replace(scorer, projection=projection, plda=plda))


class CohortAdapter:
    """Shifts a cohort of GMM statistics to the in-domain mean statistics per frame."""

    def compute_features(self, normalized_scorer: NormalizedScorer, voiceprints: Sequence[Voiceprint]) -> Floats | None:
        return normalized_scorer.scorer.transform(voiceprints) if normalized_scorer.cohort else None

    def adapt(
        self, normalized_scorer: NormalizedScorer, features: Floats, speakers: Integers, is_labeled: bool
    ) -> NormalizedScorer:
        assert normalized_scorer.cohort is not None
        cohort = normalized_scorer.cohort.dequantize()
        cohort_frames, call_frames = (stats[..., :1].sum(axis=1, keepdims=True) for stats in (cohort, features))
        cohort_mean = (cohort / cohort_frames).mean(axis=0)
        shift = _shrink_mean(compute_class_means(features[..., 1:] / call_frames - cohort_mean[:, 1:], speakers))
        cohort[..., 1:] += cohort[..., :1] * shift / np.maximum(cohort_mean[:, :1], 1e-6)
        return replace(normalized_scorer, cohort=QuantizedArray.from_values(cohort))


def _adapt_plda(plda: Plda, vectors: Floats, speakers: Integers) -> Plda:
    """Interpolate the shape of the in-domain within-speaker covariance with the bundle's, which is I in PLDA space."""
    dimensions, repeat_count = len(plda.between_variance), len(vectors) - speakers.max() - 1
    if not repeat_count:
        return plda
    in_domain = Scatter.from_vectors((vectors - plda.center) @ plda.transform, speakers).within
    weight = repeat_count / (repeat_count + CALLS_PER_DIMENSION * dimensions)
    within = (1 - weight) * np.eye(dimensions) + weight * in_domain * dimensions / np.trace(in_domain)
    between, rotation = scipy.linalg.eigh(np.diag(plda.between_variance), within)
    return Plda(plda.center, (plda.transform @ rotation).astype(np.float32), between.astype(np.float32))


def _shrink_mean(offsets: Floats) -> Floats:
    """Return the mean of [speakers, ..., D], shrunk by the part that sampling of speakers explains (James-Stein)."""
    mean = offsets.mean(axis=0)
    sampling_variance = offsets.var(axis=0, ddof=1).sum(axis=-1, keepdims=True) / len(offsets)
    squared_norm = np.maximum(np.square(mean).sum(axis=-1, keepdims=True), 1e-20)
    factor = 1 - SAMPLING_VARIANCE_FACTOR * sampling_variance / squared_norm
    shrunk: Floats = mean * factor.clip(0, MAX_SPEAKER_WEIGHT * len(offsets))
    return shrunk
