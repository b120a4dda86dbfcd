"""The decision stage: which candidate language is spoken, if any, and where to route the call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from scipy.special import softmax

from eigenvox.engine.arrays import Floats
from eigenvox.engine.language.alternation import MIN_MINORITY_FRACTION, find_alternating_candidates
from eigenvox.engine.language.calibration import log_mean_exp
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods
from eigenvox.engine.language.prompt import score_caller_after_prompt
from eigenvox.engine.language.routing import Router

type FallbackReason = Literal[
    "not_enough_speech", "none_of_the_candidates", "mixed_languages", "unsure", "needs_reenrolling"
]

UNKNOWN_LANGUAGE_PRIOR = 0.1  # probability that an out-of-set language has no model
WINDOW_CONFIDENCE_THRESHOLD = 0.9  # minimum posterior of a confident window
MAX_ABS_LLR = 30


@dataclass(frozen=True)
class CandidateScore:
    language: str
    llr: float  # against the other candidates, or against all other languages if there is only one candidate
    probability: float


@dataclass(frozen=True)
class LanguageSegment:
    """Consecutive windows with the same most probable candidate."""

    language: str
    probability: float
    speech_seconds: float


@dataclass(frozen=True)
class LanguageDecision:
    """The identified language and its route, or the `reason` for using the router's fallback."""

    language: str | None = None
    route: str | None = None
    reason: FallbackReason | None = None
    languages: tuple[CandidateScore, ...] = ()  # most probable first
    route_probability: float | None = None  # of the most probable destination, given that the language is a candidate
    other_probability: float | None = None  # that the language is out of set, that is, not a candidate
    mixed: bool = False
    segments: tuple[LanguageSegment, ...] = ()


def decide_language(log_likelihoods: LanguageLogLikelihoods, router: Router) -> LanguageDecision:
    """Apply the priors and the threshold of `router` to `log_likelihoods`, which must cover all its candidates."""
    candidates = list(router.routes)
    column_by_code = {code: column for column, code in enumerate(log_likelihoods.codes)}
    columns = [column_by_code[code] for code in candidates]
    caller_scores = score_caller_after_prompt(log_likelihoods, router.prompt_language, len(candidates))
    # Row 0 is the whole recording, and the other rows are its windows.
    scores = np.vstack([log_likelihoods.recording if caller_scores is None else caller_scores, log_likelihoods.windows])
    candidate_scores, out_of_set_scores = scores[:, columns], _compute_out_of_set_scores(scores, columns)
    log_joint = candidate_scores + router.compute_log_priors()
    posteriors = softmax(log_joint, axis=1)
    in_set_scores = log_mean_exp(log_joint) + np.log(len(candidates))
    out_of_set_posteriors = _compute_out_of_set_posteriors(in_set_scores, out_of_set_scores, router.other_prior)

    seconds = log_likelihoods.window_seconds.astype(np.float64)
    is_mixed = _has_mixed_languages(posteriors[1:] * (1 - out_of_set_posteriors[1:, None]), seconds)
    # The mean embedding of two languages can resemble a third, so mixed speech averages the windows' posteriors.
    row_weights = np.r_[0, seconds / seconds.sum()] if is_mixed and caller_scores is None else np.r_[1, 0 * seconds]
    probabilities, other_probability = row_weights @ posteriors, float(row_weights @ out_of_set_posteriors)
    if len(candidates) > 1:
        llrs = _compute_detection_llrs(row_weights @ softmax(candidate_scores, axis=1))
    else:
        llrs = candidate_scores[0] - out_of_set_scores[0]
    llrs = np.clip(llrs, -MAX_ABS_LLR, MAX_ABS_LLR)
    ranking = [
        CandidateScore(candidates[index], float(llrs[index]), float(probabilities[index]))
        for index in np.lexsort((-candidate_scores[0], -probabilities))
    ]

    segments = _merge_windows(candidates, posteriors[1:], seconds)
    if not is_mixed and (pair := find_alternating_candidates(log_likelihoods.spans, columns)):
        span_posteriors = softmax((log_likelihoods.spans[:, columns] + router.compute_log_priors())[:, pair], axis=1)
        pair_codes = [candidates[index] for index in pair]
        is_mixed, segments = True, _merge_windows(pair_codes, span_posteriors, log_likelihoods.span_seconds)

    best, route_probability = _find_best_destination(ranking, router)
    reason: FallbackReason | None = None
    if other_probability > 0.5:
        reason = "none_of_the_candidates"
    elif route_probability < router.min_probability:
        reason = "mixed_languages" if is_mixed else "unsure"
    return LanguageDecision(
        language=best.language if not reason and best.probability >= router.min_probability else None,
        route=router.fallback if reason else router.routes[best.language] or None,
        reason=reason,
        languages=tuple(ranking),
        route_probability=route_probability,
        other_probability=other_probability,
        mixed=is_mixed,
        segments=segments,
    )


