"""A Gaussian mixture model with diagonal covariances.

Shapes: T frames, G Gaussians, D feature dimensions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters

BLOCK_ELEMENTS = 1 << 17  # likelihoods computed per block, sized to fit the CPU cache
LOG_POSTERIOR_FLOOR = -40  # avoids slow denormal numbers in the matrix products


@dataclass(frozen=True, eq=False)
class EmStats:
    """Uncentered sufficient statistics for EM: posterior-weighted sums over frames."""

    zeroth_order: Floats  # [G]
    first_order: Floats  # [G, D]
    second_order: Floats  # [G, D]
    log_likelihood: float

    def __add__(self, other: EmStats) -> EmStats:
        return EmStats(
            self.zeroth_order + other.zeroth_order,
            self.first_order + other.first_order,
            self.second_order + other.second_order,
            self.log_likelihood + other.log_likelihood,
        )


@dataclass(frozen=True, eq=False)
class DiagGmm(Parameters):
    weights: Annotated[Floats, Key("weights")]  # [G]
    means: Annotated[Floats, Key("means")]  # [G, D]
    variances: Annotated[Floats, Key("variances")]  # [G, D]

    def compute_log_joint(self, frames: Floats) -> Floats:
        """Return log w_g + log N(x_t | g) for `frames` [T, D]: [T, G]."""
        return np.asarray(_expand_quadratic(frames) @ self._natural_parameters)

    def compute_log_likelihood(self, frames: Floats) -> float:
        """Return the total log-likelihood of `frames` [T, D]."""
        return sum(
            float((np.log(total) + log_scale).sum(dtype=np.float64))
            for _, _, total, log_scale in self._iter_blocks(frames)
        )

    def compute_baum_welch_stats(self, frames: Floats) -> tuple[Floats, Floats]:
        """Return the Baum-Welch statistics of `frames` [T, D]: zeroth order [G] and first order [G, D].

        The first-order statistics are centered on the means and divided by the standard deviations.
        """
        width = 1 + frames.shape[1]
        sums = np.zeros((len(self.weights), width), np.float32)
        for expanded, joint, total, _ in self._iter_blocks(frames):
            sums += joint.T @ (expanded[:, :width] / total)
        return sums[:, 0].copy(), (sums[:, 1:] - sums[:, :1] * self.means) / self.stds

    def accumulate_em_stats(self, frames: Floats) -> EmStats:
        """Return the E-step statistics of `frames` [T, D]."""
        dimensions = frames.shape[1]
        sums = np.zeros((len(self.weights), 1 + 2 * dimensions))
        log_likelihood = 0.0
        for expanded, joint, total, log_scale in self._iter_blocks(frames):
            sums += joint.T @ (expanded / total)
            log_likelihood += float((np.log(total) + log_scale).sum(dtype=np.float64))
        return EmStats(sums[:, 0], sums[:, 1 : 1 + dimensions], sums[:, 1 + dimensions :], log_likelihood)

    @cached_property
    def stds(self) -> Floats:
        return np.sqrt(self.variances)

    def _iter_blocks(self, frames: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """Yield, for each block of frames: (1, x, x^2), the scaled joint likelihoods, their sum, and the log scale.

        The posteriors are `joint / total`. Callers divide the expanded frames instead, which is the smaller array.
        """
        block_frames = max(256, BLOCK_ELEMENTS // len(self.weights))
        for start in range(0, len(frames), block_frames):
            expanded = _expand_quadratic(frames[start : start + block_frames])
            joint = expanded @ self._natural_parameters
            log_scale = joint.max(axis=1, keepdims=True)
            joint -= log_scale
            np.exp(np.maximum(joint, LOG_POSTERIOR_FLOOR, out=joint), out=joint)
            yield expanded, joint, (joint @ np.ones(joint.shape[1], np.float32))[:, None], log_scale

    @cached_property
    def _natural_parameters(self) -> Floats:
        """The natural parameters [1 + 2D, G]. The log joint is linear in (1, x, x^2), so it is one matrix product."""
        means, variances = self.means.astype(np.float64), self.variances.astype(np.float64)
        constant = np.log(self.weights) - (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=1) / 2
        return np.ascontiguousarray(np.column_stack([constant, means / variances, -0.5 / variances]).T, np.float32)


def compute_map_offsets(zeroth_order: Floats, first_order: Floats, relevance: float) -> Floats:
    """Return the MAP shift of each mean, in standard deviations: [..., G, D] (Hubeika 2008, 3.2.6).

    `zeroth_order` is [..., G], `first_order` is [..., G, D], and `relevance` is the relevance factor.
    """
    return first_order / (zeroth_order[..., None] + np.float32(relevance))


def _expand_quadratic(frames: Floats) -> Floats:
    return np.concatenate([np.ones((len(frames), 1), np.float32), frames, np.square(frames)], axis=1, dtype=np.float32)
