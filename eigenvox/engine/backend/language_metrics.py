"""Language recognition metrics. Rates are fractions.

probabilities  [tests, languages]: posteriors under a flat prior; each row sums to 1
labels         [tests]: the column index of the true language

Averages over languages exclude those with no tests.
"""

import numpy as np
from numpy.typing import NDArray

Probabilities = NDArray[np.floating]
Labels = NDArray[np.integer]

PROBABILITY_FLOOR = 1e-30  # keeps Cllr finite if a posterior underflows


def compute_error_rate(probabilities: Probabilities, labels: Labels) -> float:
    """Return the fraction of tests whose most probable language is wrong."""
    return float(np.mean(probabilities.argmax(axis=1) != labels))


def compute_cavg(probabilities: Probabilities, labels: Labels) -> float:
    """Return Cavg, the closed-set cost of NIST LRE 2007: target prior 0.5, equal costs, Bayes decisions."""
    # more probable than the mean of the other languages
    accepted = probabilities > 1 / probabilities.shape[1]
    tested_languages = np.unique(labels)
    rates = np.array([accepted[labels == language][:, tested_languages].mean(axis=0) for language in tested_languages])
    hit_rates = rates.diagonal()
    false_alarms = (rates.sum(axis=0) - hit_rates) / max(len(tested_languages) - 1, 1)
    return float(np.mean(1 - hit_rates + false_alarms) / 2)


def compute_multiclass_cllr(probabilities: Probabilities, labels: Labels) -> float:
    """Return the cross-entropy in bits, weighting languages equally: 0 if perfect, log2(languages) if uniform."""
    bits = -np.log2(np.maximum(probabilities[np.arange(len(labels)), labels], PROBABILITY_FLOOR))
    test_counts = np.bincount(labels)
    return float(np.sum(bits / test_counts[labels]) / np.count_nonzero(test_counts))


def compute_confusion_matrix(probabilities: Probabilities, labels: Labels) -> NDArray[np.intp]:
    """Return the number of tests in each cell of [true language, predicted language]."""
    language_count = probabilities.shape[1]
    return np.bincount(labels * language_count + probabilities.argmax(axis=1), minlength=language_count**2).reshape(
        language_count, language_count
    )