def _find_best_destination(ranking: Sequence[CandidateScore], router: Router) -> tuple[CandidateScore, float]:
    """Return the top candidate of the most probable destination, and the summed posterior of that destination.

    A language without a destination counts as a destination by itself.
    """
    groups = defaultdict(list)
    for candidate in ranking:
        groups[router.routes[candidate.language] or candidate.language].append(candidate)
    totals = [(group[0], min(sum(candidate.probability for candidate in group), 1)) for group in groups.values()]
    return max(totals, key=lambda total: total[1])


def _compute_out_of_set_scores(scores: Floats, candidate_columns: list[int]) -> Floats:
    """Return the log-likelihood [rows, 1] of a mixture of the unknown language and all non-candidate languages."""
    unknown_scores, other_scores = scores[:, -1:], np.delete(scores[:, :-1], candidate_columns, axis=1)
    if not other_scores.size:
        return unknown_scores
    mixture_scores: Floats = np.logaddexp(
        unknown_scores + np.log(UNKNOWN_LANGUAGE_PRIOR), log_mean_exp(other_scores) + np.log(1 - UNKNOWN_LANGUAGE_PRIOR)
    )
    return mixture_scores


def _compute_out_of_set_posteriors(in_set_scores: Floats, out_of_set_scores: Floats, prior: float) -> Floats:
    """Apply Bayes' rule to two log-likelihoods [rows, 1]. The out-of-set `prior` may be 0, so it has no logarithm."""
    joint = softmax(np.hstack([in_set_scores, out_of_set_scores]), axis=1) * [1 - prior, prior]
    posteriors: Floats = joint[:, 1] / np.maximum(joint.sum(axis=1), np.finfo(float).tiny)
    return posteriors


def _compute_detection_llrs(flat_prior_posteriors: Floats) -> Floats:
    """Return the LLR of each candidate against the mean of the others."""
    posteriors = np.maximum(flat_prior_posteriors, np.finfo(float).tiny)
    # The other candidates are summed explicitly, because 1 - posterior would round to 0.
    nontarget_means = posteriors @ (1 - np.eye(len(posteriors))) / (len(posteriors) - 1)
    llrs: Floats = np.log(posteriors) - np.log(nontarget_means)
    return llrs


def _has_mixed_languages(window_posteriors: Floats, window_seconds: Floats) -> bool:
    confident_seconds = window_seconds @ (window_posteriors >= WINDOW_CONFIDENCE_THRESHOLD)
    return bool(confident_seconds.max() < (1 - MIN_MINORITY_FRACTION) * confident_seconds.sum())


def _merge_windows(candidates: list[str], posteriors: Floats, seconds: Floats) -> tuple[LanguageSegment, ...]:
    segments = []
    for best_index, run in groupby(range(len(seconds)), lambda window: int(posteriors[window].argmax())):
        windows = list(run)
        probability = float(np.average(posteriors[windows, best_index], weights=seconds[windows]))
        segments.append(LanguageSegment(candidates[best_index], probability, round(float(seconds[windows].sum()), 2)))
    return tuple(segments)
