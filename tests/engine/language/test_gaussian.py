import numpy as np
import pytest
from scipy.stats import multivariate_normal

from eigenvox.engine.language.gaussian import compute_gaussian_llrs


def test_llr_equals_ratio_of_joint_densities():
    rng = np.random.default_rng(0)
    variance, enrollment, test = rng.uniform(0.1, 3, 2), rng.normal(size=(3, 2)), rng.normal(size=(1, 2))

    def compute_same_language_log_density(embeddings):
        count = len(embeddings)
        covariance = np.eye(embeddings.size) + np.kron(np.ones((count, count)), np.diag(variance))
        return multivariate_normal(cov=covariance).logpdf(embeddings.ravel())

    joint, *marginals = map(compute_same_language_log_density, (np.vstack([enrollment, test]), enrollment, test))
    llrs = compute_gaussian_llrs(test, np.array([enrollment.mean(axis=0)] * 2), np.array([3.0, 0]), variance)
    assert llrs[0] == pytest.approx([joint - sum(marginals), 0])
