"""Eigenanalysis, HLDA and MMI, checked against scikit-learn, known models and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA

from eigenvox.engine.errors import DataError
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.top_n import Alignment
from eigenvox.trainer.gmm import mmi
from eigenvox.trainer.gmm.eigenanalysis import center_by_class, compute_principal_directions
from eigenvox.trainer.gmm.hlda import ClassScatter, estimate_hlda


def test_principal_directions_match_pca_scaled_by_std():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((30, 200), np.float32) * np.geomspace(9, 0.1, 200, dtype=np.float32)
    rows -= rows.mean(axis=0)
    reference = PCA(4, svd_solver="full").fit(rows)
    expected = reference.components_ * np.sqrt(reference.explained_variance_ * 29 / 30)[:, None]
    actual = compute_principal_directions(rows, 4)
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=1, keepdims=True)), expected, atol=1e-3)


def test_eigenchannels_span_within_class_variation():
    rng = np.random.default_rng(0)
    channels, classes = rng.standard_normal((2, 300)), np.arange(120) % 30
    rows = 5 * rng.standard_normal((30, 300))[classes] + rng.standard_normal((120, 2)) @ channels
    center_by_class(rows, classes.tolist())
    assert scipy.linalg.subspace_angles(compute_principal_directions(rows, 2).T, channels.T).max() < 1e-6


def test_rank_above_recording_count_is_rejected():
    with pytest.raises(DataError, match="rank 9"):
        compute_principal_directions(np.ones((5, 20)), 9)


def test_hlda_finds_a_dimension_whose_classes_differ_in_variance_alone():
    rng = np.random.default_rng(0)
    classes = np.arange(40000) % 4
    latent = rng.standard_normal((len(classes), 4))
    latent[:, 0] += np.array([-3, -1, 1, 3])[classes]
    latent[:, 1] = latent[:, 1] * np.array([0.3, 3, 0.5, 2])[classes] + np.array([0.2, -0.2, -0.2, 0.2])[classes]
    mixing = rng.standard_normal((4, 4))
    frames = latent @ mixing
    halves = ClassScatter.from_frames(frames[:999], classes[:999], 5) + ClassScatter.from_frames(
        frames[999:], classes[999:], 5
    )
    projected = frames @ estimate_hlda(halves, 2, 30)
    np.testing.assert_allclose(np.abs(np.corrcoef(projected.T, latent.T)[:2, 2:]), np.eye(2, 4), atol=0.02)


@pytest.fixture
def segments():
    rng = np.random.default_rng(0)
    ubm = DiagGmm(np.full(4, 0.25, np.float32), rng.standard_normal((4, 3), np.float32), np.ones((4, 3), np.float32))
    classes, lengths = np.arange(30) % 3, rng.integers(20, 60, 30)
    frames = ubm.means[rng.integers(4, size=lengths.sum())] + rng.standard_normal((lengths.sum(), 3), np.float32)
    frames += 0.3 * np.eye(3, dtype=np.float32)[classes.repeat(lengths)]
    offsets = 0.1 * rng.standard_normal((3, 4, 3), np.float32)
    return Alignment.from_frames(ubm, frames, 4), lengths, classes, offsets


def test_mmi_statistics_give_the_gradient_of_the_objective(segments):
    alignment, lengths, classes, offsets = segments
    acoustic_scale, step = 5, np.zeros_like(offsets)
    step[1, 2, 0] = 0.02
    above, below = (
        mmi.e_step(alignment, lengths, classes, np.ones(30), offsets + sign * step, acoustic_scale) for sign in (1, -1)
    )
    stats = mmi.e_step(alignment, lengths, classes, acoustic_scale / lengths, offsets, acoustic_scale)
    gradient = stats.first_order[2, 1, 0] - stats.zeroth_order[2, 1] * offsets[1, 2, 0]
    assert (above.objective - below.objective) / 0.04 == pytest.approx(gradient, rel=0.01)


def test_each_mmi_iteration_increases_the_objective(segments):
    alignment, lengths, classes, offsets = segments
    objectives = []
    for _ in range(6):
        stats = mmi.e_step(alignment, lengths, classes, np.ones(30), offsets, 5)
        objectives.append(stats.objective)
        offsets = mmi.m_step(stats, offsets, 2)
    assert (np.diff(objectives) > 0).all()
    assert objectives[-1] > 0.9 * objectives[0]
