"""Heteroscedastic linear discriminant analysis (Hubeika 2008, 6.1.4).

It finds the square transform A under which the first P dimensions fit a diagonal Gaussian for each class, and the rest
fit one Gaussian for all. With class priors n_c and covariances W_c, and total covariance T, the log-likelihood is

    log |det A| - sum_{k < P} sum_c n_c log(a_k W_c a_k') / 2 - sum_{k >= P} log(a_k T a_k') / 2.

With the variances fixed, the optimal row is a_k = c G_k^-1 / sqrt(c G_k^-1 c'), for c the k-th column of A^-1 and
G_k = sum_c n_c W_c / (a_k W_c a_k'). This update never decreases the likelihood.

Shapes: C classes, D feature dimensions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from eigenvox.engine.arrays import Floats, Integers

SMOOTHING_FRAMES = 100  # weight, in frames, of the pooled covariance in each class covariance


@dataclass(frozen=True, eq=False)
class ClassScatter:
    sums: Floats  # [C, 1 + D, 1 + D]: sums of the outer products of (1, x)

    @classmethod
    def from_frames(cls, frames: Floats, classes: Integers, class_count: int) -> Self:
        """Accumulate `frames` [T, D] by their class indices `classes` [T]."""
        rows = np.column_stack([np.ones(len(frames)), frames])[np.argsort(classes)]
        groups = np.split(rows, np.cumsum(np.bincount(classes, minlength=class_count))[:-1])
        return cls(np.stack([group.T @ group for group in groups]))

    def __add__(self, other: ClassScatter) -> ClassScatter:
        return ClassScatter(self.sums + other.sums)


def estimate_hlda(scatter: ClassScatter, dimensions: int, iterations: int) -> Floats:
    """Return the projection [D, dimensions] after `iterations` passes over the rows, initialized with LDA."""
    sums = scatter.sums[scatter.sums[:, 0, 0] > 0]
    counts = sums[:, 0, 0]
    priors = counts / counts.sum()
    total = _compute_covariance(sums.sum(axis=0))
    within = np.stack([_compute_covariance(class_sums) for class_sums in sums])
    pooled = np.tensordot(priors, within, 1)
    within += (SMOOTHING_FRAMES / (counts + SMOOTHING_FRAMES))[:, None, None] * (pooled - within)

    transform = scipy.linalg.eigh(total, pooled)[1].T[::-1].copy()
    for _ in range(iterations):
        for index, row in enumerate(transform):
            if index < dimensions:
                weighted = np.tensordot(priors / (within @ row @ row), within, 1)
            else:
                weighted = total / (row @ total @ row)
            cofactors = np.linalg.solve(transform, np.eye(len(total))[index])
            direction = np.linalg.solve(weighted, cofactors)
            row[:] = direction / np.sqrt(direction @ cofactors)
    return np.ascontiguousarray(transform[:dimensions].T, np.float32)


def _compute_covariance(sums: Floats) -> Floats:
    moments = sums / sums[0, 0]
    covariance: Floats = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    return covariance
