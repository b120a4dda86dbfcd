"""EM training of the universal background model and of subspaces of its means. Each E-step is a sum over shards.

Shapes: U recordings, G Gaussians, D feature dimensions, R the rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import DataError
from eigenvox.engine.gmm.diag_gmm import DiagGmm, EmStats
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace, compute_packed_grams, compute_packed_precisions
from eigenvox.trainer.workspace import CacheEntry, Workspace

VARIANCE_FLOOR = 0.01  # as a fraction of the global variance
OCCUPANCY_FLOOR = 1e-3
MIN_FRAMES_PER_GAUSSIAN = 20
SPLIT_OFFSET_STDS = 0.3
ITERATIONS_PER_SPLIT = 3
INITIAL_SCALE = 0.01
BATCH_SIZE = 512  # recordings whose R x R posterior covariances are in memory together

type StatsLoader = Callable[[Any], tuple[Floats, Floats]]


def train_gmm(workspace: Workspace, frames: Sequence[CacheEntry[Floats]], gaussians: int, iterations: int) -> DiagGmm:
    """Train a GMM of `gaussians` components on shards of `frames` [T, D] (Hubeika 2008, 3.2.5).

    It starts from one Gaussian and repeatedly splits those with the largest weights. The final size gets `iterations`
    EM iterations.
    """

    def run_iteration(gmm: DiagGmm, label: str) -> DiagGmm:
        def run_em_step() -> DiagGmm:
            stats = workspace.map_reduce(label, accumulate_gmm_stats, frames, gmm)
            if stats.zeroth_order.sum() < MIN_FRAMES_PER_GAUSSIAN * gaussians:
                raise DataError(
                    f"{stats.zeroth_order.sum():.0f} frames of speech are too few for {gaussians} Gaussians. "
                    "Add recordings, or lower `gaussians` in the recipe."
                )
            return gmm_m_step(stats)

        return workspace.run_cached("mixture", (frames, gmm), run_em_step)

    dimensions = frames[0].load().shape[1]
    gmm = run_iteration(DiagGmm(np.ones(1), np.zeros((1, dimensions)), np.ones((1, dimensions))), "")
    while (size := len(gmm.weights)) < gaussians:
        gmm = split_gaussians(gmm, min(size, gaussians - size))
        is_final = len(gmm.weights) == gaussians
        for iteration in range(1, 1 + (iterations if is_final else ITERATIONS_PER_SPLIT)):
            gmm = run_iteration(gmm, f"UBM, iteration {iteration} of {iterations}" if is_final else "")
    return gmm


def accumulate_gmm_stats(frames: CacheEntry[Floats], gmm: DiagGmm) -> EmStats:
    return gmm.accumulate_em_stats(frames.load())


def gmm_m_step(stats: EmStats) -> DiagGmm:
    """Return the maximum-likelihood GMM for `stats`, with floors on the occupancies and variances."""
    count = stats.zeroth_order.sum()
    global_variance = stats.second_order.sum(axis=0) / count - (stats.first_order.sum(axis=0) / count) ** 2
    occupancy = np.maximum(stats.zeroth_order, OCCUPANCY_FLOOR)[:, None]
    means = stats.first_order / occupancy
    variances = np.maximum(stats.second_order / occupancy - means**2, VARIANCE_FLOOR * global_variance)
    return DiagGmm(*(array.astype(np.float32) for array in (occupancy[:, 0] / occupancy.sum(), means, variances)))


def split_gaussians(gmm: DiagGmm, count: int) -> DiagGmm:
    """Split each of the `count` largest-weight Gaussians along its dimension of largest relative variance."""
    split_indices = np.argsort(-gmm.weights, kind="stable")[:count]
    split_dimensions = (gmm.variances / np.sqrt(gmm.weights @ gmm.variances))[split_indices].argmax(axis=1)
    shift = np.zeros_like(gmm.means)
    shift[split_indices, split_dimensions] = 2 * SPLIT_OFFSET_STDS * gmm.stds[split_indices, split_dimensions]
    weights = gmm.weights.copy()
    weights[split_indices] /= 2
    return DiagGmm(
        np.concatenate([weights, weights[split_indices]]),
        np.concatenate([gmm.means - shift, (gmm.means + shift)[split_indices]]),
        np.concatenate([gmm.variances, gmm.variances[split_indices]]),
    )


@dataclass(eq=False)
class SubspaceStats:
    """E-step statistics: sums over recordings, under the posterior of their factors x."""

    second_moments: Floats  # [G + 1, packed R x R]: n_g E[xx'] for each Gaussian, then unweighted E[xx']
    cross_moments: Floats  # [R, G * D]: E[x] f'
    recording_count: int
    log_likelihood: float  # relative to the UBM alone

    def __iadd__(self, other: SubspaceStats) -> SubspaceStats:
        self.second_moments += other.second_moments
        self.cross_moments += other.cross_moments
        self.recording_count += other.recording_count
        self.log_likelihood += other.log_likelihood
        return self


def train_subspace(
    workspace: Workspace,
    label: str,
    shards: Sequence[Any],
    load_stats: StatsLoader,
    shape: tuple[int, int, int],
    iterations: int,
    seed: int,
    shard_fraction: float = 1,
) -> FactorAnalysisSubspace:
    """Train a basis of `shape` (R, G, D) by EM. `label` titles the progress bar.

    `load_stats(shard)` returns Baum-Welch statistics [U, G] and [U, G, D]. Each iteration but the last uses only
    `shard_fraction` of the shards.
    """
    basis: Floats = INITIAL_SCALE * np.random.default_rng(seed).standard_normal(shape, np.float32)
    stride = min(round(1 / shard_fraction), len(shards))
    for iteration in range(1, iterations + 1):
        selected_shards = shards if iteration == iterations else shards[iteration % stride :: stride]
        title = f"{label}, iteration {iteration} of {iterations}"

        def run_iteration(
            selected_shards: Sequence[Any] = selected_shards, basis: Floats = basis, title: str = title
        ) -> Floats:
            sums = workspace.map_reduce(
                title, accumulate_subspace_stats, selected_shards, load_stats, basis, compute_packed_grams(basis)
            )
            return subspace_m_step(sums)

        basis = workspace.run_cached("subspace", (selected_shards, load_stats, basis), run_iteration)
    return FactorAnalysisSubspace.from_basis(basis)


def accumulate_subspace_stats(shard: Any, load_stats: StatsLoader, basis: Floats, grams: Floats) -> SubspaceStats:
    zeroth_order, first_order = load_stats(shard)
    batches = (slice(start, start + BATCH_SIZE) for start in range(0, max(len(first_order), 1), BATCH_SIZE))
    return reduce(iadd, (subspace_e_step(zeroth_order[batch], first_order[batch], basis, grams) for batch in batches))


def subspace_e_step(zeroth_order: Floats, first_order: Floats, basis: Floats, grams: Floats) -> SubspaceStats:
    """Accumulate the statistics `zeroth_order` [U, G] and `first_order` [U, G, D] under `basis` [R, G, D]."""
    rank = len(basis)
    flat = first_order.reshape(len(first_order), basis[0].size)
    factors = flat @ basis.reshape(rank, -1).T
    second = compute_packed_precisions(zeroth_order, grams)
    diagonal = np.flatnonzero(grams[-1])
    log_likelihood = 0.0
    for factor, second_moment in zip(factors, second, strict=True):
        cholesky, _ = lapack.spftrf(rank, second_moment, overwrite_a=True)
        mean = lapack.spftrs(rank, cholesky, factor[:, None])[0]
        log_likelihood += float(factor @ mean[:, 0] / 2 - np.log(cholesky[diagonal]).sum())
        covariance, _ = lapack.spftri(rank, cholesky, overwrite_a=True)
        second_moment[:] = lapack.ssfrk(rank, 1, 1, mean, 1, covariance, overwrite_c=True)
        factor[:] = mean[:, 0]
    weights = np.column_stack([zeroth_order, np.ones(len(zeroth_order), np.float32)])
    return SubspaceStats(weights.T @ second, factors.T @ flat, len(factors), log_likelihood)


def subspace_m_step(sums: SubspaceStats) -> Floats:
    """Return the updated basis [R, G, D], after the minimum-divergence step that absorbs the factors' covariance."""
    rank, gaussians = len(sums.cross_moments), len(sums.second_moments) - 1
    cross = sums.cross_moments.reshape(rank, gaussians, -1)
    basis = np.empty_like(cross)
    for gaussian in range(gaussians):
        second = lapack.stfttr(rank, sums.second_moments[gaussian])[0] + OCCUPANCY_FLOOR * np.eye(rank)
        basis[:, gaussian] = scipy.linalg.cho_solve(scipy.linalg.cho_factor(second), cross[:, gaussian])
    cholesky = scipy.linalg.cholesky(lapack.stfttr(rank, sums.second_moments[-1] / sums.recording_count)[0])
    rescaled: Floats = (cholesky @ basis.reshape(rank, -1)).reshape(basis.shape)
    return rescaled
