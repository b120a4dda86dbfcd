"""Estimates the margin: how far a site's impostors score above what the bundle's calibration expects.

Two enrolled speakers are almost always two people, so their scores against each other are impostor trials from the
site itself. A percentile of a few hundred such pairs is noisy, and is dominated by any person enrolled under two ids.
The estimator therefore models the upper tail of each speaker's impostor scores as Gaussian:

    tail_llr[i] = mean of speaker i's TOP_SCORE_COUNT highest scores + tail_std * extrapolation
    margin[i]   = max(tail_llr[i] - default threshold, 0)

The first term belongs to the speaker, so a minority with similar voices gets larger margins than the rest. `tail_std`
is shared: it is the winsorized mean, over speakers, of the slope of their order statistics against the expected
z-scores. `extrapolation` is the distance from the z-score of the top scores to TAIL_Z_SCORE. All of this is done on
uncompressed LLRs.

The constants were chosen on calibration sets; `benchmarks.accuracy.margin` measures the result.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import ndtr

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.backend.calibration import COMPRESSION_SCALE, COMPRESSION_THRESHOLD, compress_llr
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.impostor_tail import ImpostorTail, compute_top_z_scores
from eigenvox.engine.speaker.score_histogram import ScoreHistogram

MIN_IMPOSTOR_COUNT = 7  # per speaker; with fewer, all margins are 0
TOP_SCORE_COUNT = 2
TOP_SCORE_NOISE = 0.4  # the standard deviation of the mean of the two largest of about 30 standard normal values
TAIL_FRACTION = 0.18  # of each speaker's scores, used to fit `tail_std`
MIN_TAIL_COUNT = 4
SLOPE_CAP_QUANTILE = 0.7  # limits the effect of a person enrolled under two ids on the other speakers' margins
TAIL_Z_SCORE = 2.93  # exceeded by 0.17% of a Gaussian; real tails are heavier
MIN_EXTRAPOLATION = 0.6  # in large samples, the top scores of a minority come from only a few of the speakers

# Two ids count as one person if they score above the tail of all pairs, extrapolated from quantiles that are too low
# for such ids to affect. That limit is at least MIN_SAME_PERSON_LLR, and at most a fraction of what a recording
# scores against itself, which covers a gallery that consists mostly of copies of one recording.
BULK_Z_SCORES = np.linspace(0.52, 1.28, 8)  # the 70th to the 90th percentile
SAME_PERSON_Z_SCORE = 2.5
MIN_SAME_PERSON_LLR = 7.0
MAX_SELF_SCORE_FRACTION = 0.8
# Such a pair is isolated if it also scores this far above every other pair with either id, in a gallery of this size.
MIN_PAIR_GAP = 3.0
MIN_PAIR_GALLERY_SIZE = 20


@dataclass(frozen=True, eq=False)
class MarginEstimate:
    """The rates are fractions of the impostor trials accepted at the default costs, or None if there are no trials."""

    speaker_margins: Floats  # [N], rounded to 0.01
    impostor_trial_count: int = 0
    false_accept_rate_without_margin: float | None = None
    false_accept_rate: float | None = None
    tail: ImpostorTail = field(default_factory=ImpostorTail)
    histogram: ScoreHistogram | None = None  # of the impostor trials

    @property
    def site_margin(self) -> float:
        """The mean of `speaker_margins`."""
        return round(float(self.speaker_margins.mean()), 2) if len(self.speaker_margins) else 0.0


def estimate_margins(llrs: Floats) -> MarginEstimate:
    """Estimate the margins of N enrolled speakers.

    `llrs[i, j]` [N, N] is the LLR of speaker i's model against one of speaker j's enrolled recordings.
    """
    speaker_count, threshold = len(llrs), Costs().threshold
    margins: Floats = np.zeros(speaker_count)
    if speaker_count < 2:
        return MarginEstimate(margins)
    scores = _decompress(llrs.astype(np.float64))
    scores = (scores + scores.T) / 2
    same_person_llr = _compute_same_person_llr(scores)
    is_same_person = _cluster_ids(scores, same_person_llr)
    # A cluster may be different people with similar voices, who need the margin most. So its scores are kept, capped at
    # `same_person_llr`. Only isolated pairs, and copies of one recording, are left out.
    is_copy = is_same_person & (scores >= MAX_SELF_SCORE_FRACTION * np.median(scores.diagonal()))
    is_excluded = is_copy | (is_same_person & _find_isolated_pairs(scores)) | np.eye(speaker_count, dtype=bool)
    min_impostor_count = speaker_count - is_excluded.sum(axis=1).max()
    if min_impostor_count >= MIN_IMPOSTOR_COUNT:
        descending = -np.sort(-np.where(is_excluded, -np.inf, np.minimum(scores, same_person_llr)), axis=1)
        tail_llrs = _extrapolate_tails(descending[:, :min_impostor_count])
        margins = np.maximum(compress_llr(tail_llrs) - threshold, 0).round(2)
    if is_same_person.all():
        return MarginEstimate(margins)
    is_impostor = ~is_same_person
    return MarginEstimate(
        margins,
        impostor_trial_count=int(is_impostor.sum()),
        false_accept_rate_without_margin=float(np.mean((llrs >= threshold)[is_impostor])),
        false_accept_rate=float(np.mean((llrs >= threshold + margins[:, None])[is_impostor])),
        tail=ImpostorTail.from_scores(scores[np.triu(is_impostor)], speaker_count),
        histogram=ScoreHistogram.from_llrs(llrs[is_impostor], threshold),
    )


def _extrapolate_tails(descending: Floats) -> Floats:
    """Return `tail_llr` [N] from each speaker's impostor scores [N, M] in descending order."""
    impostor_count = descending.shape[1]
    tail_count = max(int(TAIL_FRACTION * (impostor_count + 1)), MIN_TAIL_COUNT)
    z_scores = compute_top_z_scores(tail_count, impostor_count)
    slopes = np.polyfit(z_scores, descending[:, :tail_count].T, 1)[0]
    tail_std = np.minimum(slopes, np.quantile(slopes, SLOPE_CAP_QUANTILE)).mean()
    extrapolation = max(TAIL_Z_SCORE - z_scores[:TOP_SCORE_COUNT].mean(), MIN_EXTRAPOLATION)
    top_scores = descending[:, :TOP_SCORE_COUNT].mean(axis=1)
    # Empirical Bayes: low values are shrunk toward the mean by the fraction of their variance that is sampling noise.
    # High values are not, because that would remove part of a minority's margin.
    noise_fraction = min((TOP_SCORE_NOISE * tail_std) ** 2 / max(top_scores.var(), 1e-12), 1)
    top_scores += noise_fraction * np.maximum(top_scores.mean() - top_scores, 0)
    tail_llrs: Floats = top_scores + tail_std * extrapolation
    return tail_llrs


