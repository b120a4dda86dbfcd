"""The first, cheap stage: agglomerative clustering of segment embeddings, with Viterbi resegmentation.

A segment's embedding is its speaker's mean plus isotropic noise, whose variance falls with the segment's duration.
Variances here are expected squared distances between unit-length embeddings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.diarization.segments import Segments

SEGMENT_VARIANCE = 0.17
ONE_SECOND_VARIANCE = 0.23  # added, divided by the segment's seconds
CLUSTER_VARIANCE = 0.01  # between two clusters of one speaker, however long
SPEAKER_VARIANCE = 1.0  # between two speakers
MAX_CLUSTERS = 5
MIN_VOICE_SECONDS = 1.5  # of reliable speech
# The cost of a speaker change, as a weighted squared distance, after a pause up to each limit and after a longer one.
PAUSE_LIMITS_SECONDS = (0.1, 0.6)
CHANGE_PENALTIES = np.array([0.75, 0.4, 0])
UNRELIABLE_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class Centroid:
    """The sufficient statistics of a cluster's reliable segments. Instances add."""

    weighted_sum: Floats
    precision: float  # the sum of the weights
    seconds: float

    def __add__(self, other: Centroid) -> Centroid:
        return Centroid(
            self.weighted_sum + other.weighted_sum, self.precision + other.precision, self.seconds + other.seconds
        )


def compute_similarities(centroids: Sequence[Centroid]) -> Floats:
    """Return a score [N, N] proportional to the LLR that two `centroids` have one speaker. The diagonal is -inf."""
    variances = 1 / np.array([centroid.precision for centroid in centroids])
    means = np.array([centroid.weighted_sum for centroid in centroids]) * variances[:, None]
    distances = np.square(means[:, None] - means).sum(axis=2)
    same = variances[:, None] + variances + CLUSTER_VARIANCE
    different = same + SPEAKER_VARIANCE
    scores: Floats = np.log(different / same) - distances / same + distances / different
    np.fill_diagonal(scores, -np.inf)
    return scores


def find_forced_merge(centroids: Sequence[Centroid], similarities: Floats) -> tuple[int, int] | None:
    """Return the indices of two `centroids` that are alike or of which one is too short to be a voice, if any."""
    if similarities.max() > 0:
        first, second = divmod(int(similarities.argmax()), len(centroids))
        return first, second
    shortest = int(np.argmin([centroid.seconds for centroid in centroids]))
    return (int(similarities[shortest].argmax()), shortest) if centroids[shortest].seconds < MIN_VOICE_SECONDS else None


def cluster_segments(segments: Segments) -> tuple[Integers, list[Centroid]]:
    """Return each segment's cluster index, and the centroid of each cluster. One speaker can have several clusters."""
    is_reliable = segments.is_reliable
    weights = np.where(is_reliable, 1 / (SEGMENT_VARIANCE + ONE_SECOND_VARIANCE / segments.seconds), UNRELIABLE_WEIGHT)
    labels: Integers = np.zeros(len(weights), np.int64)
    if is_reliable.sum() > 1:
        labels[is_reliable] = fcluster(linkage(segments.embeddings[is_reliable], "ward"), MAX_CLUSTERS, "maxclust") - 1
    while True:
        labels, centroids = _compute_centroids(segments, weights, labels)
        if len(centroids) > 1:
            labels, centroids = _compute_centroids(segments, weights, _resegment(segments, weights, centroids))
        if len(centroids) == 1 or not (pair := find_forced_merge(centroids, compute_similarities(centroids))):
            return labels, centroids
        labels[labels == pair[1]] = pair[0]


def _compute_centroids(segments: Segments, weights: Floats, labels: Integers) -> tuple[Integers, list[Centroid]]:
    """Return `labels` renumbered from 0 without gaps, and their centroids."""
    labels = np.unique(labels, return_inverse=True)[1]
    membership = labels == np.arange(labels.max() + 1)[:, None]
    weighted = membership * weights
    seconds = membership @ (segments.seconds * segments.is_reliable)
    return labels, list(map(Centroid, weighted @ segments.embeddings, weighted.sum(axis=1), seconds, strict=True))


def _resegment(segments: Segments, weights: Floats, centroids: Sequence[Centroid]) -> Integers:
    """Return the label sequence with the least weighted distance to `centroids`, plus the penalties of its changes."""
    means = np.array([centroid.weighted_sum / centroid.precision for centroid in centroids])
    rows = (weights[:, None] * np.square(segments.embeddings[:, None] - means).sum(axis=2)).tolist()
    penalties = CHANGE_PENALTIES[np.searchsorted(PAUSE_LIMITS_SECONDS, segments.pause_seconds)].tolist()
    costs = rows[:1]  # lists are faster than arrays at this width
    for row, penalty in zip(rows[1:], penalties[1:], strict=True):
        change_cost = min(costs[-1]) + penalty
        costs.append([cost + min(previous, change_cost) for cost, previous in zip(row, costs[-1], strict=True)])
    labels = [costs[-1].index(min(costs[-1]))]
    for row, penalty in zip(costs[-2::-1], penalties[:0:-1], strict=True):
        labels.append(labels[-1] if row[labels[-1]] <= min(row) + penalty else row.index(min(row)))
    return np.array(labels[::-1])
