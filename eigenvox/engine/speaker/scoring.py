"""From voiceprints to normalized scores, through every scorer of a system."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.quality_measures import compute_quality_measures


def enroll(scorers: Sequence[NormalizedScorer], groups: Sequence[Sequence[Voiceprint]]) -> SpeakerModels:
    """Return one model for each group. Each recording has its own channel, so it is compensated before the sum."""
    voiceprints = [voiceprint for group in groups for voiceprint in group]
    starts = [0, *accumulate(len(group) for group in groups[:-1])]
    vectors = []
    for normalized in scorers:
        rows = normalized.scorer.transform(voiceprints)
        vectors.append(
            normalized.scorer.compute_enrollment_vectors(
                rows if len(rows) == len(groups) else np.add.reduceat(rows, starts)
            )
        )
    cohort_stats = [normalized.compute_model_stats(models) for normalized, models in zip(scorers, vectors, strict=True)]
    measures = np.array([compute_quality_measures([voiceprint.quality for voiceprint in group]) for group in groups])
    return SpeakerModels(tuple(vectors), np.stack(cohort_stats, axis=1), measures)


def prepare_tests(scorers: Sequence[NormalizedScorer], voiceprints: Sequence[Voiceprint]) -> TrialTests:
    """Return the test side of `voiceprints`."""
    vectors = [normalized.scorer.prepare_tests(voiceprints) for normalized in scorers]
    cohort_stats = [normalized.compute_test_stats(tests) for normalized, tests in zip(scorers, vectors, strict=True)]
    measures = np.array([compute_quality_measures([voiceprint.quality]) for voiceprint in voiceprints])
    return TrialTests(tuple(vectors), np.stack(cohort_stats, axis=1), measures)


def compute_normalized_scores(scorers: Sequence[NormalizedScorer], models: SpeakerModels, tests: TrialTests) -> Floats:
    """Return the normalized scores [scorers, models, tests]."""
    return np.array(
        [
            normalized.score(
                models.vectors[index], models.cohort_stats[:, index], tests.vectors[index], tests.cohort_stats[:, index]
            )
            for index, normalized in enumerate(scorers)
        ]
    )
