"""Detection metrics for the scores of `targets` and `impostors`. Rates are fractions; scores are natural-log LLRs.

A trial is accepted if its score is at or above the threshold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import isotonic_regression
from scipy.special import rel_entr

Float64Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class RocConvexHull:
    """The ROC convex hull, as bins of increasing score in which the proportion of targets also increases.

    These are the bins of the optimal monotonic calibration (Brümmer and du Preez, 2006), so they determine every
    calibration-independent metric.
    """

    targets: Float64Array  # [bins]: the fraction of all targets in each bin
    impostors: Float64Array  # [bins]: the fraction of all impostors in each bin

    @classmethod
    def from_scores(cls, targets: ArrayLike, impostors: ArrayLike) -> Self:
        """Build the hull from the scores of target and impostor trials."""
        targets, impostors = _validate_scores(targets), np.sort(_validate_scores(impostors))
        unique_scores, tie_counts = np.unique(targets, return_counts=True)
        # Impostors between two adjacent target scores always fall in one bin, so only their count matters.
        edges = np.stack(
            [impostors.searchsorted(unique_scores, "left"), impostors.searchsorted(unique_scores, "right")], axis=1
        )
        impostor_counts = np.diff(edges.ravel(), prepend=0, append=len(impostors))
        target_counts = np.zeros_like(impostor_counts)
        target_counts[1::2] = tie_counts
        return cls.from_counts(target_counts, impostor_counts)

    @classmethod
    def from_counts(cls, targets: ArrayLike, impostors: ArrayLike) -> Self:
        """Build the hull from the counts, or weights, of target and impostor trials in bins of increasing score."""
        counts = np.array([targets, impostors], np.float64)
        counts = counts[:, counts.any(axis=0)] / counts.sum(axis=1, keepdims=True)
        mass = counts.sum(axis=0)
        starts = isotonic_regression(counts[0] / mass, weights=mass).blocks[:-1]
        return cls(*np.add.reduceat(counts, starts, axis=1))

    def get_vertices(self) -> tuple[Float64Array, Float64Array]:
        """Return the miss and false-accept rates at each vertex, in order of increasing threshold."""
        return np.r_[0, self.targets.cumsum()], np.r_[self.impostors[::-1].cumsum()[::-1], 0]

    @property
    def eer(self) -> float:
        misses, false_accepts = self.get_vertices()
        return float(np.interp(0, misses - false_accepts, misses))

    def compute_min_dcf(self, cost_ratio: float) -> float:
        """Return the minimum over thresholds of the miss rate plus `cost_ratio` times the false-accept rate."""
        misses, false_accepts = self.get_vertices()
        return float((misses + cost_ratio * false_accepts).min())

    @property
    def min_cllr(self) -> float:
        mass = self.targets + self.impostors
        return float(abs((rel_entr(self.targets, mass) + rel_entr(self.impostors, mass)).sum()) / (2 * np.log(2)))


def compute_eer(targets: ArrayLike, impostors: ArrayLike) -> float:
    """Return the equal error rate on the ROC convex hull."""
    return RocConvexHull.from_scores(targets, impostors).eer


def compute_cllr(targets: ArrayLike, impostors: ArrayLike) -> float:
    """Return the log-likelihood-ratio cost in bits: 0 if perfect, 1 if every LLR is 0, and over 1 if misleading."""
    nats = np.logaddexp(0, -_validate_scores(targets)).mean() + np.logaddexp(0, _validate_scores(impostors)).mean()
    return float(nats / (2 * np.log(2)))


def compute_min_cllr(targets: ArrayLike, impostors: ArrayLike) -> float:
    """Return Cllr after the optimal monotonic calibration."""
    return RocConvexHull.from_scores(targets, impostors).min_cllr


def compute_error_rates(
    targets: ArrayLike, impostors: ArrayLike, thresholds: ArrayLike
) -> tuple[Float64Array, Float64Array]:
    """Return the miss and false-accept rates at each of `thresholds`."""
    targets, impostors, threshold_array = (
        np.sort(_validate_scores(targets)),
        np.sort(_validate_scores(impostors)),
        np.asarray(thresholds),
    )
    return targets.searchsorted(threshold_array) / len(targets), 1 - impostors.searchsorted(threshold_array) / len(
        impostors
    )


def compute_det_points(targets: ArrayLike, impostors: ArrayLike) -> tuple[Float64Array, Float64Array]:
    """Return the miss and false-accept rates at both corners of each DET curve step, by increasing threshold."""
    unique_scores = np.unique(_validate_scores(targets))
    return compute_error_rates(
        targets, impostors, np.stack([unique_scores, np.nextafter(unique_scores, np.inf)], axis=1).ravel()
    )


def _validate_scores(values: ArrayLike) -> Float64Array:
    scores = np.asarray(values, np.float64).ravel()
    if not len(scores) or np.isnan(scores).any():
        raise ValueError("Error rates need target and impostor trials, each with a score.")
    return scores
