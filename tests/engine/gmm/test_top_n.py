"""Top-N scoring and eigenchannel compensation, checked against direct density evaluation."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from scipy.special import logsumexp, softmax

from eigenvox.engine.gmm import model_domain, top_n
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.feature_domain import FeatureCompensation
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace

G, D = 24, 5
RNG = np.random.default_rng(0)
UBM = DiagGmm(
    RNG.dirichlet(np.full(G, 5)).astype(np.float32),
    3 * RNG.standard_normal((G, D), np.float32),
    RNG.uniform(0.5, 2, (G, D)).astype(np.float32),
)
EIGENCHANNELS = FactorAnalysisSubspace.from_basis(0.2 * RNG.standard_normal((2, G, D), np.float32))
MODELS = 0.3 * RNG.standard_normal((5, G, D), np.float32)


def sample_frames(count, offsets):
    rng = np.random.default_rng(1)
    components = rng.choice(G, count, p=UBM.weights / UBM.weights.sum())
    noise = rng.standard_normal((count, D), np.float32)
    return UBM.means[components] + UBM.stds[components] * (offsets[components] + noise)


def compute_reference_log_joint(frames, offsets=0):
    densities = scipy.stats.norm.logpdf(frames[:, None], UBM.means + offsets * UBM.stds, UBM.stds)
    return densities.sum(axis=2) + np.log(UBM.weights)


def compute_top_n_log_likelihood(frames, offsets, count):
    best = np.argsort(-compute_reference_log_joint(frames), axis=1)[:, :count]
    return logsumexp(np.take_along_axis(compute_reference_log_joint(frames, offsets), best, axis=1), axis=1).sum()


def optimize_channel_offset(frames, model):
    """Equation 5.1, maximized numerically under the UBM's occupancies."""
    posteriors = softmax(compute_reference_log_joint(frames), axis=1)
    basis = EIGENCHANNELS.basis.reshape(-1, G, D).astype(float)

    def compute_cost(factors):
        return (
            factors @ factors / 2
            - (posteriors * compute_reference_log_joint(frames, model + np.tensordot(factors, basis, 1))).sum()
        )

    return np.tensordot(scipy.optimize.minimize(compute_cost, np.zeros(2), method="Powell").x, basis, 1)


@pytest.mark.parametrize("count", [1, 10, G, 100])
def test_llrs_match_densities_summed_over_top_gaussians(count, monkeypatch):
    monkeypatch.setattr(top_n, "BLOCK_FRAMES", 170)
    frames = sample_frames(400, MODELS[0])
    expected = [
        compute_top_n_log_likelihood(frames, model, count) - compute_top_n_log_likelihood(frames, 0, count)
        for model in MODELS
    ]
    np.testing.assert_allclose(top_n.compute_top_n_llrs(UBM, frames, MODELS, count), expected, atol=5e-3)


def test_outlier_frames_give_finite_llrs():
    assert np.isfinite(top_n.compute_top_n_llrs(UBM, np.full((3, D), 300, np.float32), 5 * MODELS, 10)).all()


def test_model_domain_adapts_each_model_and_the_ubm(monkeypatch):
    monkeypatch.setattr(model_domain, "BATCH_ELEMENTS", 2 * G * D)
    frames = sample_frames(150, MODELS[0] + EIGENCHANNELS.compute_offsets(np.float32([[1.5, -1]]))[0])
    background = compute_top_n_log_likelihood(frames, optimize_channel_offset(frames, 0), 10)
    expected = [
        compute_top_n_log_likelihood(frames, model + optimize_channel_offset(frames, model), 10) - background
        for model in MODELS
    ]
    np.testing.assert_allclose(
        model_domain.compute_channel_adapted_llrs(UBM, EIGENCHANNELS, frames, MODELS, 10), expected, atol=0.02
    )


@pytest.mark.parametrize("count", [1, 10])
def test_feature_domain_subtracts_the_weighted_channel_offsets(count):
    frames = sample_frames(150, EIGENCHANNELS.compute_offsets(np.float32([[1.5, -1]]))[0])
    joint = compute_reference_log_joint(frames)
    joint[joint < np.sort(joint, axis=1)[:, -count, None]] = -np.inf
    expected = frames - softmax(joint, axis=1) @ (optimize_channel_offset(frames, 0) * UBM.stds)
    np.testing.assert_allclose(FeatureCompensation(UBM, EIGENCHANNELS, count)(frames), expected, atol=2e-3)


def test_feature_domain_removes_channel_offset():
    clean, shifted = (
        sample_frames(3000, np.zeros((G, D), np.float32)),
        sample_frames(3000, EIGENCHANNELS.compute_offsets(np.float32([[2, 1]]))[0]),
    )
    restored = FeatureCompensation(UBM, EIGENCHANNELS, 1)(shifted)
    assert np.square(restored - clean).mean() < 0.2 * np.square(shifted - clean).mean()
