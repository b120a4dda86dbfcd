"""The scoring back ends.

`transform` compensates each recording for its channel, giving one row. A speaker's rows add, and their sum gives the
enrollment vector. The raw score is the dot product of an enrollment vector and a test vector, so any number of trials
is one matrix product.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.backend.plda import Plda
from eigenvox.engine.backend.projection import Projection
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.gmm.diag_gmm import compute_map_offsets
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.speaker.config import EmbeddingConfig, LinearGmmConfig, ScorerConfig
from eigenvox.engine.speaker.extractor import stack_durations, stack_gmm_stats, stack_part

HALF_WEIGHT_SECONDS = 8  # a recording this long has half the weight of a very long one


@dataclass(frozen=True, eq=False)
class Scorer(Parameters, ABC):
    is_embedding: ClassVar[bool] = False  # its vectors are short, so the search index prefers them

    options: ScorerConfig

    @abstractmethod
    def transform(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return one channel-compensated, additive row for each voiceprint."""

    @abstractmethod
    def compute_enrollment_vectors(self, rows: Floats) -> Floats:
        """Return the enrollment vectors [M, width] of `rows`, each of which is the sum over a speaker's recordings."""

    @abstractmethod
    def compute_test_vectors(self, rows: Floats) -> Floats:
        """Return the test vectors [T, width] of `rows`."""

    def prepare_tests(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return the test vectors of `voiceprints`."""
        return self.compute_test_vectors(self.transform(voiceprints))

    def score(self, models: Floats, tests: Floats) -> Floats:
        """Return the raw scores [M, T] of enrollment vectors `models` against test vectors `tests`."""
        return np.asarray(models @ tests.T)

    def compute_query_vectors(self, tests: Floats) -> Floats:
        """Return search queries for `tests`, whose dot products with enrollment vectors approximate `score`."""
        return tests


@dataclass(frozen=True, eq=False)
class LinearGmmScorer(Scorer):
    """Linear scoring: the first-order expansion of the GMM-UBM log-likelihood ratio about the UBM.

    A row is [G, 1 + D]: each Gaussian's zeroth-order statistic, then its channel-compensated first-order statistics.
    """

    options: LinearGmmConfig
    eigenchannels: Annotated[FactorAnalysisSubspace | None, Key("eigenchannels")] = None

    def transform(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        return self.compensate_stats(*stack_gmm_stats(voiceprints))

    def compensate_stats(self, zeroth_order: Floats, first_order: Floats) -> Floats:
        if self.eigenchannels:
            first_order = self.eigenchannels.compensate_stats(zeroth_order, first_order)
        return np.concatenate([zeroth_order[..., None], first_order], axis=2)

    def compute_enrollment_vectors(self, rows: Floats) -> Floats:
        return compute_map_offsets(rows[..., 0], rows[..., 1:], self.options.relevance).reshape(len(rows), -1)

    def compute_test_vectors(self, rows: Floats) -> Floats:
        if self.options.adapt_tests:
            return length_normalize(self.compute_enrollment_vectors(rows))
        frame_counts = rows[..., 0].sum(axis=1)
        per_frame: Floats = rows[..., 1:] / frame_counts[:, None, None]
        return per_frame.reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class EmbeddingScorer(Scorer):
    """A row is the recording's projected vector, weighted by its duration."""

    is_embedding = True

    options: EmbeddingConfig
    total_variability: Annotated[FactorAnalysisSubspace | None, Key("total_variability")]
    projection: Annotated[Projection | None, Key("projection")]
    plda: Annotated[Plda | None, Key("plda")]

    def transform(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        seconds = stack_durations(voiceprints)
        vectors = compute_embeddings(voiceprints, self.options.source, self.total_variability)
        return (self.projection(vectors) if self.projection else vectors) * seconds / (seconds + HALF_WEIGHT_SECONDS)

    def compute_enrollment_vectors(self, rows: Floats) -> Floats:
        return self.plda.transform_vectors(length_normalize(rows)) if self.plda else length_normalize(rows)

    def compute_test_vectors(self, rows: Floats) -> Floats:
        return Plda.swap_bias_columns(self.compute_enrollment_vectors(rows)) if self.plda else length_normalize(rows)


def compute_embeddings(
    voiceprints: Sequence[Voiceprint], source: str, total_variability: FactorAnalysisSubspace | None
) -> Floats:
    """Return unit-length i-vectors if `total_variability` is given, or else the embeddings of the part `source`."""
    if total_variability:
        return length_normalize(total_variability.estimate_factors(*stack_gmm_stats(voiceprints)))
    return length_normalize(stack_part(voiceprints, source))
