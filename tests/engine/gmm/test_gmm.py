"""GMMs and subspaces, checked against scikit-learn, float64 equations and data from known models."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.mixture import GaussianMixture

from eigenvox.engine.gmm.diag_gmm import DiagGmm, compute_map_offsets
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace, compute_packed_grams
from eigenvox.trainer.gmm.em import gmm_m_step, subspace_e_step, subspace_m_step, train_gmm
from eigenvox.trainer.workspace import open_workspace


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_gmm(rng, gaussians=4, dimensions=3, mean_std=4):
    weights = rng.dirichlet(np.full(gaussians, 20))
    means = mean_std * rng.standard_normal((gaussians, dimensions))
    return DiagGmm(*(part.astype(np.float32) for part in (weights, means, rng.uniform(0.5, 1.5, means.shape))))


def sample_frames(gmm, count, rng):
    components = rng.choice(len(gmm.weights), count, p=gmm.weights / gmm.weights.sum())
    noise = rng.standard_normal((count, gmm.means.shape[1]))
    return (gmm.means[components] + gmm.stds[components] * noise).astype(np.float32)


@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_an_em_iteration_matches_scikit_learn(rng):
    frames, start = sample_frames(make_gmm(rng, mean_std=1), 3000, rng), make_gmm(rng, mean_std=1)
    reference = GaussianMixture(
        4,
        covariance_type="diag",
        max_iter=1,
        reg_covar=0,
        weights_init=start.weights.astype(float) / start.weights.astype(float).sum(),
        means_init=start.means,
        precisions_init=1 / start.variances,
    ).fit(frames.astype(float))
    actual = gmm_m_step(start.accumulate_em_stats(frames))
    np.testing.assert_allclose(actual.weights, reference.weights_, rtol=1e-3)
    np.testing.assert_allclose(actual.means, reference.means_, atol=1e-3)
    np.testing.assert_allclose(actual.variances, reference.covariances_, rtol=1e-3)
    assert actual.accumulate_em_stats(frames).log_likelihood / len(frames) == pytest.approx(
        reference.score(frames), abs=1e-3
    )

    posteriors = reference.predict_proba(frames)
    zeroth_order, first_order = actual.compute_baum_welch_stats(frames)
    np.testing.assert_allclose(zeroth_order, posteriors.sum(axis=0), rtol=1e-3)
    centered = (frames[:, None] - reference.means_) / np.sqrt(reference.covariances_)
    np.testing.assert_allclose(first_order, np.einsum("tg,tgd->gd", posteriors, centered), atol=0.05)


def test_split_training_recovers_known_gmm(rng, tmp_path):
    corners = np.array([[-4, -3, 0], [-4, 3, 1], [4, -3, 2], [4, 3, -1]], np.float32)
    truth = DiagGmm(np.array([0.2, 0.3, 0.25, 0.25]), corners, rng.uniform(0.5, 1.5, (4, 3)))
    with open_workspace(tmp_path, 1, quiet=True) as workspace:
        shards = workspace.map("", sample_shard, range(3), truth)
        estimated = train_gmm(workspace, shards, 4, 15)
    nearest = np.linalg.norm(truth.means[:, None] - estimated.means, axis=2).argmin(axis=1)
    np.testing.assert_allclose(estimated.means[nearest], truth.means, atol=0.1)
    np.testing.assert_allclose(estimated.variances[nearest], truth.variances, rtol=0.1)
    np.testing.assert_allclose(estimated.weights[nearest], truth.weights, atol=0.02)


def sample_shard(seed, gmm):
    return sample_frames(gmm, 4000, np.random.default_rng(seed))


def test_map_interpolates_between_the_data_and_the_ubm(rng):
    ubm = DiagGmm(np.ones(1), np.array([[1.0, -2.0]]), np.array([[4.0, 0.25]]))
    frames = rng.standard_normal((24, 2)).astype(np.float32)
    adapted = ubm.means + ubm.stds * compute_map_offsets(*ubm.compute_baum_welch_stats(frames), relevance=8)
    np.testing.assert_allclose(adapted, 0.75 * frames.mean(axis=0) + 0.25 * ubm.means, atol=1e-5)


def sample_stats(basis, count, rng):
    zeroth_order = rng.uniform(1, 30, (count, basis.shape[1]))
    offsets = np.einsum("ur,rgd->ugd", rng.standard_normal((count, len(basis))), basis)
    first_order = zeroth_order[..., None] * offsets + np.sqrt(zeroth_order)[..., None] * rng.standard_normal(
        offsets.shape
    )
    return zeroth_order.astype(np.float32), first_order.astype(np.float32)


@pytest.mark.parametrize("rank", [1, 4, 7])
def test_factors_and_compensation_match_posterior_equations(rank, rng):
    subspace = FactorAnalysisSubspace.from_basis(0.3 * rng.standard_normal((rank, 6, 5)))
    basis = subspace.quantized_basis.dequantize().astype(float)
    zeroth_order, first_order = sample_stats(basis, 3, rng)
    for n, f, factors, compensated in zip(
        zeroth_order,
        first_order,
        subspace.estimate_factors(zeroth_order, first_order),
        subspace.compensate_stats(zeroth_order, first_order),
        strict=True,
    ):
        precision = np.eye(rank) + sum(n[g] * basis[:, g] @ basis[:, g].T for g in range(6))
        expected = np.linalg.solve(precision, sum(basis[:, g] @ f[g] for g in range(6)))
        np.testing.assert_allclose(factors, expected, atol=0.02)
        np.testing.assert_allclose(compensated, f - n[:, None] * np.tensordot(expected, basis, 1), atol=0.3)


@pytest.mark.parametrize("rank", [3, 4])
def test_em_raises_the_likelihood_and_recovers_a_known_subspace(rank, rng):
    truth = 0.3 * rng.standard_normal((rank, 8, 5))
    zeroth_order, first_order = sample_stats(truth, 1500, rng)
    basis, likelihoods = 0.01 * rng.standard_normal(truth.shape, np.float32), []
    for _ in range(8):
        sums = subspace_e_step(zeroth_order, first_order, basis, compute_packed_grams(basis))
        likelihoods.append(sums.log_likelihood)
        basis = subspace_m_step(sums)
    assert all(later > earlier - 1e-5 * abs(earlier) for earlier, later in pairwise(likelihoods))
    estimated, truth = basis.reshape(rank, -1), truth.reshape(rank, -1)
    assert subspace_angles(estimated.T, truth.T).max() < 0.06
    assert np.linalg.norm(estimated.T @ estimated - truth.T @ truth) < 0.12 * np.linalg.norm(truth.T @ truth)
