"""Detects turns that alternate between two languages.

A scoring window covers several turns and takes the language of one, often with high confidence. So this test uses its
spans, which are shorter than a turn. They are too noisy to classify one by one, and are combined in one likelihood
ratio: each span is in either of two candidates, against all spans are in one language.
"""

from itertools import combinations

import numpy as np
from scipy.special import expit, softmax

from eigenvox.engine.arrays import Floats
from eigenvox.engine.language.calibration import log_mean_exp

MIN_MINORITY_FRACTION = 0.2  # of the speech; a smaller minority is treated as error
PAIRED_CANDIDATE_COUNT = 4  # only the most probable candidates are paired


def find_alternating_candidates(span_scores: Floats, candidate_columns: list[int]) -> list[int]:
    """Return the indices into `candidate_columns` of two languages that share the spans, or else an empty list.

    `span_scores` are log-likelihoods [spans, languages].
    """
    scores = span_scores[:, candidate_columns].T
    ranking = np.argsort(-softmax(scores, axis=0).sum(axis=1))[:PAIRED_CANDIDATE_COUNT].tolist()
    totals = span_scores.sum(axis=0)
    out_of_set_score = log_mean_exp(np.delete(totals, candidate_columns)).item()
    single_language_score = max(totals[candidate_columns].max(), out_of_set_score)
    min_llr = np.log(len(candidate_columns))  # more candidates give more pairs that can fit by chance
    for first, second in combinations(ranking, 2):
        llr = (np.logaddexp(scores[first], scores[second]) - np.log(2)).sum() - single_language_score
        first_fraction = expit(scores[first] - scores[second]).mean()
        if llr >= min_llr and MIN_MINORITY_FRACTION <= first_fraction <= 1 - MIN_MINORITY_FRACTION:
            return [first, second]
    return []
