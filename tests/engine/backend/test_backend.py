"""LDA, WCCN, PLDA, score normalization, calibration and decisions, checked against their definitions."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from eigenvox.engine.backend.calibration import compress_llr
from eigenvox.engine.backend.normalization import NormalizationConfig
from eigenvox.engine.backend.plda import Plda
from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.speaker.config import LinearGmmConfig
from eigenvox.engine.speaker.decision import Costs, compute_gallery_posteriors
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import LinearGmmScorer
from eigenvox.trainer.speaker.scatter import Scatter, train_plda, train_projection

BETWEEN = np.diag([9.0, 4.0, 0.3, 0.1])
WITHIN = np.eye(4) + 0.3


@pytest.fixture(scope="module")
def labeled_vectors():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4000), 4)
    centers = rng.multivariate_normal(np.ones(4), BETWEEN, 4000)
    return centers[labels] + rng.multivariate_normal(np.zeros(4), WITHIN, len(labels)), labels


def test_scatter_adds_across_shards_and_estimates_both_covariances(labeled_vectors):
    vectors, labels = labeled_vectors
    scatter = Scatter.from_vectors(vectors[:4000], labels[:4000]) + Scatter.from_vectors(vectors[4000:], labels[4000:])
    np.testing.assert_allclose(scatter.between, Scatter.from_vectors(vectors, labels).between)
    np.testing.assert_allclose(scatter.within, WITHIN, atol=0.05)
    np.testing.assert_allclose(scatter.between, BETWEEN, atol=0.2, rtol=0.05)


def test_lda_matches_scikit_learn_and_wccn_whitens(labeled_vectors):
    vectors, labels = labeled_vectors
    matrix = train_projection(Scatter.from_vectors(vectors, labels), lda=2, wccn=True).matrix
    reference = LinearDiscriminantAnalysis(solver="eigen").fit(vectors[:8000], labels[:8000]).scalings_[:, :2]
    assert subspace_angles(matrix, reference).max() < 0.05
    np.testing.assert_allclose(matrix.T @ WITHIN @ matrix, np.eye(2), atol=0.04)


def test_plda_llr_matches_gaussian_densities(labeled_vectors):
    scatter = Scatter.from_vectors(*labeled_vectors)
    plda, (x, y) = train_plda(scatter), labeled_vectors[0][:10].reshape(2, 5, 4)
    total, center = scatter.between + scatter.within, scatter.center
    joint = multivariate_normal(np.tile(center, 2), np.block([[total, scatter.between], [scatter.between, total]]))
    marginal = multivariate_normal(center, total)
    expected = [[joint.logpdf(np.r_[a, b]) - marginal.logpdf(a) - marginal.logpdf(b) for b in y] for a in x]
    np.testing.assert_allclose(
        plda.transform_vectors(x) @ Plda.swap_bias_columns(plda.transform_vectors(y)).T, expected, atol=1e-4
    )


@pytest.mark.parametrize(("method", "top_n"), [("none", 0), ("z", 0), ("t", 0), ("zt", 0), ("s", 0), ("s", 5)])
def test_normalized_scores_match_per_trial_reference(method, top_n):
    rng = np.random.default_rng(1)
    rows = np.concatenate([rng.uniform(1, 9, (14, 3, 1)), rng.normal(0, 3, (14, 3, 4))], axis=2)
    options = LinearGmmConfig(kind="supervector", normalization=NormalizationConfig(method=method, top_n=top_n))
    normalized_scorer = NormalizedScorer(LinearGmmScorer(options), QuantizedArray.from_values(rows[2:]))
    enrolled, test, cohort = rows[0], rows[1], list(normalized_scorer.cohort.dequantize())

    def compute_raw_score(model, test_row):
        return (model[:, 1:] / (model[:, :1] + 8) * test_row[:, 1:]).sum() / test_row[:, 0].sum()

    def standardize(score, others):
        others = np.sort(others)[-top_n:]
        return (score - others.mean()) / others.std()

    def compute_z_norm(model):
        return standardize(
            compute_raw_score(model, test), [compute_raw_score(model, other) for other in cohort if other is not model]
        )

    t = standardize(compute_raw_score(enrolled, test), [compute_raw_score(other, test) for other in cohort])
    zt = standardize(compute_z_norm(enrolled), [compute_z_norm(other) for other in cohort])
    expected = {
        "none": compute_raw_score(enrolled, test),
        "z": compute_z_norm(enrolled),
        "t": t,
        "zt": zt,
        "s": (compute_z_norm(enrolled) + t) / 2,
    }[method]
    models, tests = (
        normalized_scorer.scorer.compute_enrollment_vectors(rows[:1]),
        normalized_scorer.scorer.compute_test_vectors(rows[1:2]),
    )
    actual = normalized_scorer.score(
        models, normalized_scorer.compute_model_stats(models), tests, normalized_scorer.compute_test_stats(tests)
    )
    assert actual.item() == pytest.approx(expected, abs=0.03)


def test_compression_is_strictly_increasing_and_preserves_threshold():
    assert (np.diff(compress_llr(np.linspace(-200, 200, 4001))) > 0).all()
    assert compress_llr(np.array(Costs().threshold)) == Costs().threshold


def test_decisions_follow_bayes_rule():
    costs = Costs()
    assert costs.threshold == pytest.approx(np.log(99))
    assert costs.compute_posterior(costs.threshold) == pytest.approx(costs.posterior_threshold) == pytest.approx(0.99)
    assert [costs.decide(llr) for llr in (4.6, 4.5, 0, -0.1)] == ["accept", "inconclusive", "inconclusive", "reject"]
    assert Costs(0.9, 1, 1).decide(-1) == "accept"
    np.testing.assert_allclose(compute_gallery_posteriors(np.log([30, 10]), 10, 0.5), [3 / 5, 1 / 5])
