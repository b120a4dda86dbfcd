"""A loaded speaker bundle. Immutable and thread-safe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.backend.calibration import Calibration
from eigenvox.engine.backend.normalization import make_identity_stats
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.bundle.parameters import require_all_read
from eigenvox.engine.bundle.self_test import verify_reference_output
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.config import SpeakerConfig
from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.registry import SCORER_TYPES

MIN_INDEX_WEIGHT = 0.005
INDEX_WIDTH = 512  # supervectors are indexed only if no scorer has embeddings, and are folded to this width


@dataclass(frozen=True, eq=False)
class SpeakerSystem:
    bundle: Bundle
    config: SpeakerConfig
    extractor: SpeakerExtractor
    scorers: tuple[NormalizedScorer, ...]
    calibration: Calibration

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        """Use local files only, and raise `WeightsUnavailableError` if pretrained weights are not among them."""
        config = SpeakerConfig.from_bundle(bundle)
        with require_all_read(bundle.arrays, bundle.header.name) as arrays:
            extractor = SpeakerExtractor.from_arrays(config.extractor, arrays)
            for component in extractor.components.values():
                component.load_weights()
            verify_reference_output(extractor.select_self_tested(), arrays, bundle.header.name)
            normalized_scorers = []
            for index, options in enumerate(config.scorers):
                scorer = SCORER_TYPES[options.kind].from_arrays(arrays, f"branches.{index}.scorer", options=options)
                normalized_scorers.append(NormalizedScorer.from_arrays(arrays, f"branches.{index}", scorer=scorer))
            return cls(
                bundle, config, extractor, tuple(normalized_scorers), Calibration.from_arrays(arrays, "calibration")
            )

    def enroll(self, groups: Sequence[Sequence[Voiceprint]]) -> SpeakerModels:
        """Return one model for each group of one speaker's voiceprints."""
        models = scoring.enroll(self.scorers, groups)
        return replace(models, quality_measures=models.quality_measures[:, : self.calibration.measure_count])

    def prepare_tests(self, voiceprints: Sequence[Voiceprint]) -> TrialTests:
        """Return the test side of `voiceprints`."""
        tests = scoring.prepare_tests(self.scorers, voiceprints)
        return replace(tests, quality_measures=tests.quality_measures[:, : self.calibration.measure_count])

    def compute_llr(self, models: SpeakerModels, tests: TrialTests) -> Floats:
        """Return the calibrated natural-log likelihood ratios: [models, tests]."""
        scores = scoring.compute_normalized_scores(self.scorers, models, tests)
        model_offsets, test_offsets = (
            self.calibration.compute_cohort_offsets(side.cohort_stats).sum(axis=1) for side in (models, tests)
        )
        return self.calibration.compute_llr(
            scores, models.quality_measures, tests.quality_measures, model_offsets[:, None] + test_offsets
        )

    def compute_index_vectors(self, models: SpeakerModels) -> Floats:
        """Return short vectors whose dot products with `compute_index_queries` rank models roughly as the LLR does."""
        columns = []
        offsets = self.calibration.compute_cohort_offsets(models.cohort_stats)
        for index in self._indexed_scorers:
            is_normalized = self.scorers[index].scorer.options.normalization.standardizes_scores
            mean, std = (models.cohort_stats[:, index] if is_normalized else make_identity_stats(len(models))).T
            offset = offsets[:, index] / max(self.calibration.weights[index, 0, 0], MIN_INDEX_WEIGHT)
            columns += [_fold_to_index_width(models.vectors[index]) / std[:, None], offset - mean / std]
        return np.column_stack(columns)

    def compute_index_queries(self, tests: TrialTests) -> Floats:
        """Return the search index's query vector for each test."""
        columns = []
        for index in self._indexed_scorers:
            weight = np.maximum(tests.quality_measures @ self.calibration.weights[index, 0], MIN_INDEX_WEIGHT)
            columns += [
                _fold_to_index_width(self.scorers[index].scorer.compute_query_vectors(tests.vectors[index]))
                * weight[:, None],
                weight,
            ]
        return np.column_stack(columns)

    @cached_property
    def _indexed_scorers(self) -> list[int]:
        return [
            index for index, normalized_scorer in enumerate(self.scorers) if normalized_scorer.scorer.is_embedding
        ] or [0]


def serialize_backend(normalized_scorers: Sequence[NormalizedScorer], calibration: Calibration) -> Arrays:
    """Return the arrays of a bundle's back end: all but those of the extractor and its self-test."""
    arrays = calibration.to_arrays("calibration")
    for index, normalized_scorer in enumerate(normalized_scorers):
        arrays |= normalized_scorer.to_arrays(f"branches.{index}")
    return arrays


def _fold_to_index_width(vectors: Floats) -> Floats:
    """Sum coordinates that are `INDEX_WIDTH` apart. This keeps dot products in expectation, as cross terms cancel."""
    if vectors.shape[1] <= INDEX_WIDTH:
        return vectors
    padded = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % INDEX_WIDTH)))
    folded: Floats = padded.reshape(len(vectors), -1, INDEX_WIDTH).sum(axis=1)
    return folded