def _compute_same_person_llr(scores: Floats) -> float:
    """Return the score above which two ids count as one person, from the symmetric `scores` [N, N]."""
    quantiles = np.quantile(scores[np.triu_indices(len(scores), 1)], ndtr(BULK_Z_SCORES))
    bulk_tail = np.polyval(np.polyfit(BULK_Z_SCORES, quantiles, 1), SAME_PERSON_Z_SCORE)
    return float(max(min(bulk_tail, MAX_SELF_SCORE_FRACTION * np.median(scores.diagonal())), MIN_SAME_PERSON_LLR))


def _find_isolated_pairs(scores: Floats) -> Mask:
    """Return which pairs of ids [N, N] score far above any other pair with either id, in the symmetric `scores`."""
    pair_scores = np.where(np.eye(len(scores), dtype=bool), -np.inf, scores)
    limits = np.sort(pair_scores, axis=1)[:, -2] + MIN_PAIR_GAP
    return np.asarray(pair_scores >= np.maximum(limits[:, None], limits)) & (len(scores) >= MIN_PAIR_GALLERY_SIZE)


def _cluster_ids(scores: Floats, same_person_llr: float) -> Mask:
    """Return which ids [N, N] share a cluster, by average linkage of the symmetric `scores` [N, N]."""
    pair_scores = scores[np.triu_indices(len(scores), 1)]
    max_score = max(float(pair_scores.max()), same_person_llr)
    labels = fcluster(linkage(max_score - pair_scores, "average"), max_score - same_person_llr, "distance")
    is_same_cluster: Mask = labels[:, None] == labels
    return is_same_cluster


def _decompress(llrs: Floats) -> Floats:
    """Invert `compress_llr`."""
    linear_part = llrs.clip(-COMPRESSION_THRESHOLD, COMPRESSION_THRESHOLD)
    decompressed: Floats = linear_part + COMPRESSION_SCALE * np.sinh((llrs - linear_part) / COMPRESSION_SCALE)
    return decompressed
