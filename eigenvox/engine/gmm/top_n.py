"""Top-N GMM-UBM scoring: likelihood ratios over each frame's N best UBM Gaussians (Hubeika 2008, 3.2.8).

With z = (x - mean_g) / std_g, shifting mean g by d standard deviations multiplies its density by exp(z.d - d.d / 2). A
frame's likelihood ratio is the mean of these density ratios under the UBM's posteriors.

Shapes: T frames, G Gaussians, D feature dimensions, M models, P = T N (frame, Gaussian) pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.gmm.diag_gmm import BLOCK_ELEMENTS, LOG_POSTERIOR_FLOOR, DiagGmm

BLOCK_FRAMES = 6000  # frames aligned per block, which bounds memory use
MAX_LOG_DENSITY_RATIO = 40  # prevents float32 overflow


def select_top_gaussians(gmm: DiagGmm, frames: Floats, top_n: int) -> tuple[Integers, Floats]:
    """Return the indices of each frame's `top_n` Gaussians, best first, and their renormalized posteriors.

    `frames` is [T, D], and both results are [T, N].
    """
    top_n = min(top_n, len(gmm.weights))
    indices, scores = np.empty((len(frames), top_n), np.intp), np.empty((len(frames), top_n), np.float32)
    block_frames = max(128, BLOCK_ELEMENTS // len(gmm.weights))
    for start in range(0, len(frames), block_frames):
        joint = gmm.compute_log_joint(frames[start : start + block_frames])
        rows = np.arange(len(joint))
        for rank in range(top_n):  # for small N, repeated argmax is faster than argpartition
            indices[start : start + block_frames, rank] = best = joint.argmax(axis=1)
            scores[start : start + block_frames, rank] = joint[rows, best]
            joint[rows, best] = -np.inf
    posteriors = np.exp(np.maximum(scores - scores[:, :1], LOG_POSTERIOR_FLOOR))
    return indices, posteriors / posteriors.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Alignment:
    """The (frame, Gaussian) pairs, sorted by Gaussian so that each Gaussian takes one matrix product."""

    frame_count: int
    frame_indices: Integers  # [P]
    gaussian_indices: Integers  # [P]
    posteriors: Floats  # [P]
    residuals: Floats  # [P, D]: z

    @classmethod
    def from_frames(cls, ubm: DiagGmm, frames: Floats, top_n: int) -> Self:
        """Align each of `frames` [T, D] to its `top_n` Gaussians in `ubm`."""
        indices, posteriors = select_top_gaussians(ubm, frames, top_n)
        order = np.argsort(indices.astype(np.min_scalar_type(len(ubm.weights))), axis=None, kind="stable")
        frame_indices, gaussians = order // indices.shape[1], indices.take(order)
        residuals = frames.take(frame_indices, axis=0) - ubm.means.take(gaussians, axis=0)
        residuals /= ubm.stds.take(gaussians, axis=0)
        return cls(len(frames), frame_indices, gaussians, posteriors.take(order), residuals)

    def iter_gaussian_slices(self) -> Iterator[tuple[int, slice]]:
        """Yield the index of each selected Gaussian and the slice of its pairs."""
        starts = np.flatnonzero(np.diff(self.gaussian_indices, prepend=-1)).tolist()
        return zip(self.gaussian_indices[starts].tolist(), starmap(slice, pairwise([*starts, None])), strict=True)

    def compute_density_ratios(self, offsets: Floats) -> Floats:
        """Return each pair's density ratio to the UBM, for models with mean `offsets` [M, G, D]: [P, M]."""
        log_ratios = np.empty((len(self.residuals), len(offsets)), np.float32)
        for gaussian, pairs in self.iter_gaussian_slices():
            np.matmul(self.residuals[pairs], offsets[:, gaussian].T, out=log_ratios[pairs])
        log_ratios -= (np.einsum("mgd,mgd->gm", offsets, offsets, order="C") / 2).take(self.gaussian_indices, axis=0)
        density_ratios: Floats = np.exp(
            log_ratios.clip(-MAX_LOG_DENSITY_RATIO, MAX_LOG_DENSITY_RATIO, out=log_ratios), out=log_ratios
        )
        return density_ratios

    def compute_frame_ratios(self, density_ratios: Floats) -> Floats:
        """Return p(x_t | model) / p(x_t | UBM) from `density_ratios` [P, M]: [T, M]."""
        columns = np.arange(len(density_ratios) + 1)
        ratios: Floats = (
            csc_array((self.posteriors, self.frame_indices, columns), (self.frame_count, len(density_ratios)))
            @ density_ratios
        )
        return ratios


def compute_top_n_llrs(ubm: DiagGmm, frames: Floats, offsets: Floats, top_n: int) -> Floats:
    """Return log p(frames | model) - log p(frames | UBM) for models with mean `offsets` [M, G, D]: [M]."""
    total = np.zeros(len(offsets))
    for start in range(0, len(frames), BLOCK_FRAMES):
        alignment = Alignment.from_frames(ubm, frames[start : start + BLOCK_FRAMES], top_n)
        total += np.log(alignment.compute_frame_ratios(alignment.compute_density_ratios(offsets))).sum(
            axis=0, dtype=np.float64
        )
    return total
