"""Metrics for scored language tests."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.backend.language_metrics import (
    PROBABILITY_FLOOR,
    compute_cavg,
    compute_confusion_matrix,
    compute_multiclass_cllr,
)
from eigenvox.trainer.evaluation.results import BOOTSTRAP_COUNT, Metrics, Summary, summarize_with_bootstrap

CONFIDENCE_THRESHOLD = 0.9


@dataclass(frozen=True, eq=False)
class LanguageTestScores:
    languages: list[str]
    rows: Integers  # [tests], indices into the list of recordings
    raw_probabilities: (
        Floats  # [tests, languages], posteriors under a flat prior; NaN where there was too little speech
    )
    labels: Integers  # [tests]
    speakers: Integers  # [tests]

    @property
    def probabilities(self) -> Floats:
        """The posteriors, with a uniform distribution for each unscored test."""
        return np.nan_to_num(self.raw_probabilities, nan=1 / len(self.languages))

    @property
    def is_scored(self) -> Mask:
        return np.asarray(~np.isnan(self.raw_probabilities[:, 0]))

    @property
    def is_correct(self) -> Mask:
        return np.asarray(self.is_scored & (self.probabilities.argmax(axis=1) == self.labels))

    def select(self, mask: Mask) -> Self:
        return type(self)(
            self.languages, self.rows[mask], self.raw_probabilities[mask], self.labels[mask], self.speakers[mask]
        )

    def compute_detection_llrs(self) -> tuple[Floats, Floats]:
        """Return the target and non-target LLRs of each language against the mean of the others."""
        is_target_language = np.eye(len(self.languages), dtype=bool)
        floored = np.maximum(self.probabilities, PROBABILITY_FLOOR)
        llrs = np.log(floored * (len(self.languages) - 1) / (floored @ ~is_target_language))
        return llrs[is_target_language[self.labels]], llrs[~is_target_language[self.labels]]

    def compute_confusion_matrix(self) -> dict[str, dict[str, int]]:
        """Return the counts of scored tests, by true language and then by predicted language."""
        answered = self.select(self.is_scored)
        counts = compute_confusion_matrix(answered.raw_probabilities, answered.labels).tolist()
        rows = (dict(zip(self.languages, row_counts, strict=True)) for row_counts in counts)
        return dict(zip(self.languages, rows, strict=True))

    def compute_summary(self) -> Summary:
        """Compute the metrics, with confidence intervals from a bootstrap over speakers."""
        speaker_ids, speaker_indices = np.unique(self.speakers, return_inverse=True)
        probabilities, is_answered, is_error = self.probabilities, self.is_scored, ~self.is_correct

        def compute_metrics(speaker_weights: Floats) -> Metrics:
            tests = np.repeat(np.arange(len(speaker_indices)), speaker_weights[speaker_indices].astype(int))
            return {
                "error": 100 * is_error[tests].mean(),
                "cavg": 100 * compute_cavg(probabilities[tests], self.labels[tests]),
                "cllr": compute_multiclass_cllr(probabilities[tests], self.labels[tests]),
                **compute_confident_error_rate(probabilities[tests], self.labels[tests], CONFIDENCE_THRESHOLD),
                "unanswered": 100 * (1 - is_answered[tests].mean()),
            }

        counts = {"tests": len(self.labels), "languages": len(np.unique(self.labels))}
        return summarize_with_bootstrap(counts, compute_metrics, len(speaker_ids), BOOTSTRAP_COUNT)


def compute_confident_error_rate(probabilities: Floats, truth: Integers, min_probability: float) -> Metrics:
    """Return the percentage of tests whose top probability reaches `min_probability`, and their error rate.

    `probabilities` is [tests, languages], and `truth` [tests] holds the true language indices.
    """
    is_confident = probabilities.max(axis=1) >= min_probability
    is_confident_error = is_confident & (probabilities.argmax(axis=1) != truth)
    return {
        "sure": 100 * float(is_confident.mean()),
        "error_when_sure": 100 * float(is_confident_error.sum() / max(is_confident.sum(), 1)),
    }
