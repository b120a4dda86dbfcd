"""Sample weights and cross-validation folds, computed from the speaker and language labels of N segments."""

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.trainer.data.recording import Recording

Labels = NDArray[np.str_]


def get_speaker_label(recording: Recording) -> str:
    """Return the speaker id of `recording`, or its path if it has none, so that it counts as a separate speaker."""
    return recording.speaker or str(recording.path)


def compute_speaker_weights(speakers: Labels, seconds: Floats) -> Floats:
    """Return weights [N] that are proportional to the durations `seconds`, and sum to 1 for each of `speakers`."""
    speaker_indices = np.unique(speakers, return_inverse=True)[1]
    weights: Floats = (seconds / np.bincount(speaker_indices, seconds)[speaker_indices]).astype(np.float32)
    return weights


def compute_balanced_weights(languages: Labels, speakers: Labels) -> Floats:
    """Return weights [N] with the same total for each of `languages`.

    They sum to the number of distinct `speakers`, the effective sample size that the regression priors assume.
    """
    language_indices, counts = np.unique(languages, return_inverse=True, return_counts=True)[1:]
    weights: Floats = len(np.unique(speakers)) / (len(counts) * counts[language_indices])
    return weights


def assign_speaker_folds(speakers: Labels, strata: Labels, fold_count: int, rng: np.random.Generator) -> Integers:
    """Return fold indices [N], grouped by `speakers` and stratified by `strata`."""
    _, first_rows, speaker_indices = np.unique(speakers, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first_rows)), strata[first_rows]))
    folds: Integers = (np.argsort(order) % fold_count)[speaker_indices]
    return folds
