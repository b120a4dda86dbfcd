"""Within-class and between-class scatter of vectors, and the transforms estimated from it: LDA, WCCN and PLDA."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import scipy.linalg

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.backend.plda import Plda
from eigenvox.engine.backend.projection import Projection

SHRINKAGE = 0.01  # toward a scaled identity, which keeps the covariance invertible with few examples
BETWEEN_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Scatter:
    """Sufficient statistics of labeled vectors. Those of different shards add if no class spans two shards."""

    class_count: int
    example_count: int
    inverse_size_sum: float  # sum over classes of 1 / size
    mean_sum: Floats  # sum of the class means
    mean_products: Floats  # sum of their outer products
    residual_products: Floats  # sum of the outer products of the deviations from the class means

    @classmethod
    def from_vectors(cls, vectors: Floats, labels: Integers) -> Self:
        """Accumulate `vectors` [N, D] with class `labels` [N]."""
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        means = np.zeros((len(sizes), vectors.shape[1]))
        np.add.at(means, classes, vectors / sizes[classes, None])
        residuals = vectors - means[classes]
        return cls(len(sizes), len(vectors), (1 / sizes).sum(), means.sum(0), means.T @ means, residuals.T @ residuals)

    def __add__(self, other: Scatter) -> Scatter:
        return Scatter(*(left + right for left, right in zip(astuple(self), astuple(other), strict=True)))

    @property
    def center(self) -> Floats:
        return self.mean_sum / self.class_count

    @property
    def within(self) -> Floats:
        covariance = self.residual_products / max(self.example_count - self.class_count, 1)
        scaled_identity: Floats = np.eye(len(covariance)) * np.trace(covariance) / len(covariance)
        return (1 - SHRINKAGE) * covariance + SHRINKAGE * scaled_identity

    @property
    def between(self) -> Floats:
        """The covariance of the class means, corrected for their sampling variance."""
        observed = self.mean_products / self.class_count - np.outer(self.center, self.center)
        return np.asarray(observed - self.within * self.inverse_size_sum / self.class_count)


def train_projection(scatter: Scatter, lda: int, wccn: bool) -> Projection:
    """Estimate LDA to `lda` dimensions (0 skips it), followed by WCCN if `wccn` is set."""
    matrix: Floats = np.eye(len(scatter.center))
    if lda:
        matrix = scipy.linalg.eigh(scatter.between, scatter.within)[1][:, ::-1][:, :lda]
        matrix = matrix / np.linalg.norm(matrix, axis=0)
    if wccn:
        cholesky = scipy.linalg.cholesky(matrix.T @ scatter.within @ matrix, lower=True)
        matrix = scipy.linalg.solve_triangular(cholesky, matrix.T, lower=True).T
    return Projection(scatter.center.astype(np.float32), matrix.astype(np.float32))


def train_plda(scatter: Scatter) -> Plda:
    """Estimate two-covariance PLDA by diagonalizing both covariances of `scatter` together."""
    between, transform = scipy.linalg.eigh(scatter.between, scatter.within)
    return Plda(*(array.astype(np.float32) for array in (scatter.center, transform, between.clip(BETWEEN_FLOOR))))


def compute_class_means(rows: Floats, labels: Integers) -> Floats:
    """Return the mean of `rows` [N, ...] for each class. `labels` [N] must use every index from 0 to its maximum."""
    membership = labels == np.arange(labels.max() + 1)[:, None]
    means: Floats = np.tensordot((membership / membership.sum(axis=1, keepdims=True)).astype(np.float32), rows, 1)
    return means
